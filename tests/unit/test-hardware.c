// SPDX-License-Identifier: GPL-2.0
/* The sampler with what a host's hardware adds: KVM's counters, and features. */
#include "shared/state.h"
#include "tests/unit/lib/driver.h"
#include "tests/unit/lib/suite.h"

#define COUNT(name) request_context.stats.count[HVPMU_STAT_##name]
#define PERIOD 1000003

static struct hvpmu_record stack[HVPMU_MAX_SLOTS];

static void init_custom_vpmu(enum hvpmu_face_id vpmu, u8 counters, u8 features)
{
	struct hvpmu_settings settings;

	init_vpmu(vpmu, 0, 10);
	settings = sampler.vpmu.settings;
	settings.counters = counters;
	settings.features = features & sampler.vpmu.ops->features;
	init_sampler(&settings);
}

static void assert_write_forwarded(u32 register_id, u64 value)
{
	require(try_write_register(register_id, &value) == HVPMU_ACCESS_PASS,
		"KVM does not get the write to %#x", register_id);
}

static void start_kvm_sampling(enum hvpmu_face_id vpmu, bool record_branches)
{
	init_custom_vpmu(vpmu, HVPMU_COUNTERS_KVM, 0);
	wrmsr(vendor->lbr_control_msr,
	      record_branches ? vendor->lbr_enable_bits : 0);
	assert_write_forwarded(vendor->counter_msr, -PERIOD);
	assert_write_forwarded(vendor->select_msr, 0x5300c4);
	assert_write_forwarded(vendor->control_msr, 1);
	advance_run_time(1000000000);
	ck_assert(sampler.wake_time_ns == HVPMU_NO_DEADLINE &&
		  !request_context.exit_to_vmm);
}

static enum hvpmu_action overflow_counter(u64 bit, bool is_observed)
{
	sampler.vpmu.counters.status |= bit;
	return hvpmu_sampler_handle_overflow(&sampler, now,
					     is_observed ? 0 : bit);
}

static enum hvpmu_action raise_overflow(bool is_observed)
{
	return overflow_counter(1, is_observed);
}

static void handle_kvm_pmi(void)
{
	u64 bit = 1;

	ck_assert_uint_eq(sampler.vpmu.counters.status & 0xff, 1);
	advance_run_time(100000);
	assert_write_forwarded(vendor->counter_msr, -PERIOD);
	try_write_register(vendor->clear_msr, &bit);
	ck_assert_int_eq(sampler.phase, HVPMU_COUNTING);
}

START_TEST(kvm_pmi_without_records_is_never_delayed)
{
	unsigned int i;

	start_kvm_sampling(_i, false);
	for (i = 0; i < 3; i++) {
		ck_assert_int_eq(raise_overflow(false), HVPMU_DO_PMI);
		handle_kvm_pmi();
	}
	ck_assert_uint_eq(COUNT(COST_NS), 0);
}

START_TEST(records_are_taken_at_the_overflow_and_budgeted)
{
	struct hvpmu_branch_stack empty_stack = { 0 };

	start_kvm_sampling(_i, true);
	ck_assert_int_eq(raise_overflow(false), HVPMU_DO_COLLECT);
	ck_assert(collect_test_records(empty_stack.record, empty_stack.nr, 16,
				       HVPMU_DROP_NONE));
	handle_kvm_pmi();
	advance_run_time(700000);
	ck_assert_int_eq(raise_overflow(false), HVPMU_DO_PMI);
	ck_assert_uint_eq(request_context.stats.drops[HVPMU_DROP_BUDGET], 1);
	handle_kvm_pmi();
	advance_run_time(100000);
	ck_assert_int_eq(raise_overflow(false), HVPMU_DO_COLLECT);
}

START_TEST(overflow_in_a_trace_shares_its_pmi)
{
	struct hvpmu_submit completed_submit = { 1, .drop = HVPMU_DROP_NONE };

	start_kvm_sampling(_i, true);
	assert_write_forwarded(vendor->select_msr + vendor->stride, 0x5300c0);
	assert_write_forwarded(vendor->control_msr, 3);
	raise_overflow(false);
	start_sw_trace();
	ck_assert_int_eq(overflow_counter(2, false), HVPMU_DO_NOTHING);
	ck_assert(!sampler.vpmu.counters.status &&
		  hvpmu_vmm_submit_result(&request_context, &completed_submit,
					  NULL));
	ck_assert_int_eq(advance_to_wake_time(HVPMU_RING_USER), HVPMU_DO_PMI);
	ck_assert_uint_eq(sampler.vpmu.counters.status, 3);
}

/* Linux warns of an overflow on a counter that it has read and given up. */
START_TEST(deferred_counter_that_is_stopped_overflows_unless_it_was_read)
{
	start_kvm_sampling(AMD, true);
	raise_overflow(false);
	start_sw_trace();
	if (_i)
		rdmsr(vendor->counter_msr);
	assert_write_forwarded(vendor->select_msr, 0x1300c4);
	ck_assert_int_eq(hvpmu_sampler_wake(&sampler, now, HVPMU_RING_KERNEL),
			 _i ? HVPMU_DO_NOTHING : HVPMU_DO_COLLECT);
	ck_assert(_i || !hvpmu_request_can_defer(&sampler.request));
}

/* One that it has seen wrap cannot be wound back, so its PMI must come first. */
START_TEST(pmi_is_not_deferred_after_observed_counter_stops)
{
	start_kvm_sampling(AMD, true);
	raise_overflow(_i);
	start_sw_trace();
	assert_write_forwarded(vendor->control_msr, 0);
	ck_assert_int_eq(hvpmu_sampler_wake(&sampler, now, HVPMU_RING_KERNEL),
			 _i ? HVPMU_DO_COLLECT : HVPMU_DO_NOTHING);
	ck_assert(!_i || !hvpmu_request_can_defer(&sampler.request));
}

START_TEST(kvm_kernel_sample_is_not_retried)
{
	start_kvm_sampling(INTEL, true);
	assert_write_forwarded(vendor->select_msr, _i ? 0x5100c4 : 0x5300c4);
	raise_overflow(false);
	ck_assert_int_eq(hvpmu_request_retry(&sampler.request), _i);
}

START_TEST(trace_hides_kvm_overflow_from_the_tick)
{
	struct hvpmu_submit completed_submit = { 1, .drop = HVPMU_DROP_NONE };
	u64 value;

	start_kvm_sampling(_i, true);
	ck_assert_int_eq(raise_overflow(false), HVPMU_DO_COLLECT);
	start_sw_trace();
	ck_assert_uint_eq(rdmsr(vendor->counter_msr), HVPMU_COUNTER_MASK);
	wrmsr(vendor->counter_msr, -2);
	ck_assert(hvpmu_vmm_submit_result(&request_context, &completed_submit,
					  NULL));
	ck_assert_int_eq(advance_to_wake_time(HVPMU_RING_USER), HVPMU_DO_PMI);
	ck_assert_int_eq(try_read_register(vendor->counter_msr, &value),
			 HVPMU_ACCESS_PASS);
}

START_TEST(kvm_counter_is_monotonic)
{
	u64 value;

	start_kvm_sampling(_i, true);
	raise_overflow(true);
	start_sw_trace();
	ck_assert_int_eq(try_read_register(vendor->counter_msr, &value),
			 HVPMU_ACCESS_PASS);
	assert_write_forwarded(vendor->counter_msr, -2);
}

static void sample_from_hardware(unsigned int nr, unsigned int depth)
{
	struct hvpmu_branch_stack earlier_stack = { nr };

	while (nr--)
		earlier_stack.record[nr] =
			(struct hvpmu_record){ 1 + nr, 2, HVPMU_BRANCH_CALL,
					       HVPMU_RECORD_MISPREDICTED, 77 };
	ck_assert_int_eq(advance_to_wake_time(HVPMU_RING_USER),
			 HVPMU_DO_COLLECT);
	collect_test_records(earlier_stack.record, earlier_stack.nr, depth,
			     HVPMU_DROP_RING);
}

START_TEST(stack_is_full_at_the_smaller_depth)
{
	init_vpmu(INTEL, 0, 10);
	driver_start_sampling(PERIOD, true);
	sample_from_hardware(HVPMU_MAX_STACK_DEPTH, 16);
	ck_assert_uint_eq(driver_handle_pmi(stack), 16);
	sample_from_hardware(HVPMU_MAX_STACK_DEPTH, 64);
	ck_assert_uint_eq(driver_handle_pmi(stack), 32);
	ck_assert(COUNT(FULL) == 2 &&
		  !request_context.stats.drops[HVPMU_DROP_RING]);
	sample_from_hardware(15, 16);
	ck_assert(COUNT(FULL) == 2 &&
		  request_context.stats.drops[HVPMU_DROP_RING]);
}

START_TEST(only_call_stacks_need_their_feature)
{
	u64 call_stack_control = 0x38000d;

	init_custom_vpmu(INTEL, HVPMU_COUNTERS_CLOCK, _i);
	driver_start_sampling(PERIOD, true);
	sample_from_hardware(1, 32);
	ck_assert_uint_eq(rdmsr(0x1200),
			  4ULL << 56 | BIT_ULL(63) | BIT_ULL(60) | 77);
	ck_assert_int_eq(try_write_register(0x14ce, &call_stack_control),
			 _i & HVPMU_FEATURE_CALL_STACK ? HVPMU_ACCESS_DONE :
							 HVPMU_ACCESS_FAULT);
}

START_TEST(call_stack_persists_after_its_sample)
{
	init_custom_vpmu(INTEL, HVPMU_COUNTERS_CLOCK, HVPMU_ALL_FEATURES);
	driver_start_sampling(PERIOD, false);
	wrmsr(0x14ce, 0x38000d);
	sample_from_hardware(3, 32);
	driver_handle_pmi(stack);
	driver_disable_pmu();
	driver_enable_pmu();
	ck_assert_int_eq(advance_to_wake_time(HVPMU_RING_USER), HVPMU_DO_PMI);
	driver_handle_pmi(stack);
	ck_assert_uint_eq(hvpmu_vpmu_get_records(&sampler.vpmu, stack), 3);
	ck_assert(stack[2].from == 3 && stack[2].type == HVPMU_BRANCH_CALL);
}

/* Returns how many entries are not empty, and writes only those. */
static unsigned int save_calls(u64 *from)
{
	unsigned int nr;

	wrmsr(0x14ce, 0);
	for (nr = 0; nr < 32 && rdmsr(0x1500 + nr); nr++)
		from[nr] = rdmsr(0x1500 + nr);
	return nr;
}

START_TEST(restored_call_stack_excludes_stale_entries)
{
	struct hvpmu_vpmu_state state;
	u64 from[32] = { 0 };
	unsigned int i;

	init_custom_vpmu(INTEL, HVPMU_COUNTERS_CLOCK, HVPMU_ALL_FEATURES);
	wrmsr(0x14ce, 0x38000d);
	hvpmu_vpmu_load_records(&sampler.vpmu, get_test_records(), 20);
	save_calls(from);
	wrmsr(0x14ce, 0x38000d);
	hvpmu_vpmu_load_records(&sampler.vpmu, get_test_records(), _i);
	ck_assert_uint_eq(save_calls(from), min_t(unsigned int, _i + 1, 32));

	wrmsr(0x14cf, 32);
	for (i = 0; i < 32 && from[i]; i++)
		wrmsr(0x1500 + i, from[i]);
	ck_assert_uint_eq(hvpmu_vpmu_get_records(&sampler.vpmu, stack), _i);

	hvpmu_state_save(&sampler, &state);
	ck_assert(hvpmu_state_restore(&sampler, now, &state));
	ck_assert_msg(rdmsr(0x1500), "a migration keeps the old branch stack");
}

START_TEST(call_stack_of_another_generation_is_not_loaded)
{
	u64 from, info;

	init_custom_vpmu(INTEL, HVPMU_COUNTERS_CLOCK, HVPMU_ALL_FEATURES);
	sampler.vpmu.generation = 2 * (_i / 2);
	wrmsr(0x14ce, 0x38000d);
	hvpmu_vpmu_load_records(&sampler.vpmu, get_test_records(), 1);
	wrmsr(0x14ce, 0);
	from = rdmsr(0x1500);
	info = rdmsr(0x1200);
	sampler.vpmu.generation += 2 * (_i % 2);
	wrmsr(0x14cf, 32);
	wrmsr(0x1500, from);
	wrmsr(0x1200, info);
	ck_assert_uint_eq(hvpmu_vpmu_get_records(&sampler.vpmu, stack),
			  !(_i % 2));
}

START_TEST(no_other_stack_ends_in_the_sentinel)
{
	u64 from[32];

	init_custom_vpmu(INTEL, HVPMU_COUNTERS_CLOCK, HVPMU_ALL_FEATURES);
	driver_start_sampling(PERIOD, false);
	wrmsr(DEBUGCTL, 0x800);
	wrmsr(0x14ce, 0x38000d);
	sample_from_hardware(3, 32);
	ck_assert_uint_eq(rdmsr(0x1503), 0);
	wrmsr(0x14ce, 0);
	wrmsr(0x14ce, 0x7f0005);
	ck_assert_uint_eq(save_calls(from), 3);
}

START_TEST(only_snapshots_get_dummy_records)
{
	u32 base_msr;
	unsigned int i;

	init_vpmu(_i, 0, 10);
	base_msr = _i == INTEL ? vendor->from_msr : vendor->to_msr;
	driver_start_sampling(PERIOD, true);
	driver_disable_pmu();
	for (i = 0; i < sampler.vpmu.depth; i++)
		ck_assert_uint_eq(rdmsr(base_msr + i * vendor->stride),
				  _i == INTEL ? -2ULL : BIT_ULL(63));
	driver_enable_pmu();
	sample_from_hardware(3, 32);
	driver_disable_pmu();
	ck_assert_uint_eq(rdmsr(base_msr + 3 * vendor->stride), 0);
}

void add_tests(TCase *tests)
{
	tcase_add_loop_test(
		tests, pmi_is_not_deferred_after_observed_counter_stops, 0, 2);
	add_test_of_each_model(tests, kvm_pmi_without_records_is_never_delayed);
	add_test_of_each_model(tests,
			       records_are_taken_at_the_overflow_and_budgeted);
	add_test_of_each_model(tests, overflow_in_a_trace_shares_its_pmi);
	tcase_add_loop_test(
		tests,
		deferred_counter_that_is_stopped_overflows_unless_it_was_read,
		0, 2);
	tcase_add_loop_test(tests, kvm_kernel_sample_is_not_retried, 0, 2);
	add_test_of_each_model(tests, trace_hides_kvm_overflow_from_the_tick);
	add_test_of_each_model(tests, kvm_counter_is_monotonic);
	tcase_add_test(tests, stack_is_full_at_the_smaller_depth);
	tcase_add_loop_test(tests, only_call_stacks_need_their_feature, 0,
			    HVPMU_ALL_FEATURES + 1);
	tcase_add_test(tests, call_stack_persists_after_its_sample);
	tcase_add_loop_test(tests, restored_call_stack_excludes_stale_entries,
			    0, 33);
	tcase_add_loop_test(
		tests, call_stack_of_another_generation_is_not_loaded, 0, 4);
	add_test_of_each_model(tests, only_snapshots_get_dummy_records);
	tcase_add_test(tests, no_other_stack_ends_in_the_sentinel);
}
