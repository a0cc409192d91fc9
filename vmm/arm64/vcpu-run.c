// SPDX-License-Identifier: GPL-2.0
/* Running an arm64 vCPU. */
#include "vmm/device.h"
#include "vmm/vm.h"

/*
 * The module's hooks cannot allocate. When they need a save area, they make
 * KVM_RUN fail with EINTR, and the module allocates it in HVPMU_GET_WORK.
 */
int hvpmu_vcpu_run(struct hvpmu_vcpu *vcpu)
{
	int result = hvpmu_ioctl(vcpu->fd, KVM_RUN, nullptr);
	struct hvpmu_work vmm_request = {};

	if (result == -EINTR)
		hvpmu_ioctl(vcpu->handle, HVPMU_GET_WORK, &vmm_request);
	return result;
}

int hvpmu_vcpu_set_guest_debug(struct hvpmu_vcpu *vcpu,
			       const struct kvm_guest_debug *debug)
{
	return hvpmu_ioctl(vcpu->fd, KVM_SET_GUEST_DEBUG, debug);
}
