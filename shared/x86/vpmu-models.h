/* SPDX-License-Identifier: GPL-2.0 */
/* What the x86 vPMU models have in common. */
#ifndef HVPMU_X86_VPMU_MODELS_H
#define HVPMU_X86_VPMU_MODELS_H

#include "shared/x86/lbr-format.h"

/* The bits of the global status that KVM never has a copy of. */
#define HVPMU_VPMU_ONLY_STATUS \
	(PMU_STATUS_LBR_FROZEN | HVPMU_STATUS_PEBS_OVERFLOW)

extern const struct hvpmu_vpmu_ops hvpmu_amd_vpmu_ops, hvpmu_arch_lbr_vpmu_ops,
	hvpmu_legacy_16_vpmu_ops, hvpmu_legacy_32_vpmu_ops;

static inline enum hvpmu_access hvpmu_store_if_valid(u64 *reg, u64 value,
						     u64 valid_mask)
{
	if (value & ~valid_mask)
		return HVPMU_ACCESS_FAULT;
	*reg = value;
	return HVPMU_ACCESS_DONE;
}

/* For these, the index is that of a slot. */
HVPMU_DEFINE_ACCESSOR(hvpmu_read_from);
HVPMU_DEFINE_ACCESSOR(hvpmu_read_to);
HVPMU_DEFINE_ACCESSOR(hvpmu_read_info);
HVPMU_DEFINE_ACCESSOR(hvpmu_write_from);
HVPMU_DEFINE_ACCESSOR(hvpmu_write_to);
HVPMU_DEFINE_ACCESSOR(hvpmu_write_info);

HVPMU_DEFINE_ACCESSOR(hvpmu_read_select);
HVPMU_DEFINE_ACCESSOR(hvpmu_read_global_control);
HVPMU_DEFINE_ACCESSOR(hvpmu_read_global_status);
HVPMU_DEFINE_ACCESSOR(hvpmu_read_debugctl);

void hvpmu_program_select(struct hvpmu_vpmu *vpmu, u32 index, u64 select,
			  bool cycles, bool counts_taken_branches);
enum hvpmu_access hvpmu_write_debugctl(struct hvpmu_vpmu *vpmu, u64 *value,
				       u64 emulated_bits, u64 kvm_bits);

enum hvpmu_access hvpmu_write_lbr_control(struct hvpmu_vpmu *vpmu, u64 value,
					  u64 valid_mask);
bool hvpmu_needs_dummy_records(const struct hvpmu_vpmu *vpmu);

#endif
