// SPDX-License-Identifier: GPL-2.0
/*
 * Precise samples, and taken branches with timer-based counters. Layouts are as in Intel's manual.
 */
#include "shared/state.h"
#include "shared/x86/perfmon.h"
#include "tests/unit/lib/driver.h"
#include "tests/unit/lib/pebs-guest.h"
#include "tests/unit/lib/suite.h"

#define ADAPTIVE BIT_ULL(34)
#define USR_OS 0x430000
#define USER_ONLY 0x410000
#define EVENTSEL_INT 0x100000
#define EVENT_TAKEN_BRANCHES 0x20c4
#define PERIOD 200000
#define WITH_32_BRANCHES 0x1f000008

enum {
	BASE = 4,
	INDEX,
	END,
	THRESHOLD,
	RESET,
	BUFFER = 0x100
};

static const u64 *const record = memory + BUFFER;

static void start_pebs(enum hvpmu_face_id vpmu, u64 select, u64 config)
{
	struct hvpmu_settings settings = { vpmu,
					   .counters = HVPMU_COUNTERS_CLOCK,
					   .depth = 32,
					   .budget = HVPMU_BUDGET_OFF,
					   .pebs = HVPMU_PEBS_EMULATED,
					   .estimates = 1 };

	init_vpmu(INTEL, 0, HVPMU_BUDGET_OFF);
	init_sampler(&settings);
	sampler.vpmu.pebs_ops = &pebs_ops;
	memory[BASE] = memory[INDEX] = MEMORY_BASE + 8 * BUFFER;
	memory[END] = MEMORY_BASE + WRITABLE_BYTES;
	memory[RESET] = -PERIOD;
	wrmsr(0x38f, 0);
	wrmsr(0x600, MEMORY_BASE);
	wrmsr(0x3f2, config);
	wrmsr(0xc1, -PERIOD);
	wrmsr(0x186, select);
	wrmsr(0x3f1, 1);
	if (config & 8)
		wrmsr(vpmu == INTEL ? 0x14ce : 0x1d9,
		      vpmu == INTEL ? 0x7f0007 : 1);
	wrmsr(0x38f, 1);
}

/* The VMM finds one branch in @cycles at each probe. */
static enum hvpmu_action run_until_sample(u32 cycles)
{
	enum hvpmu_action action;
	struct hvpmu_work vmm_request;

	while ((action = advance_to_wake_time(guest_plm)) == HVPMU_DO_NOTHING) {
		fill_vmm_request(&sampler, &vmm_request);
		if (vmm_request.flags & HVPMU_WORK_ESTIMATE)
			hvpmu_sampler_apply_estimate(
				&sampler, now, HVPMU_ESTIMATE_CYCLES / cycles);
	}
	return action;
}

static bool collect_test_stack(u64 newest_target)
{
	struct hvpmu_record records[32];
	unsigned int i;

	for (i = 0; i < 32; i++)
		records[i] = (struct hvpmu_record){ 0x500000 + i,
						    i ? 0x600000 + i :
							newest_target };
	return collect_test_records(records, 32, 32, HVPMU_DROP_NONE);
}

static void handle_pebs_pmi(void)
{
	wrmsr(0x38f, 0);
	ck_assert_uint_eq(rdmsr(0x38e), BIT_ULL(62));
	wrmsr(0x390, BIT_ULL(62));
	memory[INDEX] = memory[BASE];
	wrmsr(0x38f, 1);
	ck_assert_int_eq(sampler.phase, HVPMU_COUNTING);
}

START_TEST(record_has_the_requested_groups)
{
	u64 config = _i | 31 << 24, size = 32 + (_i & 1) * 32 + (_i & 2) * 72 +
					   (_i & 4) * 64 + (_i & 8) * 96;
	const u64 *word = record + 4 + (_i & 1) * 4;

	start_pebs(INTEL, ADAPTIVE | USR_OS | 0x3c, config);
	ck_assert(run_until_sample(8) == HVPMU_DO_PMI ||
		  collect_test_stack(0x600000));
	ck_assert_uint_eq(memory[INDEX] - memory[BASE], size);
	ck_assert(record[0] == (size << 48 | config) && record[1] == 0x401000 &&
		  record[2] == 1 && record[3] == 99);
	if (_i & 2)
		ck_assert(word[0] == 0x202 && word[1] == 0x401000 &&
			  word[6] == 0x7000 && word[17] == 15);
	word += (_i & 2) * 9;
	if (_i & 4)
		ck_assert_uint_eq(word[31], 0x7777777777777777);
	word += (_i & 4) * 8;
	if (_i & 8)
		ck_assert(word[0] == 0x500000 && word[1] == 0x600000 &&
			  word[93] == 0x50001f);
	ck_assert_uint_lt(rdpmc(0) - (-PERIOD & HVPMU_COUNTER_MASK), 10);
	handle_pebs_pmi();
}

START_TEST(
	a_taken_branch_is_the_address_only_if_the_registers_are_of_that_instant)
{
	bool registers = _i & 1, is_at_target = _i & 2;

	start_pebs(_i & 4 ? HVPMU_FACE_LEGACY_32 : INTEL,
		   ADAPTIVE | USR_OS | EVENT_TAKEN_BRANCHES,
		   WITH_32_BRANCHES | registers * 2);
	ck_assert(run_until_sample(8) == HVPMU_DO_COLLECT &&
		  collect_test_stack(is_at_target ? 0x401000 : 0x600000));
	ck_assert_uint_eq(record[1],
			  registers && !is_at_target ? 0x401000 : 0x500000);
}

START_TEST(trace_request_has_end_flags)
{
	struct hvpmu_work vmm_request;

	start_pebs(INTEL,
		   ADAPTIVE | USR_OS | (_i ? EVENT_TAKEN_BRANCHES : 0x3c),
		   WITH_32_BRANCHES | (_i & 2));
	run_until_sample(8);
	start_sw_trace();
	fill_vmm_request(&sampler, &vmm_request);
	ck_assert_uint_eq(vmm_request.flags,
			  (_i ? HVPMU_WORK_END_IN_SAME_FRAME : 0) |
				  (_i & 2 ? HVPMU_WORK_END_AT_TARGET : 0));
}

START_TEST(no_record_is_of_a_plm_that_was_not_counted)
{
	start_pebs(INTEL, ADAPTIVE | USER_ONLY | 0x3c, WITH_32_BRANCHES);
	run_until_sample(8);
	start_sw_trace();
	complete_request(NULL, 0, HVPMU_DROP_NONE);
	guest_plm = HVPMU_RING_KERNEL;
	for (int i = 0; i < 3; i++)
		ck_assert_int_eq(advance_to_wake_time(guest_plm),
				 HVPMU_DO_NOTHING);
	ck_assert(memory[INDEX] == memory[BASE] &&
		  request_context.stats.drops[HVPMU_DROP_RING] == 1);
	guest_plm = HVPMU_RING_USER;
	ck_assert(advance_to_wake_time(guest_plm) == HVPMU_DO_COLLECT &&
		  collect_test_stack(0));
	handle_pebs_pmi();
}

START_TEST(invalid_ds_area_suppresses_the_pmi_until_fixed)
{
	static const struct {
		unsigned int field;
		u64 value;
	} invalid_fields[] = { { INDEX, 0 },
			       { END, MEMORY_BASE + 8 * BUFFER + 31 },
			       { BASE, U64_MAX },
			       { END, 0 } };
	u64 valid_value;

	start_pebs(INTEL, ADAPTIVE | USR_OS | 0x3c, 0);
	valid_value = memory[invalid_fields[_i].field];
	memory[invalid_fields[_i].field] = invalid_fields[_i].value;
	ck_assert_int_eq(advance_to_wake_time(guest_plm), HVPMU_DO_NOTHING);
	ck_assert(!rdmsr(0x38e) && !record[0] &&
		  request_context.stats.drops[HVPMU_DROP_DEBUG_STORE] == 1);
	ck_assert_uint_eq(sampler.wake_time_ns,
			  now.run_ns + HVPMU_PEBS_WRITE_DELAY_NS);
	memory[invalid_fields[_i].field] = valid_value;
	ck_assert_int_eq(advance_to_wake_time(guest_plm), HVPMU_DO_PMI);
	handle_pebs_pmi();
}

START_TEST(data_address_event_is_dropped)
{
	start_pebs(INTEL, ADAPTIVE | USR_OS | 0x01cd, 1);
	ck_assert_int_eq(write_record(&sampler, 1), HVPMU_DROP_DATA_ADDRESS);
	ck_assert_uint_eq(memory[INDEX], memory[BASE]);
}

START_TEST(memory_event_does_not_block_other_counters)
{
	start_pebs(INTEL, ADAPTIVE | USR_OS | 0x01cd, 1);
	wrmsr(0x187, ADAPTIVE | USR_OS | 0x3c);
	ck_assert_int_eq(write_record(&sampler, 3), HVPMU_DROP_NONE);
	ck_assert(record[2] == 2 && sampler.vpmu.counters.postponed_mask == 1);
}

START_TEST(short_trace_postpones_sample_until_full_trace)
{
	struct hvpmu_record single_record = { 0x500000, 0x600000 };

	start_pebs(INTEL, ADAPTIVE | USR_OS | EVENT_TAKEN_BRANCHES,
		   WITH_32_BRANCHES);
	ck_assert_int_eq(run_until_sample(8), HVPMU_DO_COLLECT);
	start_sw_trace();
	complete_request(&single_record, 1, HVPMU_DROP_DIVERGED);
	ck_assert_int_eq(advance_to_wake_time(guest_plm), HVPMU_DO_NOTHING);
	ck_assert_uint_le(sampler.wake_time_ns,
			  now.run_ns + HVPMU_PEBS_PLM_DELAY_NS);
	ck_assert(run_until_sample(8) == HVPMU_DO_COLLECT &&
		  collect_test_stack(0x600000));
	ck_assert_uint_eq(record[1], 0x500000);
	ck_assert_uint_eq(request_context.stats.drops[HVPMU_DROP_EVENT_ADDRESS],
			  0);
}

START_TEST(short_hardware_stack_gives_the_address)
{
	struct hvpmu_record single_record = { 0x500000, 0x600000 };

	start_pebs(INTEL, ADAPTIVE | USR_OS | EVENT_TAKEN_BRANCHES,
		   WITH_32_BRANCHES);
	ck_assert_int_eq(run_until_sample(8), HVPMU_DO_COLLECT);
	ck_assert(collect_test_records(&single_record, 1, 32, HVPMU_DROP_NONE));
	ck_assert_uint_eq(record[1], 0x500000);
}

START_TEST(event_without_an_exact_address_gets_no_sample)
{
	/* Branch misses, cache misses, loads, and branches while none is recorded. */
	static const u16 events[] = { 0x00c5, 0x412e, 0x81d0, 0x00c4,
				      EVENT_TAKEN_BRANCHES };

	start_pebs(INTEL, ADAPTIVE | USR_OS | events[_i], 0);
	sampler.vpmu.counters.counter[0].is_pending = true;
	wrmsr(0x38f, 1);
	ck_assert(!sampler.raise_pmi && memory[INDEX] == memory[BASE]);
	ck_assert_uint_eq(request_context.stats.drops[HVPMU_DROP_EVENT_ADDRESS],
			  1);
}

START_TEST(instruction_event_has_the_next_instruction)
{
	start_pebs(INTEL, ADAPTIVE | USR_OS | _i << 8 | 0xc0, 0);
	ck_assert_int_eq(write_record(&sampler, 1), HVPMU_DROP_NONE);
	ck_assert_uint_eq(record[1], 0x401000);
}

/* As Linux does after it has reset a CPU: it keeps its copy of PEBS_DATA_CFG. */
static void restart_after_reset(u64 threshold, bool branches)
{
	hvpmu_sampler_reset(&sampler, now);
	memory[THRESHOLD] = threshold;
	wrmsr(0x38f, 0);
	wrmsr(0x600, MEMORY_BASE);
	wrmsr(0xc1, -PERIOD);
	wrmsr(0x186, ADAPTIVE | USR_OS | 0x3c);
	wrmsr(0x3f1, 1);
	wrmsr(0x14ce, branches ? 0x7f0007 : 0);
	wrmsr(0x38f, 1);
}

START_TEST(record_has_branches_after_a_reset_at_the_guest_stride)
{
	u64 stride = _i & 1 ? 800 : 32;

	start_pebs(INTEL, ADAPTIVE | USR_OS | 0x3c, WITH_32_BRANCHES);
	restart_after_reset(_i & 2 ? memory[END] - 7 * stride :
				     memory[BASE] + stride,
			    true);
	for (int i = 0; i < 3; i++) {
		ck_assert(run_until_sample(8) == HVPMU_DO_COLLECT &&
			  collect_test_stack(0));
		ck_assert_uint_eq(memory[INDEX] - memory[BASE], stride);
		ck_assert_uint_eq(record[0], 800ULL << 48 | WITH_32_BRANCHES);
		ck_assert_uint_eq(record[4], 0x500000);
		ck_assert(hvpmu_sampler_needs_accesses(&sampler));
		rdpmc(0);
		handle_pebs_pmi();
	}
	ck_assert_uint_eq(request_context.stats.count[HVPMU_STAT_FULL], 3);
}

START_TEST(new_kernel_gets_the_basic_records_that_it_expects)
{
	start_pebs(INTEL, ADAPTIVE | USR_OS | 0x3c, WITH_32_BRANCHES);
	restart_after_reset(memory[BASE] + 32, false);
	ck_assert_int_eq(run_until_sample(8), HVPMU_DO_PMI);
	ck_assert_uint_eq(record[0], 32ULL << 48);
}

START_TEST(skipped_truncated_record_selects_basic_records)
{
	start_pebs(INTEL, ADAPTIVE | USR_OS | 0x3c, WITH_32_BRANCHES);
	restart_after_reset(memory[BASE] + 32, true);
	for (int i = 0; i < 3; i++) {
		ck_assert(run_until_sample(8) == HVPMU_DO_COLLECT &&
			  collect_test_stack(0));
		handle_pebs_pmi();
	}
	ck_assert_uint_eq(record[0], 32ULL << 48);
	ck_assert_uint_eq(request_context.stats.count[HVPMU_STAT_FULL], 0);
	ck_assert_uint_eq(request_context.stats.drops[HVPMU_DROP_DEBUG_STORE],
			  3);
}

START_TEST(record_without_branches_is_not_counted_as_full_stack)
{
	start_pebs(INTEL, ADAPTIVE | USR_OS | 0x3c, 0);
	wrmsr(0x14ce, 0x7f0007);
	ck_assert(run_until_sample(8) == HVPMU_DO_COLLECT &&
		  collect_test_stack(0));
	ck_assert_uint_eq(request_context.stats.count[HVPMU_STAT_FULL], 0);
	ck_assert_uint_eq(request_context.stats.count[HVPMU_STAT_RECORDS], 0);
}

START_TEST(reload_while_throttled_is_not_counted_as_drop)
{
	start_pebs(INTEL, ADAPTIVE | USR_OS | 0x3c, WITH_32_BRANCHES);
	sampler.request.throttle_ns = _i * 1000000000ULL;
	advance_run_time(PERIOD);
	wrmsr(0xc1, -PERIOD);
	ck_assert_uint_eq(request_context.stats.drops[HVPMU_DROP_RELOADED],
			  !_i);
}

START_TEST(saved_pmi_for_a_written_record_is_raised)
{
	struct hvpmu_vpmu_state state;

	start_pebs(INTEL, ADAPTIVE | USR_OS | 0x3c, 0);
	ck_assert_int_eq(run_until_sample(8), HVPMU_DO_PMI);
	hvpmu_state_save(&sampler, &state);
	state.pending |= _i * BIT_ULL(62);
	ck_assert(hvpmu_state_restore(&sampler, now, &state));
	ck_assert_int_eq(sampler.raise_pmi, _i);
}

START_TEST(handler_that_is_not_charged_needs_no_traps)
{
	start_pebs(INTEL, ADAPTIVE | USR_OS | 0x3c, _i ? WITH_32_BRANCHES : 0);
	ck_assert(run_until_sample(8) == HVPMU_DO_PMI ||
		  collect_test_stack(0x600000));
	ck_assert_int_eq(hvpmu_sampler_needs_accesses(&sampler), _i);
	hvpmu_sampler_acknowledge_pmi(&sampler, now,
				      HVPMU_STATUS_PEBS_OVERFLOW);
	ck_assert(sampler.phase == HVPMU_COUNTING && !rdmsr(0x38e));
}

START_TEST(overflow_without_its_record_needs_traps)
{
	start_pebs(INTEL, ADAPTIVE | USR_OS | 0x3c, 0);
	ck_assert(!hvpmu_sampler_needs_accesses(&sampler));
	memory[END] = 0;
	ck_assert_int_eq(advance_to_wake_time(guest_plm), HVPMU_DO_NOTHING);
	ck_assert(hvpmu_sampler_needs_accesses(&sampler));
}

START_TEST(older_models_alias_of_cycles_is_cycles)
{
	u64 select = ADAPTIVE | USR_OS | 0x108001c0;

	start_pebs(HVPMU_FACE_LEGACY_32, select, 0);
	ck_assert_int_eq(advance_to_wake_time(guest_plm), HVPMU_DO_PMI);
	ck_assert_uint_eq(hvpmu_perfmon_get_kvm_select(&sampler.vpmu.settings,
						       false, select),
			  USR_OS | 0x3c);
	hvpmu_perfmon_sync_select(&sampler.vpmu, 0, USR_OS | 0x3c);
	ck_assert_uint_eq(rdmsr(0x186), select);
}

START_TEST(pebs_is_advertised_and_bts_is_not)
{
	start_pebs(_i ? HVPMU_FACE_LEGACY_32 : INTEL, 0, 0);
	sampler.vpmu.kvm_misc_enable = 0x1001;
	ck_assert_uint_eq(rdmsr(0x345), _i ? 0x44c5 : 0x44c0);
	ck_assert_uint_eq(rdmsr(0x1a0), 0x801);
}

START_TEST(precise_sample_is_preserved_across_save)
{
	struct hvpmu_vpmu_state state;

	start_pebs(_i ? HVPMU_FACE_LEGACY_32 : INTEL, ADAPTIVE | USR_OS | 0x3c,
		   WITH_32_BRANCHES | 2);
	if (_i)
		wrmsr(0x1c8, 4);
	run_until_sample(8);
	start_sw_trace();
	hvpmu_state_save(&sampler, &state);
	ck_assert(state.pebs == HVPMU_PEBS_EMULATED &&
		  hvpmu_state_restore(&sampler, now, &state));
	ck_assert(rdmsr(0x600) == MEMORY_BASE && rdmsr(0x3f1) == 1 &&
		  rdmsr(0x3f2) == 0x1f00000a);
	ck_assert(!_i || rdmsr(0x1c8) == 4);
	ck_assert(run_until_sample(8) == HVPMU_DO_COLLECT &&
		  collect_test_stack(0));
	handle_pebs_pmi();
}

START_TEST(taken_branch_sample_interval_decreases_with_density)
{
	u32 cycles = 4 << _i;

	start_pebs(INTEL, USR_OS | EVENTSEL_INT | EVENT_TAKEN_BRANCHES, 0);
	ck_assert_int_eq(run_until_sample(cycles), HVPMU_DO_PMI);
	ck_assert_uint_eq(request_context.stats.count[HVPMU_STAT_ESTIMATES],
			  cycles / 2);
	ck_assert_uint_eq(now.run_ns / 1000,
			  PERIOD * cycles / CYCLES_PER_NS / 1000);
	ck_assert_uint_eq(sampler.nr_unsupported_events, 0);
}

/* In frequency mode Linux starts with its least period, and reloads it at each tick. */
START_TEST(reload_between_estimates_does_not_delay_the_sample)
{
	static const u16 events[] = { EVENT_TAKEN_BRANCHES, 0xfec4, 0x4088 };
	int estimate_count = 0;

	start_pebs(INTEL, USR_OS | EVENTSEL_INT | events[_i], 0);
	wrmsr(0xc1, -2);
	while (advance_to_wake_time(guest_plm) == HVPMU_DO_NOTHING) {
		ck_assert_int_le(++estimate_count, 4);
		hvpmu_sampler_apply_estimate(&sampler, now,
					     HVPMU_ESTIMATE_CYCLES / 8);
		if (!hvpmu_counters_get_deliverable_pmis(
			    &sampler.vpmu.counters))
			wrmsr(0xc1, -2);
	}
	ck_assert_int_eq(estimate_count, 4);
}

START_TEST(non_sampling_taken_branch_counter_does_not_advance)
{
	start_pebs(INTEL, 0, 0);
	wrmsr(0xc1, -0x7fffffff);
	wrmsr(0x186, USR_OS | EVENTSEL_INT | EVENT_TAKEN_BRANCHES);
	advance_run_time(1000000000);
	ck_assert(sampler.wake_time_ns == HVPMU_NO_DEADLINE &&
		  sampler.nr_unsupported_events == 1);
	ck_assert_uint_eq(rdpmc(0), -0x7fffffffULL & HVPMU_COUNTER_MASK);
}

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, record_has_the_requested_groups, 0, 16);
	tcase_add_loop_test(
		tests,
		a_taken_branch_is_the_address_only_if_the_registers_are_of_that_instant,
		0, 8);
	tcase_add_loop_test(tests, trace_request_has_end_flags, 0, 3);
	tcase_add_test(tests, no_record_is_of_a_plm_that_was_not_counted);
	tcase_add_loop_test(
		tests, invalid_ds_area_suppresses_the_pmi_until_fixed, 0, 4);
	tcase_add_test(tests, data_address_event_is_dropped);
	tcase_add_test(tests, memory_event_does_not_block_other_counters);
	tcase_add_test(tests, short_trace_postpones_sample_until_full_trace);
	tcase_add_test(tests, short_hardware_stack_gives_the_address);
	tcase_add_loop_test(
		tests, event_without_an_exact_address_gets_no_sample, 0, 5);
	tcase_add_loop_test(tests, instruction_event_has_the_next_instruction,
			    0, 2);
	tcase_add_loop_test(
		tests, record_has_branches_after_a_reset_at_the_guest_stride, 0,
		4);
	tcase_add_test(tests,
		       new_kernel_gets_the_basic_records_that_it_expects);
	tcase_add_test(tests, skipped_truncated_record_selects_basic_records);
	tcase_add_loop_test(
		tests, reload_while_throttled_is_not_counted_as_drop, 0, 2);
	tcase_add_test(tests,
		       record_without_branches_is_not_counted_as_full_stack);
	tcase_add_loop_test(tests,
			    reload_between_estimates_does_not_delay_the_sample,
			    0, 3);
	tcase_add_loop_test(tests, saved_pmi_for_a_written_record_is_raised, 0,
			    2);
	tcase_add_loop_test(tests, handler_that_is_not_charged_needs_no_traps,
			    0, 2);
	tcase_add_test(tests, overflow_without_its_record_needs_traps);
	tcase_add_test(tests, older_models_alias_of_cycles_is_cycles);
	tcase_add_loop_test(tests, pebs_is_advertised_and_bts_is_not, 0, 2);
	tcase_add_loop_test(tests, precise_sample_is_preserved_across_save, 0,
			    2);
	tcase_add_loop_test(tests,
			    taken_branch_sample_interval_decreases_with_density,
			    0, 4);
	tcase_add_test(tests,
		       non_sampling_taken_branch_counter_does_not_advance);
}
