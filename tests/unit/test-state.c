// SPDX-License-Identifier: GPL-2.0
/* Saving and restoring a vPMU, and the legacy models' LBR stack. */
#include "shared/state.h"
#include "shared/x86/perfmon.h"
#include "tests/unit/lib/driver.h"
#include "tests/unit/lib/suite.h"
#include "tests/unit/saved-states.h"

#define PERIOD 1000000
#define LEGACY_16 HVPMU_FACE_LEGACY_16
#define LEGACY_32 HVPMU_FACE_LEGACY_32

static struct hvpmu_record stack[HVPMU_MAX_SLOTS];

static struct hvpmu_state save_state(void)
{
	struct hvpmu_decoded_state decoded_state = {};
	struct hvpmu_state state;

	hvpmu_state_save(&sampler, &decoded_state.vpmu);
	hvpmu_state_encode(&decoded_state, &state);
	return state;
}

static bool restore_state(struct hvpmu_state state)
{
	struct hvpmu_decoded_state decoded_state;

	return !hvpmu_state_decode(&state, &decoded_state) &&
	       hvpmu_state_restore(&sampler, now, &decoded_state.vpmu);
}

static bool restore_on_new_vcpu(struct hvpmu_state state)
{
	init_vpmu(sampler.vpmu.settings.face, 0, HVPMU_BUDGET_OFF);
	return restore_state(state);
}

/* Restoring @words and saving them loses nothing that they have. */
static void assert_state_round_trips(const u64 words[32])
{
	struct hvpmu_state expected = load_fixed_state(words), saved_state;
	struct hvpmu_decoded_state decoded_state;

	ck_assert(restore_state(expected));
	ck_assert_int_eq(hvpmu_state_decode(&expected, &decoded_state), 0);
	hvpmu_state_encode(&decoded_state, &expected);
	saved_state = save_state();
	ck_assert_mem_eq(&saved_state, &expected, sizeof(saved_state));
}

static void start_sampling(enum hvpmu_face_id vpmu)
{
	init_vpmu(vpmu, 0, HVPMU_BUDGET_OFF);
	driver_start_sampling(PERIOD, true);
}

static void raise_pmi(unsigned int nr)
{
	ck_assert_int_eq(advance_to_wake_time(HVPMU_RING_USER),
			 HVPMU_DO_COLLECT);
	collect_test_records(get_test_records(), nr, HVPMU_MAX_DEPTH,
			     HVPMU_DROP_NONE);
}

START_TEST(format_1_is_restored)
{
	init_vpmu(_i, 0, HVPMU_BUDGET_OFF);
	assert_state_round_trips(format_1[_i]);
	ck_assert_uint_eq(sampler.vpmu.ops->get_filter(&sampler.vpmu),
			  HVPMU_FILTER_TYPES | HVPMU_RINGS);
	ck_assert_int_eq(advance_to_wake_time(HVPMU_RING_USER),
			 HVPMU_DO_COLLECT);
	ck_assert_uint_eq(now.run_ns, PERIOD / CYCLES_PER_NS + 1);
}

START_TEST(format_2_is_restored)
{
	struct hvpmu_settings settings = {
		.face = INTEL,
		.counters = HVPMU_COUNTERS_CLOCK,
		.depth = 32,
		.budget = 10,
		.nr_general = 8,
		.nr_fixed = 3,
	};

	init_vpmu(INTEL, 0, 10);
	ck_assert(!restore_on_new_vcpu(load_fixed_state(format_2)));
	init_sampler(&settings);
	assert_state_round_trips(format_2);
	ck_assert(rdmsr(0x4c8) == 0xfffffff0bdc0 && rdpmc(BIT(30) | 2) == 77);
	raise_pmi(1);
	ck_assert_uint_eq(rdmsr(0x38e), BIT(7));
}

START_TEST(format_3_is_restored)
{
	struct hvpmu_settings settings;

	init_vpmu(_i ? LEGACY_32 : INTEL, 0, 10);
	ck_assert(!restore_on_new_vcpu(load_fixed_state(format_3[_i])));
	settings = sampler.vpmu.settings;
	settings.pebs = HVPMU_PEBS_EMULATED;
	init_sampler(&settings);
	assert_state_round_trips(format_3[_i]);
	ck_assert_uint_eq(rdmsr(0x600), SAVED_DS_AREA);
	ck_assert_uint_eq(rdmsr(0x3f1), 0x200000001);
	ck_assert_uint_eq(rdmsr(0x3f2), 0x1f00000a);
	ck_assert_uint_eq(rdmsr(_i ? 0x1c8 : 0x14ce), _i ? 4 : 0x7f0007);
	ck_assert(rdpmc(0) == 0xfffffff0bdc0 && rdpmc(BIT(30) | 1) == 77);
	ck_assert_uint_eq(sampler.vpmu.counters.pebs_counters, 0x200000001);
}

START_TEST(deferred_pmi_is_raised_after_restore)
{
	struct hvpmu_state state;

	start_sampling(_i);
	advance_to_wake_time(HVPMU_RING_USER);
	start_sw_trace();
	state = save_state();
	ck_assert(sampler.phase == HVPMU_COLLECTING &&
		  rdpmc(0) == HVPMU_COUNTER_MASK);
	ck_assert(restore_on_new_vcpu(state));
	ck_assert_uint_eq(get_drop_count(HVPMU_DROP_MIGRATED), 1);
	raise_pmi(3);
	ck_assert(now.run_ns <= HVPMU_MIN_WAKE_INTERVAL_NS &&
		  driver_handle_pmi(stack) == 3);
}

START_TEST(partly_read_record_is_not_torn)
{
	struct hvpmu_state state;
	u64 to;

	start_sampling(_i);
	raise_pmi(8);
	to = rdmsr(vendor->to_msr + 2 * vendor->stride);
	rdmsr(vendor->from_msr + 2 * vendor->stride);
	state = save_state();
	ck_assert(restore_on_new_vcpu(state));
	ck_assert_uint_eq(rdmsr(vendor->to_msr + 2 * vendor->stride), to);
	ck_assert(!rdmsr(vendor->from_msr + 3 * vendor->stride) &&
		  (rdmsr(vendor->status_msr) & 1));
}

START_TEST(passthrough_sample_is_invalidated)
{
	struct hvpmu_vpmu_state state;

	start_sampling(_i);
	raise_pmi(8);
	wrmsr(vendor->control_msr, 0);
	enable_passthrough();
	hvpmu_state_save(&sampler, &state);
	hvpmu_perfmon_invalidate_sample(&state);
	init_vpmu(_i, 0, HVPMU_BUDGET_OFF);
	ck_assert(hvpmu_state_restore(&sampler, now, &state));
	ck_assert(!rdmsr(vendor->from_msr) && (rdmsr(vendor->status_msr) & 1));
	ck_assert_int_eq(rdpmc(0) == HVPMU_COUNTER_MASK, _i == INTEL);
}

/* It is refused and leaves the power-on state, or it is saved the same again. */
START_TEST(corrupt_state_is_refused_or_stable)
{
	enum hvpmu_face_id vpmu = INTEL + _i % 4;
	struct hvpmu_state power_on_state, first_state, second_state;
	unsigned int iteration, nr_refused = 0;
	u64 seed = _i, words[32];

	init_vpmu(vpmu, 0, 10);
	power_on_state = save_state();
	for (iteration = 0; iteration < 2000; iteration++) {
		u64 r = next_random(&seed);
		bool is_restored;

		memcpy(words, format_1[vpmu], sizeof(words));
		words[r % 32] ^= BIT_ULL(r >> 8 & 63);
		is_restored = restore_on_new_vcpu(load_fixed_state(words));
		nr_refused += !is_restored;
		first_state = save_state();
		require(is_restored || !memcmp(&first_state, &power_on_state,
					       sizeof(first_state)),
			"word %llu", r % 32);
		require(restore_on_new_vcpu(first_state),
			"its own state is refused");
		second_state = save_state();
		require(!memcmp(&first_state, &second_state,
				sizeof(first_state)),
			"word %llu", r % 32);
	}
	ck_assert_uint_gt(nr_refused, 400);
}

START_TEST(legacy_lbr_stack_is_indexed_from_tos)
{
	unsigned int i, depth = _i == LEGACY_16 ? 16 : 32;
	const struct hvpmu_record *expected = get_test_records();
	u64 value;

	init_vpmu(_i, 0, 10);
	ck_assert(restore_on_new_vcpu(load_fixed_state(format_1[_i])));
	raise_pmi(depth - 1);
	ck_assert_uint_eq(rdmsr(0x345), depth == 16 ? 3 : 5);
	ck_assert_uint_eq(rdmsr(DEBUGCTL), 0x800);
	for (i = 0; i < depth - 1; i++) {
		u32 index = (rdmsr(0x1c9) - i) % depth;

		ck_assert_uint_eq(sign_extend64(rdmsr(0x680 + index), 62),
				  expected[i].from);
		ck_assert_uint_eq(rdmsr(0x6c0 + index), expected[i].to);
	}
	ck_assert_uint_eq(rdmsr(0x680 + 4), 0);
	ck_assert_int_eq(try_read_register(0xdc0, &value),
			 depth == 16 ? HVPMU_ACCESS_PASS : HVPMU_ACCESS_DONE);

	/* Writing LBR_TOS moves no record. */
	wrmsr(0x1c9, 2);
	ck_assert_uint_eq(rdmsr(0x6c0 + 2), expected[1].to);
	ck_assert_uint_eq(hvpmu_vpmu_get_records(&sampler.vpmu, stack),
			  depth - 2);
	ck_assert_uint_eq(stack[0].from, expected[1].from);
}

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, format_1_is_restored, INTEL, LEGACY_32 + 1);
	tcase_add_test(tests, format_2_is_restored);
	tcase_add_loop_test(tests, format_3_is_restored, 0,
			    ARRAY_SIZE(format_3));
	add_test_of_each_model(tests, deferred_pmi_is_raised_after_restore);
	add_test_of_each_model(tests, partly_read_record_is_not_torn);
	add_test_of_each_model(tests, passthrough_sample_is_invalidated);
	tcase_add_loop_test(tests, corrupt_state_is_refused_or_stable, 0, 4);
	tcase_add_loop_test(tests, legacy_lbr_stack_is_indexed_from_tos,
			    LEGACY_16, LEGACY_32 + 1);
}
