// SPDX-License-Identifier: GPL-2.0
/* From the hardware's records to a guest's stack. */
#include "shared/branch-stack.h"
#include "shared/x86/lbr-format.h"
#include "tests/unit/lib/suite.h"

#define FILTER_ALL_USER (HVPMU_FILTER_TYPES | HVPMU_RING_USER)
#define COND (HVPMU_FILTER_TYPE(HVPMU_BRANCH_COND) | HVPMU_RING_USER)
#define KERNEL 0xffffffff81000000
#define HIDDEN_ADDRESS (-1ULL)

static const struct hvpmu_record sentinel = { HVPMU_SENTINEL, HVPMU_SENTINEL };

static void push_record(struct hvpmu_branch_stack *hw_stack, unsigned int depth,
			struct hvpmu_record record)
{
	hw_stack->nr = min_t(unsigned int, hw_stack->nr + 1, depth);
	memmove(hw_stack->record + 1, hw_stack->record,
		(hw_stack->nr - 1) * sizeof(record));
	hw_stack->record[0] = record;
}

/* Branch n has the source n, so a stack must count down without a gap. */
START_TEST(records_are_contiguous_across_vcpu_switches)
{
	u64 seed = _i, nr_taken = 0, nr_known = 0;
	unsigned int depth = _i, switch_index, i;
	struct hvpmu_branch_stack saved_stack = { 0 };

	for (switch_index = 0; switch_index < 200; switch_index++) {
		unsigned int nr = next_random(&seed) % (depth + 2);
		bool was_idle = next_random(&seed) % 16 == 0;
		struct hvpmu_branch_stack live_stack = { 0 };

		/* Someone else's, which a sentinel must hide. */
		push_record(&live_stack, depth,
			    (struct hvpmu_record){ 1ULL << 40 });
		push_record(&live_stack, depth, sentinel);
		if (was_idle)
			live_stack.nr = 0;
		for (i = 0; i < nr; i++)
			push_record(&live_stack, depth,
				    (struct hvpmu_record){ ++nr_taken });

		require(hvpmu_append_saved_records(&live_stack, &saved_stack) ==
				(!was_idle && nr < depth),
			"the sentinel is misjudged");
		nr_known = was_idle || nr >= depth ? min_t(u64, nr, depth) :
						     nr_known + nr;
		require(live_stack.nr ==
				min_t(u64, nr_known, HVPMU_MAX_STACK_DEPTH),
			"%u records of %llu", live_stack.nr, nr_known);
		for (i = 0; i < live_stack.nr; i++)
			require(live_stack.record[i].from == nr_taken - i,
				"a gap");
		saved_stack = live_stack;
	}
}

static const struct {
	u32 filter;
	unsigned int saved_settings;
	bool is_truncated;
	struct hvpmu_record record[6];
} kernel_entry_cases[] = {
	/* Intel's: an interrupt, a system call, a signal. */
	{ FILTER_ALL_USER,
	  2,
	  false,
	  { { 30, 40 },
	    { HIDDEN_ADDRESS, 25 },
	    { 25, HIDDEN_ADDRESS },
	    { 10, 20 } } },
	{ FILTER_ALL_USER,
	  1,
	  true,
	  { { 30, 40 },
	    { HIDDEN_ADDRESS, 27 },
	    { 25, HIDDEN_ADDRESS },
	    { 10, 20 } } },
	{ FILTER_ALL_USER,
	  1,
	  true,
	  { { 95, 40 },
	    { HIDDEN_ADDRESS, 90 },
	    { 25, HIDDEN_ADDRESS },
	    { 10, 20 } } },
	/* A way in with no way back; two interrupts in a row. */
	{ FILTER_ALL_USER,
	  1,
	  true,
	  { { 30, 40 }, { 25, HIDDEN_ADDRESS }, { 10, 20 } } },
	{ FILTER_ALL_USER,
	  2,
	  false,
	  { { 30, 40 },
	    { HIDDEN_ADDRESS, 25 },
	    { 25, HIDDEN_ADDRESS },
	    { HIDDEN_ADDRESS, 22 },
	    { 22, HIDDEN_ADDRESS },
	    { 10, 20 } } },
	/* The sample is in the kernel, or just after a system call. */
	{ FILTER_ALL_USER, 1, false, { { 25, HIDDEN_ADDRESS }, { 10, 20 } } },
	{ FILTER_ALL_USER,
	  1,
	  false,
	  { { HIDDEN_ADDRESS, 27 }, { 25, HIDDEN_ADDRESS }, { 10, 20 } } },
	/* AMD's shows only the way back: to a target, into known code or not. */
	{ FILTER_ALL_USER,
	  2,
	  false,
	  { { 30, 40 }, { KERNEL, 20 }, { 10, 20 } } },
	{ FILTER_ALL_USER,
	  3,
	  false,
	  { { 30, 20 }, { KERNEL, 25 }, { 30, 20 }, { 10, 20 } } },
	{ FILTER_ALL_USER,
	  1,
	  true,
	  { { 30, 40 }, { KERNEL, 25 }, { 10, 20 } } },
	{ FILTER_ALL_USER,
	  1,
	  true,
	  { { 40, 20 }, { KERNEL, 35 }, { 30, 20 }, { 10, 20 } } },
	{ FILTER_ALL_USER,
	  1,
	  true,
	  { { 30, 20 }, { KERNEL, 15 }, { 30, 20 }, { 10, 5 } } },
	{ FILTER_ALL_USER,
	  1,
	  true,
	  { { 30, 40 }, { KERNEL, KERNEL }, { 10, 20 } } },
	/* These filters do not guarantee a contiguous path. */
	{ COND, 2, false, { { 30, 40 }, { KERNEL, 25 }, { 10, 20 } } },
	{ FILTER_ALL_USER | HVPMU_FILTER_CALL_STACK,
	  2,
	  false,
	  { { 30, 40 }, { 25, KERNEL }, { 10, 20 } } },
};

START_TEST(kernel_entry_is_skipped_or_truncates_the_stack)
{
	struct hvpmu_branch_stack stack = { 0 };
	unsigned int i;

	for (i = 0; i < 6 && kernel_entry_cases[_i].record[i].from; i++)
		stack.record[stack.nr++] = kernel_entry_cases[_i].record[i];
	ck_assert_int_eq(hvpmu_keep_user_records(&stack,
						 kernel_entry_cases[_i].filter),
			 kernel_entry_cases[_i].is_truncated);
	ck_assert_uint_eq(stack.nr, kernel_entry_cases[_i].saved_settings);
}

START_TEST(kernel_addresses_are_removed)
{
	u64 seed = _i;
	unsigned int iteration, i;

	for (iteration = 0; iteration < 500; iteration++) {
		struct hvpmu_branch_stack stack = { next_random(&seed) % 65 };

		for (i = 0; i < stack.nr; i++) {
			u64 r = next_random(&seed);

			stack.record[i].from = r % 7 ? r >> 8 & 3 : KERNEL;
			stack.record[i].to = r % 11 ? r >> 16 & 3 :
						      HVPMU_SENTINEL;
		}
		hvpmu_keep_user_records(&stack,
					iteration % 2 ? FILTER_ALL_USER : COND);
		for (i = 0; i < stack.nr; i++)
			require((stack.record[i].from | stack.record[i].to) <=
					3,
				"a kernel address");
	}
}

START_TEST(filters_become_the_controls_that_linux_writes)
{
	u32 types, plm_mask;

	ck_assert_uint_eq(hvpmu_arch_lbr_filter_to_ctl(FILTER_ALL_USER),
			  0x7f0005);
	ck_assert_uint_eq(hvpmu_arch_lbr_filter_to_ctl(
				  hvpmu_arch_lbr_ctl_to_filter(0x38000d)),
			  0x38000d);
	ck_assert_uint_eq(hvpmu_arch_lbr_filter_to_ctl(0), 0);
	ck_assert_uint_eq(hvpmu_lbrv2_filter_to_select(FILTER_ALL_USER), 0x001);
	ck_assert_uint_eq(hvpmu_lbrv2_filter_to_select(COND), 0x1f9);
	for (types = 1; types <= HVPMU_FILTER_TYPES; types++) {
		for (plm_mask = 1; plm_mask <= 3; plm_mask++) {
			u32 filter = types | plm_mask * HVPMU_RING_KERNEL;

			require(hvpmu_arch_lbr_ctl_to_filter(
					hvpmu_arch_lbr_filter_to_ctl(filter)) ==
						filter &&
					hvpmu_lbrv2_select_to_filter(
						hvpmu_lbrv2_filter_to_select(
							filter)) == filter,
				"%#x is changed", filter);
		}
	}
}

START_TEST(records_convert_between_vendor_formats)
{
	struct hvpmu_slot intel_slot = { 0x401000, 0x402000,
					 0x9300000000000123 };
	struct hvpmu_record record = hvpmu_arch_lbr_decode(&intel_slot);
	struct hvpmu_slot slot = hvpmu_arch_lbr_encode(&record);

	ck_assert(record.type == HVPMU_BRANCH_IND_CALL &&
		  record.cycles == 0x123);
	ck_assert_mem_eq(&slot, &intel_slot, sizeof(slot));
	slot = hvpmu_lbrv2_encode(&record);
	ck_assert(slot.from == 0x8000000000401000 &&
		  slot.to == 0x8000000000402000);
	record = hvpmu_lbrv2_decode(&slot);
	slot = hvpmu_arch_lbr_encode(&record);
	ck_assert(slot.from == intel_slot.from && slot.to == intel_slot.to);
	ck_assert_uint_eq(slot.info, 0x8800000000000000);

	intel_slot.info = 0x123;
	ck_assert_uint_eq(hvpmu_arch_lbr_decode(&intel_slot).cycles, 0);
	slot = hvpmu_lbrv2_encode(&sentinel);
	ck_assert_uint_eq(hvpmu_lbrv2_decode(&slot).from, HVPMU_SENTINEL);
}

/* The third record is another privilege level's, or a return to this one from there. */
START_TEST(stack_for_the_host_has_one_plm)
{
	u64 own_address = _i & 1 ? KERNEL : 0x1000,
	    other_address = own_address ^ BIT_ULL(63);
	struct hvpmu_branch_stack stack = {
		4,
		{ { own_address, own_address, HVPMU_BRANCH_UNKNOWN },
		  { own_address, own_address },
		  { other_address, _i & 2 ? own_address : other_address },
		  { own_address, own_address } }
	};
	u32 plm = _i & 1 ? HVPMU_RING_KERNEL : HVPMU_RING_USER;

	ck_assert(hvpmu_keep_single_plm(&stack, plm) && stack.nr == 2);
	ck_assert(!hvpmu_keep_single_plm(&stack, plm) && stack.nr == 2);
	stack.record[1].type = HVPMU_BRANCH_FAR;
	ck_assert(hvpmu_keep_single_plm(&stack, plm) && stack.nr == 1);
}

START_TEST(host_stack_keeps_brbe_kernel_branches)
{
	struct hvpmu_record branch = { KERNEL, KERNEL, HVPMU_BRANCH_COND,
				       HVPMU_RECORD_TO_KERNEL |
					       HVPMU_RECORD_MISPREDICTED };
	struct hvpmu_branch_stack stack = { 3, { branch, branch, branch } };

	stack.record[2].flags |= _i ? HVPMU_RECORD_NO_SOURCE :
				      HVPMU_RECORD_NO_TARGET;
	ck_assert(hvpmu_keep_single_plm(&stack, HVPMU_RING_KERNEL));
	ck_assert_uint_eq(stack.nr, 2);
	ck_assert_uint_eq(stack.record[1].flags, HVPMU_RECORD_MISPREDICTED);
}

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, records_are_contiguous_across_vcpu_switches,
			    1, HVPMU_MAX_STACK_DEPTH + 1);
	tcase_add_loop_test(tests,
			    kernel_entry_is_skipped_or_truncates_the_stack, 0,
			    ARRAY_SIZE(kernel_entry_cases));
	tcase_add_loop_test(tests, kernel_addresses_are_removed, 0, 4);
	tcase_add_loop_test(tests, stack_for_the_host_has_one_plm, 0, 4);
	tcase_add_loop_test(tests, host_stack_keeps_brbe_kernel_branches, 0, 2);
	tcase_add_test(tests, filters_become_the_controls_that_linux_writes);
	tcase_add_test(tests, records_convert_between_vendor_formats);
}
