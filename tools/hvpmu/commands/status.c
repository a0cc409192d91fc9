// SPDX-License-Identifier: GPL-2.0
/* hvpmu status: one domain's configuration, diagnostics and vCPUs. */
#include <errno.h>
#include <stdlib.h>

#include "tools/hvpmu/command.h"
#include "tools/hvpmu/domain/domain-report.h"
#include "tools/hvpmu/domain/domain.h"
#include "tools/hvpmu/domain/profile-owner.h"
#include "tools/hvpmu/domain/vcpu-report.h"
#include "tools/hvpmu/output/escape.h"

static int run_status(const struct options *options, json_object *report)
{
	virDomain *domain = open_domain(options->uri, options->domain, true);
	int err = describe_domain(report, domain);

	if (err == -ENOENT)
		exit_with_libvirt_error();
	virDomainFree(domain);
	return err ? EXIT_FAILURE : EXIT_SUCCESS;
}

static void print_config(const char *title, json_object *config)
{
	if (!g_strcmp0(get_string(config, "state"), "on"))
		print_members(title, config);
	else
		printf("%-10soff\n", title);
}

static void print_status(json_object *report)
{
	g_autofree char *owner = format_profile_owner(report);
	json_object *vcpu;

	fputs("domain:   ", stdout);
	print_escaped(get_string(report, "domain"));
	printf(" (%s)\n", format_run_state(report));
	print_config(!g_strcmp0(get_string(report, "source"), "policy") ?
			     "policy:" :
			     "flag:",
		     json_object_object_get(report, "flag"));
	if (get_bool(report, "pending"))
		print_config("live:",
			     json_object_object_get(report, "live_flag"));
	if (owner) {
		fputs("recorded: ", stdout);
		print_escaped(owner);
		putchar('\n');
	}
	print_diagnostics("problem:  ", report);
	for_each_item(vcpu, json_object_object_get(report, "vcpus")) {
		g_autofree char *reason = nullptr;
		char title[32];

		snprintf(title, sizeof(title),
			 "vCPU %s: ", get_string(vcpu, "id"));
		if (!g_strcmp0(get_string(vcpu, "recorder"), "kvm")) {
			printf("%-10shandled by KVM, which passes this host's LBR through\n",
			       title);
			continue;
		}
		reason = g_strdup(get_string(vcpu, "access_reason"));
		json_object_object_del(vcpu, "access_reason");
		json_object_object_del(vcpu, "why_emulated");
		print_members(title, vcpu);
		printf("%-10s%s\n", "  access:", reason);
		print_vcpu_counts(vcpu);
	}
}

const struct command status_command = {
	.name = "status",
	.summary = "Show a domain's configuration, problems and statistics",
	.operands = OPERANDS_DOMAIN,
	.run = run_status,
	.print = print_status,
};
