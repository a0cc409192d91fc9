// SPDX-License-Identifier: GPL-2.0
/* The registers that x86's vPMU models have in common. */
#include "shared/x86/vpmu-models.h"

#define SLOT_ACCESSORS(part)                                                  \
	HVPMU_DEFINE_ACCESSOR(hvpmu_read_##part)                              \
	{                                                                     \
		if (index >= vpmu->depth)                                     \
			return HVPMU_ACCESS_FAULT;                            \
		vpmu->cursor = index;                                         \
		vpmu->was_read = true;                                        \
		return hvpmu_store_register(value, vpmu->slot[index].part);   \
	}                                                                     \
                                                                              \
	HVPMU_DEFINE_ACCESSOR(hvpmu_write_##part)                             \
	{                                                                     \
		if (index >= vpmu->depth)                                     \
			return HVPMU_ACCESS_FAULT;                            \
		vpmu->cursor = index;                                         \
		vpmu->record_write_count++;                                   \
		return hvpmu_store_register(&vpmu->slot[index].part, *value); \
	}

/* clang-format off */
SLOT_ACCESSORS(from)
SLOT_ACCESSORS(to)
SLOT_ACCESSORS(info)
/* clang-format on */

HVPMU_DEFINE_ACCESSOR(hvpmu_read_select)
{
	if (index >= vpmu->nr_gp_counters)
		return HVPMU_ACCESS_FAULT;
	return hvpmu_end_control_read(vpmu, value,
				      vpmu->counters.counter[index].select);
}

HVPMU_DEFINE_ACCESSOR(hvpmu_read_global_control)
{
	return hvpmu_end_control_read(vpmu, value, vpmu->counters.control);
}

HVPMU_DEFINE_ACCESSOR(hvpmu_read_global_status)
{
	if (vpmu->counters.status & HVPMU_VPMU_ONLY_STATUS)
		return hvpmu_store_register(value, vpmu->counters.status);
	return hvpmu_end_control_read(vpmu, value, vpmu->counters.status);
}

enum hvpmu_access hvpmu_write_lbr_control(struct hvpmu_vpmu *vpmu, u64 value,
					  u64 valid_mask)
{
	if (hvpmu_store_if_valid(&vpmu->lbr_control, value, valid_mask))
		return HVPMU_ACCESS_FAULT;
	vpmu->was_just_disabled = !value;
	return HVPMU_ACCESS_DONE;
}

/*
 * For bpf_get_branch_snapshot(), Linux pauses the records and reads them over
 * those of the last sample. It then returns its whole buffer. So an empty slot must
 * read as a valid dummy record, which overwrites the old record in the buffer.
 */
bool hvpmu_needs_dummy_records(const struct hvpmu_vpmu *vpmu)
{
	return vpmu->was_just_disabled &&
	       !hvpmu_counters_any_unhandled(&vpmu->counters);
}

HVPMU_DEFINE_ACCESSOR(hvpmu_read_debugctl)
{
	return hvpmu_store_register(value, vpmu->debugctl);
}

/* Program a counter by @select, whose event may be one of the two that the timer knows. */
void hvpmu_program_select(struct hvpmu_vpmu *vpmu, u32 index, u64 select,
			  bool cycles, bool counts_taken_branches)
{
	/* 0 stands for cycles below, so add the enable bit to keep event 0 apart. */
	u32 event = (select & PERFEVTSEL_EVENT_MASK) | PERFEVTSEL_ENABLE;
	u32 plm_mask =
		hvpmu_make_plm(select & PERFEVTSEL_OS, select & PERFEVTSEL_USR);

	vpmu->counters.counter[index].counts_taken_branches =
		counts_taken_branches;
	hvpmu_counter_program(&vpmu->counters, index,
			      select & PERFEVTSEL_ENABLE ? plm_mask : 0,
			      select & PERFEVTSEL_INT, cycles ? 0 : event);
}

/*
 * Some bits of DEBUGCTL are the vPMU's (@emulated_bits) and some KVM's (@kvm_bits). KVM must
 * never see ours. It is passed its own only when they change, since it may log each
 * write. If the legacy LBR bit is in neither set it ignores writes, as on a
 * processor without a legacy LBR.
 */
enum hvpmu_access hvpmu_write_debugctl(struct hvpmu_vpmu *vpmu, u64 *value,
				       u64 emulated_bits, u64 kvm_bits)
{
	u64 changed_bits = vpmu->debugctl ^ *value;

	if (hvpmu_store_if_valid(&vpmu->debugctl,
				 *value & (emulated_bits | kvm_bits |
					   ~DEBUGCTL_LBR),
				 emulated_bits | kvm_bits))
		return HVPMU_ACCESS_FAULT;
	*value &= kvm_bits;
	return changed_bits & kvm_bits ? HVPMU_ACCESS_PASS : HVPMU_ACCESS_DONE;
}
