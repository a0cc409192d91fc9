// SPDX-License-Identifier: GPL-2.0
/* Both vPMU models, through their registers. */
#include "shared/x86/lbr-format.h"
#include "tests/unit/lib/driver.h"
#include "tests/unit/lib/suite.h"

#define PERIOD 1000000
#define FILTER_ALL (HVPMU_FILTER_TYPES | HVPMU_RINGS)
#define TYPE(name) HVPMU_FILTER_TYPE(HVPMU_BRANCH_##name)

static void boot_vpmu(enum hvpmu_face_id vpmu, u8 depth)
{
	init_vpmu(vpmu, depth, HVPMU_BUDGET_OFF);
}

static u32 get_filter(void)
{
	return sampler.vpmu.ops->get_filter(&sampler.vpmu);
}

static bool does_write_fault(u32 register_id, u64 value)
{
	return try_write_register(register_id, &value) == HVPMU_ACCESS_FAULT;
}

static bool has_unsupported_event(u32 register_id)
{
	u64 value;

	return try_read_register(register_id, &value) == HVPMU_ACCESS_FAULT &&
	       does_write_fault(register_id, 0);
}

static void assert_register_round_trips(u32 register_id, u64 value)
{
	wrmsr(register_id, value);
	ck_assert_uint_eq(rdmsr(register_id), value);
}

static void raise_pmi(unsigned int nr)
{
	ck_assert_int_eq(advance_to_wake_time(HVPMU_RING_USER),
			 HVPMU_DO_COLLECT);
	collect_test_records(get_test_records(), nr, HVPMU_MAX_DEPTH,
			     HVPMU_DROP_NONE);
}

START_TEST(linux_probe_detects_the_pmu)
{
	unsigned int i;

	boot_vpmu(_i, 0);
	for (i = 0; i < (_i == INTEL ? 4 : 6); i++) {
		ck_assert_uint_eq(
			rdmsr(vendor->select_msr + i * vendor->stride), 0);
		assert_register_round_trips(
			vendor->counter_msr + i * vendor->stride, 0xffff - i);
		ck_assert_uint_eq(rdpmc(i), 0xffff - i);
	}
	ck_assert_int_eq(sampler.vpmu.ops->get_counter_index(&sampler.vpmu, i),
			 -1);
	for (i = 0; i < sampler.vpmu.settings.depth; i++) {
		assert_register_round_trips(
			vendor->from_msr + i * vendor->stride, 0xffff);
		assert_register_round_trips(vendor->to_msr + i * vendor->stride,
					    0xffff);
	}
	ck_assert_uint_eq(rdmsr(DEBUGCTL), 0);
	ck_assert_uint_eq(_i == INTEL ? rdmsr(0x38d) : rdmsr(0xc000010e), 0);
	driver_reset_records();
	ck_assert(!rdmsr(vendor->from_msr) && !rdmsr(vendor->to_msr));
}

static void check_stack(unsigned int nr_collected)
{
	const struct hvpmu_record *expected_records = get_test_records();
	struct hvpmu_record read_stack[HVPMU_MAX_DEPTH];
	unsigned int i, nr;

	raise_pmi(nr_collected);
	ck_assert_uint_eq(get_filter(), 0);
	nr = driver_handle_pmi(read_stack);
	ck_assert_uint_eq(nr, min_t(u32, nr_collected,
				    sampler.vpmu.settings.depth));
	for (i = 0; i < nr; i++)
		ck_assert(read_stack[i].from == expected_records[i].from &&
			  read_stack[i].to == expected_records[i].to);
	ck_assert_uint_eq(get_filter(), FILTER_ALL);
}

START_TEST(handler_reads_the_records_at_each_depth)
{
	unsigned int depth;

	for (depth = 8; depth <= (_i == INTEL ? 32 : 16); depth *= 2) {
		boot_vpmu(_i, depth);
		driver_start_sampling(PERIOD, true);
		check_stack(HVPMU_MAX_DEPTH);
		check_stack(3);
		check_stack(0);
		ck_assert((depth == 16 && _i == AMD) ||
			  has_unsupported_event(vendor->from_msr +
						depth * vendor->stride));
	}
}

START_TEST(records_freeze_only_if_enabled)
{
	boot_vpmu(_i, 0);
	driver_start_sampling(PERIOD, true);
	wrmsr(DEBUGCTL, 0);
	raise_pmi(1);
	ck_assert(get_filter() == FILTER_ALL && rdmsr(vendor->status_msr) == 1);
}

START_TEST(debugctl_is_shared_with_kvm)
{
	u64 kvm_value = _i == AMD ? BIT(2) | BIT(0) : BIT(2);
	u64 value = BIT(11) | BIT(2) | BIT(0);

	boot_vpmu(_i, 0);
	ck_assert(try_write_register(DEBUGCTL, &value) == HVPMU_ACCESS_PASS);
	ck_assert_uint_eq(value, kvm_value);
	ck_assert_uint_eq(rdmsr(DEBUGCTL), BIT(11) | kvm_value);
	assert_register_round_trips(DEBUGCTL, BIT(12) | kvm_value);
	value = BIT(7);
	ck_assert(try_write_register(DEBUGCTL, &value) ==
		  (_i == AMD ? HVPMU_ACCESS_PASS : HVPMU_ACCESS_FAULT));
	ck_assert(try_read_register(0xc0000080, &value) == HVPMU_ACCESS_PASS);
}

/* The newest record's register that has the mispredict bit, and its cycle count. */
static const struct {
	enum hvpmu_face_id vpmu;
	u32 register_id;
	u8 cycles;
} mispredict_bits[] = {
	{ AMD, 0xc0010300 },
	{ HVPMU_FACE_LEGACY_16, 0x680 },
	{ HVPMU_FACE_LEGACY_32, 0xdc0, 7 },
	{ INTEL, 0x1200, 7 },
};

START_TEST(default_settings_report_mispredicts_and_cycles)
{
	const typeof(*mispredict_bits) *bit = &mispredict_bits[_i / 2];
	bool is_mispredicted = _i % 2;
	struct hvpmu_record record = {
		0x401000, 0x402000,
		.flags = is_mispredicted ? HVPMU_RECORD_MISPREDICTED : 0,
		.cycles = 7
	};

	boot_vpmu(bit->vpmu, 0);
	hvpmu_vpmu_load_records(&sampler.vpmu, &record, 1);
	ck_assert_uint_eq(rdmsr(bit->register_id) >> 63, is_mispredicted);
	ck_assert_uint_eq(rdmsr(bit->register_id) & 0xff, bit->cycles);
}

START_TEST(intel_reports_branch_types)
{
	static const u64 types[] = { 0, 2, 1, 4, 3, 5, 8 };
	unsigned int i;

	boot_vpmu(INTEL, 0);
	driver_start_sampling(PERIOD, true);
	raise_pmi(HVPMU_NR_BRANCHES);
	for (i = 0; i < HVPMU_NR_BRANCHES; i++)
		ck_assert_uint_eq(rdmsr(0x1200 + i), types[i] << 56);
}

START_TEST(intel_filter_bits_include_branch_types)
{
	static const u32 filters[][2] = {
		{ 0x7f0007, FILTER_ALL },
		{ 0x7f0006, 0 },
		{ 0x7f0001, 0 },
		{ 0x000007, 0 },
		{ 0x380005, HVPMU_RING_USER | TYPE(CALL) | TYPE(IND_CALL) |
				    TYPE(RETURN) },
		{ 0x0b0003,
		  HVPMU_RING_KERNEL | TYPE(COND) | TYPE(JUMP) | TYPE(CALL) },
		{ 0x610007,
		  HVPMU_RINGS | TYPE(COND) | TYPE(RETURN) | TYPE(FAR) },
	};
	unsigned int i;

	boot_vpmu(INTEL, 0);
	for (i = 0; i < ARRAY_SIZE(filters); i++) {
		assert_register_round_trips(0x14ce, filters[i][0]);
		ck_assert_uint_eq(get_filter(), filters[i][1]);
	}
}

START_TEST(amd_filter_bits_exclude_branch_types)
{
	static const u32 bits[] = {
		HVPMU_RING_KERNEL, HVPMU_RING_USER, TYPE(COND),
		TYPE(CALL),	   TYPE(IND_CALL),  TYPE(RETURN),
		TYPE(IND_JUMP),	   TYPE(JUMP),	    TYPE(FAR),
	};
	unsigned int i;

	boot_vpmu(AMD, 0);
	ck_assert_uint_eq(get_filter(), 0);
	wrmsr(0xc000010f, BIT(6));
	for (i = 0; i < ARRAY_SIZE(bits); i++) {
		assert_register_round_trips(0xc000010e, BIT(i));
		ck_assert_uint_eq(get_filter(), FILTER_ALL & ~bits[i]);
	}
	wrmsr(0xc000010e, BIT(9) | 3);
	ck_assert(!get_filter() && rdmsr(0xc000010e) == 3);
}

START_TEST(amd_record_ignores_bit_57)
{
	struct hvpmu_slot slot = { 0x01ffffff81000000,
				   BIT(63) | BIT(57) | 0x401000 };
	struct hvpmu_record record = hvpmu_lbrv2_decode(&slot);

	ck_assert(record.from == 0xffffffff81000000 && record.to == 0x401000);
}

START_TEST(intel_depth_stays_within_the_setting)
{
	boot_vpmu(INTEL, 16);
	ck_assert_uint_eq(rdmsr(0x14cf), 16);
	ck_assert(does_write_fault(0x14cf, 32) && does_write_fault(0x14cf, 0) &&
		  does_write_fault(0x14cf, 12) &&
		  does_write_fault(0x14cf, BIT(32) | 8));
	wrmsr(0x1508, 1);
	assert_register_round_trips(0x14cf, 8);
	ck_assert(has_unsupported_event(0x1508) &&
		  has_unsupported_event(0x1608) &&
		  has_unsupported_event(0x1208));
	wrmsr(0x14cf, 16);
	ck_assert_uint_eq(rdmsr(0x1508), 0);
}

START_TEST(intel_faults_on_unsupported_registers)
{
	u64 xss = BIT(15) | BIT(11);

	boot_vpmu(INTEL, 0);
	ck_assert(does_write_fault(0x14ce, 0x38000d)); /* call stacks */
	ck_assert(does_write_fault(0x38f, BIT(4)) &&
		  does_write_fault(0x38f, BIT(36)));
	ck_assert(does_write_fault(0x38e, 0) &&
		  does_write_fault(0x390, BIT(58)));
	ck_assert(does_write_fault(0x38d, 0x4) &&
		  does_write_fault(0x38d, 0x1000));
	ck_assert(does_write_fault(0x186, BIT(32)) &&
		  does_write_fault(0x309, BIT(48)));
	ck_assert(has_unsupported_event(0xc5) && has_unsupported_event(0x18a) &&
		  has_unsupported_event(0x30c));
	ck_assert_int_eq(sampler.vpmu.ops->get_counter_index(&sampler.vpmu,
							     BIT(30) | 3),
			 -1);
	ck_assert(try_write_register(0xda0, &xss) == HVPMU_ACCESS_PASS &&
		  xss == BIT(11));
}

/* Linux sets them on Alder Lake, which no legacy vPMU can be. */
START_TEST(only_arch_lbr_ignores_topdown_bits)
{
	boot_vpmu(INTEL, 0);
	wrmsr(0x38f, BIT(48) | BIT(35) | 1);
	ck_assert_uint_eq(rdmsr(0x38f), 1);
	boot_vpmu(HVPMU_FACE_LEGACY_32, 0);
	ck_assert(does_write_fault(0x38f, BIT(35)) &&
		  does_write_fault(0x38f, BIT(48)));
}

START_TEST(intel_sign_extends_values)
{
	boot_vpmu(INTEL, 0);
	wrmsr(0xc1, 0x180000000);
	ck_assert_uint_eq(rdpmc(0), 0xffff80000000);
	wrmsr(0x1500, BIT(56));
	ck_assert_uint_eq(rdmsr(0x1500), -BIT_ULL(56));
}

START_TEST(intel_fixed_counters_count_cycles_but_no_instructions)
{
	boot_vpmu(INTEL, 0);
	wrmsr(0x30a, -PERIOD & HVPMU_COUNTER_MASK);
	wrmsr(0x38d, 0x3b3);
	wrmsr(0x38f, 7ULL << 32);
	wrmsr(DEBUGCTL, BIT(12));
	ck_assert_int_eq(advance_to_wake_time(HVPMU_RING_USER), HVPMU_DO_PMI);
	ck_assert(rdmsr(0x38e) == BIT(33) && rdmsr(0x38f) == 0);
	ck_assert_uint_eq(rdpmc(BIT(30)), 0);
	ck_assert_uint_eq(rdpmc(BIT(30) | 2), now.run_ns * CYCLES_PER_NS);
}

/* A driver from before PerfMonV2 knows of no global control. */
START_TEST(amd_legacy_registers_alias_the_counters)
{
	boot_vpmu(AMD, 0);
	wrmsr(0xc0010003, 0x430076);
	wrmsr(0xc0010002, 0x430076 | BIT(32));
	wrmsr(0xc0010001, 0x430076 | BIT(40));
	advance_run_time(500);
	ck_assert_uint_eq(rdmsr(0xc0010007), 500 * CYCLES_PER_NS);
	ck_assert_uint_eq(rdmsr(0xc0010207), 500 * CYCLES_PER_NS);
	ck_assert(!rdpmc(2) && !rdpmc(1));
}

START_TEST(settings_are_checked)
{
	struct hvpmu_settings invalid_settings[11];
	unsigned int i;

	boot_vpmu(AMD, 0);
	for (i = 0; i < ARRAY_SIZE(invalid_settings); i++)
		invalid_settings[i] = sampler.vpmu.settings;
	invalid_settings[0].face = 0;
	invalid_settings[1].depth = 32;
	invalid_settings[2].depth = 12;
	invalid_settings[3].recorder =
		HVPMU_RECORDER_KVM; /* for the legacy vPMU models only */
	invalid_settings[4].counters = HVPMU_COUNTERS_AUTO;
	invalid_settings[5].features = HVPMU_ALL_FEATURES + 1;
	invalid_settings[6].budget = 0;
	invalid_settings[7].budget = HVPMU_BUDGET_OFF + 1;
	invalid_settings[8].reserved[sizeof(invalid_settings->reserved) - 1] =
		1;
	invalid_settings[9].nr_general = 4;
	invalid_settings[10].nr_fixed = 1;
	for (i = 0; i < ARRAY_SIZE(invalid_settings); i++)
		ck_assert_msg(!hvpmu_settings_are_valid(&invalid_settings[i]),
			      "case %u", i);
}

#define MAX_REGISTERS 512

/* Every register of the vPMU, and the number after each run of them. */
static unsigned int list_registers(u32 *register_ids)
{
	const struct hvpmu_vpmu_ops *ops = sampler.vpmu.ops;
	const struct hvpmu_register *reg;
	unsigned int i, j, nr = 0;

	for (i = 0; i < ARRAY_SIZE(ops->registers); i++)
		for (reg = ops->registers[i]; reg && reg->count; reg++)
			for (j = 0; j <= reg->count; j++)
				register_ids[nr++] = reg->first +
						     (j << reg->shift);
	return nr;
}

static void read_registers(const u32 *register_ids, unsigned int nr,
			   u64 *values)
{
	while (nr--)
		if (try_read_register(register_ids[nr], &values[nr]) !=
		    HVPMU_ACCESS_DONE)
			values[nr] = U64_MAX;
}

static u64 generate_register_value(u64 *seed)
{
	u64 bits = next_random(seed), random_bits = next_random(seed);

	return random_bits % 4 ? bits >> (random_bits >> 58) :
				 BIT_ULL(random_bits >> 58);
}

/* A write that faults changes nothing, and a reset undoes all the others. */
START_TEST(random_accesses_preserve_invariants)
{
	u64 reset_values[MAX_REGISTERS], values_before[MAX_REGISTERS],
		values_after[MAX_REGISTERS];
	u32 register_ids[MAX_REGISTERS];
	unsigned int i, nr;
	u64 seed = _i;

	boot_vpmu(INTEL + _i % 4, _i & 4 ? 8 : 0);
	nr = list_registers(register_ids);
	read_registers(register_ids, nr, reset_values);
	for (i = 0; i < 2000; i++) {
		u32 register_id = register_ids[next_random(&seed) % nr];

		advance_run_time(next_random(&seed) % 1000);
		read_registers(register_ids, nr, values_before);
		if (!does_write_fault(register_id,
				      generate_register_value(&seed)))
			continue;
		read_registers(register_ids, nr, values_after);
		require(!memcmp(values_before, values_after, nr * sizeof(u64)),
			"a refused write to %#x had an effect", register_id);
	}
	hvpmu_sampler_reset(&sampler, now);
	read_registers(register_ids, nr, values_after);
	ck_assert_mem_eq(reset_values, values_after, nr * sizeof(u64));
}

void add_tests(TCase *tests)
{
	add_test_of_each_model(tests, linux_probe_detects_the_pmu);
	add_test_of_each_model(tests, handler_reads_the_records_at_each_depth);
	add_test_of_each_model(tests, records_freeze_only_if_enabled);
	add_test_of_each_model(tests, debugctl_is_shared_with_kvm);
	tcase_add_loop_test(tests,
			    default_settings_report_mispredicts_and_cycles, 0,
			    2 * ARRAY_SIZE(mispredict_bits));
	tcase_add_test(tests, intel_reports_branch_types);
	tcase_add_test(tests, intel_filter_bits_include_branch_types);
	tcase_add_test(tests, amd_filter_bits_exclude_branch_types);
	tcase_add_test(tests, amd_record_ignores_bit_57);
	tcase_add_test(tests, intel_depth_stays_within_the_setting);
	tcase_add_test(tests, intel_faults_on_unsupported_registers);
	tcase_add_test(tests, only_arch_lbr_ignores_topdown_bits);
	tcase_add_test(tests, intel_sign_extends_values);
	tcase_add_test(tests,
		       intel_fixed_counters_count_cycles_but_no_instructions);
	tcase_add_test(tests, amd_legacy_registers_alias_the_counters);
	tcase_add_test(tests, settings_are_checked);
	tcase_add_loop_test(tests, random_accesses_preserve_invariants, 0, 6);
}
