// SPDX-License-Identifier: GPL-2.0
/* hvpmu enable: add the configuration to a domain's XML. */
#include "tools/hvpmu/domain/config-change.h"
#include "tools/hvpmu/domain/domain.h"

static int run_enable(const struct options *options, json_object *report)
{
	return change_domain_config(
		open_domain(options->uri, options->domain, false), options,
		true, add_array(report, "domains"));
}

const struct command enable_command = {
	.name = "enable",
	.summary = "Enable branch records from a domain's next start",
	.operands = OPERANDS_OPTIONAL_ASSIGNMENTS,
	.run = run_enable,
	.print = print_config_changes,
};
