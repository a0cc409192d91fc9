// SPDX-License-Identifier: GPL-2.0
/* The notes in the summary of hvpmu record. */
#include "tests/unit/lib/suite.h"
#include "tools/hvpmu/domain/drops.c"
#include "tools/hvpmu/output/names.c"
#include "tools/hvpmu/record/notes.c"

/* The first half of the cases loses the samples, and the second only their records. */
START_TEST(each_cause_that_drops_every_sample_gets_a_note)
{
	enum hvpmu_drop drop = _i % HVPMU_NR_DROPS;
	struct hvpmu_profile_summary summary = {
		.user_samples = _i < HVPMU_NR_DROPS ? 0 : 100,
		.module.stats.count[HVPMU_STAT_STACKS] = 100,
	};
	g_autoptr(GPtrArray) notes = nullptr;

	summary.module.stats.drops[drop] = 100;
	notes = build_record_notes(&summary);
	ck_assert_uint_eq(notes->len, 1);
	ck_assert(g_str_has_prefix(notes->pdata[0], "100 drops ("));
	ck_assert(strstr(notes->pdata[0], explain_drop(drop).description));
	ck_assert(strstr(notes->pdata[0], explain_drop(drop).advice));
}

START_TEST(infrequent_routine_drops_add_no_note)
{
	struct hvpmu_profile_summary summary = {
		.user_samples = 100,
		.module.stats.count[HVPMU_STAT_STACKS] = 100,
		.module.stats.count[HVPMU_STAT_RECORDS] = 3000,
		.module.stats.drops[HVPMU_DROP_RING] = 15,
	};
	g_autoptr(GPtrArray) notes = build_record_notes(&summary);

	ck_assert_uint_eq(notes->len, 0);
}

START_TEST(samples_only_in_the_other_mode_get_a_note)
{
	struct hvpmu_profile_summary summary = { .kernel_samples = 100 };
	g_autoptr(GPtrArray) notes = build_record_notes(&summary);

	ck_assert_uint_eq(notes->len, 1);
	ck_assert(strstr(notes->pdata[0], "mode that -j asks for"));
}

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests,
			    each_cause_that_drops_every_sample_gets_a_note, 0,
			    2 * HVPMU_NR_DROPS);
	tcase_add_test(tests, infrequent_routine_drops_add_no_note);
	tcase_add_test(tests, samples_only_in_the_other_mode_get_a_note);
}
