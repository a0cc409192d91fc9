// SPDX-License-Identifier: GPL-2.0
/* See capabilities.h. */
#include "tools/hvpmu/doctor/capabilities.h"
#include "tools/hvpmu/doctor/checks.h"
#include "tools/hvpmu/domain/domain-state.h"
#include "tools/hvpmu/domain/domain.h"
#include "tools/hvpmu/domain/vcpu-report.h"
#include "tools/hvpmu/output/names.h"

#define NS_PER_SECOND 1000000000ULL

static void report_events(json_object *checks,
			  const struct hvpmu_settings *settings,
			  const char *precise_events)
{
	if (settings->face == HVPMU_FACE_BRBE)
		add_check(checks, "events", "note", nullptr, "guests lack SPE");
	else if (settings->counters == HVPMU_COUNTERS_KVM)
		add_check(checks, "events", "note", nullptr, "all of KVM's; %s",
			  precise_events);
	else
		add_check(
			checks, "events", "note", nullptr,
			"cycles, and samples of taken branches; %s. Others count nothing",
			precise_events);
}

static void report_access(json_object *checks, json_object *report,
			  __u32 passthrough_state)
{
	describe_access_mode(report, passthrough_state);
	add_check(checks, "access",
		  passthrough_state == HVPMU_NO_DIRECT_CHECK ? "warn" : "note",
		  nullptr, "%s: %s", get_string(report, "access"),
		  get_string(report, "access_reason"));
}

/* Time the built-in guest's emulated samples: the budget applies only to those. */
static void report_rate(json_object *checks, json_object *report,
			struct hvpmu_config config,
			enum hvpmu_face_id vpmu_model)
{
	unsigned int budget = config.budget;
	const __u64 *count;
	struct trial trial;

	config.budget = HVPMU_BUDGET_OFF;
	config.access = HVPMU_ACCESS_EMULATED;
	trial_run(&trial, &config, vpmu_model, false);
	count = trial.status.stats.count;
	if (!count[HVPMU_STAT_COST_NS] || !count[HVPMU_STAT_STACKS])
		return;
	add_uint(report, "rate_hz",
		 NS_PER_SECOND * budget / 100 * count[HVPMU_STAT_STACKS] /
			 count[HVPMU_STAT_COST_NS]);
	add_check(
		checks, "rate", "note", nullptr,
		"an emulated user-mode sample takes %llu us here, so about %s a second are within the budget of %u%%",
		count[HVPMU_STAT_COST_NS] / count[HVPMU_STAT_STACKS] / 1000,
		get_string(report, "rate_hz"), budget);
}

/* @kernel_recorder says what records the guest's kernel beside the hardware. */
static void report_recorder(json_object *checks, json_object *report,
			    const struct hvpmu_info *info,
			    const struct hvpmu_settings *settings,
			    const char *kernel_recorder)
{
	bool uses_branch_hw = info->unit &&
			      settings->recorder != HVPMU_RECORDER_SOFTWARE;

	add_string(report, "recorder",
		   uses_branch_hw ? get_branch_hw_name(info->unit) :
				    "software");
	if (uses_branch_hw)
		add_check(checks, "recorder", "note", nullptr,
			  "hardware (%s, %u deep) for user mode%s",
			  get_branch_hw_name(info->unit),
			  MIN(info->unit_depth, settings->depth),
			  info->unit == HVPMU_UNIT_BRBE ?
				  " and the guest's kernel" :
				  kernel_recorder);
	else
		add_check(
			checks, "recorder", "note", nullptr, "software: %s",
			info->unit ?
				"the flag has recorder=software" :
				"this processor has no branch hardware that hvpmu can use");
}

void report_host_capabilities(json_object *checks, json_object *report,
			      const struct hvpmu_info *info,
			      const struct hvpmu_config *config,
			      const struct trial *trial)
{
	const struct hvpmu_settings *settings = &trial->status.settings;
	bool uses_kvm_counters = settings->counters == HVPMU_COUNTERS_KVM;

	add_string(report, "counters", uses_kvm_counters ? "kvm" : "clock");
	if (uses_kvm_counters)
		add_check(
			checks, "counters", "note", nullptr, "KVM's own%s",
			settings->face == HVPMU_FACE_BRBE ?
				"" :
				"; a CPU model of the other vendor needs counters=auto, for timer-based counters");
	else if (config->counters == HVPMU_COUNTERS_CLOCK)
		add_check(
			checks, "counters", "note", nullptr,
			"timer-based, with counters=clock: cycles are an estimate");
	else
		add_check(
			checks, "counters", "warn",
			"hvpmu enable DOMAIN counters=auto",
			"KVM has none, so a guest gets records only with timer-based counters: cycles are an estimate");
	report_events(checks, settings, "precise ones for an Intel CPU model");
	report_access(checks, report, trial->status.direct);
	report_rate(checks, report, *config, settings->face);
	report_recorder(
		checks, report, info, settings,
		info->direct == HVPMU_DIRECT_YES ?
			"; software for the guest's kernel, except with LBR passthrough" :
			"; software for the guest's kernel");
}

/* HVPMU_DIRECT_UNKNOWN if that depends on the guest's CPUID. */
static __u32 predict_access(const struct domain_state *state)
{
	const struct hvpmu_config *config = &state->next_config;

	if (state->info.direct != HVPMU_DIRECT_YES)
		return state->info.direct;
	if (config->access == HVPMU_ACCESS_EMULATED ||
	    config->recorder == HVPMU_RECORDER_SOFTWARE)
		return HVPMU_NO_DIRECT_FLAG;
	if (state->cpu.is_intel != (state->info.unit == HVPMU_UNIT_ARCH_LBR) ||
	    MIN(config->depth ?: state->cpu.max_depth, state->cpu.max_depth) <
		    state->info.unit_depth)
		return HVPMU_NO_DIRECT_FACE;
	/* Intel's models differ in their kind of LBR, and AMD's do not. */
	return state->cpu.is_intel ? HVPMU_DIRECT_UNKNOWN : HVPMU_DIRECT_YES;
}

/* HVPMU_FACE_ARCH_LBR represents each of Intel's vPMU models. */
static struct hvpmu_vcpu_status predict_vcpu(const struct domain_state *state)
{
	const struct hvpmu_config *config = &state->next_config;
	bool uses_timer = config->counters == HVPMU_COUNTERS_CLOCK ||
			  state->kvm_lacks_counters || state->cpu.other_vendor;

	return (struct hvpmu_vcpu_status){
		.settings = {
			.face = state->cpu.is_intel ? HVPMU_FACE_ARCH_LBR : driver_vpmu_models[0],
			.recorder = config->recorder,
			.counters = uses_timer ? HVPMU_COUNTERS_CLOCK : HVPMU_COUNTERS_KVM,
			.depth = MIN(config->depth ?: state->cpu.max_depth, state->cpu.max_depth),
			.pebs = state->cpu.is_intel && config->precise != HVPMU_PRECISE_OFF,
		},
		.direct = predict_access(state),
	};
}

static void copy_vcpu(const struct hvpmu_vcpu_status *status, void *copy)
{
	*(struct hvpmu_vcpu_status *)copy = *status;
}

static const char *describe_kernel_recorder(
	const struct hvpmu_vcpu_status *vcpu)
{
	if (vcpu->direct == HVPMU_DIRECT_YES)
		return " and the guest's kernel";
	if (vcpu->settings.recorder == HVPMU_RECORDER_HARDWARE)
		return "; the guest's kernel only with LBR passthrough";
	return "; software for the guest's kernel";
}

void report_domain_capabilities(json_object *checks, json_object *report,
				const struct options *options)
{
	virDomain *domain = open_domain(options->uri, options->domain, true);
	struct hvpmu_vcpu_status vcpu = {};
	const struct hvpmu_settings *settings = &vcpu.settings;
	struct hvpmu_config config;
	struct domain_state state;
	bool uses_timer;

	if (!domain_state_try_read(&state, domain, copy_vcpu, &vcpu))
		exit_with_libvirt_error();
	virDomainFree(domain);
	if (!state.nr_vcpus)
		vcpu = predict_vcpu(&state);
	uses_timer = settings->counters == HVPMU_COUNTERS_CLOCK;
	add_string(report, "counters", uses_timer ? "clock" : "kvm");
	add_check(checks, "counters", "note", nullptr, "%s",
		  uses_timer ? "timer-based: cycles are an estimate" :
			       "KVM's own");
	if (settings->recorder == HVPMU_RECORDER_KVM) {
		add_string(report, "recorder", "kvm");
		add_check(checks, "recorder", "note", nullptr,
			  "KVM passes this host's LBR through");
		return;
	}
	report_events(checks, settings,
		      !settings->pebs ? "no precise ones" :
		      state.nr_vcpus  ? "precise ones too" :
					"its start decides on precise ones");
	if (state.nr_vcpus || vcpu.direct != HVPMU_DIRECT_UNKNOWN)
		report_access(checks, report, vcpu.direct);
	config = state.nr_vcpus ? state.live_config : state.next_config;
	config.counters = settings->counters;
	config.depth = settings->depth;
	/* The built-in guest has no 16-deep legacy vPMU model. */
	report_rate(checks, report, config,
		    settings->face == HVPMU_FACE_LEGACY_16 ?
			    HVPMU_FACE_ARCH_LBR :
			    settings->face);
	report_recorder(checks, report, &state.info, settings,
			describe_kernel_recorder(&vcpu));
}
