/* SPDX-License-Identifier: GPL-2.0 */
/* Choosing a guest's vPMU model, and advertising it in CPUID. */
#ifndef HVPMU_X86_CPUID_H
#define HVPMU_X86_CPUID_H

#include "vmm/hvpmu.h"

/* The entry for subleaf @index of leaf @function, or NULL. */
struct kvm_cpuid_entry2 *hvpmu_cpuid_find(const struct kvm_cpuid2 *cpuid,
					  __u32 function, __u32 index);

/* The vPMU model that the guest's driver expects, or EOPNOTSUPP. */
int hvpmu_cpuid_get_vpmu_model(const struct kvm_cpuid2 *cpuid);

/* Whether leaf 0xA, PDCM and full-width writes stay as they are without hvpmu. */
static inline bool hvpmu_keeps_perfmon(const struct hvpmu_settings *settings)
{
	return settings->counters == HVPMU_COUNTERS_KVM &&
	       settings->nr_general && settings->face != HVPMU_FACE_AMD_LBR_V2;
}

void hvpmu_cpuid_count_counters(const struct kvm_cpuid2 *cpuid,
				struct hvpmu_settings *settings);
bool hvpmu_cpuid_has_ds(const struct kvm_cpuid2 *cpuid);

/*
 * Both return a copy to free(), or NULL if there is no memory. In the second
 * one's copy, the leaves advertise the vPMU.
 */
struct kvm_cpuid2 *hvpmu_cpuid_copy(const struct kvm_cpuid2 *cpuid);
struct kvm_cpuid2 *hvpmu_cpuid_advertise(const struct kvm_cpuid2 *cpuid,
					 const struct hvpmu_settings *settings);

#endif
