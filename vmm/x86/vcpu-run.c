// SPDX-License-Identifier: GPL-2.0
/* Running an x86 vCPU, and handling the module's VMM requests. */
#include "vmm/device.h"
#include "vmm/vm.h"

static void handle_request(struct hvpmu_vcpu *vcpu)
{
	struct hvpmu_work vmm_request = {};

	if (hvpmu_ioctl(vcpu->handle, HVPMU_GET_WORK, &vmm_request))
		return;
	if (vmm_request.flags & HVPMU_WORK_MISSING_EVENT)
		hvpmu_vm_log(
			vcpu->vm,
			"the guest asks for event 0x%04x, which counts nothing: counters=clock gives only cycles, and samples of taken branches",
			vmm_request.missing_event & 0xffff);
	hvpmu_recorder_handle_request(vcpu, &vmm_request);
}

/*
 * The module makes KVM_RUN fail with EINTR when a VMM request is pending. The
 * caller still gets every EINTR, since a signal of its own may have come at the
 * same time.
 */
int hvpmu_vcpu_run(struct hvpmu_vcpu *vcpu)
{
	int result;

	vcpu->arch.has_run = true;
	do
		result = hvpmu_recorder_run(vcpu);
	while (result > 0);
	if (result == -EINTR)
		handle_request(vcpu);
	return result;
}

int hvpmu_vcpu_set_guest_debug(struct hvpmu_vcpu *vcpu,
			       const struct kvm_guest_debug *debug)
{
	int err;

	hvpmu_recorder_end(vcpu, HVPMU_DROP_DEBUG);
	err = hvpmu_ioctl(vcpu->fd, KVM_SET_GUEST_DEBUG, debug);
	if (!err)
		vcpu->arch.recorder.vmm_debugs = debug->control &
						 KVM_GUESTDBG_ENABLE;
	return err;
}
