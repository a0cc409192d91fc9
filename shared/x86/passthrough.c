// SPDX-License-Identifier: GPL-2.0
/*
 * Delivery by LBR passthrough: the records are in the LBR already, where the guest's PMI
 * handler reads them without traps. They stay after the sample, as on bare metal.
 * kvm/recorders/x86/passthrough.c gives the guest its access.
 */
#include "shared/x86/passthrough.h"

/*
 * For an empty stack, clear the vPMU, and count that as a write of the records so that
 * the recorder loads the LBR again. Any other stack is there already.
 */
static void deliver_records(struct hvpmu_sampler *s,
			    const struct hvpmu_record *records, unsigned int nr)
{
	if (nr)
		return;
	hvpmu_vpmu_load_records(&s->vpmu, NULL, 0);
	s->vpmu.record_write_count++;
}

static bool invalidate_records(struct hvpmu_sampler *s, bool timed_out)
{
	return false;
}

const struct hvpmu_delivery_ops hvpmu_passthrough_delivery = {
	.deliver = deliver_records,
	.invalidate = invalidate_records,
	.has_untrapped_reads = true,
};
