// SPDX-License-Identifier: GPL-2.0
/*
 * Estimating how dense taken branches are, so that the clock can spread samples by
 * branches and not by time. The model runs ahead for about one stack of records, and the
 * guest does not run at all. Nothing is checked: a wrong guess moves a sample, and can
 * never make a record.
 *
 * An instruction is taken to be one cycle. Weights for memory operands and indirect
 * branches would make the profile no more accurate.
 */
#include "vmm/software/density.h"
#include "vmm/software/insn-model.h"

#define MAX_INSTRUCTIONS 512
/* Where the model can follow little or nothing, the result tends to one branch in 8 cycles. */
#define ASSUMED_CYCLES 8

/* Undo what would end a segment: only records need that care. */
static bool guess_step(struct hvpmu_model *m)
{
	m->first = true;
	m->unknown_store = m->trusts_memory = false;
	return hvpmu_model_step(m) == HVPMU_DROP_NONE &&
	       m->at.cpl == m->guest->cpl;
}

u32 hvpmu_branch_density(struct hvpmu_guest *guest)
{
	u32 i, branches = 1;
	struct hvpmu_model model;
	struct hvpmu_log log;

	/* Any number but 0 lets the model trust the guest's memory. */
	guest->activity = 2;
	hvpmu_model_init(&model, guest, &log);
	for (i = 0; guest->levels && i < MAX_INSTRUCTIONS &&
		    branches <= HVPMU_MAX_DEPTH && guess_step(&model);
	     i++)
		branches += model.step.taken;
	return branches * HVPMU_ESTIMATE_CYCLES / (ASSUMED_CYCLES + i);
}
