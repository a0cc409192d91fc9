// SPDX-License-Identifier: GPL-2.0
#include "shared/counters.h"
#include "tests/unit/lib/suite.h"

#define PERIOD 1000
#define PROBE_INTERVAL 300
#define COUNTS_BEFORE_OVERFLOW(cycles) (HVPMU_COUNTER_MASK + 1 - (cycles))

static struct hvpmu_counters counters;
static struct hvpmu_counter *const first_counter = counters.counter;

/* Two counters, of which the first samples. */
static void start_sampling(void)
{
	hvpmu_counters_reset(&counters, BIT_ULL(0) | BIT_ULL(33));
	counters.control = counters.present_mask;
	hvpmu_counter_program(&counters, 0, HVPMU_RINGS, true, 0);
	hvpmu_counter_write(first_counter, -PERIOD);
}

static u64 get_next_expiry(void)
{
	return hvpmu_counters_get_cycles_until_expiry(&counters,
						      PROBE_INTERVAL);
}

START_TEST(overflow_status_is_set_with_the_pmi)
{
	ck_assert_uint_eq(get_next_expiry(), PERIOD);
	hvpmu_counters_advance(&counters, PERIOD - 1);
	ck_assert(get_next_expiry() == 1 &&
		  !hvpmu_counters_get_deliverable_pmis(&counters));
	hvpmu_counters_advance(&counters, 1);
	ck_assert(get_next_expiry() == 0 &&
		  hvpmu_counters_get_deliverable_pmis(&counters) == 1);
	ck_assert(hvpmu_counter_read(first_counter) == 0 && !counters.status);

	hvpmu_counters_signal_overflows(&counters);
	ck_assert(counters.status == 1 &&
		  !hvpmu_counters_get_deliverable_pmis(&counters));
}

START_TEST(disabled_counter_expects_no_pmi)
{
	hvpmu_counters_advance(&counters, PERIOD);
	hvpmu_counters_signal_overflows(&counters);
	counters.control = 0;
	ck_assert(hvpmu_counters_expect_pmi(&counters));
	hvpmu_counter_program(&counters, 0, 0, true, 0);
	ck_assert(!hvpmu_counters_expect_pmi(&counters));
}

START_TEST(overflow_without_interrupt_sets_status_immediately)
{
	hvpmu_counter_program(&counters, 0, 0, false, 0);
	hvpmu_counter_program(&counters, 1, HVPMU_RINGS, false, 0);
	hvpmu_counter_write(first_counter + 1, -1);
	ck_assert_uint_eq(get_next_expiry(), HVPMU_NO_DEADLINE);
	hvpmu_counters_advance(&counters, 5);
	ck_assert_uint_eq(hvpmu_counter_read(first_counter + 1), 4);
	ck_assert_uint_eq(counters.status, BIT_ULL(33));
	ck_assert(!hvpmu_counters_get_deliverable_pmis(&counters));
}

START_TEST(only_running_cycle_counters_count)
{
	if (_i == 0)
		counters.control = BIT_ULL(33);
	else
		hvpmu_counter_program(&counters, 0, _i == 1 ? 0 : HVPMU_RINGS,
				      true, 0xc0);
	hvpmu_counters_advance(&counters, 2 * PERIOD);
	hvpmu_counters_probe(&counters, HVPMU_RING_USER, 1000);
	ck_assert_uint_eq(hvpmu_counter_read(first_counter),
			  COUNTS_BEFORE_OVERFLOW(PERIOD));
	ck_assert_uint_eq(get_next_expiry(), HVPMU_NO_DEADLINE);
	ck_assert_uint_eq(counters.missing_event, _i == 2 ? 0xc0 : 0);
}

START_TEST(unsupported_event_is_cleared_when_only_cycles_are_enabled)
{
	hvpmu_counter_program(&counters, 0, HVPMU_RINGS, true, 0xc0);
	hvpmu_counter_program(&counters, 1, HVPMU_RINGS, true, 0);
	hvpmu_counter_program(&counters, 0, 0, true, 0xc0);
	ck_assert_uint_eq(counters.missing_event, 0xc0);
	hvpmu_counter_program(&counters, 1, HVPMU_RINGS, true, 0);
	ck_assert_uint_eq(counters.missing_event, 0);
}

START_TEST(pending_overflow_needs_global_enable_and_is_cleared_by_reload)
{
	hvpmu_counters_advance(&counters, PERIOD);
	counters.control = 0;
	hvpmu_counters_signal_overflows(&counters);
	ck_assert(!counters.status && get_next_expiry() == HVPMU_NO_DEADLINE);
	counters.control = 1;
	ck_assert_uint_eq(hvpmu_counters_get_deliverable_pmis(&counters), 1);
	hvpmu_counter_write(first_counter, -PERIOD);
	ck_assert(!hvpmu_counters_get_deliverable_pmis(&counters) &&
		  get_next_expiry() == PERIOD);
}

START_TEST(probe_attributes_cycles_to_the_current_plm)
{
	hvpmu_counter_program(&counters, 0, HVPMU_RING_USER, true, 0);
	hvpmu_counter_program(&counters, 1, HVPMU_RING_KERNEL, false, 0);
	ck_assert_uint_eq(get_next_expiry(), PROBE_INTERVAL);
	hvpmu_counters_advance(&counters, 100);
	ck_assert_uint_eq(get_next_expiry(), PROBE_INTERVAL - 100);
	hvpmu_counters_probe(&counters, HVPMU_RING_KERNEL, 1000);
	hvpmu_counters_advance(&counters, PERIOD - 10);
	hvpmu_counters_probe(&counters, HVPMU_RING_USER, 1000);
	ck_assert_uint_eq(hvpmu_counter_read(first_counter),
			  COUNTS_BEFORE_OVERFLOW(10));
	ck_assert_uint_eq(hvpmu_counter_read(first_counter + 1), 100);
	ck_assert_uint_eq(get_next_expiry(), 10);
}

static void overflow_and_defer_pmi(void)
{
	hvpmu_counters_advance(&counters, PERIOD + 500);
	hvpmu_counters_defer_overflows(&counters);
	ck_assert(hvpmu_counters_any_deferred(&counters));
}

START_TEST(deferral_loses_no_cycle)
{
	overflow_and_defer_pmi();
	ck_assert_uint_eq(hvpmu_counter_read(first_counter),
			  COUNTS_BEFORE_OVERFLOW(1));
	ck_assert(!hvpmu_counters_get_deliverable_pmis(&counters));
	hvpmu_counters_release_overflows(&counters);
	ck_assert_uint_eq(hvpmu_counter_read(first_counter), 500);
	ck_assert_uint_eq(hvpmu_counters_get_deliverable_pmis(&counters), 1);
	ck_assert(!hvpmu_counters_any_deferred(&counters));
}

START_TEST(deferred_overflow_is_preserved_by_minimum_reload)
{
	overflow_and_defer_pmi();
	hvpmu_counter_write(first_counter, _i ? -128 : -2);
	hvpmu_counters_release_overflows(&counters);
	ck_assert_uint_eq(hvpmu_counters_get_deliverable_pmis(&counters), 1);
}

START_TEST(new_period_cancels_a_deferred_overflow)
{
	overflow_and_defer_pmi();
	hvpmu_counter_write(first_counter, -PERIOD);
	hvpmu_counters_release_overflows(&counters);
	ck_assert(!hvpmu_counters_get_deliverable_pmis(&counters) &&
		  get_next_expiry() == PERIOD);
}

START_TEST(disabled_counter_is_not_deferred)
{
	overflow_and_defer_pmi();
	hvpmu_counter_program(&counters, 0, 0, true, 0);
	ck_assert(!hvpmu_counters_any_deferred(&counters));
	hvpmu_counters_release_overflows(&counters);
	ck_assert_uint_eq(hvpmu_counter_read(first_counter),
			  COUNTS_BEFORE_OVERFLOW(1));
}

/* A counter does not advance while its PMI is deferred, whenever it is read. */
START_TEST(counter_is_monotonic)
{
	u64 seed = _i, total = 0, is_observed = 0;
	bool is_deferred = false;

	while (total < 3 * PERIOD || is_deferred) {
		u64 random_bits = next_random(&seed),
		    cycles = random_bits >> 56, count;

		if (random_bits % 4 == 0) {
			count = (hvpmu_counter_read(first_counter) + PERIOD) &
				HVPMU_COUNTER_MASK;
			require(count >= is_observed &&
					(is_deferred || count == total),
				"%llu after %llu, of %llu", count, is_observed,
				total);
			is_observed = count;
		} else if (is_deferred) {
			hvpmu_counters_release_overflows(&counters);
			is_deferred = false;
		} else if (random_bits % 4 == 1) {
			hvpmu_counters_defer_overflows(&counters);
			is_deferred = true;
		} else {
			hvpmu_counters_advance(&counters, cycles);
			total += cycles;
		}
	}
	ck_assert_uint_eq(hvpmu_counters_get_deliverable_pmis(&counters), 1);
}

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, start_sampling, NULL);
	tcase_add_test(tests, overflow_status_is_set_with_the_pmi);
	tcase_add_test(tests, disabled_counter_expects_no_pmi);
	tcase_add_test(tests,
		       overflow_without_interrupt_sets_status_immediately);
	tcase_add_loop_test(tests, only_running_cycle_counters_count, 0, 3);
	tcase_add_test(
		tests,
		pending_overflow_needs_global_enable_and_is_cleared_by_reload);
	tcase_add_test(tests, probe_attributes_cycles_to_the_current_plm);
	tcase_add_test(tests, deferral_loses_no_cycle);
	tcase_add_loop_test(
		tests, deferred_overflow_is_preserved_by_minimum_reload, 0, 2);
	tcase_add_test(tests, new_period_cancels_a_deferred_overflow);
	tcase_add_test(tests, disabled_counter_is_not_deferred);
	tcase_add_loop_test(tests, counter_is_monotonic, 0, 8);
	tcase_add_test(
		tests,
		unsupported_event_is_cleared_when_only_cycles_are_enabled);
}
