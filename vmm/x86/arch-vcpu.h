/* SPDX-License-Identifier: GPL-2.0 */
/* x86's part of struct hvpmu_vcpu. */
#ifndef HVPMU_ARCH_VCPU_H
#define HVPMU_ARCH_VCPU_H

#include "vmm/software/software-recorder.h"

struct hvpmu_arch_vcpu {
	struct kvm_run *run; /* NULL until it is mapped */
	struct kvm_cpuid2 *cpuid; /* as the VMM gave it, without the vPMU */
	u64 capabilities; /* the VMM's IA32_PERF_CAPABILITIES, or KVM's default */
	bool has_run; /* then KVM refuses another CPUID */
	struct hvpmu_software_recorder recorder;
};

#endif
