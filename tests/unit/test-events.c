// SPDX-License-Identifier: GPL-2.0
/* Host counters' names, sets and delta samples. */
#include "shared/events.h"
#include "tests/unit/lib/suite.h"

#define RAW(config) HVPMU_EVENT(PERF_TYPE_RAW, config)

START_TEST(duplicates_are_merged)
{
	struct hvpmu_events set = {};

	ck_assert_ptr_null(hvpmu_events_parse(
		&set, "cycles, r00C0,,cycles cpu-clock,rc0\r\n"));
	ck_assert_uint_eq(set.nr, 3);
	ck_assert(set.number[0] == HVPMU_CYCLES && set.number[1] == RAW(0xc0) &&
		  set.number[2] == HVPMU_CPU_CLOCK);
}

static const char *const invalid_lists[] = {
	"cycle", "cyclesx",	     "r",	 "rg",
	"r\x11", "r123456789abcdef", "cycles:u", "R1",
};

START_TEST(invalid_event_is_reported)
{
	struct hvpmu_events set = {};
	char text[64];

	stpcpy(stpcpy(stpcpy(text, "branches,"), invalid_lists[_i]), ",cycles");
	ck_assert_ptr_eq(hvpmu_events_parse(&set, text), text + 9);
}

START_TEST(ninth_event_is_rejected)
{
	struct hvpmu_events set = {};

	ck_assert_str_eq(hvpmu_events_parse(&set,
					    "r1,r2,r3,r4,r5,r6,r7,r8,r1,r9"),
			 "r9");
}

START_TEST(event_name_round_trips)
{
	u64 seed = _i, config = next_random(&seed) >> (8 + _i % 56);
	u64 number = _i % 2 ? RAW(config) :
			      HVPMU_EVENT(_i / 2 % 2, config % 12);
	struct hvpmu_events set = {};
	char text[HVPMU_EVENT_TEXT_SIZE];

	ck_assert_ptr_null(
		hvpmu_events_parse(&set, hvpmu_event_get_name(number, text)));
	ck_assert((set.number[0] == number) == hvpmu_event_is_valid(number));
}

START_TEST(deltas_accumulate_across_wraparound)
{
	u64 seed = _i, initial_counts[4], current_counts[4], totals[4] = {},
	    increment;
	unsigned int iteration, i, nr_changed;

	for (i = 0; i < 4; i++)
		initial_counts[i] = current_counts[i] =
			-(next_random(&seed) % 2000);
	for (iteration = 0; iteration < 100; iteration++) {
		struct hvpmu_delta delta = {};

		for (i = nr_changed = 0; i < 4;
		     i++, current_counts[i - 1] += increment) {
			increment = next_random(&seed) % 2 *
				    (next_random(&seed) % 200);
			nr_changed += !!increment;
			hvpmu_delta_add(&delta, i, current_counts[i],
					current_counts[i] + increment);
		}
		require(delta.nr_words == 2 * nr_changed,
			"a counter did not move");
		for (i = 0; i < delta.nr_words; i += 2)
			totals[delta.word[i]] += delta.word[i + 1];
	}
	for (i = 0; i < 4; i++)
		ck_assert(current_counts[i] < initial_counts[i] &&
			  totals[i] == current_counts[i] - initial_counts[i]);
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, duplicates_are_merged);
	tcase_add_loop_test(tests, invalid_event_is_reported, 0,
			    ARRAY_SIZE(invalid_lists));
	tcase_add_test(tests, ninth_event_is_rejected);
	tcase_add_loop_test(tests, event_name_round_trips, 1, 40);
	tcase_add_loop_test(tests, deltas_accumulate_across_wraparound, 1, 6);
}
