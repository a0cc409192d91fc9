// SPDX-License-Identifier: GPL-2.0
/* hvpmu disable: remove the configuration from one domain's XML, or from all. */
#include <stdlib.h>

#include "tools/hvpmu/domain/config-change.h"
#include "tools/hvpmu/domain/domain.h"

static int run_disable(const struct options *options, json_object *report)
{
	json_object *list = add_array(report, "domains");
	int status = EXIT_SUCCESS;
	virDomain **domains;

	if (!options->all)
		return change_domain_config(open_domain(options->uri,
							options->domain, false),
					    options, false, list);
	domains = open_all_domains(options->uri, false);
	for (virDomain **domain = domains; *domain; domain++)
		status |= change_domain_config(*domain, options, false, list);
	free(domains);
	return status;
}

static const struct argp_option option_table[] = {
	{ "all", 'a', nullptr, 0, "disable every domain" },
	OPTION_CONNECT,
	OPTION_JSON,
	{},
};

static error_t parse_option(int key, char *argument, struct argp_state *parser)
{
	struct options *options = parser->input;

	switch (key) {
	case 'a':
		options->all = true;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

const struct command disable_command = {
	.name = "disable",
	.summary = "Undo enable, from a domain's next start",
	.operands = OPERANDS_DOMAIN_OR_ALL,
	.option_table = option_table,
	.parse_option = parse_option,
	.run = run_disable,
	.print = print_config_changes,
};
