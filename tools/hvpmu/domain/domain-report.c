// SPDX-License-Identifier: GPL-2.0
/* See domain-report.h. */
#include <errno.h>
#include <stdio.h>

#include "tools/hvpmu/domain/diagnostics.h"
#include "tools/hvpmu/domain/domain-report.h"
#include "tools/hvpmu/domain/domain.h"
#include "tools/hvpmu/domain/profile-owner.h"
#include "tools/hvpmu/domain/vcpu-report.h"
#include "tools/hvpmu/output/escape.h"

void add_config(json_object *object, const char *key,
		const struct hvpmu_config *config)
{
	json_object *attributes = config ? json_object_new_object() : nullptr;
	char text[HVPMU_CONFIG_TEXT], *remaining_text = text, *value;

	json_object_object_add(object, key, attributes);
	if (!config)
		return;
	hvpmu_config_format(config, text);
	while ((value = strsep(&remaining_text, " "))) {
		const char *name = strsep(&value, "=");

		add_string(attributes, name, value);
	}
}

void add_diagnostics(json_object *object, const GPtrArray *diagnostics)
{
	static const char *const impact_names[] = {
		[IMPACT_DEGRADED] = "less",
		[IMPACT_NO_RECORDS] = "nothing",
		[IMPACT_UNKNOWN] = "unknown"
	};
	json_object *list = add_array(object, "findings");
	unsigned int i;

	for (i = 0; diagnostics && i < diagnostics->len; i++) {
		const struct diagnostic *diagnostic = diagnostics->pdata[i];
		json_object *item = append_object(list);

		add_string(item, "cause", diagnostic->cause);
		add_string(item, "gets", impact_names[diagnostic->impact]);
		add_string(item, "text", diagnostic->message);
	}
}

void print_diagnostics(const char *title, json_object *object)
{
	json_object *diagnostic;

	for_each_item(diagnostic, json_object_object_get(object, "findings")) {
		fputs(title, stdout);
		print_escaped(get_string(diagnostic, "text"));
		putchar('\n');
	}
}

static void add_vcpu(const struct hvpmu_vcpu_status *status, void *vcpus)
{
	describe_vcpu(append_object(vcpus), status);
}

/* @report takes ownership of @vcpus. */
static void describe_status(json_object *report, virDomain *domain,
			    const struct domain_state *state,
			    json_object *vcpus)
{
	static const char *const sources[] = {
		[CONFIG_SOURCE_XML] = "xml", [CONFIG_SOURCE_POLICY] = "policy"
	};
	g_autoptr(GPtrArray) diagnostics = diagnose_domain(state);
	char uuid[VIR_UUID_STRING_BUFLEN];

	virDomainGetUUIDString(domain, uuid);
	add_string(report, "domain", virDomainGetName(domain));
	add_string(report, "uuid", uuid);
	add_bool(report, "running", state->is_running);
	add_string(report, "problem", get_blocking_message(diagnostics));
	add_string(report, "source", sources[state->source]);
	add_config(report, "flag", &state->next_config);
	add_config(report, "live_flag",
		   state->is_running ? &state->live_config : nullptr);
	add_bool(report, "pending", is_change_pending(state));
	add_diagnostics(report, diagnostics);
	add_profile_owner(report, get_domain_pid(domain));
	json_object_object_add(report, "vcpus", vcpus);
}

int describe_domain(json_object *report, virDomain *domain)
{
	json_object *vcpus = json_object_new_array();
	struct domain_state state;

	if (!domain_state_try_read(&state, domain, add_vcpu, vcpus)) {
		json_object_put(vcpus);
		return -ENOENT;
	}
	describe_status(report, domain, &state, vcpus);
	return *state.config_error ? -EINVAL : 0;
}

const char *format_run_state(json_object *report)
{
	return get_bool(report, "running") ? "running" : "shut off";
}
