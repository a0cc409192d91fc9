// SPDX-License-Identifier: GPL-2.0
/*
 * Derive diagnostics from a struct domain_state, each with a cause and advice. All
 * subcommands use these messages. This file does no I/O.
 */
#include "tools/hvpmu/domain/diagnostics.h"
#include "tools/hvpmu/domain/sampling-diagnostics.h"
#include "tools/hvpmu/host/host.h"
#include "vmm/config/attributes.h"

#define RESTART_ADVICE "shut it down and start it"
#define ROOT_ADVICE "run this as root"

static bool is_module_disabled(const struct domain_state *state)
{
	return state->info.flags & HVPMU_INFO_OFF;
}

static bool uses_kvm_lbr(const struct domain_state *state)
{
	return state->settings.recorder == HVPMU_RECORDER_KVM;
}

static void check_syntax(GPtrArray *diagnostics,
			 const struct domain_state *state)
{
	if (state->is_policy_denied && !state->nr_vcpus)
		add_diagnostic(diagnostics, "permission", IMPACT_UNKNOWN,
			       "you may not read " HVPMU_POLICY
			       ", which could give it the flag; " ROOT_ADVICE);
	if (*state->config_error)
		add_diagnostic(
			diagnostics, "malformed",
			state->nr_vcpus ? IMPACT_DEGRADED : IMPACT_NO_RECORDS,
			"%s%s; %s",
			state->is_policy_error && state->next_config.required ?
				"its next start will fail, since records are required: " :
			state->nr_vcpus ?
				"its next start will have no records: " :
				"",
			state->config_error,
			state->is_policy_error ?
				"fix the policy file" :
				"fix the flag with virsh edit");
}

static void check_launcher(GPtrArray *diagnostics,
			   const struct domain_state *state)
{
	if (state->needs_diversion)
		add_diagnostic(
			diagnostics, "launcher", IMPACT_NO_RECORDS,
			"a rule in " HVPMU_POLICY
			" gives it the flag, but the system's QEMU is not diverted; run hvpmu divert");
	else if (*state->emulator_error)
		add_diagnostic(diagnostics, "launcher", IMPACT_NO_RECORDS, "%s",
			       state->emulator_error);
}

static void check_module(GPtrArray *diagnostics,
			 const struct domain_state *state)
{
	if (state->is_module_denied)
		add_diagnostic(diagnostics, "permission", IMPACT_UNKNOWN,
			       "%s; " ROOT_ADVICE, state->module_error);
	else if (state->is_module_outdated)
		add_diagnostic(diagnostics, "module", IMPACT_UNKNOWN,
			       "%s; to do so, " RELOAD_ADVICE,
			       state->module_error);
	else if (*state->module_error)
		add_diagnostic(
			diagnostics, "module", IMPACT_NO_RECORDS,
			"%s; run modprobe hvpmu, or hvpmu doctor if that fails",
			state->module_error);
	else if (is_module_disabled(state))
		add_diagnostic(diagnostics, "switched-off", IMPACT_NO_RECORDS,
			       "hvpmu is switched off; run hvpmu on");
}

static void check_cpu_model(GPtrArray *diagnostics,
			    const struct domain_state *state)
{
	if (state->cpu.is_unsupported)
		add_diagnostic(
			diagnostics, "cpu-model", IMPACT_NO_RECORDS,
			"its CPU model has no branch records that hvpmu knows; with virsh edit, give it Intel's Nehalem, AMD's Opteron_G4, or a later one");
}

/* Why the domain's next start finds no counters, or nullptr. */
static const char *explain_missing_counters(const struct domain_state *state)
{
	if (!state->next_config.on ||
	    state->next_config.counters != HVPMU_COUNTERS_KVM ||
	    state->cpu.is_unsupported)
		return nullptr;
	if (state->kvm_lacks_counters)
		return "counters=kvm, the default, needs a host on which KVM has counters";
	if (state->cpu.other_vendor)
		return "counters=kvm, the default, needs a CPU model of this host's vendor";
	return nullptr;
}

/* The message ends in the command, so that it can be copied. */
static void check_counter_source(GPtrArray *diagnostics,
				 const struct domain_state *state)
{
	const char *reason = explain_missing_counters(state);
	bool has_attach_failed = state->live_config.on && !state->nr_vcpus;
	g_autofree char *action = nullptr;

	if (!reason)
		return;
	action =
		state->source == CONFIG_SOURCE_POLICY ?
			g_strdup(
				"add counters=auto to its rule in " HVPMU_POLICY) :
			g_strdup_printf("run %s counters=auto",
					state->enable_command);
	add_diagnostic(
		diagnostics,
		state->kvm_lacks_counters ? "no-hardware" : "cpu-model",
		state->nr_vcpus ? IMPACT_DEGRADED : IMPACT_NO_RECORDS,
		"%s%s; to use timer-based counters%s, where other events than cycles count 0, %s",
		state->nr_vcpus ? "its next start will have no records: " : "",
		reason, has_attach_failed ? " from its next start" : "",
		action);
}

static void check_branch_hw(GPtrArray *diagnostics,
			    const struct domain_state *state)
{
	if (*state->module_error || state->info.unit)
		return;
	if (state->info.faces & (1U << HVPMU_FACE_BRBE))
		add_diagnostic(
			diagnostics, "no-hardware", IMPACT_NO_RECORDS,
			"this host has no BRBE that hvpmu can use; hvpmu doctor says what it lacks");
	else if (state->next_config.recorder == HVPMU_RECORDER_HARDWARE)
		add_diagnostic(
			diagnostics, "no-hardware", IMPACT_NO_RECORDS,
			"this host has no branch hardware that hvpmu can use, which recorder=hardware needs; run hvpmu set DOMAIN recorder=auto --config");
}

static void check_paused(GPtrArray *diagnostics, bool is_paused,
			 const char *arguments)
{
	if (is_paused)
		add_diagnostic(
			diagnostics, "paused", IMPACT_NO_RECORDS,
			"its records are paused; run hvpmu set DOMAIN %s",
			arguments);
}

static void check_depth(GPtrArray *diagnostics,
			const struct domain_state *state,
			const struct hvpmu_config *config, __u8 vpmu_depth)
{
	__u8 hardware_depth = state->info.unit_depth;

	if (config->depth > vpmu_depth)
		add_diagnostic(
			diagnostics, "depth", IMPACT_DEGRADED,
			"depth=%u gives %u records, the most that its CPU model has; give it a deeper model, or run hvpmu set DOMAIN depth=%u --config",
			config->depth, vpmu_depth, vpmu_depth);
	else if (hardware_depth && config->depth > hardware_depth &&
		 config->recorder != HVPMU_RECORDER_SOFTWARE)
		add_diagnostic(
			diagnostics, "depth", IMPACT_DEGRADED,
			"depth=%u gives %u records from this host's hardware, which holds no more; %srun hvpmu set DOMAIN depth=%u --config",
			config->depth, hardware_depth,
			state->info.unit == HVPMU_UNIT_BRBE ?
				"" :
				"use recorder=software, or ",
			hardware_depth);
}

static void check_features(GPtrArray *diagnostics,
			   const struct domain_state *state,
			   const struct hvpmu_config *config,
			   __u8 available_features)
{
	static const char *const names[] = {
		[1] = "call stacks",
		[2] = "mispredict bits",
		[3] = "call stacks or mispredict bits",
		[4] = "cycle counts",
		[5] = "call stacks or cycle counts",
		[6] = "mispredict bits or cycle counts",
		[7] = "call stacks, mispredict bits or cycle counts",
	};
	/* No arm64 processor has call stacks, so nobody there has asked for them. */
	__u8 missing_features = ~available_features &
				(state->info.unit == HVPMU_UNIT_BRBE ?
					 state->cpu.features :
					 HVPMU_ALL_FEATURES);

	if (config->features != HVPMU_FEATURES_HARDWARE || !missing_features)
		return;
	add_diagnostic(
		diagnostics, "features", IMPACT_DEGRADED,
		"features=hardware gives no %s, since %s; %s%s",
		names[missing_features],
		config->recorder == HVPMU_RECORDER_SOFTWARE ?
			"the software recorder has none" :
		missing_features & ~state->info.unit_features ?
			"this host's hardware lacks them" :
			"it boots with a CPU model, or on a host, that lacks them",
		config->recorder == HVPMU_RECORDER_SOFTWARE ?
			"start it with recorder=auto" :
			"start it with a CPU model and on a host that have them",
		available_features ?
			"" :
			", or run hvpmu set DOMAIN features=portable --config");
}

static void check_precise(GPtrArray *diagnostics,
			  const struct hvpmu_config *config, bool has_pebs)
{
	if (config->precise == HVPMU_PRECISE_EMULATED && !has_pebs)
		add_diagnostic(
			diagnostics, "precise", IMPACT_DEGRADED,
			"precise=emulated gives no precise events, which need an Intel CPU model; give it one, or run hvpmu set DOMAIN precise=auto --config");
}

static void check_next_start(GPtrArray *diagnostics,
			     const struct domain_state *state)
{
	__u8 features = state->next_config.recorder == HVPMU_RECORDER_SOFTWARE ?
				0 :
				state->info.unit_features & state->cpu.features;

	check_launcher(diagnostics, state);
	check_module(diagnostics, state);
	check_cpu_model(diagnostics, state);
	check_branch_hw(diagnostics, state);
	check_paused(diagnostics, state->next_config.paused,
		     "paused=no --config");
	if (state->cpu.is_unsupported)
		return;
	check_counter_source(diagnostics, state);
	check_depth(diagnostics, state, &state->next_config,
		    state->cpu.max_depth);
	if (!*state->module_error)
		check_features(diagnostics, state, &state->next_config,
			       features);
	check_precise(diagnostics, &state->next_config, state->cpu.is_intel);
}

/* The domain was started with state=on, but no attached vCPU is listed. */
static void check_attach_error(GPtrArray *diagnostics,
			       const struct domain_state *state)
{
	/* The log has this reason too, but without the command. */
	bool log_is_redundant = explain_missing_counters(state) &&
				strstr(state->attach_error, "counters=kvm");

	check_module(diagnostics, state);
	if (*state->attach_error && !log_is_redundant)
		add_diagnostic(
			diagnostics, "refused", IMPACT_NO_RECORDS,
			"it started without records: %s; once that is fixed, " RESTART_ADVICE,
			state->attach_error);
	else
		check_cpu_model(diagnostics, state);
	check_counter_source(diagnostics, state);
	if (diagnostics->len)
		return;
	if (state->can_list_vcpus)
		add_diagnostic(
			diagnostics, "refused", IMPACT_NO_RECORDS,
			"no vCPU is attached, and its log does not say why; run hvpmu doctor, then " RESTART_ADVICE);
	else
		add_diagnostic(
			diagnostics, "permission", IMPACT_UNKNOWN,
			"only root sees which vCPUs are attached; " ROOT_ADVICE);
}

static void check_attached(GPtrArray *diagnostics,
			   const struct domain_state *state)
{
	const struct hvpmu_settings *settings = &state->settings;

	if (uses_kvm_lbr(state))
		return;
	check_module(diagnostics, state);
	check_paused(diagnostics, settings->paused, "state=on");
	diagnose_statistics(diagnostics, state);
	check_counter_source(diagnostics, state);
	check_depth(diagnostics, state, &state->live_config, settings->depth);
	/* features=hardware requests what is available, so a subset is not reported. */
	if (!settings->features)
		check_features(diagnostics, state, &state->live_config, 0);
	check_precise(diagnostics, &state->live_config, settings->pebs);
}

bool is_recording_available(const struct domain_state *state)
{
	return uses_kvm_lbr(state) ||
	       (state->nr_vcpus && !state->settings.paused &&
		!is_module_disabled(state));
}

bool is_change_pending(const struct domain_state *state)
{
	/* A restart would not help a malformed configuration, or a domain without the launcher. */
	if (!state->is_running || *state->config_error ||
	    state->is_policy_denied ||
	    (!state->live_config.on && *state->emulator_error))
		return false;
	if (state->live_config.on && state->next_config.on)
		return memcmp(&state->live_config, &state->next_config,
			      sizeof(state->live_config));
	return state->live_config.on != state->next_config.on;
}

static void add_pending_attributes(GPtrArray *diagnostics,
				   const struct domain_state *state)
{
	g_autofree char *live_text = config_format_difference(
		&state->live_config, &state->next_config);
	g_autofree char *next_text = config_format_difference(
		&state->next_config, &state->live_config);

	add_diagnostic(
		diagnostics, "pending", IMPACT_DEGRADED,
		"a change is pending, as it runs with %s and its next start has %s; %s",
		*live_text ? live_text : "the default",
		*next_text ? next_text : "the default",
		uses_kvm_lbr(state) ||
				config_needs_restart(&state->live_config,
						     &state->next_config) ?
			RESTART_ADVICE :
			"hvpmu set applies a value now with --live, and keeps one with --config");
}

static void check_pending_change(GPtrArray *diagnostics,
				 const struct domain_state *state)
{
	if (!is_change_pending(state))
		return;
	if (!state->live_config.on)
		add_diagnostic(
			diagnostics, "pending", IMPACT_NO_RECORDS,
			"the flag is pending, as it was started without the flag; " RESTART_ADVICE);
	else if (state->next_config.on)
		add_pending_attributes(diagnostics, state);
	else if (state->nr_vcpus && !state->live_config.paused)
		add_diagnostic(
			diagnostics, "pending", IMPACT_DEGRADED,
			"the flag's removal is pending, so it still gets records; shut it down%s",
			uses_kvm_lbr(state) ?
				"" :
				", or stop them now with hvpmu set DOMAIN state=off");
}

static int compare_severity(const void *left, const void *right)
{
	const struct diagnostic *a = *(struct diagnostic *const *)left,
				*b = *(struct diagnostic *const *)right;

	return (a->impact == IMPACT_DEGRADED) - (b->impact == IMPACT_DEGRADED);
}

GPtrArray *diagnose_next_start(const struct domain_state *state)
{
	GPtrArray *diagnostics = new_diagnostic_list();

	check_syntax(diagnostics, state);
	if (state->is_remote &&
	    (state->next_config.on || state->live_config.on))
		add_diagnostic(
			diagnostics, "remote", IMPACT_UNKNOWN,
			"only its own host can report its state; run this there");
	else if (state->next_config.on)
		check_next_start(diagnostics, state);
	return diagnostics;
}

GPtrArray *diagnose_domain(const struct domain_state *state)
{
	GPtrArray *diagnostics;

	if (!state->is_remote && (state->nr_vcpus || state->live_config.on)) {
		diagnostics = new_diagnostic_list();
		if (state->nr_vcpus)
			check_attached(diagnostics, state);
		else
			check_attach_error(diagnostics, state);
		check_syntax(diagnostics, state);
	} else {
		diagnostics = diagnose_next_start(state);
	}
	check_pending_change(diagnostics, state);
	/* This sort is stable. */
	g_ptr_array_sort(diagnostics, compare_severity);
	return diagnostics;
}

const char *get_blocking_message(const GPtrArray *diagnostics)
{
	const struct diagnostic *first =
		diagnostics->len ? diagnostics->pdata[0] : nullptr;

	return first && first->impact != IMPACT_DEGRADED ? first->message :
							   nullptr;
}
