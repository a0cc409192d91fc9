// SPDX-License-Identifier: GPL-2.0
/*
 * The ioctls of x86's QEMU. A vCPU is attached at its first KVM_SET_CPUID2. Its
 * vPMU is saved and restored in KVM_GET_MSRS and KVM_SET_MSRS: see
 * state-msrs.h.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shared/x86/registers.h"
#include "vmm/device.h"
#include "vmm/qemu/attachments.h"
#include "vmm/qemu/ioctl-adapter.h"
#include "vmm/qemu/x86/cpu-section.h"
#include "vmm/qemu/x86/state-msrs.h"
#include "vmm/qemu/x86/vmm-pmu.h"
#include "vmm/x86/cpuid.h"

static const struct preload_vcpu_ops vcpu_ops = {
	.prepare = vmm_pmu_prepare_vcpu,
	.restore_vmm_settings = vmm_pmu_undo_attach,
};

/* Why QEMU cannot save or restore a vPMU, or NULL. */
static const char *unsupported_reason;

static int update_attached_cpuid(struct hvpmu_vcpu *vcpu, int fd,
				 const struct kvm_cpuid2 *cpuid)
{
	struct kvm_cpuid2 *copy = vmm_pmu_copy_cpuid(cpuid);
	int err = copy ? hvpmu_vcpu_set_cpuid(vcpu, copy) : -ENOMEM;

	if (err)
		free(copy);
	else
		preload_replace_cpuid(fd, copy);
	return err;
}

/*
 * Return QEMU's own CPUID: the vPMU's may have more leaves than QEMU has room
 * for.
 */
static int get_cpuid(int fd, struct kvm_cpuid2 *cpuid)
{
	const struct kvm_cpuid2 *stock_cpuid = preload_get_stock_cpuid(fd);

	if (cpuid->nent < stock_cpuid->nent)
		return -E2BIG;
	cpuid->nent = stock_cpuid->nent;
	memcpy(cpuid->entries, stock_cpuid->entries,
	       stock_cpuid->nent * sizeof(*stock_cpuid->entries));
	return 0;
}

static int set_first_cpuid(int fd, const struct kvm_cpuid2 *cpuid)
{
	const struct kvm_cpuid_entry2 *range = hvpmu_cpuid_find(cpuid, 0, 0);
	struct kvm_cpuid2 *copy = vmm_pmu_copy_cpuid(cpuid);

	if (!copy)
		return -ENOMEM;
	if (!range || range->eax < LEAF_PERFMON)
		unsupported_reason =
			"the CPU model's highest CPUID leaf is below 0xA";
	if (preload_attach(fd, copy, &vcpu_ops, unsupported_reason))
		return 0;
	return hvpmu_ioctl(fd, KVM_SET_CPUID2, cpuid);
}

static struct hvpmu_vcpu *filter_by_vpmu(struct hvpmu_vcpu *vcpu)
{
	return vcpu && hvpmu_vcpu_has_face(vcpu) ? vcpu : nullptr;
}

/* Returns as hvpmu_vcpu_set_capabilities() does. @vcpu may be NULL. */
static int set_capabilities(struct hvpmu_vcpu *vcpu,
			    const struct kvm_msr_entry *e)
{
	int err = vcpu ? hvpmu_vcpu_set_capabilities(vcpu, e->data) : 0;

	if (err == -EINVAL)
		return err;
	vmm_pmu_track_capabilities(e->data);
	if (err)
		preload_report_attach_failure(hvpmu_error());
	return err;
}

/* QEMU writes each vCPU's full state once before it runs or loads a guest. */
static void bind_vcpu_thread(int fd, const struct kvm_msrs *msrs)
{
	bool has_vpmu = filter_by_vpmu(preload_find_vcpu(fd));

	if (!state_msrs_are_full_state(msrs) ||
	    cpu_section_bind_thread(find_msr_entry(msrs, MSR_PAT)->data) ||
	    preload_vpmu_is_exposed() ||
	    !(has_vpmu || preload_launch.is_incoming))
		return;
	unsupported_reason =
		"the vCPU's object cannot be found in this QEMU's memory";
	if (has_vpmu)
		preload_report_attach_failure(unsupported_reason);
}

/* The state has a vPMU, and came in a stream of an earlier release, without a header. */
static void attach_for_state(void)
{
	struct stream_header header = {};
	const char *refusal_reason;

	if (hvpmu_state_get_requirements(cpu_section_get_state(),
					 &header.requirements))
		refusal_reason = unsupported_reason ?: hvpmu_error();
	else
		refusal_reason = adapter_expect_guest(&header);
	if (refusal_reason)
		preload_refuse_state(refusal_reason);
	preload_attach_saved(&header.requirements);
}

static int set_msrs(struct hvpmu_vcpu *vcpu, int fd,
		    const struct kvm_msrs *msrs)
{
	const struct kvm_msr_entry *capabilities =
		find_msr_entry(msrs, PERF_CAPABILITIES);
	int result;

	if (capabilities && set_capabilities(vcpu, capabilities) == -EINVAL)
		return capabilities - msrs->entries;
	bind_vcpu_thread(fd, msrs);
	vmm_pmu_track_msrs(msrs);
	vcpu = preload_find_vcpu(fd);
	if (state_msrs_need_vpmu(msrs)) {
		if (!vcpu) {
			attach_for_state();
			vcpu = preload_find_vcpu(fd);
		}
		if (state_msrs_guest_has_run(msrs))
			preload_mark_vpmu_exposed();
	} else {
		bool is_left_to_kvm = vcpu && !hvpmu_vcpu_has_face(vcpu);

		if (is_left_to_kvm) {
			vcpu = nullptr;
		} else if (state_msrs_guest_has_run(msrs) &&
			   !preload_vpmu_is_exposed()) {
			preload_guest_booted_without_vpmu();
			vcpu = nullptr;
		}
	}
	result = state_msrs_set(vcpu, fd, msrs, vmm_pmu_resets_counters(msrs));
	if (result == STATE_MSRS_FAILED)
		preload_refuse_state(hvpmu_error());
	return result;
}

/*
 * QEMU restores a vCPU's nested state and then its MSRs, on one thread. The
 * vPMU in those MSRs may need another CPUID, which Linux 7 refuses while a
 * nested guest runs. KVM accepts the two in either order, so the nested state
 * is deferred until after the MSRs.
 */
static thread_local struct kvm_nested_state *deferred_nested_state;

static int set_nested_state(int fd, const struct kvm_nested_state *state)
{
	if (state->format != KVM_STATE_NESTED_FORMAT_VMX ||
	    !(state->flags & KVM_STATE_NESTED_GUEST_MODE))
		return hvpmu_ioctl(fd, KVM_SET_NESTED_STATE, state);
	free(deferred_nested_state);
	deferred_nested_state = malloc(state->size);
	if (!deferred_nested_state)
		return -ENOMEM;
	memcpy(deferred_nested_state, state, state->size);
	return 0;
}

static int set_msrs_and_nested_state(struct hvpmu_vcpu *vcpu, int fd,
				     const struct kvm_msrs *msrs)
{
	int err = 0, result = set_msrs(vcpu, fd, msrs);

	if (deferred_nested_state && result >= 0)
		err = hvpmu_ioctl(fd, KVM_SET_NESTED_STATE,
				  deferred_nested_state);
	free(deferred_nested_state);
	deferred_nested_state = nullptr;
	return err ?: result;
}

static int get_msrs(struct hvpmu_vcpu *vcpu, int fd, struct kvm_msrs *msrs)
{
	int result = state_msrs_get(vcpu, fd, msrs);

	if (result != STATE_MSRS_FAILED)
		return result;
	/* The guest runs on. Whoever loads this state will find its vPMU missing. */
	fprintf(stderr, "hvpmu: %s\n", hvpmu_error());
	return msrs->nmsrs;
}

bool adapter_extend_stream(void)
{
	return cpu_section_install();
}

void adapter_describe_guest(struct stream_header *header)
{
	vmm_pmu_describe(header);
}

const char *adapter_expect_guest(const struct stream_header *header)
{
	vmm_pmu_expect(header);
	return unsupported_reason;
}

int adapter_ioctl(struct hvpmu_vcpu *vcpu, int fd, unsigned int request,
		  void *argument)
{
	int result;

	if (request == KVM_SET_MSRS)
		return set_msrs_and_nested_state(vcpu, fd, argument);
	if (request == KVM_SET_NESTED_STATE &&
	    (vcpu || preload_launch.is_incoming))
		return set_nested_state(fd, argument);
	if (request == KVM_SET_CPUID2)
		vmm_pmu_track_cpuid(argument);
	if (preload_vm_fd < 0)
		return hvpmu_ioctl(fd, request, argument);
	if (request == KVM_SET_CPUID2)
		return vcpu ? update_attached_cpuid(vcpu, fd, argument) :
			      set_first_cpuid(fd, argument);
	if (request == KVM_ENABLE_CAP && disables_pmu(argument) &&
	    vmm_pmu_must_stay_enabled())
		return 0;
	if (request == KVM_GET_CPUID2 && vcpu)
		return get_cpuid(fd, argument);
	if (request == KVM_GET_MSRS)
		return get_msrs(filter_by_vpmu(vcpu), fd, argument);
	result = hvpmu_ioctl(fd, request, argument);
	if (request == KVM_GET_SUPPORTED_CPUID && result >= 0)
		vmm_pmu_track_supported_cpuid(argument);
	return result;
}
