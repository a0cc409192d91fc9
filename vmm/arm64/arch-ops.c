// SPDX-License-Identifier: GPL-2.0
/*
 * Setting up an arm64 VM. There is little to do: the module emulates the ID
 * register that advertises BRBE, and the VMM saves KVM's counters as usual.
 */
#include "vmm/arch-ops.h"
#include "vmm/error.h"

static int prepare_vm(int vm_fd, const struct hvpmu_config *config,
		      const struct hvpmu_info *info)
{
	if (info->flags & HVPMU_INFO_PROTECTED)
		return hvpmu_set_error(EOPNOTSUPP,
				       "this host's KVM is protected");
	if (info->flags & HVPMU_INFO_NO_VHE)
		return hvpmu_set_error(EOPNOTSUPP,
				       "this host runs without VHE");
	if (!info->unit)
		return hvpmu_set_error(EOPNOTSUPP, "this host has no BRBE");
	if (config->recorder == HVPMU_RECORDER_SOFTWARE)
		return hvpmu_set_error(
			EOPNOTSUPP,
			"recorder=software is not available on arm64");
	if (config->counters == HVPMU_COUNTERS_CLOCK)
		return hvpmu_set_error(
			EOPNOTSUPP, "counters=clock is not available on arm64");
	return 0;
}

static int prepare_vcpu(struct hvpmu_vcpu *vcpu, const struct kvm_cpuid2 *cpuid)
{
	return HVPMU_FACE_BRBE;
}

const struct hvpmu_arch_ops hvpmu_arch = {
	.unsupported_vcpu_cause =
		"has no PMU, or has EL2 for guests of its own",
	.prepare_vm = prepare_vm,
	.prepare_vcpu = prepare_vcpu,
};
