// SPDX-License-Identifier: GPL-2.0
/* What hvpmu needs to know of KVM's x86 vCPU, from the installed headers. */
#include "kvm/vcpu.h"
#include "shared/x86/registers.h"

/* The enable bits of the four breakpoints, and general detect. */
#define DR7_ARMED (0xff | BIT(13))

u32 hvpmu_arch_get_info_flags(void)
{
	return 0;
}

unsigned int hvpmu_arch_get_counter_count(void)
{
	if (boot_cpu_has(X86_FEATURE_ARCH_PERFMON))
		return cpuid_eax(LEAF_PERFMON) >> 8 & 0xff;
	if (boot_cpu_has(X86_FEATURE_PERFMON_V2))
		return cpuid_ebx(LEAF_AMD_PERFMON) & 0xf;
	return boot_cpu_has(X86_FEATURE_PERFCTR_CORE) ? 6 : 4;
}

/* KVM shapes its PMU by the vCPU's CPUID; Linux 6.1 does so even with it disabled. */
static bool kvm_supports_counters(const struct kvm_vcpu *vcpu,
				  const struct hvpmu_settings *settings)
{
	const struct kvm_pmu *pmu = &vcpu->arch.pmu;

	return vcpu->kvm->arch.enable_pmu &&
	       pmu->counter_bitmask[KVM_PMC_GP] == HVPMU_COUNTER_MASK &&
	       hvpmu_get_vendor_ops()->supports_counters(pmu, settings);
}

static bool guest_is_encrypted(struct kvm_vcpu *vcpu)
{
	const struct hvpmu_vendor_ops *vendor = hvpmu_get_vendor_ops();

	return vcpu->arch.guest_state_protected ||
	       kvm_has_protected_state(vcpu->kvm) ||
	       (vendor->is_encrypted && vendor->is_encrypted(vcpu));
}

int hvpmu_arch_check_vcpu(struct kvm_vcpu *vcpu,
			  const struct hvpmu_settings *settings)
{
	if (guest_is_encrypted(vcpu))
		return -EACCES;
	if (!vcpu->arch.apic || !vcpu->arch.virtual_tsc_khz)
		return -ENXIO;
	/* With KVM's own LBR passthrough there is no vPMU, so any counters will do. */
	if (settings->counters == HVPMU_COUNTERS_KVM &&
	    settings->recorder != HVPMU_RECORDER_KVM &&
	    !kvm_supports_counters(vcpu, settings))
		return -EOPNOTSUPP;
	return 0;
}

/* After hvpmu_guest_cache_registers(), for a guest that has paging on. */
struct hvpmu_paging hvpmu_guest_get_paging(const struct kvm_vcpu *vcpu)
{
	struct hvpmu_paging paging = { vcpu->arch.cr3 &
					       GENMASK_ULL(51, PAGE_SHIFT),
				       HVPMU_PAGING_X86, PAGE_SHIFT, 32 };

	if (vcpu->arch.efer & EFER_LMA)
		paging.address_bits = vcpu->arch.cr4 & X86_CR4_LA57 ? 57 : 48;
	else if (vcpu->arch.cr4 & X86_CR4_PAE)
		paging.root = vcpu->arch.cr3 & GENMASK_ULL(31, 5);
	else
		paging.format = HVPMU_PAGING_X86_32;
	return paging;
}

/* HVPMU_DROP_NONE, or why no recorder can serve the guest in its current mode. */
enum hvpmu_drop hvpmu_check_guest_mode(struct kvm_vcpu *vcpu)
{
	if (hvpmu_guest_is_nested(vcpu))
		return HVPMU_DROP_NESTED;
	/* KVM_CAP_VM_MOVE_ENC_CONTEXT_FROM can encrypt a VM that is attached. */
	if (guest_is_encrypted(vcpu) || !(vcpu->arch.efer & EFER_LMA))
		return HVPMU_DROP_MODE;
	return HVPMU_DROP_NONE;
}

/*
 * Also true if the guest is about to touch its debug registers. KVM has then stopped
 * trapping them for one entry, and would take the VMM's breakpoints for the guest's own.
 */
bool hvpmu_guest_has_breakpoints(struct kvm_vcpu *vcpu)
{
	return (vcpu->arch.dr7 & DR7_ARMED) ||
	       (vcpu->arch.switch_db_regs & KVM_DEBUGREG_WONT_EXIT);
}

/* KVM's copies are current outside KVM_RUN, so the vCPU need not be loaded. */
void hvpmu_guest_get_debug_registers(const struct kvm_vcpu *vcpu,
				     struct hvpmu_breakpoints *breakpoints)
{
	memcpy(breakpoints->guest_address, vcpu->arch.db,
	       sizeof(breakpoints->guest_address));
	breakpoints->guest_dr6 = vcpu->arch.dr6;
	breakpoints->guest_dr7 = vcpu->arch.dr7;
}

/*
 * Set the fields that KVM_SET_GUEST_DEBUG would set. KVM loads the addresses at each
 * entry, and DR7 at KVM_SET_DEBUGREGS, which also brings back the guest's own.
 */
int hvpmu_set_breakpoints(struct kvm_vcpu *vcpu,
			  const struct hvpmu_breakpoints *requested_breakpoints)
{
	const unsigned long mode = KVM_GUESTDBG_ENABLE | KVM_GUESTDBG_USE_HW_BP;
	unsigned int i;

	if (upper_32_bits(requested_breakpoints->dr7))
		return -EINVAL;
	if ((vcpu->guest_debug & ~mode) || vcpu->arch.guest_state_protected)
		return -EBUSY;
	/* KVM would warn at the next exit. */
	if (requested_breakpoints->dr7 &&
	    (vcpu->arch.switch_db_regs & KVM_DEBUGREG_WONT_EXIT))
		return -EBUSY;
	vcpu->guest_debug = requested_breakpoints->dr7 ? mode : 0;
	vcpu->arch.guest_debug_dr7 = requested_breakpoints->dr7;
	for (i = 0; i < KVM_NR_DB_REGS; i++)
		vcpu->arch.eff_db[i] =
			requested_breakpoints->dr7 ?
				requested_breakpoints->address[i] :
				vcpu->arch.db[i];
	return 0;
}

/* How often the guest has entered a nested guest, or HVPMU_IN_NESTED_GUEST. */
u64 hvpmu_guest_get_nested_run_count(struct kvm_vcpu *vcpu)
{
	return hvpmu_guest_is_nested(vcpu) ? HVPMU_IN_NESTED_GUEST :
					     vcpu->stat.nested_run;
}

/* How many NMIs the guest has been sent, whether or not it has taken them. */
u64 hvpmu_guest_get_nmi_count(struct kvm_vcpu *vcpu)
{
	return vcpu->stat.nmi_injections + vcpu->arch.nmi_pending +
	       atomic_read(&vcpu->arch.nmi_queued);
}
