/* SPDX-License-Identifier: GPL-2.0 */
/* arm64's part of a vCPU. kvm/vcpu.h includes this file. */
#ifndef HVPMU_ARM64_ARCH_H
#define HVPMU_ARM64_ARCH_H

struct hvpmu_arch_vcpu {
};

struct hvpmu_arch_vpmu {
	u64 overflow_mask; /* the guest's overflow flags, at its last entry */
	unsigned long denied_check_jiffies;
};

/* vcpu-state.c. Count the guest's counters for which the host has left no hardware. */
void hvpmu_count_denied_counters(struct hvpmu_vcpu *v);

#endif
