// SPDX-License-Identifier: GPL-2.0
/* See config-change.h. */
#include <errno.h>
#include <glib.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/hvpmu/domain/config-change.h"
#include "tools/hvpmu/domain/diagnostics.h"
#include "tools/hvpmu/domain/domain-report.h"
#include "tools/hvpmu/domain/domain.h"
#include "tools/hvpmu/edit.h"
#include "tools/hvpmu/output/escape.h"

static bool has_policy_rule(virDomain *domain)
{
	struct hvpmu_config config;

	return read_policy_config(domain, &config, nullptr) && config.on;
}

static void warn_about_overrides(virDomain *domain, const xmlNode *root,
				 bool enable)
{
	if (enable)
		warn_if_managed(domain, root);
	if (!config_find_element(root) && has_policy_rule(domain))
		warn_about_domain(domain, "a rule in " HVPMU_POLICY
					  " still gives it the flag");
}

/*
 * Link a custom emulator's path to the launcher. This must precede the domain's
 * definition, at which libvirt runs the emulator.
 */
static bool link_emulator(const xmlNode *root, GError **error)
{
	const char *link = xml_get_text(
		xml_find_child(xml_find_child(root, "devices"), "emulator"));
	g_autofree char *directory = g_path_get_dirname(link);
	bool is_linked;
	mode_t mask;

	if (!get_linked_emulator(link) || resolves_to_launcher(link))
		return true;
	mask = umask(S_IWGRP | S_IWOTH);
	unlink(link);
	is_linked = !g_mkdir_with_parents(directory, 0755) &&
		    !symlink(HVPMU_LAUNCHER, link);
	if (!is_linked) {
		int err = errno;

		g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(err),
			    "cannot link %s to the launcher: %s", link,
			    g_strerror(err));
	}
	umask(mask);
	return is_linked;
}

/* What features=hardware would give this domain here, or nullptr. */
static const char *describe_optional_features(const struct domain_state *state)
{
	if (state->next_config.features == HVPMU_FEATURES_HARDWARE ||
	    state->next_config.recorder == HVPMU_RECORDER_SOFTWARE ||
	    !state->cpu.is_intel || state->cpu.legacy_lbr ||
	    !(state->info.unit_features & HVPMU_FEATURE_CALL_STACK))
		return nullptr;
	return "call stacks (perf record --call-graph lbr) for a CPU model with Arch LBR";
}

/* A remote domain gets no diagnostics, since they depend on this host's capabilities. */
static void add_next_start_diagnostics(json_object *item, virDomain *domain,
				       bool enable)
{
	bool is_known = enable && is_domain_local(domain);
	g_autoptr(GPtrArray) diagnostics = nullptr;
	struct domain_state state;

	if (is_known) {
		domain_state_read(&state, domain);
		diagnostics = diagnose_next_start(&state);
	}
	add_string(item, "could_add",
		   is_known ? describe_optional_features(&state) : nullptr);
	add_diagnostics(item, diagnostics);
}

int change_domain_config(virDomain *domain, const struct options *options,
			 bool enable, json_object *list)
{
	/* Without SECURE, defining it again would lose its passwords. */
	xmlDoc *xml = read_domain_xml(domain, VIR_DOMAIN_XML_INACTIVE |
						      VIR_DOMAIN_XML_SECURE);
	xmlNode *root = xmlDocGetRootElement(xml);
	g_autoptr(GError) error = nullptr;
	bool has_changed =
		enable ? enable_in_xml(root, options->assignments, &error) &&
				 link_emulator(root, &error) :
			 disable_in_xml(root);
	struct hvpmu_config config;

	if (has_changed)
		has_changed = redefine_domain(domain, xml, &error);
	/* The attributes may have said state=off. */
	enable = enable && !error && config_read_xml(root, &config, nullptr) &&
		 config.on;
	if (error) {
		warn_about_domain(domain, error->message);
	} else if (has_changed || !options->all) {
		json_object *item = append_object(list);

		add_string(item, "domain", virDomainGetName(domain));
		add_string(item, "state", enable ? "on" : "off");
		add_bool(item, "needs_restart",
			 has_changed && has_runtime_state(domain));
		add_next_start_diagnostics(item, domain, enable);
	}
	if (!error)
		warn_about_overrides(domain, root, enable);
	xmlFreeDoc(xml);
	virDomainFree(domain);
	return error ? EXIT_FAILURE : EXIT_SUCCESS;
}

static bool has_blocking_diagnostic(json_object *item)
{
	json_object *diagnostic;

	for_each_item(diagnostic, json_object_object_get(item, "findings"))
		if (!g_strcmp0(get_string(diagnostic, "gets"), "nothing"))
			return true;
	return false;
}

void print_config_changes(json_object *report)
{
	json_object *item;

	for_each_item(item, json_object_object_get(report, "domains")) {
		print_escaped(get_string(item, "domain"));
		if (has_blocking_diagnostic(item)) {
			puts(": the flag is set, but it would start without branch records");
			print_diagnostics("problem: ", item);
			continue;
		}
		printf(": branch records are %s%s\n", get_string(item, "state"),
		       get_bool(item, "needs_restart") ?
			       " from its next start, after a full shutdown" :
			       "");
		print_diagnostics("note: ", item);
		if (get_string(item, "could_add"))
			printf("With features=hardware, this host could add %s.\n"
			       "The guest could then be migrated or restored only to hosts that have those too.\n",
			       get_string(item, "could_add"));
	}
}
