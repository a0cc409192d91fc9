// SPDX-License-Identifier: GPL-2.0
/* The conditions that end a software trace, on synthetic guests. */
#include "tests/unit/lib/suite.h"
#include "vmm/software/sw-trace.h"

/* The guest's pages. Only DATA_PAGE can be written, and its top is the stack. */
#define CODE_PAGE 0x1000
#define UNMAPPED_PAGE 0x2000
#define DATA_PAGE 0x3000
#define KERNEL_PAGE 0x4000
#define MEMORY_SIZE 0x5000
#define STACK_POINTER (KERNEL_PAGE - 0x100)

#define FILTER_ALL (HVPMU_FILTER_TYPES | HVPMU_RINGS)
#define write_code(address, text) \
	memcpy(memory + (address), text, sizeof(text) - 1)

/* The jumps go to the next instruction. */
#define JMP "\xeb\x00"
#define JRCXZ "\xe3\x00" /* needs a debug exit */
#define JMP_SELF "\xeb\xfe"
#define JMP_VIA_RAX "\xff\x20"
#define RET "\xc3"
#define SYSCALL "\x0f\x05"
#define SYSRETQ "\x48\x0f\x07"
#define IRETQ "\x48\xcf"
#define HLT "\xf4"

static u8 memory[MEMORY_SIZE];
static struct hvpmu_guest guest;
static struct hvpmu_sw_trace sw_trace;
static struct hvpmu_decode_cache decode_cache;
static u64 code_generation, gpa_offset;

static struct hvpmu_page find_page(const struct hvpmu_guest *state, u64 address)
{
	bool is_mapped = address >= CODE_PAGE && address < MEMORY_SIZE &&
			 address != UNMAPPED_PAGE &&
			 (address != KERNEL_PAGE || !state->cpl);

	return (struct hvpmu_page){ address,
				    is_mapped ? memory + address : nullptr,
				    address == DATA_PAGE,
				    address + gpa_offset };
}

static u64 protect_code(const struct hvpmu_guest *state,
			const struct hvpmu_code_pages *pages)
{
	return code_generation;
}

static u64 get_syscall_entry(const struct hvpmu_guest *state)
{
	return KERNEL_PAGE;
}

static void setup_guest(void)
{
	memset(memory, *HLT, sizeof(memory));
	sw_trace.distrust_sw_traces = 0;
	code_generation = 1;
	gpa_offset = 0;
	guest = (struct hvpmu_guest){
		.gpr = { [GPR_RAX] = DATA_PAGE, [GPR_RSP] = STACK_POINTER },
		.rip = CODE_PAGE,
		.cpl = 3,
		.levels = 4,
		.find_page = find_page,
		.syscall_entry = get_syscall_entry,
		.protect_code = protect_code,
		.decoded = &decode_cache,
	};
}

static void write_u64(u64 address, u64 value)
{
	memcpy(memory + address, &value, sizeof(value));
}

static bool begin_trace(u32 filter)
{
	struct hvpmu_guest state = guest;

	return hvpmu_sw_trace_begin(&sw_trace, &state, filter, HVPMU_MAX_DEPTH);
}

static bool handle_debug_exit(struct hvpmu_guest state)
{
	return hvpmu_sw_trace_handle_debug_exit(&sw_trace, &state);
}

/* The breakpoint must be at @rip. */
static bool hit_breakpoint(u64 rip)
{
	require(sw_trace.segment.endpoint->at.rip == rip,
		"the endpoint is %#llx, not %#llx",
		sw_trace.segment.endpoint->at.rip, rip);
	guest.rip = rip;
	return handle_debug_exit(guest);
}

#define assert_trace_ends(is_active, cause, expected_records)             \
	do {                                                              \
		ck_assert(!(is_active));                                  \
		ck_assert_int_eq(sw_trace.drop, HVPMU_DROP_##cause);      \
		ck_assert_uint_eq(sw_trace.nr_records, expected_records); \
	} while (0)

static void assert_record(unsigned int i, u64 from, u64 to, u8 type)
{
	ck_assert_uint_eq(sw_trace.record[i].from, from);
	ck_assert_uint_eq(sw_trace.record[i].to, to);
	ck_assert_uint_eq(sw_trace.record[i].type, type);
}

START_TEST(unsupported_guest_states_are_rejected)
{
	write_code(CODE_PAGE, JMP_SELF);
	assert_trace_ends(begin_trace(HVPMU_FILTER_TYPES | HVPMU_RING_KERNEL),
			  RING, 0);
	guest.rflags = X86_EFLAGS_TF;
	assert_trace_ends(begin_trace(FILTER_ALL), DEBUG, 0);
	guest.levels = 0;
	assert_trace_ends(begin_trace(FILTER_ALL), MODE, 0);
}

static const char *const unsupported_instructions[] = {
	HLT,
	"\x06", /* invalid */
	"\x0f\x0b", /* ud2 */
	"\xcc", /* int3 */
	"\xf1", /* int1 */
	"\xcd\x80", /* int $0x80 */
	"\xcf", /* iretl */
	"\x66\xcf", /* iretw */
	"\x0f\x34", /* sysenter */
	"\x0f\x35", /* sysexit */
	"\x0f\xaa", /* rsm */
	"\xf3\x0f\x01\xec", /* uiret */
	"\xf2\x0f\x01\xca", /* erets */
	"\xf3\x0f\x01\xca", /* eretu */
	"\x0f\x01\xc1", /* vmcall */
	"\x0f\x01\xc9", /* mwait */
	"\xc7\xf8\x01\x01\x01\x01", /* xbegin */
	"\x0f\x22\xd8", /* mov %rax, %cr3 */
	"\x0f\x23\xf8", /* mov %rax, %dr7 */
	"\x8e\xd0", /* mov %eax, %ss */
	"\x0f\xa1", /* pop %fs */
	"\xf3\x48\x0f\xae\xd0", /* wrfsbase %rax */
	"\x66\xc3", /* retw */
	"\xf3\xe0\x01", /* repe loopne */
	"\xf2\xe1\x01", /* repne loope */
	"\x48\xff\x28", /* rex.W ljmp *(%rax) */
	"\x48\x94", /* xchg %rax, %rsp */
};

START_TEST(trace_ends_before_unsupported_instruction)
{
	write_code(CODE_PAGE, JMP);
	memcpy(memory + CODE_PAGE + 2, unsupported_instructions[_i],
	       strlen(unsupported_instructions[_i]));
	ck_assert(begin_trace(FILTER_ALL));
	assert_trace_ends(hit_breakpoint(CODE_PAGE + 2), INSTRUCTION, 1);
	assert_record(0, CODE_PAGE, CODE_PAGE + 2, HVPMU_BRANCH_JUMP);
}

START_TEST(instruction_must_not_cross_into_unmapped_page)
{
	guest.rip = UNMAPPED_PAGE - 2;
	write_code(UNMAPPED_PAGE - 2, JMP);
	ck_assert(begin_trace(FILTER_ALL));
	assert_trace_ends(hit_breakpoint(UNMAPPED_PAGE), UNMAPPED, 1);

	guest.rip = UNMAPPED_PAGE - 1;
	write_code(UNMAPPED_PAGE - 1, JMP);
	assert_trace_ends(begin_trace(FILTER_ALL), UNMAPPED, 0);
}

START_TEST(unreadable_branch_target_ends_trace)
{
	static const char *const indirect_branches[] = { RET, IRETQ,
							 JMP_VIA_RAX };

	strcpy((char *)memory + CODE_PAGE, indirect_branches[_i]);
	guest.gpr[GPR_RSP] = guest.gpr[GPR_RAX] = KERNEL_PAGE - 4;
	assert_trace_ends(begin_trace(FILTER_ALL), UNMAPPED, 0);
}

static void begin_two_jump_trace(void)
{
	write_code(CODE_PAGE, JMP JRCXZ);
	ck_assert(begin_trace(FILTER_ALL));
}

START_TEST(breakpoint_hits_of_other_contexts_are_ignored)
{
	struct hvpmu_guest other_contexts[4];
	unsigned int i;

	begin_two_jump_trace();
	guest.rip = CODE_PAGE + 2;
	for (i = 0; i < ARRAY_SIZE(other_contexts); i++)
		other_contexts[i] = guest;
	other_contexts[0].gpr[GPR_RSP] -= 8;
	other_contexts[1].cpl = 0;
	other_contexts[2].cr3 = HVPMU_PAGE;
	other_contexts[3].fs_base = DATA_PAGE;
	for (i = 1; i < HVPMU_MAX_OTHER_CONTEXT_EXITS; i++)
		ck_assert(handle_debug_exit(other_contexts[i % 4]) &&
			  !sw_trace.nr_records);
	ck_assert(hit_breakpoint(CODE_PAGE + 2));
	assert_trace_ends(handle_debug_exit(other_contexts[0]), OTHER_CONTEXT,
			  1);
}

START_TEST(changed_code_discards_the_segment)
{
	begin_two_jump_trace();
	write_code(CODE_PAGE, "\x66\x90");
	assert_trace_ends(hit_breakpoint(CODE_PAGE + 2), DIVERGED, 0);
}

/* The code is unchanged. If _i is 1, protect_code() returns 0. */
START_TEST(write_to_a_code_page_restarts_and_then_ends_the_trace)
{
	write_code(CODE_PAGE, JMP JRCXZ);
	write_code(CODE_PAGE + 4, "\xeb\xfa");
	code_generation = !_i;
	ck_assert(begin_trace(FILTER_ALL));
	for (unsigned int i = 0; i < 3; i++) {
		code_generation += !_i;
		ck_assert(hit_breakpoint(sw_trace.segment.endpoint->at.rip));
		ck_assert_uint_eq(sw_trace.nr_records, 0);
	}
	code_generation += !_i;
	assert_trace_ends(hit_breakpoint(sw_trace.segment.endpoint->at.rip),
			  DIVERGED, 0);
}

START_TEST(copy_on_write_of_a_code_page_restarts_the_trace)
{
	begin_two_jump_trace();
	gpa_offset = MEMORY_SIZE;
	ck_assert(hit_breakpoint(CODE_PAGE + 2));
	ck_assert(sw_trace.restarts == 1 && !sw_trace.nr_records);
}

START_TEST(undisturbed_vcpu_may_write_its_code_page)
{
	guest.activity = 1;
	begin_two_jump_trace();
	code_generation++;
	ck_assert(hit_breakpoint(CODE_PAGE + 2));
	ck_assert_uint_eq(sw_trace.nr_records, 1);
}

START_TEST(both_pages_of_an_instruction_are_protected)
{
	guest.cpl = 0;
	guest.rip = KERNEL_PAGE - 1;
	write_code(guest.rip, JMP);
	ck_assert(begin_trace(FILTER_ALL));
	ck_assert_uint_eq(sw_trace.segment.code_guard.pages.nr, 2);
	ck_assert_uint_eq(sw_trace.segment.code_guard.pages.gpa[1],
			  KERNEL_PAGE);
}

START_TEST(a_changed_register_discards_the_segment)
{
	begin_two_jump_trace();
	guest.gpr[GPR_RBX]++;
	assert_trace_ends(hit_breakpoint(CODE_PAGE + 2), DIVERGED, 0);
}

START_TEST(a_page_fault_discards_only_its_own_segment)
{
	begin_two_jump_trace();
	ck_assert(hit_breakpoint(CODE_PAGE + 2));
	guest.cr2 = UNMAPPED_PAGE;
	assert_trace_ends(hit_breakpoint(CODE_PAGE + 4), FAULT, 1);
}

START_TEST(each_branch_in_writable_code_needs_a_debug_exit)
{
	guest.rip = DATA_PAGE;
	write_code(DATA_PAGE, JMP JMP JMP);
	ck_assert(begin_trace(FILTER_ALL));
	write_code(DATA_PAGE + 2, "\xeb\x10");
	ck_assert(hit_breakpoint(DATA_PAGE + 2));
	assert_trace_ends(hit_breakpoint(DATA_PAGE + 0x14), INSTRUCTION, 2);
}

START_TEST(bts_may_modify_the_return_address)
{
	/* bts %rbx, (%rax) */
	write_code(CODE_PAGE, "\x48\x0f\xab\x18" RET);
	guest.gpr[GPR_RBX] = 8 * (STACK_POINTER - DATA_PAGE) + 4;
	write_u64(STACK_POINTER, CODE_PAGE + 0x20);
	ck_assert(begin_trace(FILTER_ALL));
	write_u64(STACK_POINTER, CODE_PAGE + 0x30);
	ck_assert(hit_breakpoint(CODE_PAGE + 4));
	guest.gpr[GPR_RSP] += 8;
	assert_trace_ends(hit_breakpoint(CODE_PAGE + 0x30), INSTRUCTION, 1);
}

START_TEST(writable_branch_pointer_is_revalidated)
{
	write_code(CODE_PAGE, JMP_VIA_RAX);
	write_u64(DATA_PAGE, CODE_PAGE + 0x10);
	ck_assert(begin_trace(FILTER_ALL) && hit_breakpoint(CODE_PAGE));
	ck_assert_uint_eq(sw_trace.segment.pointer, DATA_PAGE);
	assert_trace_ends(handle_debug_exit(guest), DIVERGED, 0);

	/* It was changed, and changed back. */
	ck_assert(begin_trace(FILTER_ALL) && hit_breakpoint(CODE_PAGE));
	guest.rip = CODE_PAGE + 0x20;
	assert_trace_ends(handle_debug_exit(guest), DIVERGED, 0);

	guest.rip = CODE_PAGE;
	ck_assert(begin_trace(FILTER_ALL) && hit_breakpoint(CODE_PAGE));
	write_u64(DATA_PAGE, CODE_PAGE + 0x20);
	assert_trace_ends(hit_breakpoint(CODE_PAGE + 0x10), DIVERGED, 0);

	guest.rip = CODE_PAGE;
	ck_assert(begin_trace(FILTER_ALL) && hit_breakpoint(CODE_PAGE));
	assert_trace_ends(hit_breakpoint(CODE_PAGE + 0x20), INSTRUCTION, 1);
	assert_record(0, CODE_PAGE, CODE_PAGE + 0x20, HVPMU_BRANCH_IND_JUMP);
}

/* cmpb $0, (%rax); jne over the next; jmp; and two more. Both paths leave the same registers. */
#define BRANCH_ON_MEMORY "\x80\x38\x00\x75\x10" JMP JRCXZ
#define ZERO_FLAGS (X86_EFLAGS_ZF | X86_EFLAGS_PF)

START_TEST(trusted_memory_predicts_branch_while_unchanged)
{
	write_code(CODE_PAGE, BRANCH_ON_MEMORY);
	memory[DATA_PAGE] = 0;
	guest.activity = 1;
	ck_assert(begin_trace(FILTER_ALL) &&
		  sw_trace.segment.nr_endpoints == 1);
	memory[DATA_PAGE] = _i == 1;
	guest.activity = _i == 2 ? 0 : _i == 3 ? 3 : 1;
	guest.rflags = ZERO_FLAGS;
	ck_assert(hit_breakpoint(CODE_PAGE + 7) == (_i != 1) &&
		  sw_trace.nr_records == !_i);
	ck_assert(sw_trace.restarts == (_i > 1) &&
		  (_i != 1 || sw_trace.drop == HVPMU_DROP_DIVERGED));
}

START_TEST(memory_is_untrusted_for_eight_traces_after_a_discard)
{
	unsigned int i;

	write_code(CODE_PAGE, BRANCH_ON_MEMORY);
	memory[DATA_PAGE] = 0;
	guest.activity = 1;
	ck_assert(begin_trace(FILTER_ALL));
	guest.activity = 3;
	guest.rflags = ZERO_FLAGS;
	ck_assert(hit_breakpoint(CODE_PAGE + 7) && !sw_trace.segment.activity);
	guest.rip = CODE_PAGE;
	for (i = 0; i < 8; i++)
		ck_assert(begin_trace(FILTER_ALL) &&
			  !sw_trace.segment.activity);
	ck_assert(begin_trace(FILTER_ALL) && sw_trace.segment.activity);
}

static bool return_false(const struct hvpmu_guest *state)
{
	return false;
}

START_TEST(pending_interrupt_delays_the_trace)
{
	write_code(CODE_PAGE, BRANCH_ON_MEMORY);
	memory[DATA_PAGE] = 0;
	guest.activity = 2;
	guest.still_undisturbed = return_false;
	ck_assert(begin_trace(FILTER_ALL));
	while (sw_trace.waiting)
		ck_assert(hit_breakpoint(CODE_PAGE) &&
			  sw_trace.nr_debug_exits <= 8);
	ck_assert(sw_trace.nr_debug_exits &&
		  !sw_trace.segment.endpoint->trusts_memory &&
		  sw_trace.segment.nr_endpoints == 2);
}

START_TEST(kernel_mode_never_trusts_memory)
{
	write_code(CODE_PAGE, BRANCH_ON_MEMORY);
	guest.activity = 1;
	guest.cpl = 0;
	ck_assert(begin_trace(FILTER_ALL) &&
		  !sw_trace.segment.endpoint->trusts_memory);
}

START_TEST(mmio_store_is_not_read_back)
{
	/* mov %eax, (%rbx); mov (%rax), %ecx */
	write_code(CODE_PAGE, "\x89\x03\x8b\x08" JMP JRCXZ);
	write_u64(DATA_PAGE, 0);
	guest.activity = 1;
	guest.gpr[GPR_RBX] = UNMAPPED_PAGE;
	ck_assert(begin_trace(FILTER_ALL) && hit_breakpoint(CODE_PAGE + 6) &&
		  sw_trace.nr_records == 1);
}

START_TEST(both_targets_get_breakpoints_with_untrusted_memory)
{
	write_code(CODE_PAGE, BRANCH_ON_MEMORY);
	memory[DATA_PAGE] = 0;
	ck_assert(begin_trace(FILTER_ALL) &&
		  sw_trace.segment.nr_endpoints == 2);
	guest.rip = CODE_PAGE + 0x15;
	assert_trace_ends(handle_debug_exit(guest), INSTRUCTION, 1);
	assert_record(0, CODE_PAGE + 3, CODE_PAGE + 0x15, HVPMU_BRANCH_COND);
}

START_TEST(loop_is_validated_at_its_exit)
{
	/* 1: dec %ecx; jnz 1b */
	write_code(CODE_PAGE, "\xff\xc9\x75\xfc" JRCXZ);
	guest.gpr[GPR_RCX] = 100;
	ck_assert(begin_trace(FILTER_ALL));
	guest.gpr[GPR_RCX] = 0;
	guest.rflags = ZERO_FLAGS;
	assert_trace_ends(hit_breakpoint(CODE_PAGE + 4), NONE, HVPMU_MAX_DEPTH);
}

START_TEST(self_jump_is_recorded_each_iteration)
{
	unsigned int i;

	write_code(CODE_PAGE, JMP_SELF);
	ck_assert(begin_trace(FILTER_ALL));
	for (i = 0; i < HVPMU_MAX_DEPTH; i++)
		ck_assert(hit_breakpoint(CODE_PAGE) &&
			  sw_trace.nr_records == i);
	assert_trace_ends(hit_breakpoint(CODE_PAGE), NONE, HVPMU_MAX_DEPTH);
	for (i = 0; i < HVPMU_MAX_DEPTH; i++)
		assert_record(i, CODE_PAGE, CODE_PAGE, HVPMU_BRANCH_JUMP);
}

START_TEST(debug_exits_are_limited)
{
	unsigned int i;

	write_code(CODE_PAGE, JMP_SELF);
	ck_assert(begin_trace(HVPMU_RINGS |
			      HVPMU_FILTER_TYPE(HVPMU_BRANCH_CALL)));
	for (i = 1; i < HVPMU_MAX_DEBUG_EXITS; i++)
		ck_assert(hit_breakpoint(CODE_PAGE));
	/* The second time, the last debug exit is another task's. */
	guest.cr3 += _i * HVPMU_PAGE;
	assert_trace_ends(hit_breakpoint(CODE_PAGE), LIMIT, 0);
}

START_TEST(no_breakpoint_is_set_in_sti_shadow)
{
	write_code(CODE_PAGE, JMP "\xfb" JRCXZ);
	ck_assert(begin_trace(FILTER_ALL));
	assert_trace_ends(hit_breakpoint(CODE_PAGE + 2), INSTRUCTION, 1);
}

START_TEST(syscall_and_sysret_are_recorded)
{
	write_code(CODE_PAGE, SYSCALL);
	write_code(KERNEL_PAGE, SYSRETQ);
	ck_assert(begin_trace(FILTER_ALL));
	guest.cpl = 0;
	guest.gpr[GPR_RCX] = CODE_PAGE + 2;
	guest.gpr[GPR_R11] = 0x202;
	ck_assert(hit_breakpoint(KERNEL_PAGE));
	guest.cpl = 3;
	assert_trace_ends(hit_breakpoint(CODE_PAGE + 2), INSTRUCTION, 2);
	assert_record(0, CODE_PAGE, KERNEL_PAGE, HVPMU_BRANCH_FAR);
	assert_record(1, KERNEL_PAGE, CODE_PAGE + 2, HVPMU_BRANCH_FAR);
}

START_TEST(trace_ends_at_filtered_privilege_level)
{
	write_code(CODE_PAGE, JMP SYSCALL);
	ck_assert(begin_trace(HVPMU_FILTER_TYPES | HVPMU_RING_USER));
	assert_trace_ends(hit_breakpoint(CODE_PAGE + 2), RING, 1);

	guest.cpl = 0;
	write_code(CODE_PAGE + 2, JMP SYSRETQ);
	ck_assert(begin_trace(HVPMU_FILTER_TYPES | HVPMU_RING_KERNEL));
	assert_trace_ends(hit_breakpoint(CODE_PAGE + 4), RING, 1);
	write_code(CODE_PAGE + 4, "\x0f\x07");
	assert_trace_ends(begin_trace(FILTER_ALL), MODE, 0);
}

START_TEST(iret_target_is_read_from_its_frame)
{
	u64 frame[] = { CODE_PAGE, 0x33, X86_EFLAGS_RF, DATA_PAGE + 8, 0x2b };

	guest.cpl = 0;
	guest.rip = KERNEL_PAGE;
	write_code(KERNEL_PAGE, IRETQ);
	memcpy(memory + STACK_POINTER, frame, sizeof(frame));
	assert_trace_ends(begin_trace(FILTER_ALL), DEBUG, 0);

	write_u64(STACK_POINTER + 16, 0);
	ck_assert(begin_trace(FILTER_ALL));
	guest.cpl = 3;
	guest.gpr[GPR_RSP] = DATA_PAGE + 8;
	assert_trace_ends(hit_breakpoint(CODE_PAGE), INSTRUCTION, 1);
	assert_record(0, KERNEL_PAGE, CODE_PAGE, HVPMU_BRANCH_FAR);
}

/* For any guest memory, the trace ends and stays within the engine's arrays. */
START_TEST(random_code_stays_within_limits)
{
	unsigned int i, nr_exits;
	u64 seed = _i;

	for (i = CODE_PAGE; i < MEMORY_SIZE; i += 8)
		write_u64(i, next_random(&seed));
	for (i = 0; i < 2000; i++) {
		const struct hvpmu_prediction *prediction =
			&sw_trace.segment.endpoint->at;
		bool is_active;

		guest.rip = CODE_PAGE +
			    next_random(&seed) % (MEMORY_SIZE - CODE_PAGE);
		guest.gpr[GPR_RSP] = STACK_POINTER;
		guest.activity = i % 2;
		is_active = begin_trace(FILTER_ALL);
		for (nr_exits = 0; is_active; nr_exits++) {
			memcpy(guest.gpr, prediction->gpr, sizeof(guest.gpr));
			guest.cpl = prediction->cpl;
			guest.rflags = prediction->flags & ~X86_EFLAGS_TF;
			is_active = hit_breakpoint(prediction->rip);
		}
		require(nr_exits <= HVPMU_MAX_DEBUG_EXITS &&
				!sw_trace.other_context_exits &&
				(guest.activity ||
				 sw_trace.drop != HVPMU_DROP_DIVERGED) &&
				sw_trace.drop < HVPMU_NR_DROPS,
			"drop %d after %u debug exits", sw_trace.drop,
			nr_exits);
	}
}

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, setup_guest, nullptr);
	tcase_add_test(tests, unsupported_guest_states_are_rejected);
	tcase_add_loop_test(tests, trace_ends_before_unsupported_instruction, 0,
			    ARRAY_SIZE(unsupported_instructions));
	tcase_add_test(tests, instruction_must_not_cross_into_unmapped_page);
	tcase_add_loop_test(tests, unreadable_branch_target_ends_trace, 0, 3);
	tcase_add_test(tests, breakpoint_hits_of_other_contexts_are_ignored);
	tcase_add_test(tests, changed_code_discards_the_segment);
	tcase_add_loop_test(
		tests, write_to_a_code_page_restarts_and_then_ends_the_trace, 0,
		2);
	tcase_add_test(tests, copy_on_write_of_a_code_page_restarts_the_trace);
	tcase_add_test(tests, undisturbed_vcpu_may_write_its_code_page);
	tcase_add_test(tests, both_pages_of_an_instruction_are_protected);
	tcase_add_test(tests, a_changed_register_discards_the_segment);
	tcase_add_test(tests, a_page_fault_discards_only_its_own_segment);
	tcase_add_test(tests, each_branch_in_writable_code_needs_a_debug_exit);
	tcase_add_test(tests, bts_may_modify_the_return_address);
	tcase_add_test(tests, writable_branch_pointer_is_revalidated);
	tcase_add_loop_test(
		tests, trusted_memory_predicts_branch_while_unchanged, 0, 4);
	tcase_add_test(tests,
		       memory_is_untrusted_for_eight_traces_after_a_discard);
	tcase_add_test(tests, pending_interrupt_delays_the_trace);
	tcase_add_test(tests, kernel_mode_never_trusts_memory);
	tcase_add_test(tests, mmio_store_is_not_read_back);
	tcase_add_test(tests,
		       both_targets_get_breakpoints_with_untrusted_memory);
	tcase_add_test(tests, loop_is_validated_at_its_exit);
	tcase_add_test(tests, self_jump_is_recorded_each_iteration);
	tcase_add_loop_test(tests, debug_exits_are_limited, 0, 2);
	tcase_add_test(tests, no_breakpoint_is_set_in_sti_shadow);
	tcase_add_test(tests, syscall_and_sysret_are_recorded);
	tcase_add_test(tests, trace_ends_at_filtered_privilege_level);
	tcase_add_test(tests, iret_target_is_read_from_its_frame);
	tcase_add_loop_test(tests, random_code_stays_within_limits, 0, 4);
}
