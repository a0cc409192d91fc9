// SPDX-License-Identifier: GPL-2.0
/* hvpmu divert and hvpmu undivert: replace the system's QEMU with the launcher, and restore it. */
#include <err.h>
#include <glib.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/hvpmu/command.h"
#include "vmm/config/launcher.h"

static int run_setup(const char *action, json_object *report)
{
	const char *argv[] = { HVPMU_SETUP, action, nullptr };
	g_autoptr(GError) error = nullptr;
	int status;

	if (!g_spawn_sync(nullptr, (char **)argv, nullptr,
			  G_SPAWN_STDOUT_TO_DEV_NULL, nullptr, nullptr, nullptr,
			  nullptr, &status, &error))
		errx(EXIT_FAILURE, "%s", error->message);
	add_bool(report, "diverted", !access(HVPMU_QEMU_DIVERTED, F_OK));
	return status ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int run_divert(const struct options *options, json_object *report)
{
	return run_setup("divert", report);
}

static int run_undivert(const struct options *options, json_object *report)
{
	return run_setup("undivert", report);
}

static void print_diversion(json_object *report)
{
	printf("%s is %s\n", HVPMU_QEMU,
	       get_bool(report, "diverted") ?
		       "the launcher; " HVPMU_POLICY
		       " applies to every VM that starts" :
		       "stock QEMU");
}

const struct command divert_command = {
	.name = "divert",
	.summary =
		"Replace the system's QEMU with the launcher, for the policy file",
	.run = run_divert,
	.print = print_diversion,
};

const struct command undivert_command = {
	.name = "undivert",
	.summary = "Restore the system's QEMU",
	.run = run_undivert,
	.print = print_diversion,
};
