// SPDX-License-Identifier: GPL-2.0
/* The life of a sample, as the guest, the VMM and the timer see it. */
#include <stdlib.h>

#include "tests/unit/lib/driver.h"
#include "tests/unit/lib/suite.h"

#define PERIOD_NS 500000ULL
#define PERIOD (PERIOD_NS * CYCLES_PER_NS)
#define COUNT(name) request_context.stats.count[HVPMU_STAT_##name]
#define DROPS(name) request_context.stats.drops[HVPMU_DROP_##name]

static struct hvpmu_record stack[HVPMU_MAX_DEPTH];

static enum hvpmu_action expire_timer(void)
{
	return advance_to_wake_time(HVPMU_RING_USER);
}

static struct hvpmu_work get_vmm_request(void)
{
	struct hvpmu_work vmm_request;

	fill_vmm_request(&sampler, &vmm_request);
	return vmm_request;
}

static u64 start_next_trace(void)
{
	require(expire_timer() == HVPMU_DO_COLLECT, "no records are requested");
	start_sw_trace();
	require(request_context.exit_to_vmm, "the VMM is not told");
	return get_vmm_request().burst;
}

static u64 start_first_trace(enum hvpmu_face_id vpmu)
{
	init_vpmu(vpmu, 0, HVPMU_BUDGET_OFF);
	driver_start_sampling(PERIOD, true);
	return start_next_trace();
}

static void submit_trace(u64 sw_trace_id, u32 nr, enum hvpmu_drop drop)
{
	struct hvpmu_submit request = { sw_trace_id, 0, nr, drop, .stops = 10 };

	require(hvpmu_vmm_submit_result(&request_context, &request,
					get_test_records()),
		"a good submit was refused");
}

static void assert_trace_delivered(u64 sw_trace_id, u32 nr)
{
	submit_trace(sw_trace_id, nr, HVPMU_DROP_NONE);
	ck_assert_int_eq(expire_timer(), HVPMU_DO_PMI);
	ck_assert_uint_eq(driver_handle_pmi(stack), nr);
}

START_TEST(idle_pmu_never_wakes)
{
	init_vpmu(_i, 0, 10);
	ck_assert_uint_eq(sampler.wake_time_ns, HVPMU_NO_DEADLINE);
	driver_start_sampling(PERIOD, true);
	driver_disable_pmu();
	ck_assert_uint_eq(sampler.wake_time_ns, HVPMU_NO_DEADLINE);

	/* Nor does one that only counts. */
	wrmsr(vendor->select_msr, 0x430000 | vendor->cycles_event);
	wrmsr(vendor->counter_msr, 0);
	advance_run_time(777);
	driver_enable_pmu();
	advance_run_time(3600 * 1000000000ULL);
	ck_assert_uint_eq(rdpmc(0), 3600 * 1000000000ULL * CYCLES_PER_NS);
	ck_assert(sampler.wake_time_ns == HVPMU_NO_DEADLINE &&
		  !request_context.exit_to_vmm);
}

START_TEST(count_is_correct_across_cycle_wraparound)
{
	u64 wraparound_ms = U64_MAX / UINT32_MAX;

	init_vpmu(_i, 0, 10);
	sampler.khz = UINT32_MAX;
	advance_run_time((wraparound_ms - 1) * 1000000);
	wrmsr(vendor->select_msr, 0x430000 | vendor->cycles_event);
	wrmsr(vendor->counter_msr, 0);
	driver_enable_pmu();
	advance_run_time(3000000);
	ck_assert_uint_eq(rdpmc(0), 3ULL * UINT32_MAX);
}

START_TEST(sample_without_records_is_raised_after_its_period)
{
	init_vpmu(_i, 0, 10);
	driver_start_sampling(PERIOD, false);
	advance_run_time(PERIOD_NS - 1);
	ck_assert_int_eq(hvpmu_sampler_wake(&sampler, now, HVPMU_RING_USER),
			 HVPMU_DO_NOTHING);
	ck_assert_int_eq(expire_timer(), HVPMU_DO_PMI);
	ck_assert_uint_le(now.run_ns, PERIOD_NS + 1);
	ck_assert_uint_eq(driver_handle_pmi(stack), 0);
	ck_assert(COUNT(SAMPLES) == 1 && !COUNT(STACKS) &&
		  !request_context.exit_to_vmm);
}

START_TEST(pmi_is_deferred_until_records_arrive)
{
	u64 sw_trace_id = start_first_trace(_i),
	    depth = sampler.vpmu.settings.depth;
	struct hvpmu_work vmm_request = get_vmm_request();

	ck_assert(sw_trace_id && vmm_request.depth == depth &&
		  !vmm_request.flags && !request_context.exit_to_vmm);
	ck_assert_uint_eq(vmm_request.filter, HVPMU_FILTER_TYPES | HVPMU_RINGS);
	advance_run_time(100000);
	ck_assert(!rdmsr(vendor->status_msr) && rdpmc(0) == HVPMU_COUNTER_MASK);
	assert_trace_delivered(sw_trace_id, depth);
	ck_assert(!get_vmm_request().burst && !rdmsr(vendor->from_msr));

	submit_trace(start_next_trace(), 5, HVPMU_DROP_FAULT);
	ck_assert(expire_timer() == HVPMU_DO_PMI &&
		  driver_handle_pmi(stack) == 5);
	ck_assert(COUNT(SAMPLES) == 2 && COUNT(STACKS) == 2 &&
		  COUNT(FULL) == 1);
	ck_assert(COUNT(RECORDS) == depth + 5 && COUNT(STOPS) == 20);
	ck_assert(DROPS(FAULT) == 1 && COUNT(COST_NS) == 100000);
}

START_TEST(reload_in_tick_keeps_the_sample)
{
	u64 sw_trace_id = start_first_trace(_i);

	driver_disable_pmu();
	ck_assert_uint_eq(rdpmc(0), HVPMU_COUNTER_MASK);
	wrmsr(vendor->counter_msr, -2);
	submit_trace(sw_trace_id, 4, HVPMU_DROP_NONE);
	ck_assert_int_eq(hvpmu_sampler_wake(&sampler, now, HVPMU_RING_KERNEL),
			 HVPMU_DO_NOTHING);
	driver_enable_pmu();
	ck_assert_uint_le(sampler.wake_time_ns, now.run_ns);
	ck_assert(expire_timer() == HVPMU_DO_PMI &&
		  driver_handle_pmi(stack) == 4);
}

START_TEST(new_period_drops_the_sample)
{
	u64 sw_trace_id = start_first_trace(_i);

	wrmsr(vendor->counter_msr, -PERIOD);
	submit_trace(sw_trace_id, 4, HVPMU_DROP_NONE);
	ck_assert_int_eq(expire_timer(), HVPMU_DO_NOTHING);
	ck_assert(DROPS(RELOADED) == 1 && !COUNT(SAMPLES));
	ck_assert(!rdmsr(vendor->status_msr) && !rdmsr(vendor->from_msr));
	assert_trace_delivered(start_next_trace(), 2);
}

START_TEST(task_switch_discards_the_trace)
{
	u64 old_trace_id = start_first_trace(_i), sw_trace_id;

	driver_disable_pmu();
	driver_reset_records();
	driver_enable_pmu();
	ck_assert(request_context.exit_to_vmm && !get_vmm_request().burst &&
		  DROPS(TASK_SWITCH) == 1);

	sw_trace_id = start_next_trace();
	submit_trace(old_trace_id, 8, HVPMU_DROP_NONE);
	ck_assert(get_vmm_request().burst == sw_trace_id && COUNT(STOPS) == 10);
	assert_trace_delivered(sw_trace_id, 3);
}

START_TEST(filter_change_discards_records)
{
	submit_trace(start_first_trace(_i), 8, HVPMU_DROP_NONE);
	driver_disable_pmu();
	wrmsr(vendor->control_msr, 1);
	ck_assert_uint_eq(DROPS(TASK_SWITCH), 1);
	ck_assert(expire_timer() == HVPMU_DO_PMI &&
		  driver_handle_pmi(stack) == 0);
}

START_TEST(overdue_trace_returns_partial_records)
{
	u64 sw_trace_id = start_first_trace(_i);

	ck_assert(expire_timer() == HVPMU_DO_NOTHING &&
		  request_context.exit_to_vmm);
	ck_assert_uint_eq(get_vmm_request().flags, HVPMU_WORK_OVERDUE);
	submit_trace(sw_trace_id, 2, HVPMU_DROP_TIMEOUT);
	ck_assert(expire_timer() == HVPMU_DO_PMI &&
		  driver_handle_pmi(stack) == 2);
	ck_assert_uint_eq(DROPS(TIMEOUT), 1);
}

START_TEST(trace_timeout_extension_is_bounded)
{
	u64 start_time;

	start_first_trace(_i);
	for (start_time = now.run_ns; !request_context.exit_to_vmm;
	     advance_run_time(HVPMU_REQUEST_TIMEOUT_NS / 2)) {
		ck_assert_uint_lt(now.run_ns - start_time,
				  2 * HVPMU_REQUEST_MAX_COST_NS);
		hvpmu_sampler_resume(&sampler, now);
		hvpmu_sampler_wake(&sampler, now, HVPMU_RING_USER);
	}
	ck_assert_uint_ge(now.run_ns - start_time, HVPMU_REQUEST_MAX_COST_NS);

	/* A VMM that does not even answer. */
	ck_assert(expire_timer() == HVPMU_DO_NOTHING && DROPS(TIMEOUT) == 1);
	ck_assert(!get_vmm_request().burst && !COUNT(SAMPLES));
	assert_trace_delivered(start_next_trace(), 1);
}

START_TEST(unhandled_pmi_clears_records)
{
	submit_trace(start_first_trace(_i), 8, HVPMU_DROP_NONE);
	ck_assert(expire_timer() == HVPMU_DO_PMI && sampler.vpmu.slot[0].from);
	ck_assert(expire_timer() == HVPMU_DO_NOTHING &&
		  !rdmsr(vendor->from_msr));
}

START_TEST(handler_timeout_keeps_partially_read_record)
{
	u32 third_offset;
	u64 to;

	submit_trace(start_first_trace(_i), 8, HVPMU_DROP_NONE);
	ck_assert(expire_timer() == HVPMU_DO_PMI);
	driver_disable_pmu();
	third_offset = 2 * vendor->stride;
	to = sampler.vpmu.slot[2].to;
	ck_assert(to && rdmsr(vendor->from_msr + third_offset));
	ck_assert(expire_timer() == HVPMU_DO_NOTHING &&
		  sampler.phase == HVPMU_COUNTING);
	ck_assert_uint_eq(rdmsr(vendor->to_msr + third_offset), to);
	ck_assert(!rdmsr(vendor->from_msr + third_offset + vendor->stride));
	driver_enable_pmu();
	ck_assert(!rdmsr(vendor->from_msr + third_offset) &&
		  !rdmsr(vendor->to_msr + third_offset));
}

START_TEST(reset_ends_the_trace)
{
	u64 sw_trace_id = start_first_trace(_i);

	hvpmu_sampler_reset(&sampler, now);
	ck_assert(request_context.exit_to_vmm && !get_vmm_request().burst);
	submit_trace(sw_trace_id, 8, HVPMU_DROP_NONE);
	ck_assert(sampler.wake_time_ns == HVPMU_NO_DEADLINE &&
		  !rdmsr(vendor->from_msr));
}

START_TEST(malformed_submit_changes_nothing)
{
	struct hvpmu_submit invalid_submit = { start_first_trace(INTEL),
					       .nr = 2, .stops = 1 };
	struct hvpmu_record records[HVPMU_MAX_DEPTH] = { 0 };

	invalid_submit.nr += _i == 0 ? HVPMU_MAX_DEPTH - 1 : 0;
	invalid_submit.drop = _i == 1 ? HVPMU_NR_DROPS :
			      _i == 2 ? -2 :
					HVPMU_DROP_NONE;
	invalid_submit.reserved[ARRAY_SIZE(invalid_submit.reserved) - 1] = _i ==
									   3;
	records[1].type = _i == 4 ? HVPMU_NR_BRANCHES : 0;
	records[1].reserved[sizeof(records->reserved) - 1] = _i == 5;
	ck_assert(!hvpmu_vmm_submit_result(&request_context, &invalid_submit,
					   records));
	ck_assert(!COUNT(STOPS) &&
		  get_vmm_request().burst == invalid_submit.burst);
}

START_TEST(each_unsupported_event_is_reported_once)
{
	unsigned int event, reported_count = 0;

	init_vpmu(_i, 0, 10);
	for (event = 2 * 0xc0; event < 2 * 0xe0; event++)
		wrmsr(vendor->select_msr, 0x430000 | event / 2);
	while (request_context.exit_to_vmm) {
		struct hvpmu_work vmm_request = get_vmm_request();

		ck_assert_uint_eq(vmm_request.flags, HVPMU_WORK_MISSING_EVENT);
		ck_assert_uint_eq(vmm_request.missing_event & 0xffff,
				  0xc0 + reported_count++);
	}
	ck_assert_uint_eq(reported_count, HVPMU_MAX_UNSUPPORTED_EVENTS);
}

START_TEST(user_counter_samples_only_in_user_mode)
{
	unsigned int i;

	init_vpmu(_i, 0, 10);
	driver_start_sampling(PERIOD, false);
	wrmsr(vendor->select_msr, 0x510000 | vendor->cycles_event);
	for (i = 0; i < 20; i++)
		ck_assert_int_eq(advance_to_wake_time(HVPMU_RING_KERNEL),
				 HVPMU_DO_NOTHING);
	ck_assert_uint_eq(rdpmc(0), -PERIOD & HVPMU_COUNTER_MASK);
	ck_assert_int_eq(expire_timer(), HVPMU_DO_PMI);
}

START_TEST(short_period_is_rate_limited)
{
	unsigned int i;

	init_vpmu(_i, 0, HVPMU_BUDGET_OFF);
	driver_start_sampling(2, false);
	for (i = 1; i <= 10; i++) {
		ck_assert_int_eq(expire_timer(), HVPMU_DO_PMI);
		ck_assert_uint_eq(now.run_ns, i * HVPMU_MIN_WAKE_INTERVAL_NS);
		driver_handle_pmi(stack);
	}
}

/* As a guest does that polls its counter, or switches tasks often. */
START_TEST(frequent_accesses_do_not_delay_a_sample)
{
	init_vpmu(_i, 0, HVPMU_BUDGET_OFF);
	driver_start_sampling(PERIOD, false);
	while (!sampler.raise_pmi &&
	       !hvpmu_sampler_wake(&sampler, now, HVPMU_RING_USER)) {
		require(now.run_ns < 2 * PERIOD_NS, "the sample never comes");
		rdpmc(0);
		advance_run_time(HVPMU_MIN_WAKE_INTERVAL_NS / 2);
	}
	ck_assert_uint_eq(driver_handle_pmi(stack), 0);
}

/* Samples that cost more than the budget allows get just that share. */
START_TEST(cost_converges_to_the_budget)
{
	u64 seed = _i, budget = 1 + next_random(&seed) % 50, cost = 0;
	unsigned int i;

	init_vpmu(_i % 2 ? INTEL : AMD, 0, budget);
	driver_start_sampling(PERIOD / 10, true);
	for (i = 0; i < 200; i++) {
		u64 sw_trace_id = start_next_trace(),
		    vmm = next_random(&seed) % 300000;

		require(llabs((s64)(now.busy_ns * budget / 100 - cost)) <=
				PERIOD_NS / 10,
			"%llu ns of %llu, at %llu%%", cost, now.busy_ns,
			budget);
		now.busy_ns += vmm;
		submit_trace(sw_trace_id, 8, HVPMU_DROP_NONE);
		require(expire_timer() == HVPMU_DO_PMI, "no PMI");
		advance_run_time(PERIOD_NS / 5);
		require(driver_handle_pmi(stack) == 8, "a stack was thinned");
		cost += vmm + PERIOD_NS / 5;
	}
	ck_assert(COUNT(COST_NS) == cost && COUNT(STRETCHED) == i - 1);
}

START_TEST(reset_does_not_clear_the_throttle)
{
	u64 reset_time_ns;

	init_vpmu(_i, 0, 10);
	driver_start_sampling(PERIOD, true);
	start_next_trace();
	advance_run_time(PERIOD_NS);
	hvpmu_sampler_reset(&sampler, now);
	reset_time_ns = now.run_ns;
	driver_start_sampling(PERIOD, true);
	start_next_trace();
	ck_assert_uint_eq(now.run_ns - reset_time_ns, 9 * PERIOD_NS);
}

/* A second counter may be another session's, which requests no records. */
START_TEST(sample_without_records_is_not_throttled)
{
	u64 sw_trace_id, start_time;

	init_vpmu(_i, 0, 1);
	driver_start_sampling(PERIOD, true);
	wrmsr(vendor->select_msr + vendor->stride,
	      0x530000 | vendor->cycles_event);
	sw_trace_id = start_next_trace();
	advance_run_time(PERIOD_NS);
	assert_trace_delivered(sw_trace_id, 4);
	start_time = now.run_ns;
	ck_assert(expire_timer() == HVPMU_DO_PMI &&
		  driver_handle_pmi(stack) == 0);
	ck_assert(now.run_ns - start_time <= PERIOD_NS + 1 &&
		  DROPS(BUDGET) == 1);
}

START_TEST(immediately_stopped_counter_keeps_its_overflow)
{
	init_vpmu(_i, 0, 10);
	driver_start_sampling(PERIOD, false);
	advance_run_time(PERIOD_NS + 1);
	wrmsr(vendor->select_msr, 0);
	ck_assert(sampler.raise_pmi && rdmsr(vendor->status_msr) == 1);
}

START_TEST(samples_have_no_records_while_off)
{
	init_vpmu(_i, 0, 10);
	sampler.is_off = true;
	driver_start_sampling(PERIOD, true);
	ck_assert(expire_timer() == HVPMU_DO_PMI &&
		  driver_handle_pmi(stack) == 0);
}

static unsigned int nr_delivered, nr_invalidated;

static void count_delivery(struct hvpmu_sampler *s,
			   const struct hvpmu_record *records, unsigned int nr)
{
	nr_delivered += nr;
}

static bool count_invalidation(struct hvpmu_sampler *s, bool timed_out)
{
	nr_invalidated++;
	return false;
}

START_TEST(sample_keeps_its_initial_delivery)
{
	static const struct hvpmu_delivery_ops other_delivery = {
		.deliver = count_delivery, .invalidate = count_invalidation
	};
	const struct hvpmu_delivery_ops *deliveries[] = {
		&hvpmu_emulated_delivery, &other_delivery
	};
	struct hvpmu_record records[HVPMU_MAX_DEPTH];
	unsigned int i;

	init_vpmu(_i, 0, HVPMU_BUDGET_OFF);
	driver_start_sampling(PERIOD, true);
	for (i = 0; i < 4; i++) {
		u64 trace_id = start_next_trace();

		sampler.next_delivery = deliveries[(i + 1) % 2];
		submit_trace(trace_id, 5, HVPMU_DROP_NONE);
		ck_assert_int_eq(expire_timer(), HVPMU_DO_PMI);
		ck_assert_uint_eq(driver_handle_pmi(records), i % 2 ? 0 : 5);
	}
	ck_assert(nr_delivered == 10 && nr_invalidated == 2 &&
		  COUNT(RECORDS) == 20);
}

START_TEST(in_kernel_deferral_does_not_notify_the_vmm)
{
	struct hvpmu_record records[HVPMU_MAX_DEPTH];

	submit_trace(start_first_trace(_i), 5, HVPMU_DROP_NONE);
	expire_timer();
	driver_handle_pmi(records);
	ck_assert_int_eq(expire_timer(), HVPMU_DO_COLLECT);
	hvpmu_request_defer(&sampler.request, 0);
	ck_assert(!request_context.exit_to_vmm && !get_vmm_request().burst);
	complete_request(get_test_records(), 3, HVPMU_DROP_NONE);
	ck_assert_int_eq(expire_timer(), HVPMU_DO_PMI);
	ck_assert_uint_eq(driver_handle_pmi(records), 3);
}

START_TEST(passthrough_samples_are_not_throttled)
{
	unsigned int i;

	init_vpmu(_i, 0, 1);
	enable_passthrough();
	sampler.request.throttle_ns = 1000 * PERIOD_NS;
	driver_start_sampling(PERIOD, true);
	for (i = 0; i < 10; i++) {
		ck_assert_int_eq(expire_timer(), HVPMU_DO_COLLECT);
		hvpmu_vpmu_load_records(&sampler.vpmu, get_test_records(), 5);
		ck_assert(collect_test_records(NULL, 5, 5, HVPMU_DROP_NONE));
		advance_run_time(PERIOD_NS);
		ck_assert_uint_eq(driver_handle_pmi(stack), 5);
	}
	ck_assert(!COUNT(COST_NS) && !COUNT(STRETCHED) && COUNT(RECORDS) == 50);
	ck_assert_uint_lt(now.run_ns, 21 * PERIOD_NS);
	ck_assert_uint_eq(sampler.vpmu.slot[0].from,
			  get_test_records()->from &
				  (_i == AMD ? ~0ULL >> 1 : ~0ULL));
}

void add_tests(TCase *tests)
{
	add_test_of_each_model(tests, idle_pmu_never_wakes);
	add_test_of_each_model(tests, count_is_correct_across_cycle_wraparound);
	add_test_of_each_model(
		tests, sample_without_records_is_raised_after_its_period);
	add_test_of_each_model(tests, pmi_is_deferred_until_records_arrive);
	add_test_of_each_model(tests, reload_in_tick_keeps_the_sample);
	add_test_of_each_model(tests, new_period_drops_the_sample);
	add_test_of_each_model(tests, task_switch_discards_the_trace);
	add_test_of_each_model(tests, filter_change_discards_records);
	add_test_of_each_model(tests, overdue_trace_returns_partial_records);
	add_test_of_each_model(tests, trace_timeout_extension_is_bounded);
	add_test_of_each_model(tests, unhandled_pmi_clears_records);
	add_test_of_each_model(tests,
			       handler_timeout_keeps_partially_read_record);
	add_test_of_each_model(tests, sample_keeps_its_initial_delivery);
	add_test_of_each_model(tests,
			       in_kernel_deferral_does_not_notify_the_vmm);
	add_test_of_each_model(tests, passthrough_samples_are_not_throttled);
	add_test_of_each_model(tests, reset_ends_the_trace);
	tcase_add_loop_test(tests, malformed_submit_changes_nothing, 0, 6);
	add_test_of_each_model(tests, each_unsupported_event_is_reported_once);
	add_test_of_each_model(tests, user_counter_samples_only_in_user_mode);
	add_test_of_each_model(tests, short_period_is_rate_limited);
	add_test_of_each_model(tests, frequent_accesses_do_not_delay_a_sample);
	tcase_add_loop_test(tests, cost_converges_to_the_budget, 0, 8);
	add_test_of_each_model(tests, reset_does_not_clear_the_throttle);
	add_test_of_each_model(tests, sample_without_records_is_not_throttled);
	add_test_of_each_model(tests,
			       immediately_stopped_counter_keeps_its_overflow);
	add_test_of_each_model(tests, samples_have_no_records_while_off);
}
