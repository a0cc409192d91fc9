// SPDX-License-Identifier: GPL-2.0
/* hvpmu list: a table of all domains. */
#include <errno.h>
#include <stdlib.h>

#include "tools/hvpmu/command.h"
#include "tools/hvpmu/domain/domain-report.h"
#include "tools/hvpmu/domain/domain.h"
#include "tools/hvpmu/output/table.h"

static int run_list(const struct options *options, json_object *report)
{
	json_object *list = add_array(report, "domains");
	virDomain **domains = open_all_domains(options->uri, true);

	for (virDomain **domain = domains; *domain; domain++) {
		json_object *item = json_object_new_object();

		/* A transient domain may have ended since it was listed. */
		if (describe_domain(item, *domain) == -ENOENT)
			json_object_put(item);
		else
			json_object_array_add(list, item);
		virDomainFree(*domain);
	}
	free(domains);
	return EXIT_SUCCESS;
}

/* Returns nullptr if @domain has no diagnostics. */
static char *join_diagnostics(json_object *domain)
{
	g_autoptr(GString) text = g_string_new(nullptr);
	json_object *diagnostic;

	for_each_item(diagnostic, json_object_object_get(domain, "findings"))
		g_string_append_printf(text, "%s%s", text->len ? " | " : "",
				       get_string(diagnostic, "text"));
	return text->len ? g_strdup(text->str) : nullptr;
}

static void add_domain_row(GPtrArray *table, json_object *domain)
{
	json_object *vcpus = json_object_object_get(domain, "vcpus");
	json_object *first_vcpu = json_object_array_get_idx(vcpus, 0);
	json_object *config = json_object_object_get(domain, "flag");
	bool is_from_policy =
		!g_strcmp0(get_string(domain, "source"), "policy");
	g_autofree char *vcpu_count =
		g_strdup_printf("%zu", json_object_array_length(vcpus));
	g_autofree char *diagnostics = join_diagnostics(domain);

	table_add_cells(table, get_string(domain, "domain"),
			format_run_state(domain),
			is_from_policy ? "policy" : get_string(config, "state"),
			get_string(first_vcpu, "face"),
			get_string(first_vcpu, "counters"), vcpu_count,
			diagnostics);
}

static void print_list(json_object *report)
{
	g_autoptr(GPtrArray) table = table_new();
	json_object *domain;

	table_add_cells(table, "DOMAIN", "STATE", "FLAG", "VPMU", "COUNTERS",
			"VCPUS", "PROBLEM");
	for_each_item(domain, json_object_object_get(report, "domains"))
		add_domain_row(table, domain);
	table_print(table, "lllllrl");
}

const struct command list_command = {
	.name = "list",
	.summary = "List all domains, with their problems",
	.run = run_list,
	.print = print_list,
};
