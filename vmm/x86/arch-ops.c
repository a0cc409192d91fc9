// SPDX-License-Identifier: GPL-2.0
/* An x86 vCPU: setting up its CPUID and IA32_PERF_CAPABILITIES. */
#include <stdlib.h>
#include <sys/mman.h>

#include "shared/x86/perfmon.h"
#include "vmm/arch-ops.h"
#include "vmm/device.h"
#include "vmm/error.h"
#include "vmm/x86/cpuid.h"
#include "vmm/x86/kvm-counters.h"
#include "vmm/x86/state-fixups.h"

static int prepare_vm(int vm_fd, const struct hvpmu_config *config,
		      const struct hvpmu_info *info)
{
	if (hvpmu_ioctl(vm_fd, KVM_CHECK_EXTENSION,
			(void *)KVM_CAP_SYNC_REGS) <= 0)
		return hvpmu_set_error(
			EOPNOTSUPP,
			"this VM lacks KVM_CAP_SYNC_REGS; is it encrypted?");
	return hvpmu_kvm_counters_prepare(vm_fd, config);
}

static int prepare_vcpu(struct hvpmu_vcpu *vcpu, const struct kvm_cpuid2 *cpuid)
{
	const struct hvpmu_vm *vm = vcpu->vm;
	void *run = mmap(nullptr, sizeof(struct kvm_run),
			 PROT_READ | PROT_WRITE, MAP_SHARED, vcpu->fd, 0);

	if (run == MAP_FAILED)
		return hvpmu_set_error(errno, "cannot map vcpu_fd %d: %m",
				       vcpu->fd);
	vcpu->arch.run = run;
	vcpu->arch.capabilities = hvpmu_kvm_get_capabilities(vcpu);
	vcpu->arch.cpuid = hvpmu_cpuid_copy(cpuid);
	if (!vcpu->arch.cpuid)
		return hvpmu_set_error(ENOMEM, "out of memory");
	if (vm->config.recorder == HVPMU_RECORDER_HARDWARE && !vm->info.unit &&
	    !vcpu->is_restored)
		return hvpmu_set_error(
			EOPNOTSUPP,
			"this host has no branch hardware that hvpmu can use, which recorder=hardware needs");
	return hvpmu_cpuid_get_vpmu_model(cpuid);
}

static void count_counters(struct hvpmu_vcpu *vcpu)
{
	hvpmu_cpuid_count_counters(vcpu->arch.cpuid, &vcpu->settings);
}

static bool has_kvm_pebs(const struct hvpmu_vcpu *vcpu)
{
	return (vcpu->arch.capabilities & PERF_CAPABILITIES_PEBS_FORMAT) &&
	       hvpmu_cpuid_has_ds(vcpu->arch.cpuid);
}

int hvpmu_vcpu_set_cpuid(struct hvpmu_vcpu *vcpu,
			 const struct kvm_cpuid2 *cpuid)
{
	struct kvm_cpuid2 *stock_cpuid, *advertised_cpuid;
	int err = -ENOMEM;

	if (hvpmu_cpuid_get_vpmu_model(cpuid) != vcpu->settings.face)
		return -EINVAL;
	stock_cpuid = hvpmu_cpuid_copy(cpuid);
	advertised_cpuid = hvpmu_cpuid_advertise(cpuid, &vcpu->settings);
	if (stock_cpuid && advertised_cpuid)
		err = hvpmu_ioctl(vcpu->fd, KVM_SET_CPUID2,
				  hvpmu_has_vpmu(vcpu) ? advertised_cpuid :
							 stock_cpuid);
	free(advertised_cpuid);
	/* Free the old copy last, since @cpuid may be vcpu->arch.cpuid itself. */
	free(err ? stock_cpuid : vcpu->arch.cpuid);
	if (!err)
		vcpu->arch.cpuid = stock_cpuid;
	return err;
}

static int advertise_vpmu(struct hvpmu_vcpu *vcpu)
{
	int err = hvpmu_vcpu_set_cpuid(vcpu, vcpu->arch.cpuid);

	return err ? hvpmu_set_error(-err,
				     "KVM refuses the CPUID of vcpu_fd %d: %s",
				     vcpu->fd, strerror(-err)) :
		     0;
}

/*
 * Clear all of KVM's IA32_PERF_CAPABILITIES but full-width writes, and its PEBS if the
 * guest is to have that. With an LBR format there, KVM would drive the LBR too. If KVM
 * lacks the register the write fails, which does no harm.
 */
static void limit_capabilities(struct hvpmu_vcpu *vcpu)
{
	u64 mask = hvpmu_keeps_perfmon(&vcpu->settings) ?
			   PERF_CAPABILITIES_FW_WRITE :
			   0;

	if (vcpu->settings.pebs == HVPMU_PEBS_KVM)
		mask |= PERF_CAPABILITIES_PEBS;
	hvpmu_kvm_set_capabilities(vcpu, vcpu->arch.capabilities & mask);
}

static void restore_stock_cpuid(struct hvpmu_vcpu *vcpu)
{
	hvpmu_ioctl(vcpu->fd, KVM_SET_CPUID2, vcpu->arch.cpuid);
	hvpmu_kvm_set_capabilities(vcpu, vcpu->arch.capabilities);
}

static void release_vcpu(struct hvpmu_vcpu *vcpu)
{
	hvpmu_recorder_end(vcpu, HVPMU_DROP_TASK_SWITCH);
	if (vcpu->arch.run)
		munmap(vcpu->arch.run, sizeof(*vcpu->arch.run));
	free(vcpu->arch.cpuid);
}

const struct hvpmu_arch_ops hvpmu_arch = {
	.unsupported_vcpu_cause = "has no in-kernel local APIC, or no TSC rate",
	.prepare_vm = prepare_vm,
	.prepare_vcpu = prepare_vcpu,
	.release_vcpu = release_vcpu,
	.count_counters = count_counters,
	.has_kvm_pebs = has_kvm_pebs,
	.advertise = advertise_vpmu,
	.on_attach = limit_capabilities,
	.restore_stock_cpuid = restore_stock_cpuid,
	.save_counters = hvpmu_kvm_counters_save,
	.restore_counters = hvpmu_kvm_counters_restore,
	.invalidate_sample = hvpmu_perfmon_invalidate_sample,
	.widen_state = hvpmu_x86_widen_state,
	.clear_records = hvpmu_x86_clear_records,
	.end_sw_trace = hvpmu_recorder_end,
};
