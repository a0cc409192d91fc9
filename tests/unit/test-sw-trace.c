// SPDX-License-Identifier: GPL-2.0
/*
 * Compare the software recorder with the processor. Single-stepping a child gives the
 * expected branches. Several software traces run concurrently, and each observes the
 * child only at its own breakpoints.
 */
#include <asm/prctl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/programs/forms.h"
#include "tests/unit/lib/suite.h"
#include "tests/unit/lib/tracee.h"
#include "vmm/software/sw-trace.h"
#include "vmm/software/density.h"

#define NR_TRACERS 12
#define NOT_A_BRANCH HVPMU_NR_BRANCHES

void ratio(unsigned long nr_steps);
void path(unsigned long nr_steps);
void countable_loops(unsigned long index);
void uncountable_loops(unsigned long index);
void long_loop(void);
extern u8 loop_data[];

struct tracer {
	struct hvpmu_sw_trace sw_trace;
	bool is_active;
	bool is_undisturbed;
	bool resume_flag; /* X86_EFLAGS_RF */
	unsigned int instructions_since_exit;
	unsigned int nr_expected;
	bool has_passed_last_record,
		has_exited_last_frame; /* after the branch stack became full */
	struct hvpmu_record expected[HVPMU_MAX_DEPTH];
};

/* Statistics of the traces that requested 32 records of every type. */
struct trace_stats {
	unsigned int nr_traces;
	unsigned int max_debug_exits;
	/* by whether the vCPU is undisturbed */
	unsigned int debug_exits[2], records[2];
	u32 types;
	unsigned int restarts; /* this and the following count all traces */
	unsigned int nr_diverged, nr_wrong_stacks; /* only with may_diverge */
	unsigned int unpredicted_exits; /* from loops that a segment spanned */
};

/* Whether loop_data changes concurrently. Then no trace may trust memory. */
static bool data_is_racing;
/* One page, as a JIT maps it. With jump_is_racing, its jump keeps changing from outside. */
static u8 *executable_alias, *writable_alias;
static bool jump_is_racing;
/* Whether a trace may end with HVPMU_DROP_DIVERGED. */
static bool may_diverge;
/* The flags of every trace's request. */
static u32 request_flags;

static enum hvpmu_branch decode_indirect_type(u8 modrm)
{
	static const enum hvpmu_branch types[] = {
		NOT_A_BRANCH,	  NOT_A_BRANCH,		 HVPMU_BRANCH_IND_CALL,
		HVPMU_BRANCH_FAR, HVPMU_BRANCH_IND_JUMP, HVPMU_BRANCH_FAR,
		NOT_A_BRANCH,	  NOT_A_BRANCH,
	};

	return types[modrm >> 3 & 7];
}

/* Decoded by hand, so that the expected records do not depend on Zydis. */
static enum hvpmu_branch decode_taken_branch(const u8 *bytes, u64 ip_delta,
					     bool compat)
{
	static const u8 prefixes[] = { 0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65,
				       0x66, 0x67, 0xf0, 0xf2, 0xf3 };

	while (memchr(prefixes, *bytes, sizeof(prefixes)) ||
	       (*bytes >> 4 == 4 && !compat)) {
		bytes++;
		ip_delta--;
	}
	switch (bytes[0]) {
	case 0x70 ... 0x7f:
	case 0xe0 ... 0xe3:
		return ip_delta != 2 ? HVPMU_BRANCH_COND : NOT_A_BRANCH;
	case 0x0f:
		return bytes[1] >> 4 == 8 && ip_delta != 6 ? HVPMU_BRANCH_COND :
							     NOT_A_BRANCH;
	case 0xe8:
		return HVPMU_BRANCH_CALL;
	case 0xe9:
	case 0xeb:
		return HVPMU_BRANCH_JUMP;
	case 0xc2:
	case 0xc3:
		return HVPMU_BRANCH_RETURN;
	case 0xca:
	case 0xcb:
	case 0xcf:
		return HVPMU_BRANCH_FAR;
	case 0xff:
		return decode_indirect_type(bytes[1]);
	default:
		return NOT_A_BRANCH;
	}
}

/*
 * Run one whole instruction. A repeated string instruction single-steps once
 * for each repetition, but would hit a breakpoint only once.
 */
static struct hvpmu_record run_instruction(void)
{
	struct hvpmu_guest guest = tracee_get_state();
	struct hvpmu_record executed_branch = { guest.rip };
	u8 bytes[ZYDIS_MAX_INSTRUCTION_LENGTH] = { 0 };
	bool is_writable = false;

	hvpmu_guest_read(&guest, guest.rip, bytes, sizeof(bytes), &is_writable);
	do {
		require(tracee_step(), "a fault at %#llx",
			executed_branch.from);
		executed_branch.to = tracee_get_state().rip;
		executed_branch.type = decode_taken_branch(
			bytes, executed_branch.to - executed_branch.from,
			guest.compat);
	} while (executed_branch.to == executed_branch.from &&
		 executed_branch.type == NOT_A_BRANCH);
	return executed_branch;
}

static void begin_trace(struct tracer *tracer, u64 *seed)
{
	struct hvpmu_guest guest = tracee_get_state();
	u32 types = HVPMU_FILTER_TYPES, depth = HVPMU_MAX_DEPTH;
	u32 cpl_mask = next_random(seed) % 2 ? HVPMU_RINGS : HVPMU_RING_USER;

	if (next_random(seed) % 4 == 0) {
		types = 1 + next_random(seed) % HVPMU_FILTER_TYPES;
		depth = 8 << next_random(seed) % 3;
	}
	tracer->sw_trace.flags = request_flags;
	tracer->resume_flag = false;
	tracer->instructions_since_exit = tracer->nr_expected = 0;
	guest.activity = tracer->is_undisturbed =
		next_random(seed) % 2 && !data_is_racing && !jump_is_racing;
	tracer->is_active = hvpmu_sw_trace_begin(&tracer->sw_trace, &guest,
						 cpl_mask | types, depth);
	require(tracer->is_active || may_diverge, "drop %d at the start, %#llx",
		tracer->sw_trace.drop, guest.rip);
}

/*
 * Validate a finished trace. Its branch stack may be short only if too few branches
 * pass the filter.
 */
static void validate_trace(const struct tracer *tracer,
			   struct trace_stats *stats)
{
	const struct hvpmu_sw_trace *trace = &tracer->sw_trace;
	bool has_all_types = !(~trace->filter & HVPMU_FILTER_TYPES);
	enum hvpmu_drop drop_if_full = data_is_racing && trace->restarts ?
					       HVPMU_DROP_DISTURBED :
					       HVPMU_DROP_NONE;
	/*
	 * With no debug exit left for a restart, a trace keeps the records from before
	 * the discarded segment.
	 */
	bool last_segment_discarded = data_is_racing &&
				      trace->nr_debug_exits ==
					      HVPMU_MAX_DEBUG_EXITS &&
				      trace->drop == HVPMU_DROP_DISTURBED;
	bool reached_exit_limit = trace->drop == HVPMU_DROP_LIMIT ||
				  last_segment_discarded;
	unsigned int i;

	if (may_diverge) {
		stats->nr_diverged += trace->drop == HVPMU_DROP_DIVERGED;
		stats->nr_wrong_stacks +=
			!!memcmp(trace->record, tracer->expected,
				 trace->nr_records * sizeof(*trace->record));
		stats->nr_traces++;
		return;
	}
	require(trace->nr_records == trace->depth ?
			trace->drop == drop_if_full :
			reached_exit_limit && !has_all_types,
		"drop %d with %u records, in the segment from %#llx to %#llx",
		trace->drop, trace->nr_records, trace->segment.start,
		trace->segment.endpoint->at.rip);
	require(last_segment_discarded ?
			trace->nr_records <= tracer->nr_expected :
			trace->nr_records == tracer->nr_expected,
		"%u records of %u branches", trace->nr_records,
		tracer->nr_expected);
	require(!((request_flags & HVPMU_WORK_END_AT_TARGET) &&
		  tracer->has_passed_last_record),
		"the trace ran past its last record");
	require(!((request_flags & HVPMU_WORK_END_IN_SAME_FRAME) &&
		  tracer->has_exited_last_frame),
		"the trace left the last record's frame");
	require(!trace->other_context_exits,
		"a debug exit was attributed to another context");
	for (i = 0; i < trace->nr_records; i++) {
		const struct hvpmu_record *actual = &trace->record[i],
					  *expected = &tracer->expected[i];

		require(!memcmp(actual, expected, sizeof(*actual)),
			"got %#llx to %#llx (%u), expected %#llx to %#llx (%u)",
			actual->from, actual->to, actual->type, expected->from,
			expected->to, expected->type);
		stats->types |= HVPMU_FILTER_TYPE(actual->type);
	}
	if (has_all_types && trace->depth == HVPMU_MAX_DEPTH) {
		stats->nr_traces++;
		stats->debug_exits[tracer->is_undisturbed] +=
			trace->nr_debug_exits;
		stats->records[tracer->is_undisturbed] += trace->nr_records;
		stats->max_debug_exits = max_t(u32, stats->max_debug_exits,
					       trace->nr_debug_exits);
	}
}

static void check_breakpoints(struct tracer *tracer, struct trace_stats *stats)
{
	u64 breakpoints[HVPMU_BREAKPOINTS];
	unsigned int nr =
		hvpmu_sw_trace_get_breakpoints(&tracer->sw_trace, breakpoints);
	struct hvpmu_guest guest = tracee_get_state();
	const struct hvpmu_segment *segment = &tracer->sw_trace.segment;
	u32 restarts = tracer->sw_trace.restarts;

	while (nr && breakpoints[nr - 1] != guest.rip)
		nr--;
	if (tracer->resume_flag || !nr)
		return;
	guest.activity = tracer->is_undisturbed;
	if (segment->spans_loop)
		stats->unpredicted_exits +=
			hvpmu_loop_exit_position(&segment->loop, &guest) !=
			segment->loop.model_position;
	tracer->is_active =
		hvpmu_sw_trace_handle_debug_exit(&tracer->sw_trace, &guest);
	if (tracer->sw_trace.restarts != restarts) {
		tracer->nr_expected = 0;
		stats->restarts++;
	}
	tracer->resume_flag = true;
	tracer->instructions_since_exit = 0;
	if (!tracer->is_active)
		validate_trace(tracer, stats);
}

static void record_expected_branch(struct tracer *tracer,
				   const struct hvpmu_record *executed_branch)
{
	const struct hvpmu_sw_trace *trace = &tracer->sw_trace;

	tracer->resume_flag = false;
	require(++tracer->instructions_since_exit <=
			HVPMU_MAX_SEGMENT_INSTRUCTIONS,
		"the segment from %#llx never reached %#llx",
		trace->segment.start, trace->segment.endpoint->at.rip);
	tracer->has_passed_last_record = tracer->nr_expected == trace->depth;
	tracer->has_exited_last_frame =
		tracer->has_passed_last_record &&
		(tracer->has_exited_last_frame ||
		 (executed_branch->type >= HVPMU_BRANCH_CALL &&
		  executed_branch->type != NOT_A_BRANCH));
	if ((trace->filter & HVPMU_FILTER_TYPE(executed_branch->type)) &&
	    tracer->nr_expected < trace->depth)
		tracer->expected[tracer->nr_expected++] = *executed_branch;
}

/* Change one of the first 80 bytes. The zeros beyond them end every loop. */
static void mutate_data(u64 *seed)
{
	u64 index = next_random(seed) % 80;

	tracee_write_byte(loop_data + index, next_random(seed) % 6);
}

static struct trace_stats trace_workload(void (*workload)(void),
					 unsigned int nr_instructions)
{
	struct tracer tracers[NR_TRACERS] = { 0 }, *tracer;
	struct trace_stats stats = { 0 };
	u64 seed = nr_instructions;

	tracee_start(workload);
	while (nr_instructions--) {
		struct hvpmu_record executed_branch;

		for (tracer = tracers; tracer < tracers + NR_TRACERS;
		     tracer++) {
			if (!tracer->is_active && next_random(&seed) % 16 == 0)
				begin_trace(tracer, &seed);
			if (tracer->is_active)
				check_breakpoints(tracer, &stats);
		}
		if (data_is_racing)
			mutate_data(&seed);
		if (jump_is_racing)
			tracee_write_byte(writable_alias + 1,
					  next_random(&seed) % 2);
		executed_branch = run_instruction();
		for (tracer = tracers; tracer < tracers + NR_TRACERS; tracer++)
			if (tracer->is_active)
				record_expected_branch(tracer,
						       &executed_branch);
	}
	tracee_kill();
	ck_assert_uint_ge(stats.nr_traces, 100);
	return stats;
}

static void run_forms(void)
{
	static u64 seed;

	if (!seed)
		syscall(SYS_arch_prctl, ARCH_SET_GS, &forms_slot);
	forms(next_random(&seed));
	far_forms();
}

static void run_ratio(void)
{
	ratio(1000);
}

static void run_path(void)
{
	path(1000);
}

static void run_countable_loops(void)
{
	static u64 seed;

	countable_loops(next_random(&seed) % 64);
}

static void run_all_loops(void)
{
	static u64 seed;

	run_countable_loops();
	uncountable_loops(next_random(&seed) % 64);
}

static int compare_strings(const void *a, const void *trace)
{
	return strcmp(a, trace);
}

static void run_library(void)
{
	static char lines[8][48];
	static u64 seed;
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(lines); i++) {
		u64 number = next_random(&seed);

		snprintf(lines[i], sizeof(lines[i]), "%llx %-6s %.3f", number,
			 "abcdef" + i % 6, (u16)number / 7.0);
	}
	qsort(lines, ARRAY_SIZE(lines), sizeof(*lines), compare_strings);
}

START_TEST(all_branch_forms_are_recorded)
{
	ck_assert_uint_eq(trace_workload(run_forms, 20000).types,
			  HVPMU_FILTER_TYPES);
}

START_TEST(loop_needs_few_debug_exits)
{
	ck_assert_uint_le(trace_workload(run_ratio, 5000).max_debug_exits, 48);
}

START_TEST(countable_loops_need_few_debug_exits_with_untrusted_memory)
{
	struct trace_stats stats = trace_workload(run_countable_loops, 10000);

	ck_assert_uint_le(32 * stats.debug_exits[0], 16 * stats.records[0]);
}

START_TEST(no_segment_is_discarded_while_memory_is_unchanged)
{
	ck_assert_uint_eq(trace_workload(run_all_loops, 15000).restarts, 0);
}

START_TEST(no_segment_spans_a_loop_whose_end_is_unknown)
{
	ck_assert_uint_ge(trace_workload(long_loop, 5000).max_debug_exits, 16);
}

START_TEST(loop_records_are_correct_under_data_race)
{
	struct trace_stats stats;

	data_is_racing = true;
	stats = trace_workload(run_all_loops, 40000);
	data_is_racing = false;
	ck_assert_uint_ge(stats.restarts, 20);
	ck_assert_uint_ge(stats.unpredicted_exits, 20);
}

START_TEST(indirect_calls_are_recorded)
{
	ck_assert(trace_workload(run_path, 8000).types &
		  HVPMU_FILTER_TYPE(HVPMU_BRANCH_IND_CALL));
}

START_TEST(the_c_library_is_recorded)
{
	struct trace_stats stats = trace_workload(run_library, 50000);

	printf("debug exits per 32 records: %.1f undisturbed, %.1f disturbed\n",
	       32.0 * stats.debug_exits[1] / stats.records[1],
	       32.0 * stats.debug_exits[0] / stats.records[0]);
	fflush(stdout);
	ck_assert_uint_le(32 * stats.debug_exits[1], 16 * stats.records[1]);
}

static void run_32_bit_program(void)
{
	execl(PROGRAMS "/narrow", "narrow", nullptr);
}

START_TEST(a_32_bit_c_library_is_recorded)
{
	struct trace_stats stats = trace_workload(run_32_bit_program, 30000);

	ck_assert_uint_eq(stats.types | HVPMU_FILTER_TYPE(HVPMU_BRANCH_FAR),
			  HVPMU_FILTER_TYPES);
	ck_assert_uint_le(32 * stats.debug_exits[1], 16 * stats.records[1]);
}

START_TEST(pebs_trace_ends_at_requested_point)
{
	static void (*const workloads[])(void) = { run_library, run_ratio,
						   run_all_loops };

	request_flags = _i % 2 ? HVPMU_WORK_END_AT_TARGET :
				 HVPMU_WORK_END_IN_SAME_FRAME;
	trace_workload(workloads[_i / 2], _i / 2 == 1 ? 5000 : 20000);
	request_flags = 0;
}

/* The code is a jump, to one of two returns. */
static void map_aliases(void)
{
	int fd = memfd_create("jit", 0);

	ck_assert(fd >= 0 && !ftruncate(fd, HVPMU_PAGE));
	writable_alias = mmap(nullptr, HVPMU_PAGE, PROT_READ | PROT_WRITE,
			      MAP_SHARED, fd, 0);
	executable_alias = mmap(nullptr, HVPMU_PAGE, PROT_READ | PROT_EXEC,
				MAP_SHARED, fd, 0);
	close(fd);
	memcpy(writable_alias, "\xeb\x00\xc3\xc3", 4);
	tracee_set_alias(executable_alias, writable_alias);
}

#define REPEAT_ON_ALIASES(code)                                   \
	asm volatile("sub $128, %%rsp; .rept 40; " code           \
		     "; .endr; add $128, %%rsp"                   \
		     :                                            \
		     : "S"(writable_alias), "d"(executable_alias) \
		     : "rax", "rdi", "memory")

static void run_code_alias(void)
{
	REPEAT_ON_ALIASES("movb $1, 1(%%rsi); call *%%rdx; movb $0, 1(%%rsi)");
}

static void run_data_alias(void)
{
	REPEAT_ON_ALIASES(
		"movb $1, 2048(%%rsi); cmpb $0, 2048(%%rdx); je 1f; nop;"
		"1: movb $0, 2048(%%rsi); xor %%eax, %%eax; jmp 2f; nop; 2:");
}

static void run_string_store(void)
{
	REPEAT_ON_ALIASES("lea 1(%%rsi), %%rdi; mov $1, %%eax; stosb;"
			  "call *%%rdx;"
			  "lea 1(%%rsi), %%rdi; mov $0, %%eax; stosb");
}

static void run_calls(void)
{
	REPEAT_ON_ALIASES("call *%%rdx");
}

START_TEST(store_through_alias_is_modelled)
{
	map_aliases();
	trace_workload(_i ? run_data_alias : run_code_alias, 5000);
}

START_TEST(code_patch_at_unknown_address_gives_no_wrong_record)
{
	struct trace_stats stats;

	map_aliases();
	may_diverge = true;
	stats = trace_workload(run_string_store, 5000);
	may_diverge = false;
	ck_assert_uint_eq(stats.nr_wrong_stacks, 0);
}

START_TEST(concurrent_code_patch_is_detected)
{
	struct trace_stats stats;

	map_aliases();
	may_diverge = jump_is_racing = true;
	stats = trace_workload(run_calls, 5000);
	may_diverge = jump_is_racing = false;
	ck_assert_uint_eq(stats.nr_wrong_stacks, 0);
	ck_assert_uint_ge(stats.nr_diverged, 100);
}

static u32 estimate_density(void (*workload)(void))
{
	struct hvpmu_guest guest;
	unsigned int i;
	u32 density;

	tracee_start(workload);
	for (i = 0; i < 100; i++)
		run_instruction();
	guest = tracee_get_state();
	density = hvpmu_branch_density(&guest);
	tracee_kill();
	return density;
}

static void run_sparse_loop(void)
{
	asm volatile(
		"mov $100, %%ecx; 1: .rept 62; nop; .endr; dec %%ecx; jnz 1b"
		:
		:
		: "ecx");
}

static void run_dense_loop(void)
{
	asm volatile("mov $1000, %%ecx; 1: nop; nop; dec %%ecx; jnz 1b"
		     :
		     :
		     : "ecx");
}

START_TEST(estimate_scales_with_branch_density)
{
	u32 sparse_density = estimate_density(run_sparse_loop),
	    dense_density = estimate_density(run_dense_loop);

	ck_assert_uint_gt(dense_density, 5 * sparse_density);
	ck_assert_uint_gt(sparse_density, HVPMU_ESTIMATE_CYCLES / 128);
}

START_TEST(int1_is_decoded_with_any_prefixes)
{
	ck_assert(hvpmu_is_int1((const u8 *)"\xf1", 1, false));
	ck_assert(hvpmu_is_int1((const u8 *)"\x66\x2e\x48\xf1", 4, false));
	ck_assert(!hvpmu_is_int1((const u8 *)"\x66\xf1", 1, false));
	ck_assert(!hvpmu_is_int1((const u8 *)"\xb0\xf1", 2, false));
	ck_assert(!hvpmu_is_int1((const u8 *)"\xcd\x01", 2, false));
	ck_assert(!hvpmu_is_int1((const u8 *)"\x48\xf1", 2, true));
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, all_branch_forms_are_recorded);
	tcase_add_test(tests, int1_is_decoded_with_any_prefixes);
	tcase_add_test(tests, loop_needs_few_debug_exits);
	tcase_add_test(
		tests,
		countable_loops_need_few_debug_exits_with_untrusted_memory);
	tcase_add_test(tests,
		       no_segment_is_discarded_while_memory_is_unchanged);
	tcase_add_test(tests, no_segment_spans_a_loop_whose_end_is_unknown);
	tcase_add_test(tests, loop_records_are_correct_under_data_race);
	tcase_add_test(tests, indirect_calls_are_recorded);
	tcase_add_test(tests, the_c_library_is_recorded);
	tcase_add_test(tests, a_32_bit_c_library_is_recorded);
	tcase_add_loop_test(tests, pebs_trace_ends_at_requested_point, 0, 6);
	tcase_add_loop_test(tests, store_through_alias_is_modelled, 0, 2);
	tcase_add_test(tests,
		       code_patch_at_unknown_address_gives_no_wrong_record);
	tcase_add_test(tests, concurrent_code_patch_is_detected);
	tcase_add_test(tests, estimate_scales_with_branch_density);
}
