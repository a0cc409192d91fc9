// SPDX-License-Identifier: GPL-2.0
/* hvpmu off and hvpmu on: stop and resume branch records on the whole host. */
#include <err.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/hvpmu/command.h"
#include "vmm/hvpmu.h"

static int set_module_state(bool enable, json_object *report)
{
	struct hvpmu_vcpu_status status = {};
	unsigned int vcpu_count = 0, timer_vcpu_count = 0;
	int device = hvpmu_open();

	if (device < 0 || hvpmu_switch(device, enable))
		errx(EXIT_FAILURE, "%s", hvpmu_error());
	for (; hvpmu_next_vcpu(device, &status) > 0; vcpu_count++)
		timer_vcpu_count += status.settings.counters ==
				    HVPMU_COUNTERS_CLOCK;
	close(device);
	add_string(report, "state", enable ? "on" : "off");
	add_uint(report, "vcpus", vcpu_count);
	add_bool(report, "rdpmc_hook_stays", !enable && timer_vcpu_count);
	return EXIT_SUCCESS;
}

static int run_off(const struct options *options, json_object *report)
{
	return set_module_state(false, report);
}

static int run_on(const struct options *options, json_object *report)
{
	return set_module_state(true, report);
}

static void print_module_state(json_object *report)
{
	printf("branch records are %s on this host; attached vCPUs: %s\n",
	       get_string(report, "state"), get_string(report, "vcpus"));
	if (get_bool(report, "rdpmc_hook_stays"))
		puts("kvm_pmu_rdpmc stays redirected while a guest with counters=clock runs");
}

const struct command off_command = {
	.name = "off",
	.summary = "Stop branch records on the whole host, as for a livepatch",
	.run = run_off,
	.print = print_module_state,
};

const struct command on_command = {
	.name = "on",
	.summary = "Resume branch records after off",
	.run = run_on,
	.print = print_module_state,
};
