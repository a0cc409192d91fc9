// SPDX-License-Identifier: GPL-2.0
/* See sampling-diagnostics.h. */
#include "tools/hvpmu/domain/drops.h"
#include "tools/hvpmu/domain/sampling-diagnostics.h"

/* Add a diagnostic that concerns @count of @total samples. */
static void add_with_ratio(GPtrArray *diagnostics,
			   struct drop_explanation explanation, __u64 count,
			   __u64 total)
{
	g_autofree char *counts_text = g_strdup_printf(
		"%llu of %llu samples", count, MAX(count, total));

	add_diagnostic_with_counts(diagnostics, explanation.cause,
				   IMPACT_DEGRADED, explanation.description,
				   counts_text, explanation.advice);
}

static bool is_ratio_significant(__u64 count, __u64 total)
{
	return count && count * 100 >= total * DROPS_SIGNIFICANT_PERCENT;
}

static void check_budget(GPtrArray *diagnostics,
			 const struct domain_state *state)
{
	struct drop_explanation explanation = explain_drop(HVPMU_DROP_BUDGET);
	__u64 throttled_count = state->stats.count[HVPMU_STAT_STRETCHED],
	      empty_count = state->stats.drops[HVPMU_DROP_BUDGET],
	      samples = state->stats.count[HVPMU_STAT_SAMPLES];

	if (throttled_count)
		explanation.description =
			empty_count ?
				"the budget delayed samples or left them without records" :
				"the budget delayed samples, so the guest got fewer than it requested";
	if (state->settings.budget != HVPMU_BUDGET_OFF &&
	    is_ratio_significant(throttled_count + empty_count, samples))
		add_with_ratio(diagnostics, explanation,
			       throttled_count + empty_count, samples);
}

static void check_event(GPtrArray *diagnostics,
			const struct domain_state *state)
{
	g_autofree char *code =
		g_strdup_printf("r%x", state->missing_event & 0xffff);
	g_autofree char *advice = g_strdup_printf(
		"sample cycles%s, or %s",
		!state->settings.estimates ? "" :
		state->settings.face == HVPMU_FACE_AMD_LBR_V2 ?
					     " or taken branches (rc4)" :
					     " or taken branches (r20c4)",
		state->live_config.counters == HVPMU_COUNTERS_CLOCK ?
			"start it with counters=auto" :
			"start it on a host where KVM has counters for its CPU model");

	if (state->missing_event)
		add_diagnostic_with_counts(
			diagnostics, "event", IMPACT_DEGRADED,
			"its counters are timer-based, and do not count the event that it selected",
			code, advice);
}

static void check_denied_counters(GPtrArray *diagnostics,
				  const struct domain_state *state)
{
	__u64 denied_count = state->stats.count[HVPMU_STAT_DENIED];
	g_autofree char *counts_text = g_strdup_printf(
		"%llu time%s", denied_count, denied_count == 1 ? "" : "s");

	if (denied_count)
		add_diagnostic_with_counts(
			diagnostics, "counters", IMPACT_DEGRADED,
			"the host's pinned perf events left it no counter, so it counted and sampled nothing",
			counts_text,
			state->settings.face == HVPMU_FACE_BRBE ?
				"stop those events" :
				"stop those events, or start it with counters=clock");
}

static void check_drop(GPtrArray *diagnostics, const struct domain_state *state,
		       enum hvpmu_drop drop)
{
	struct drop_explanation explanation = explain_drop(drop);
	__u64 total = state->stats.count[explanation.is_per_sample ?
						 HVPMU_STAT_SAMPLES :
						 HVPMU_STAT_STACKS];

	if (is_drop_significant(&state->stats, drop, total))
		add_with_ratio(diagnostics, explanation,
			       state->stats.drops[drop], total);
}

/*
 * The drop "ring" also counts user stacks that end at a system call, which another
 * recorder would not fix. Those count as hardware stacks, so they can be subtracted.
 */
static void check_privilege_drops(GPtrArray *diagnostics,
				  const struct domain_state *state)
{
	static const struct drop_explanation no_kernel_recorder = {
		"ring",
		"recorder=hardware cannot record the guest's kernel here, so kernel samples had empty stacks",
		"run hvpmu set DOMAIN recorder=auto",
	};
	__u64 stacks = state->stats.count[HVPMU_STAT_STACKS];
	__u64 unrecorded_count =
		stacks -
		MIN(stacks, state->stats.count[HVPMU_STAT_HARDWARE] +
				    state->stats.count[HVPMU_STAT_BURSTS]);
	__u64 empty_count =
		MIN(unrecorded_count, state->stats.drops[HVPMU_DROP_RING]);

	if (state->settings.recorder == HVPMU_RECORDER_HARDWARE &&
	    is_ratio_significant(empty_count, stacks))
		add_with_ratio(diagnostics, no_kernel_recorder, empty_count,
			       stacks);
	else
		check_drop(diagnostics, state, HVPMU_DROP_RING);
}

void diagnose_statistics(GPtrArray *diagnostics,
			 const struct domain_state *state)
{
	check_denied_counters(diagnostics, state);
	check_event(diagnostics, state);
	check_privilege_drops(diagnostics, state);
	check_budget(diagnostics, state);
	for (int drop = 0; drop < HVPMU_NR_DROPS; drop++)
		if (drop != HVPMU_DROP_RING && drop != HVPMU_DROP_BUDGET)
			check_drop(diagnostics, state, drop);
}
