/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Recognises a loop whose iterations can be counted after it has run, whatever
 * memory held meanwhile. Such a loop has a single path through its body, and a
 * counter: a register that changes by a constant stride in each iteration. With
 * a breakpoint on every exit, the counter tells which branches ran.
 *
 * An iteration begins at the address where the model started. A position
 * numbers the branches as they run: iteration * nr_branches + the branch's
 * index.
 *
 *                   back at the start            takes an exit
 *   FIRST_ITERATION ----------------> ITERATING --------------> JUST_LEFT
 *          |                              |                         |
 *          | not countable                | another path            | any step
 *          +----------------------------> NONE <--------------------+
 */
#ifndef HVPMU_COUNTED_LOOP_H
#define HVPMU_COUNTED_LOOP_H

#include "vmm/software/insn-model.h"

#define HVPMU_LOOP_BRANCHES 4

enum hvpmu_loop_state {
	LOOP_NONE, /* the model's path is no such loop, or has gone past it */
	LOOP_FIRST_ITERATION,
	LOOP_ITERATING,
	LOOP_JUST_LEFT,
};

struct hvpmu_loop_branch {
	u64 from;
	u64 stay_target; /* where it leads to stay in the loop */
	u64 exit; /* its other target, or 0 if it is unconditional */
	u16 written; /* registers written in an iteration, up to this branch */
	bool taken; /* whether staying in the loop means taking it */
	bool sure; /* the model never had to guess its direction */
};

struct hvpmu_loop {
	enum hvpmu_loop_state state;
	unsigned int nr_branches;
	struct hvpmu_loop_branch branch[HVPMU_LOOP_BRANCHES];
	/* branches that the model ran without leaving */
	unsigned int model_position;
	u16 written; /* registers written in a whole iteration */
	u16 counters; /* of those, the ones written only by adding a stride */
	struct {
		u64 first;
		s64 stride;
		u8 size;
	} count[NR_GPRS];
};

/* Update the state with the model's last step, the instruction at @from. */
void hvpmu_loop_follow(struct hvpmu_loop *loop, const struct hvpmu_model *m,
		       u64 from);

/*
 * After the model has left the loop: whether a stop will show which branch the
 * guest left by, even where several share an exit.
 */
bool hvpmu_loop_is_unambiguous(const struct hvpmu_loop *loop);

/*
 * The position at which @guest has left the loop, or -1 unless exactly one fits
 * its registers.
 */
s64 hvpmu_loop_exit_position(const struct hvpmu_loop *loop,
			     const struct hvpmu_guest *guest);

#endif
