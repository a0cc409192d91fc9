// SPDX-License-Identifier: GPL-2.0
/*
 * AMD's LBR virtualization. DEBUGCTL, the one-entry LBR and DBG_EXTN_CFG are swapped.
 * The stack and LBR_SELECT are loaded and saved for the guest, and the host's are lost.
 */
#include <string.h>

#include "parts.h"

static struct pmu_amd_registers swap_amd_registers(struct pmu *pmu,
						   struct pmu_amd_registers new)
{
	struct pmu_amd_registers old = { pmu->debugctl,
					 .control = new.control };

	memcpy(old.last, pmu->amd_last_branch, sizeof(old.last));
	memcpy(pmu->amd_last_branch, new.last, sizeof(new.last));
	pmu->debugctl = new.debugctl &
			pmu_get_valid_bits(pmu, PMU_MSR_DEBUGCTL);
	if (!pmu->model.v_lbr_skips_stack) {
		old.control = pmu->lbr.control;
		pmu->lbr.control &= get_shared_control_bits(pmu);
		pmu->lbr.control |= new.control & DBG_EXTN_CFG_LBRV2EN;
	}
	return old;
}

static unsigned int get_switched_depth(const struct pmu *pmu)
{
	return pmu->model.v_lbr_skips_stack ? 0 :
	       pmu->lbr.depth < 16	    ? pmu->lbr.depth :
					      16;
}

void pmu_load_guest_lbr(struct pmu *pmu, const struct pmu_vmcb_lbr *vmcb)
{
	unsigned int i;

	pmu->host = swap_amd_registers(pmu, vmcb->registers);
	pmu->has_guest_lbr = true;
	for (i = 0; i < get_switched_depth(pmu); i++)
		*get_lbr_entry(&pmu->lbr, i) =
			(struct pmu_record){ vmcb->stack.entry[i][0],
					     vmcb->stack.entry[i][1] };
	if (i)
		pmu->lbr.select = vmcb->stack.select & LBR_SEL_MASK;
}

void pmu_save_guest_lbr(struct pmu *pmu, struct pmu_vmcb_lbr *vmcb)
{
	unsigned int i;

	vmcb->registers = swap_amd_registers(pmu, pmu->host);
	pmu->has_guest_lbr = false;
	for (i = 0; i < get_switched_depth(pmu); i++) {
		vmcb->stack.entry[i][0] = get_lbr_entry(&pmu->lbr, i)->from;
		vmcb->stack.entry[i][1] = get_lbr_entry(&pmu->lbr, i)->to;
	}
	if (i)
		vmcb->stack.select = pmu->lbr.select;
}
