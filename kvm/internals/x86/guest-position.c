// SPDX-License-Identifier: GPL-2.0
/* Stopping an x86 guest for a sample by the host, and finding where it is. */
#include "kvm/vcpu.h"

/*
 * KVM answers with kvm_pmu_handle_event() before its next entry, even when its
 * own PMU is off. The request wakes no halted vCPU, and is harmless once the hook is out.
 */
bool hvpmu_arch_request_hook(struct kvm_vcpu *vcpu)
{
	kvm_make_request(KVM_REQ_PMU, vcpu);
	return true;
}

enum hvpmu_drop hvpmu_arch_get_guest_position(
	struct kvm_vcpu *vcpu, struct hvpmu_guest_position *position)
{
	enum hvpmu_drop drop = hvpmu_guest_is_in_smm(vcpu) ?
				       HVPMU_DROP_MODE :
				       hvpmu_check_guest_mode(vcpu);

	if (drop != HVPMU_DROP_NONE)
		return drop;
	hvpmu_guest_cache_registers(vcpu);
	position->address = kvm_cached_rip(vcpu);
	position->plm = hvpmu_guest_get_plm(vcpu);
	position->user = position->kernel = hvpmu_guest_get_paging(vcpu);
	return HVPMU_DROP_NONE;
}
