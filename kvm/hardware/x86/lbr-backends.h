/* SPDX-License-Identifier: GPL-2.0 */
/* What x86's LBR back ends have in common. */
#ifndef HVPMU_X86_LBR_BACKENDS_H
#define HVPMU_X86_LBR_BACKENDS_H

#include <asm/msr.h>
#include <asm/processor.h>
#include <linux/bitops.h>

#include "kvm/vcpu.h"
#include "shared/x86/lbr-format.h"

/* NULL if this processor does not have it. */
const struct hvpmu_branch_hw *hvpmu_probe_arch_lbr(void);
const struct hvpmu_branch_hw *hvpmu_probe_lbr_v2(void);
const struct hvpmu_branch_hw *hvpmu_probe_legacy_lbr(void);

/*
 * For LBR passthrough: replace or read all of the Architectural LBR's entries, with XRSTORS
 * and XSAVES. It must not be recording, and save() returns false if it is.
 */
void hvpmu_arch_lbr_load(const struct hvpmu_slot *slots);
bool hvpmu_arch_lbr_save(struct hvpmu_slot *slots);

static inline u64 hvpmu_rdmsr(u32 msr)
{
	u64 value;

	rdmsrq(msr, value);
	return value;
}

/* A guest may have chosen the address for a processor that is wider. */
static inline u64 hvpmu_make_canonical(u64 address)
{
	return sign_extend64(address, boot_cpu_data.x86_virt_bits - 1);
}

#endif
