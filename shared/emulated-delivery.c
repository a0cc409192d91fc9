// SPDX-License-Identifier: GPL-2.0
/*
 * Emulated delivery: the records are copied into the vPMU's registers, and the
 * guest's PMI handler reads each of them through a trapped access.
 */
#include "shared/sampler.h"

static void deliver_records(struct hvpmu_sampler *s,
			    const struct hvpmu_record *records, unsigned int nr)
{
	hvpmu_vpmu_load_records(&s->vpmu, records, nr);
}

static bool invalidate_records(struct hvpmu_sampler *s, bool timed_out)
{
	struct hvpmu_vpmu *vpmu = &s->vpmu;
	struct hvpmu_slot last_read = vpmu->slot[vpmu->cursor];
	bool is_partially_read = timed_out && vpmu->was_read;

	/*
	 * A call stack stays, since the guest may read it at any time. So do
	 * registers that the guest has written since the sample began.
	 */
	if (s->request.filter &&
	    !(s->request.filter & HVPMU_FILTER_CALL_STACK) &&
	    vpmu->record_write_count == s->record_write_count)
		hvpmu_vpmu_load_records(vpmu, NULL, 0);
	/*
	 * The guest may have read FROM but not yet TO. Keep that entry, so that
	 * it never sees half a record.
	 */
	if (is_partially_read)
		vpmu->slot[vpmu->cursor] = last_read;
	return is_partially_read;
}

const struct hvpmu_delivery_ops hvpmu_emulated_delivery = {
	.deliver = deliver_records,
	.invalidate = invalidate_records,
};
