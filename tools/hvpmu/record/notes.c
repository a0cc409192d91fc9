// SPDX-License-Identifier: GPL-2.0
/* See notes.h. */
#include "shared/base.h"
#include "tools/hvpmu/domain/drops.h"
#include "tools/hvpmu/output/names.h"
#include "tools/hvpmu/record/notes.h"

#define add_note(notes, ...) \
	g_ptr_array_add(notes, g_strdup_printf(__VA_ARGS__))

static void explain_drops(GPtrArray *notes, const struct hvpmu_stats *stats)
{
	for (int drop = 0; drop < HVPMU_NR_DROPS; drop++) {
		struct drop_explanation explanation = explain_drop(drop);

		if (is_drop_significant(stats, drop,
					stats->count[HVPMU_STAT_STACKS]))
			add_note(notes, "%llu drops (%s): %s; %s",
				 stats->drops[drop], drop_names[drop],
				 explanation.description, explanation.advice);
	}
}

GPtrArray *build_record_notes(const struct hvpmu_profile_summary *summary)
{
	GPtrArray *notes = g_ptr_array_new_with_free_func(g_free);
	const struct hvpmu_profile_stats *module = &summary->module;
	u64 throttled_count = module->stats.count[HVPMU_STAT_STRETCHED];
	u64 samples = summary->user_samples + summary->kernel_samples;

	explain_drops(notes, &module->stats);
	if (!module->stats.count[HVPMU_STAT_RECORDS] && !notes->len &&
	    !module->yielded)
		add_note(
			notes,
			"no branch was recorded, because the guest hardly ran in the mode that -j asks for");
	if (module->yielded)
		add_note(
			notes,
			"%llu samples were not taken, because the guest was recording for itself",
			module->yielded);
	if (throttled_count * 10 > samples)
		add_note(
			notes,
			"the budget delayed %llu samples; lower -F, or raise it with hvpmu set DOMAIN budget=N",
			throttled_count);
	if (module->overruns)
		add_note(
			notes,
			"%llu samples were lost, because the ring buffer overflowed; lower -F",
			module->overruns);
	if (summary->unknown_user * 10 > summary->user_samples)
		add_note(
			notes,
			"unknown user code is a JIT compiler's, or has no build-id, or its process ended before it could be read");
	if (summary->unknown_kernel * 10 > summary->kernel_samples)
		add_note(
			notes,
			"unknown kernel code is in a module, or in a kernel that was booting or is not Linux");
	return notes;
}
