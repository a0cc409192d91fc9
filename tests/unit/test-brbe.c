// SPDX-License-Identifier: GPL-2.0
/* arm64's vPMU and record format, driven as Linux's driver does it. */
#include "shared/arm64/brbe-format.h"
#include "shared/state.h"
#include "tests/unit/lib/mock-source.h"
#include "tests/unit/lib/suite.h"

#define KERNEL 0xffff800080000000
/* What Linux writes for perf record -b. */
#define ALL_CONTROL 0xc0013b
#define ALL_FILTER 0x7e0000

static struct hvpmu_request_context request_context;
static struct hvpmu_sampler sampler;
static struct hvpmu_time now;

static void init_vpmu(u8 depth, u8 budget)
{
	struct hvpmu_settings settings = { HVPMU_FACE_BRBE,
					   .counters = HVPMU_COUNTERS_KVM,
					   .depth = depth, .budget = budget };

	ck_assert(hvpmu_settings_are_valid(&settings));
	init_sampler_and_context(&sampler, &request_context, &settings,
				 1000000);
	now = (struct hvpmu_time){ 0 };
}

static bool try_access_register(u32 register_id, bool write, u64 *value)
{
	u32 index;
	const struct hvpmu_register *reg =
		hvpmu_vpmu_find_register(&sampler.vpmu, register_id, &index);

	hvpmu_sampler_exclude_guest_time(&sampler, now);
	return reg && hvpmu_sampler_access(&sampler, now,
					   write ? reg->write : reg->read,
					   index, value) == HVPMU_ACCESS_DONE;
}

static u64 read_register(u32 register_id)
{
	u64 value;

	require(try_access_register(register_id, false, &value), "reading %#x",
		register_id);
	return value;
}

static void write_register(u32 register_id, u64 value)
{
	require(try_access_register(register_id, true, &value), "writing %#x",
		register_id);
}

static void advance_time(u64 ns)
{
	now.run_ns += ns;
	now.busy_ns += ns;
}

static void enable_brbe(void)
{
	write_register(BRBE_OP_IALL, 0);
	write_register(BRBE_REG_BRBCR, ALL_CONTROL);
	write_register(BRBE_REG_BRBFCR, ALL_FILTER);
}

static void disable_brbe(void)
{
	write_register(BRBE_REG_BRBFCR, BRBFCR_PAUSED);
	write_register(BRBE_REG_BRBCR, 0);
}

/* Record n goes from 4 * n + 4 to the kernel. */
static bool raise_overflow(void)
{
	struct hvpmu_branch_stack stack = { HVPMU_MAX_STACK_DEPTH };
	unsigned int n;

	for (n = 0; n < stack.nr; n++)
		stack.record[n] = (struct hvpmu_record){
			4 * n + 4, KERNEL, HVPMU_BRANCH_CALL,
			HVPMU_RECORD_TO_KERNEL | HVPMU_RECORD_MISPREDICTED, 7
		};
	return hvpmu_sampler_begin_sample(&sampler, now) &&
	       collect_mock_records(&sampler, stack.record, stack.nr, stack.nr,
				    HVPMU_DROP_NONE);
}

static struct hvpmu_slot read_record(unsigned int n)
{
	u32 info_register = ARM_REGISTER(2, 1, 8, n % 16, n & 16 ? 4 : 0);

	write_register(BRBE_REG_BRBFCR,
		       (read_register(BRBE_REG_BRBFCR) & ~BRBFCR_BANK) |
			       (u64)(n / 32) << 28);
	return (struct hvpmu_slot){ read_register(info_register + 1),
				    read_register(info_register + 2),
				    read_register(info_register) };
}

START_TEST(sample_is_read_from_both_banks)
{
	unsigned int n, depth = 8 << _i;

	init_vpmu(depth, HVPMU_BUDGET_OFF);
	ck_assert_uint_eq(read_register(BRBE_REG_BRBIDR0), 0x5000 + depth);
	enable_brbe();
	ck_assert(raise_overflow());
	ck_assert_uint_eq(read_register(BRBE_REG_BRBFCR),
			  ALL_FILTER | BRBFCR_PAUSED);
	disable_brbe();
	for (n = 0; n < 64; n++) {
		ck_assert_uint_eq(read_record(n).from,
				  n < depth ? 4 * n + 4 : 0);
		/* Both halves, to EL1, a call, mispredicted, after 7 cycles. */
		ck_assert_uint_eq(read_record(n).info,
				  n < depth ? 0x700000263 : 0);
	}
	write_register(BRBE_REG_BRBCR, ALL_CONTROL);
	write_register(BRBE_REG_BRBFCR, ALL_FILTER);
	ck_assert_uint_eq(read_record(0).info, 0);
	ck_assert_uint_eq(request_context.stats.count[HVPMU_STAT_FULL], 1);
}

/* Even where the samples without records alone would take more than the budget. */
START_TEST(throttled_samples_have_no_records)
{
	unsigned int i;

	init_vpmu(32, 10);
	for (i = 0; i < 1000; i++) {
		enable_brbe();
		advance_time(100000);
		advance_time(raise_overflow() ? 200000 : 50000);
		disable_brbe();
	}
	ck_assert_uint_eq(request_context.stats.count[HVPMU_STAT_SAMPLES],
			  1000);
	ck_assert_uint_eq(request_context.stats.count[HVPMU_STAT_FULL], 77);
	ck_assert_uint_eq(request_context.stats.drops[HVPMU_DROP_BUDGET],
			  1000 - 77);
	ck_assert_uint_le(request_context.stats.count[HVPMU_STAT_COST_NS],
			  now.run_ns / 10);
}

START_TEST(unhandled_sample_has_bounded_cost)
{
	init_vpmu(32, 10);
	enable_brbe();
	ck_assert(raise_overflow());
	advance_time(5000000000);
	enable_brbe();
	ck_assert_uint_eq(request_context.stats.count[HVPMU_STAT_COST_NS],
			  HVPMU_MAX_CHARGED_INTERVAL_NS);
	advance_time(9 * HVPMU_MAX_CHARGED_INTERVAL_NS);
	ck_assert(raise_overflow());
}

/* The registers of saved-states.h's format_1_brbe. */
START_TEST(saved_controls_are_restored)
{
	static const struct hvpmu_vpmu_state state = {
		.face = HVPMU_FACE_BRBE,
		.depth = 64,
		.lbr_depth = 64,
		.lbr_control = ALL_CONTROL,
		.lbr_select = ALL_FILTER | BRBFCR_PAUSED,
	};

	init_vpmu(64, 10);
	ck_assert(hvpmu_state_restore(&sampler, now, &state));
	ck_assert_uint_eq(read_register(BRBE_REG_BRBCR), 0xc0013b);
	ck_assert_uint_eq(read_register(BRBE_REG_BRBFCR), 0x7e0080);
}

START_TEST(controls_and_filters_round_trip)
{
	u32 full_filter = hvpmu_brbe_get_filter(ALL_CONTROL, ALL_FILTER);

	ck_assert_uint_eq(hvpmu_brbe_filter_to_brbcr(full_filter), 0xc00003);
	ck_assert_uint_eq(hvpmu_brbe_filter_to_brbfcr(full_filter), ALL_FILTER);
	ck_assert_uint_eq(hvpmu_brbe_get_filter(1, 0x400000),
			  HVPMU_RING_USER |
				  HVPMU_FILTER_TYPE(HVPMU_BRANCH_COND));
	ck_assert_uint_eq(hvpmu_brbe_get_filter(2, 0x770000),
			  HVPMU_RING_KERNEL |
				  HVPMU_FILTER_TYPE(HVPMU_BRANCH_RETURN));
	ck_assert_uint_eq(hvpmu_brbe_get_filter(0xc00000, ALL_FILTER), 0);
}

START_TEST(record_keeps_only_valid_guest_fields)
{
	struct hvpmu_slot half_valid_slot = { 0x1000, KERNEL, 0x400000002ec2 };
	struct hvpmu_record r = hvpmu_brbe_decode(&half_valid_slot);
	u32 cycles;

	ck_assert(hvpmu_brbe_is_guest_record(half_valid_slot.info));
	half_valid_slot = hvpmu_brbe_encode(&r);
	ck_assert(half_valid_slot.from == 0x1000 && !half_valid_slot.to &&
		  half_valid_slot.info == 0x400000002e02);
	ck_assert(!hvpmu_brbe_is_guest_record(0x2e83));
	ck_assert(!hvpmu_brbe_is_guest_record(0x0403));
	for (cycles = 0; cycles <= 0xffff; cycles++) {
		r.cycles = cycles;
		half_valid_slot = hvpmu_brbe_encode(&r);
		require(cycles - hvpmu_brbe_decode(&half_valid_slot).cycles <=
				cycles / 256,
			"%u cycles", cycles);
	}
	half_valid_slot.info = 0x0344ULL << 32 | 3;
	ck_assert_uint_eq(hvpmu_brbe_decode(&half_valid_slot).cycles,
			  (256 + 0x44) * 4);
}

START_TEST(any_guest_state_can_be_saved_and_restored)
{
	struct hvpmu_vpmu_state state, resaved_state;
	u64 seed = _i, value;
	unsigned int i;

	init_vpmu(8 << _i % 4, 10);
	for (i = 0; i < 20000; i++) {
		u64 r = next_random(&seed);

		value = next_random(&seed);
		try_access_register(r & 1 ? BRBE_REG_BRBINF0 + (r >> 8) % 160 :
					    BRBE_REG_BRBCR + (r >> 8) % 2,
				    r & 2, &value);
		advance_time(r >> 50);
		if (!(r & 0x1c) && sampler.vpmu.ops->get_filter(&sampler.vpmu))
			raise_overflow();
		if (r & 0xe0)
			continue;
		hvpmu_state_save(&sampler, &state);
		require(hvpmu_state_restore(&sampler, now, &state), "step %u",
			i);
		hvpmu_state_save(&sampler, &resaved_state);
		resaved_state.flags = state.flags;
		require(!memcmp(&state, &resaved_state, sizeof(state)),
			"step %u", i);
	}
}

START_TEST(far_branches_are_exceptions_and_their_returns)
{
	ck_assert_uint_eq(hvpmu_brbe_filter_to_brbcr(HVPMU_RING_USER |
						     HVPMU_FILTER_TYPES),
			  BRBCR_E0BRE | BRBCR_EXCEPTION | BRBCR_ERTN);
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, far_branches_are_exceptions_and_their_returns);
	tcase_add_loop_test(tests, sample_is_read_from_both_banks, 0, 4);
	tcase_add_test(tests, throttled_samples_have_no_records);
	tcase_add_test(tests, unhandled_sample_has_bounded_cost);
	tcase_add_test(tests, saved_controls_are_restored);
	tcase_add_test(tests, controls_and_filters_round_trip);
	tcase_add_test(tests, record_keeps_only_valid_guest_fields);
	tcase_add_loop_test(tests, any_guest_state_can_be_saved_and_restored, 0,
			    8);
}
