// SPDX-License-Identifier: GPL-2.0
/*
 * Counting a loop's iterations from its registers. counted-loop.h has the
 * terms.
 */
#include <stdlib.h>

#include "vmm/software/counted-loop.h"

/*
 * More iterations than any processor runs in the 40 ms that a segment may take.
 */
#define TOO_MANY_ITERATIONS 0xffffffffULL
/*
 * Twice as many as the model can predict. A higher count may have another cause
 * than this loop, so it is refused.
 */
#define MAX_ITERATIONS 1024

/*
 * The constant that @insn adds to a register. 0 if it is no such instruction,
 * or if the register could wrap around within a trace.
 */
static s64 stride_of(const struct hvpmu_insn *insn)
{
	const struct hvpmu_operand *o = insn->operand;
	s64 by;

	switch (insn->mnemonic) {
	case ZYDIS_MNEMONIC_INC:
		by = 1;
		break;
	case ZYDIS_MNEMONIC_DEC:
		by = -1;
		break;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
		if (o[1].kind != OPERAND_IMMEDIATE)
			return 0;
		by = insn->mnemonic == ZYDIS_MNEMONIC_ADD ? o[1].value :
							    -o[1].value;
		break;
	default:
		return 0;
	}
	if (o->kind != OPERAND_GPR ||
	    (u64)llabs(by) > hvpmu_mask(o->size) / TOO_MANY_ITERATIONS)
		return 0;
	return by;
}

static void note_registers(struct hvpmu_loop *loop, const struct hvpmu_model *m)
{
	const struct hvpmu_insn *insn = m->step.insn;
	s64 stride = stride_of(insn);
	u8 gpr = insn->operand->base;

	loop->counters &= ~insn->written_gprs;
	if (stride && !(loop->written & BIT(gpr))) {
		loop->counters |= BIT(gpr);
		loop->count[gpr].first = m->guest->gpr[gpr];
		loop->count[gpr].stride = stride;
		loop->count[gpr].size = insn->operand->size;
	}
	loop->written |= insn->written_gprs;
}

static bool note_branch(struct hvpmu_loop *loop, const struct hvpmu_model *m,
			u64 from)
{
	const struct hvpmu_insn *insn = m->step.insn;
	u64 next = from + insn->length;
	u64 exit = m->step.taken ? next : next + insn->operand->value;
	bool jump = insn->mnemonic == ZYDIS_MNEMONIC_JMP;

	if (insn->flow != FLOW_NEAR ||
	    insn->operand->kind != OPERAND_IMMEDIATE || !exit ||
	    loop->nr_branches == ARRAY_SIZE(loop->branch))
		return false;
	loop->branch[loop->nr_branches++] = (struct hvpmu_loop_branch){
		.from = from,
		.stay_target = m->at.rip,
		.exit = jump ? 0 : exit,
		.written = loop->written,
		.taken = m->step.taken,
		.sure = !m->step.other_target,
	};
	loop->model_position++;
	return true;
}

static enum hvpmu_loop_state first_iteration(struct hvpmu_loop *loop,
					     const struct hvpmu_model *m,
					     u64 from)
{
	note_registers(loop, m);
	/*
	 * RSP must not change. That rules out calls, and lets a stop tell this
	 * context from others by its stack pointer.
	 */
	if (loop->written & BIT(GPR_RSP))
		return LOOP_NONE;
	if (m->step.insn->flow != FLOW_NEXT && !note_branch(loop, m, from))
		return LOOP_NONE;
	if (m->at.rip != m->guest->rip)
		return LOOP_FIRST_ITERATION;
	return loop->counters && loop->nr_branches ? LOOP_ITERATING : LOOP_NONE;
}

static enum hvpmu_loop_state later_iteration(struct hvpmu_loop *loop,
					     const struct hvpmu_model *m,
					     u64 from)
{
	struct hvpmu_loop_branch *branch =
		&loop->branch[loop->model_position % loop->nr_branches];

	if (m->step.insn->flow == FLOW_NEXT)
		return LOOP_ITERATING;
	/* Another vCPU may be rewriting the code. */
	if (from != branch->from)
		return LOOP_NONE;
	branch->sure &= !m->step.other_target;
	if (m->at.rip != branch->stay_target)
		return m->at.rip == branch->exit ? LOOP_JUST_LEFT : LOOP_NONE;
	loop->model_position++;
	return LOOP_ITERATING;
}

void hvpmu_loop_follow(struct hvpmu_loop *loop, const struct hvpmu_model *m,
		       u64 from)
{
	if (loop->state == LOOP_FIRST_ITERATION)
		loop->state = first_iteration(loop, m, from);
	else if (loop->state == LOOP_ITERATING)
		loop->state = later_iteration(loop, m, from);
	else
		loop->state = LOOP_NONE;
}

/* The register that iterations are counted by. Other counters only confirm it. */
static unsigned int counter(const struct hvpmu_loop *loop)
{
	return __builtin_ctz(loop->counters);
}

/* Whether the counter has already moved when an iteration reaches @branch. */
static bool is_counted(const struct hvpmu_loop *loop,
		       const struct hvpmu_loop_branch *branch)
{
	return branch->written & BIT(counter(loop));
}

/*
 * Two branches with the same exit can see the same value of the counter. The
 * one that runs earlier must then not depend on memory, or either could have
 * left. For example, with a and b both jumping to the exit:
 *
 *   a; b; i++;   both see i == 5 in the same iteration, and a runs first;
 *   a; i++; b;   b sees i == 5 in one iteration and a in the next, so b is first.
 */
bool hvpmu_loop_is_unambiguous(const struct hvpmu_loop *loop)
{
	const struct hvpmu_loop_branch *a, *b, *earlier;

	for (b = loop->branch; b < loop->branch + loop->nr_branches; b++) {
		for (a = loop->branch; a < b; a++) {
			earlier = is_counted(loop, a) == is_counted(loop, b) ?
					  a :
					  b;
			if (a->exit == b->exit && !earlier->sure)
				return false;
		}
	}
	return true;
}

/*
 * Whether the guest can have left at @position. Say that the model left in iteration
 * 7. The guest can have left in iteration 3 only if the model guessed that branch, and
 * in iteration 9 only if the model's own exit in 7 was a guess.
 */
static bool can_leave_at(const struct hvpmu_loop *loop, u64 position)
{
	return position == loop->model_position ||
	       !loop->branch[min_t(u64, position, loop->model_position) %
			     loop->nr_branches]
			.sure;
}

/*
 * How many strides a counter has moved, or TOO_MANY_ITERATIONS if that is not a
 * whole number.
 */
static u64 strides_of(const struct hvpmu_loop *loop,
		      const struct hvpmu_guest *guest, unsigned int gpr)
{
	const typeof(*loop->count) *count = &loop->count[gpr];
	u64 moved = guest->gpr[gpr] - count->first;
	u64 stride = llabs(count->stride);

	moved = (count->stride < 0 ? -moved : moved) & hvpmu_mask(count->size);
	return moved % stride ? TOO_MANY_ITERATIONS : moved / stride;
}

/*
 * The number of whole iterations before the guest left by @branch, or -1 unless
 * all counters agree.
 */
static s64 iterations_before(const struct hvpmu_loop *loop,
			     const struct hvpmu_loop_branch *branch,
			     const struct hvpmu_guest *guest)
{
	u64 iterations = strides_of(loop, guest, counter(loop)) -
			 is_counted(loop, branch);
	unsigned int gpr;

	for (gpr = 0; gpr < NR_GPRS; gpr++)
		if ((loop->counters & BIT(gpr)) &&
		    strides_of(loop, guest, gpr) !=
			    iterations + !!(branch->written & BIT(gpr)))
			return -1;
	return iterations <= MAX_ITERATIONS ? (s64)iterations : -1;
}

s64 hvpmu_loop_exit_position(const struct hvpmu_loop *loop,
			     const struct hvpmu_guest *guest)
{
	s64 found = -1;
	unsigned int i;

	for (i = 0; i < loop->nr_branches; i++) {
		s64 iterations =
			iterations_before(loop, &loop->branch[i], guest);
		s64 position = iterations * loop->nr_branches + i;

		if (loop->branch[i].exit != guest->rip || iterations < 0 ||
		    !can_leave_at(loop, position))
			continue;
		if (found >= 0)
			return -1;
		found = position;
	}
	return found;
}
