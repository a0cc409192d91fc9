// SPDX-License-Identifier: GPL-2.0
/* What all vPMU models have in common. */
#include "shared/vpmu.h"
#include "shared/branch-stack.h"

bool hvpmu_vpmu_write_register(struct hvpmu_vpmu *vpmu, u32 register_id,
			       u64 value)
{
	u32 index;
	const struct hvpmu_register *reg =
		hvpmu_vpmu_find_register(vpmu, register_id, &index);

	return reg->write(vpmu, index, &value) != HVPMU_ACCESS_FAULT;
}

HVPMU_DEFINE_ACCESSOR(hvpmu_read_lbr_control)
{
	return hvpmu_store_register(value, vpmu->lbr_control);
}

HVPMU_DEFINE_ACCESSOR(hvpmu_read_lbr_select)
{
	return hvpmu_store_register(value, vpmu->lbr_select);
}

HVPMU_DEFINE_ACCESSOR(hvpmu_read_zero)
{
	return hvpmu_store_register(value, 0);
}

HVPMU_DEFINE_ACCESSOR(hvpmu_read_counter)
{
	struct hvpmu_counter *c = &vpmu->counters.counter[index];

	*value = hvpmu_counter_read(c);
	return c->rewind_count ? HVPMU_ACCESS_DONE :
				 hvpmu_end_counter_access(vpmu);
}

enum hvpmu_access hvpmu_write_counter(struct hvpmu_vpmu *vpmu, u32 index,
				      u64 value)
{
	struct hvpmu_counter *c = &vpmu->counters.counter[index];

	hvpmu_counter_write(c, value);
	c->is_observed = true;
	return c->rewind_count ? HVPMU_ACCESS_DONE :
				 hvpmu_end_counter_access(vpmu);
}

void hvpmu_vpmu_load_records(struct hvpmu_vpmu *vpmu,
			     const struct hvpmu_record *records,
			     unsigned int nr)
{
	unsigned int i;

	nr = min_t(unsigned int, nr, vpmu->depth);
	memset(vpmu->slot, 0, sizeof(vpmu->slot));
	vpmu->was_read = false;
	for (i = 0; i < nr; i++)
		vpmu->slot[hvpmu_vpmu_get_slot_index(vpmu, i)] =
			vpmu->ops->encode(&records[i]);
}

void hvpmu_vpmu_clear_records(struct hvpmu_vpmu *vpmu)
{
	if (vpmu->slot[hvpmu_vpmu_get_slot_index(vpmu, 0)].from)
		hvpmu_vpmu_load_records(vpmu, NULL, 0);
}

unsigned int hvpmu_vpmu_get_records(
	const struct hvpmu_vpmu *vpmu,
	struct hvpmu_record records[HVPMU_MAX_SLOTS])
{
	unsigned int nr;

	for (nr = 0; nr < vpmu->depth; nr++) {
		const struct hvpmu_slot *slot =
			&vpmu->slot[hvpmu_vpmu_get_slot_index(vpmu, nr)];

		if (!slot->from || slot->from == HVPMU_SENTINEL)
			break;
		records[nr] = vpmu->ops->decode(slot);
	}
	return nr;
}
