// SPDX-License-Identifier: GPL-2.0
/* What is particular to kvm_amd. */
#include "kvm/fault-injection.h"
#include "kvm/internals/x86/vmcb.h"
#include "kvm/vcpu.h"
#include "shared/x86/registers.h"

/* The MSR permission map has two bits for each MSR in three ranges of this size. */
#define MSRPM_RANGE 0x2000

/* How KVM's private struct vcpu_svm begins. */
struct vcpu_svm_prefix {
	struct kvm_vcpu vcpu;
	struct vmcb *current_vmcb, *vmcb01;
	unsigned long vmcb01_pa;
};

/*
 * The vCPU's own VMCB, even in a nested guest. No other layout would have a pointer there,
 * then its physical address, and outside a nested guest the same pointer before it.
 */
static struct vmcb *get_vmcb01(struct kvm_vcpu *vcpu)
{
	struct vcpu_svm_prefix *svm =
		container_of(vcpu, struct vcpu_svm_prefix, vcpu);
	struct vmcb *vmcb;

	if (hvpmu_has_fault(SVM_LAYOUT))
		svm = (void *)svm + sizeof(void *);
	vmcb = svm->vmcb01;
	if ((vmcb != svm->current_vmcb && !hvpmu_guest_is_nested(vcpu)) ||
	    !PAGE_ALIGNED(svm->vmcb01_pa) ||
	    vmcb != __va(__sme_clr(svm->vmcb01_pa)))
		return NULL;
	return vmcb;
}

struct vmcb *hvpmu_svm_get_vmcb(struct kvm_vcpu *vcpu)
{
	return hvpmu_guest_is_nested(vcpu) ? NULL : get_vmcb01(vcpu);
}

/*
 * KVM's public fields show only SEV-ES and SEV-SNP. Every kind of SEV has this bit, and
 * where the VMCB cannot be found, any guest of a host with SEV may be one.
 */
static bool is_encrypted(struct kvm_vcpu *vcpu)
{
	struct vmcb *vmcb = get_vmcb01(vcpu);

	if (!vmcb)
		return boot_cpu_has(X86_FEATURE_SEV);
	return *hvpmu_vmcb_get_field(vmcb, VMCB_MISC_CONTROL) &
	       VMCB_MISC_CONTROL_SEV;
}

static unsigned long *get_msr_bitmap(struct kvm_vcpu *vcpu)
{
	struct vmcb *vmcb = hvpmu_svm_get_vmcb(vcpu);

	if (!vmcb || !vmcb->control.msrpm_base_pa)
		return NULL;
	return __va(__sme_clr(vmcb->control.msrpm_base_pa));
}

/* The ranges begin at 0, 0xc0000000 and 0xc0010000. */
static unsigned int get_msr_bit(u32 msr, bool write)
{
	unsigned int range = (msr >> 31) + (msr >> 16 & 1);

	return 2 * (range * MSRPM_RANGE + msr % MSRPM_RANGE) + write;
}

static bool intercept_rdpmc(struct kvm_vcpu *vcpu, bool intercept)
{
	struct vmcb_control_area *control = &hvpmu_svm_get_vmcb(vcpu)->control;
	u32 old_value = control->intercepts[INTERCEPT_RDPMC / 32];
	u32 bit = BIT(INTERCEPT_RDPMC % 32);

	control->intercepts[INTERCEPT_RDPMC / 32] =
		intercept ? old_value | bit : old_value & ~bit;
	control->clean &= ~VMCB_CLEAN_INTERCEPTS;
	return old_value & bit;
}

/*
 * Linux 6.1 gives a guest the counters that its CPUID names, whatever the host has,
 * so the host is checked too. A VMM that sets settings.nr_general can do
 * without PerfMonV2 in KVM.
 */
static bool supports_counters(const struct kvm_pmu *pmu,
			      const struct hvpmu_settings *settings)
{
	return settings->face == HVPMU_FACE_AMD_LBR_V2 &&
	       boot_cpu_has(X86_FEATURE_PERFCTR_CORE) &&
	       (settings->nr_general || pmu->version >= 2) &&
	       pmu->nr_arch_gp_counters == AMD_NR_COUNTERS;
}

const struct hvpmu_vendor_ops hvpmu_svm_ops = {
	.get_cpl = "svm_get_cpl",
	.get_rflags = "svm_get_rflags",
	.cache_reg = "svm_cache_reg",
	.tsc_fraction_bits = 32,
	.supports_counters = supports_counters,
	.is_encrypted = is_encrypted,
	.get_msr_bitmap = get_msr_bitmap,
	.get_msr_bit = get_msr_bit,
	.intercept_rdpmc = intercept_rdpmc,
};
