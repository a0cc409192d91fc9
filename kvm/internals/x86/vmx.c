// SPDX-License-Identifier: GPL-2.0
/* What is particular to kvm_intel. */
#include "kvm/internals/x86/vmcs.h"
#include "kvm/vcpu.h"
#include "shared/x86/registers.h"

/* The bitmap has four parts of this size: reads of low and high MSRs, then writes. */
#define BITMAP_RANGE 0x2000

static unsigned long *get_msr_bitmap(struct kvm_vcpu *vcpu)
{
	if (!(hvpmu_vmread(CPU_BASED_VM_EXEC_CONTROL) &
	      CPU_BASED_USE_MSR_BITMAPS))
		return NULL;
	return __va(hvpmu_vmread(MSR_BITMAP));
}

/* It has no bit for AMD's range at 0xc0010000, which always exits. */
static unsigned int get_msr_bit(u32 msr, bool write)
{
	return (2 * write + (msr >> 31)) * BITMAP_RANGE + msr % BITMAP_RANGE;
}

static bool intercept_rdpmc(struct kvm_vcpu *vcpu, bool intercept)
{
	u32 old_value = hvpmu_vmread(CPU_BASED_VM_EXEC_CONTROL);

	hvpmu_vmwrite(CPU_BASED_VM_EXEC_CONTROL,
		      intercept ? old_value | CPU_BASED_RDPMC_EXITING :
				  old_value & ~CPU_BASED_RDPMC_EXITING);
	return old_value & CPU_BASED_RDPMC_EXITING;
}

static bool supports_counters(const struct kvm_pmu *pmu,
			      const struct hvpmu_settings *settings)
{
	bool has_explicit_count = settings->nr_general;

	return settings->face != HVPMU_FACE_AMD_LBR_V2 && pmu->version >= 2 &&
	       pmu->nr_arch_gp_counters == (has_explicit_count ?
						    settings->nr_general :
						    ARCH_NR_GP_COUNTERS) &&
	       pmu->nr_arch_fixed_counters == (has_explicit_count ?
						       settings->nr_fixed :
						       ARCH_NR_FIXED);
}

/*
 * A nested VM entry can load PERF_GLOBAL_CTRL. KVM fails the entry if the value has
 * a bit that its own PMU lacks, and warns if the vPMU then refuses one that it let
 * through. So make KVM accept the same bits as the vPMU. This is repeated at each
 * load, since KVM recomputes its mask whenever the VMM sets CPUID.
 */
static void load_vcpu(struct hvpmu_vcpu *v)
{
	u64 *reserved_bits = &v->vcpu->arch.pmu.global_ctrl_rsvd;
	const struct hvpmu_vpmu *vpmu = to_vpmu(v);

	if (v->settings.face == HVPMU_FACE_AMD_LBR_V2)
		return;
	if (!hvpmu_counters_are_in_kvm(&vpmu->counters))
		*reserved_bits = ~vpmu->counters.present_mask;
	*reserved_bits &= ~vpmu->ops->ignored_control_bits;
}

/*
 * A VM exit clears DEBUGCTL. For a nested one KVM clears its own copy without
 * calling the hooked vmx_set_msr(). The guest's hypervisor then writes the old value back, and
 * the vPMU must see that as a change, or it would not pass it on to KVM.
 */
static void handle_nested_exit(struct hvpmu_vcpu *v)
{
	to_vpmu(v)->debugctl = 0;
}

const struct hvpmu_vendor_ops hvpmu_vmx_ops = {
	.get_cpl = "vmx_get_cpl",
	.get_rflags = "vmx_get_rflags",
	.cache_reg = "vmx_cache_reg",
	.tsc_fraction_bits = 48,
	.supports_counters = supports_counters,
	.get_msr_bitmap = get_msr_bitmap,
	.get_msr_bit = get_msr_bit,
	.intercept_rdpmc = intercept_rdpmc,
	.load = load_vcpu,
	.handle_nested_exit = handle_nested_exit,
};
