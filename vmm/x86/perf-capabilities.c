// SPDX-License-Identifier: GPL-2.0
/*
 * The VMM's write of IA32_PERF_CAPABILITIES. If the value asks for the host's
 * legacy LBR and KVM can pass that through, the vCPU has no vPMU. If it asks
 * for PEBS and KVM has that, the vPMU leaves PEBS to KVM.
 */
#include "shared/x86/registers.h"
#include "vmm/arch-ops.h"
#include "vmm/error.h"
#include "vmm/x86/cpuid.h"
#include "vmm/x86/kvm-counters.h"

/* Whether KVM's own LBR passthrough gives all that the configuration asks for. */
static bool can_use_kvm_lbr(struct hvpmu_vcpu *vcpu, u64 capabilities)
{
	const struct hvpmu_settings *settings = &vcpu->settings;

	return (capabilities & PERF_CAPABILITIES_LBR_FORMAT) &&
	       (settings->face == HVPMU_FACE_LEGACY_16 ||
		settings->face == HVPMU_FACE_LEGACY_32) &&
	       settings->recorder == HVPMU_RECORDER_AUTO && !settings->paused &&
	       settings->counters == HVPMU_COUNTERS_KVM &&
	       vcpu->vm->config.precise != HVPMU_PRECISE_EMULATED &&
	       vcpu->vm->info.unit == HVPMU_UNIT_LEGACY_LBR &&
	       !hvpmu_vm_was_restored(vcpu->vm);
}

/*
 * Drop the vPMU, and offer KVM the value. KVM accepts it only if the guest has
 * the host's CPU model; otherwise the vPMU is attached again.
 */
static int try_kvm_lbr(struct hvpmu_vcpu *vcpu, u64 value)
{
	struct hvpmu_settings with_vpmu = vcpu->settings,
			      without_vpmu = with_vpmu;
	int err;

	without_vpmu.recorder = HVPMU_RECORDER_KVM;
	without_vpmu.pebs = HVPMU_PEBS_NONE;
	if (hvpmu_vcpu_reattach(vcpu, &without_vpmu))
		return vcpu->handle < 0 ? vcpu->handle : 0;
	if (!hvpmu_kvm_set_capabilities(vcpu, value)) {
		hvpmu_vm_log(
			vcpu->vm,
			"KVM passes this host's LBR through by itself, so the guest is left to KVM");
		return 0;
	}
	err = hvpmu_vcpu_reattach(vcpu, &with_vpmu);
	return err == -EINVAL ? -EIO : err;
}

/* KVM takes the PEBS bits only for a guest of the host's own model. */
static int try_kvm_pebs(struct hvpmu_vcpu *vcpu, u64 value)
{
	struct hvpmu_settings settings = vcpu->settings;

	if (!(value & PERF_CAPABILITIES_PEBS_FORMAT) ||
	    settings.pebs != HVPMU_PEBS_EMULATED ||
	    vcpu->vm->config.precise != HVPMU_PRECISE_AUTO ||
	    !hvpmu_keeps_perfmon(&settings) ||
	    !hvpmu_cpuid_has_ds(vcpu->arch.cpuid) ||
	    hvpmu_vm_was_restored(vcpu->vm) ||
	    hvpmu_kvm_set_capabilities(vcpu, value & PERF_CAPABILITIES_PEBS))
		return 0;
	settings.pebs = HVPMU_PEBS_KVM;
	if (hvpmu_vcpu_reattach(vcpu, &settings) && vcpu->handle < 0)
		return -EIO;
	hvpmu_arch.on_attach(vcpu);
	return 0;
}

/*
 * Let KVM validate @value, as it would without hvpmu. KVM checks it against
 * CPUID, so leave out what depends on bits that the vPMU has changed: all of it
 * with leaf 0xA, and the PEBS fields with the debug store.
 */
static bool is_refused_by_kvm(struct hvpmu_vcpu *vcpu, u64 value)
{
	if (hvpmu_has_vpmu(vcpu)) {
		if (!hvpmu_keeps_perfmon(&vcpu->settings))
			return false;
		if (!vcpu->settings.pebs &&
		    hvpmu_cpuid_has_ds(vcpu->arch.cpuid))
			value &= ~PERF_CAPABILITIES_PEBS;
	}
	return hvpmu_kvm_set_capabilities(vcpu, value);
}

int hvpmu_vcpu_set_capabilities(struct hvpmu_vcpu *vcpu, __u64 value)
{
	int err = 0;

	if (is_refused_by_kvm(vcpu, value))
		return hvpmu_set_error(
			EINVAL, "KVM refuses IA32_PERF_CAPABILITIES=%#llx",
			value);
	vcpu->arch.capabilities = value;
	if (hvpmu_has_vpmu(vcpu))
		hvpmu_arch.on_attach(vcpu);
	if (can_use_kvm_lbr(vcpu, value))
		err = try_kvm_lbr(vcpu, value);
	return err ?: try_kvm_pebs(vcpu, value);
}
