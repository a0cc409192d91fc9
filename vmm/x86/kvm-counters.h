/* SPDX-License-Identifier: GPL-2.0 */
/* KVM's own virtual PMU, on which a vPMU may run its counters. */
#ifndef HVPMU_KVM_COUNTERS_H
#define HVPMU_KVM_COUNTERS_H

#include "vmm/vm.h"

/* Turn off KVM's mediated PMU, if it is of no use to this VM. Sets the error text. */
[[nodiscard]] int hvpmu_kvm_counters_prepare(int vm_fd,
					     const struct hvpmu_config *config);

/* Read the counters' values into @state; write its values and controls. */
[[nodiscard]] int hvpmu_kvm_counters_save(struct hvpmu_vcpu *vcpu,
					  struct hvpmu_vpmu_state *state);
[[nodiscard]] int hvpmu_kvm_counters_restore(
	struct hvpmu_vcpu *vcpu, const struct hvpmu_vpmu_state *state);

/* KVM's copy of IA32_PERF_CAPABILITIES. */
u64 hvpmu_kvm_get_capabilities(struct hvpmu_vcpu *vcpu);
int hvpmu_kvm_set_capabilities(struct hvpmu_vcpu *vcpu, u64 value);

#endif
