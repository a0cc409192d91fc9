/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The software recorder's engine. A trace follows the guest until it has one
 * stack of branch records. Stopping at every branch would be slow, so the model
 * (insn-model.h) predicts a stretch of the guest's path, the guest runs to a
 * breakpoint at its end, and the prediction is checked there.
 *
 *   stop          the guest hits one of the breakpoints
 *   segment       the guest's path from one stop to the next
 *   endpoint      an address where a segment can end, with a breakpoint. One
 *                 is at the end of the predicted path. Each branch whose
 *                 direction was guessed has one at its other target.
 *   pending       a segment's records, until the guest arrives as predicted
 *   foreign stop  a stop by another context, such as an interrupt handler
 *   undisturbed   no other vCPU has run, and this one has taken no interrupt,
 *                 so only its own instructions have written the guest's memory
 *
 *   begin --> plan a segment --> the guest runs <-- foreign stop
 *                 ^                    |
 *                 |                    v
 *                 |            check the prediction
 *                 |                    |
 *                 +-- more are needed -+ right: keep the pending records
 *                 +-- start again -----+ disturbed: discard all records
 *                                      + wrong: end without the pending ones
 *
 * The trace also ends when the stack is full, when the model cannot follow the
 * guest, or at a limit on stops.
 *
 * A breakpoint fires at the first visit to its address, so an endpoint must be
 * an address that the segment has not passed before. In a loop the planner
 * looks ahead for one, even beyond the last record that it needs. If it has to
 * guess too many branches for that, the segment may span a whole loop whose
 * iterations can be counted (counted-loop.h). The endpoints are then the loop's
 * exits, and the records are made at the stop.
 *
 * A precise sample limits how far the guest may run past its newest record. A loop may
 * then cost a stop for each iteration.
 *
 * The engine does no I/O. Its caller sets the breakpoints and runs the guest.
 */
#ifndef HVPMU_SW_TRACE_H
#define HVPMU_SW_TRACE_H

#include "vmm/software/counted-loop.h"
#include "vmm/software/code-guard.h"

#define HVPMU_MAX_DEBUG_EXITS 256
#define HVPMU_MAX_OTHER_CONTEXT_EXITS 32
#define HVPMU_MAX_SEGMENT_INSTRUCTIONS 1024
#define HVPMU_MAX_VISITED 512
/* Two more instructions' worth: the segment's first, and a branch's pointer. */
#define HVPMU_MAX_CODE_BYTES \
	((HVPMU_MAX_VISITED + 2) * ZYDIS_MAX_INSTRUCTION_LENGTH)
#define HVPMU_BREAKPOINTS 4

/* Guest bytes that a prediction depends on: code, or a branch's pointer. */
struct hvpmu_range {
	u64 address;
	u32 size;
};

struct hvpmu_endpoint {
	struct hvpmu_prediction at;
	u32 nr_bytes; /* of the segment's ranges, which must be unchanged here */
	u32 nr_accesses; /* predicted accesses that memory must match here */
	u32 nr_records; /* in the trace so far, with the pending ones */
	/*
	 * If arriving here means that a guessed branch was taken after all, and
	 * that needs a record: the branch's address. Otherwise 0.
	 */
	u64 final_branch;
	bool trusts_memory; /* valid only if the vCPU stays undisturbed */
};

struct hvpmu_segment {
	unsigned int nr_endpoints;
	/* The first is the end of the predicted path. */
	struct hvpmu_endpoint endpoint[HVPMU_BREAKPOINTS];
	u8 shared; /* a bit for each endpoint that several branches lead to */
	u64 cr2, cr3, fs_base, activity; /* at the segment's start */
	u64 start, start_rsp;
	u8 start_cpl;
	/*
	 * If the segment is one indirect branch through writable memory, the
	 * address of that pointer; otherwise 0. Another CPU can change the
	 * target, so a watchpoint on the pointer stops the guest right after
	 * the branch, wherever it went.
	 */
	u64 pointer;
	unsigned int nr_ranges;
	struct hvpmu_range range[128]; /* read again at the stop */
	u8 code[HVPMU_MAX_CODE_BYTES]; /* what the ranges held, in order */
	struct hvpmu_code_guard code_guard;
	struct hvpmu_log log; /* the predicted memory accesses */
	bool spans_loop;
	struct hvpmu_loop loop;
};

struct hvpmu_sw_trace {
	u32 flags; /* HVPMU_WORK_END_IN_SAME_FRAME and HVPMU_WORK_END_AT_TARGET; the caller sets it */
	u32 filter;
	u32 depth;
	u32 nr_debug_exits;
	u32 other_context_exits;
	u32 restarts; /* times that a disturbance discarded the records */
	/*
	 * How many traces, counting this one, are to assume that the vCPU is
	 * disturbed. This field carries over from one trace to the next.
	 */
	u32 distrust_sw_traces;
	u32 waits; /* empty segments, planned to let an interrupt go first */
	bool waiting; /* the current segment is such an empty one */
	u32 lookahead; /* instructions to search for an unvisited address */
	/* why the trace ended early, or HVPMU_DROP_NONE */
	enum hvpmu_drop drop;
	u32 nr_records; /* confirmed ones only */
	struct hvpmu_record record[HVPMU_MAX_DEPTH]; /* oldest first */
	struct hvpmu_segment segment;
};

/*
 * Start a trace; handle a stop. Both return false once the trace is over.
 * Otherwise the caller runs the guest with hvpmu_sw_trace_get_breakpoints(). After a
 * stop it also sets RFLAGS.RF, so that the guest gets past the breakpoint,
 * unless @b->waiting is set. It never sets RF after hvpmu_sw_trace_begin().
 */
bool hvpmu_sw_trace_begin(struct hvpmu_sw_trace *b, struct hvpmu_guest *guest,
			  u32 filter, u32 depth);
bool hvpmu_sw_trace_handle_debug_exit(struct hvpmu_sw_trace *b,
				      struct hvpmu_guest *guest);

/*
 * Get the addresses that need an instruction breakpoint, and return how many.
 * If the segment has a pointer, a debug register is left for its watchpoint.
 */
unsigned int hvpmu_sw_trace_get_breakpoints(const struct hvpmu_sw_trace *b,
					    u64 address[HVPMU_BREAKPOINTS]);

#endif
