// SPDX-License-Identifier: GPL-2.0
/*
 * LBR passthrough on VMX. VM entry loads LBR_CTL from the VMCS and VM exit clears it, so
 * the Architectural LBR records only in the guest. The records stay in the LBR.
 * They are passed through, and so is LBR_CTL unless the guest may record call stacks.
 */
#include "kvm/hardware/x86/passthrough-ops.h"
#include "kvm/internals/x86/vmcs.h"

#define VMCS_GUEST_LBR_CTL 0x2816
#define ENTRY_LOAD_LBR_CTL BIT(21)
#define EXIT_CLEAR_LBR_CTL BIT(26)

/* The upper half of a capability MSR has the controls that may be set. */
static bool has_control(u32 capabilities, u32 control)
{
	return hvpmu_rdmsr(capabilities) >> 32 & control;
}

static enum hvpmu_direct_state probe_support(void)
{
	if (hvpmu_branch_hw->id != HVPMU_UNIT_ARCH_LBR)
		return HVPMU_NO_DIRECT_UNIT;
	/* The vPMU advertises the type field, and XSAVES switches the records. */
	if (!(cpuid_ecx(LEAF_ARCH_LBR) & ALBR_ECX_BR_TYPE) ||
	    !hvpmu_branch_hw->image_size ||
	    hvpmu_branch_hw->depth > HVPMU_MAX_DEPTH ||
	    !has_control(MSR_IA32_VMX_ENTRY_CTLS, ENTRY_LOAD_LBR_CTL) ||
	    !has_control(MSR_IA32_VMX_EXIT_CTLS, EXIT_CLEAR_LBR_CTL))
		return HVPMU_NO_DIRECT_PROCESSOR;
	return HVPMU_DIRECT_YES;
}

/* A KVM that has set either control drives the LBR itself. */
static bool locate_controls(struct hvpmu_vcpu *v)
{
	return !(hvpmu_vmread(VM_ENTRY_CONTROLS) & ENTRY_LOAD_LBR_CTL) &&
	       !(hvpmu_vmread(VM_EXIT_CONTROLS) & EXIT_CLEAR_LBR_CTL);
}

static void load_records(struct hvpmu_vcpu *v, const struct hvpmu_slot *slots)
{
	hvpmu_arch_lbr_load(slots);
}

static bool save_records(struct hvpmu_vcpu *v, struct hvpmu_slot *slots)
{
	return hvpmu_arch_lbr_save(slots);
}

static bool is_record(const struct hvpmu_slot *slot)
{
	return slot->from;
}

/* Returns whether the bit was set. KVM's own copy of the controls never has it. */
static bool update_control_bit(unsigned long field, u32 bit, bool should_set)
{
	u32 old_value = hvpmu_vmread(field);

	hvpmu_vmwrite(field, should_set ? old_value | bit : old_value & ~bit);
	return old_value & bit;
}

/* KVM rewrites both fields when the host's counters change, even on its fast path. */
static void set_controls(void)
{
	update_control_bit(VM_ENTRY_CONTROLS, ENTRY_LOAD_LBR_CTL, true);
	update_control_bit(VM_EXIT_CONTROLS, EXIT_CLEAR_LBR_CTL, true);
}

static u32 get_injected_event(struct hvpmu_vcpu *v)
{
	return hvpmu_vmread(VM_ENTRY_INTR_INFO_FIELD);
}

/* KVM intercepts every #DB, so a guest gets one only in this way. */
static bool injects_db(const struct hvpmu_vcpu *v)
{
	u32 event = to_arch_vpmu(v)->passthrough.injected_event;

	return (event & INTR_INFO_VALID_MASK) &&
	       (event & INTR_INFO_VECTOR_MASK) == DB_VECTOR;
}

static void start_recording(struct hvpmu_vcpu *v)
{
	u64 control = to_arch_vpmu(v)->passthrough.is_checking ?
			      hvpmu_arch_lbr_filter_to_ctl(HVPMU_RINGS |
							   HVPMU_FILTER_TYPES) :
			      to_vpmu(v)->lbr_control;

	hvpmu_vmwrite(VMCS_GUEST_LBR_CTL, control);
	set_controls();
}

static bool stop_recording(struct hvpmu_vcpu *v)
{
	bool saved_settings = update_control_bit(VM_ENTRY_CONTROLS,
						 ENTRY_LOAD_LBR_CTL, false);

	saved_settings &=
		update_control_bit(VM_EXIT_CONTROLS, EXIT_CLEAR_LBR_CTL, false);
	/* Should a KVM rewrite them after the entry hook, the host may be recorded. */
	if (!saved_settings) {
		hvpmu_branch_hw->set_control(0);
		to_arch_vpmu(v)->passthrough.disable_reason =
			HVPMU_NO_DIRECT_KERNEL;
	}
	/* A #DB clears the enable bit, so the records are no longer the newest. */
	return saved_settings && !injects_db(v);
}

static bool exited_for_interrupt(struct hvpmu_vcpu *v)
{
	return hvpmu_vmread(VM_EXIT_REASON) == EXIT_REASON_EXTERNAL_INTERRUPT;
}

static void set_intercepts(struct hvpmu_vcpu *v, bool should_intercept)
{
	static const u32 base_msrs[] = { IA32_LBR_0_FROM_IP, IA32_LBR_0_TO_IP,
					 IA32_LBR_0_INFO };
	u8 *bitmap = (u8 *)to_arch_vpmu(v)->passthrough.msr_bitmap;
	unsigned int i;

	/* The first numbers and the depth are all multiples of 8. */
	for (i = 0; i < 2 * ARRAY_SIZE(base_msrs); i++)
		memset(bitmap + hvpmu_vmx_ops.get_msr_bit(base_msrs[i / 2],
							  i % 2) /
					8,
		       should_intercept ? 0xff : 0, hvpmu_branch_hw->depth / 8);
}

/* The vPMU must see a call stack being turned on and off. */
static bool can_pass_through_control(const struct hvpmu_vcpu *v)
{
	return !(v->settings.features & HVPMU_FEATURE_CALL_STACK);
}

static void set_control_intercepts(struct hvpmu_vcpu *v, bool should_intercept)
{
	unsigned long *bitmap = to_arch_vpmu(v)->passthrough.msr_bitmap;

	__assign_bit(hvpmu_vmx_ops.get_msr_bit(IA32_LBR_CTL, false), bitmap,
		     should_intercept);
	__assign_bit(hvpmu_vmx_ops.get_msr_bit(IA32_LBR_CTL, true), bitmap,
		     should_intercept);
}

static void disable_intercepts(struct hvpmu_vcpu *v)
{
	set_intercepts(v, false);
	if (can_pass_through_control(v))
		set_control_intercepts(v, false);
}

static void enable_intercepts(struct hvpmu_vcpu *v)
{
	set_intercepts(v, true);
	if (!can_pass_through_control(v))
		return;
	set_control_intercepts(v, true);
	to_vpmu(v)->lbr_control =
		hvpmu_vmread(VMCS_GUEST_LBR_CTL) &
		hvpmu_arch_lbr_filter_to_ctl(HVPMU_RINGS | HVPMU_FILTER_TYPES);
}

const struct hvpmu_passthrough_ops hvpmu_vmx_passthrough_ops = {
	.model_id = HVPMU_FACE_ARCH_LBR,
	.probe = probe_support,
	.locate_controls = locate_controls,
	.get_injected_event = get_injected_event,
	.load = load_records,
	.save = save_records,
	.is_record = is_record,
	.start = start_recording,
	.stop = stop_recording,
	.reenter = set_controls,
	.exited_for_interrupt = exited_for_interrupt,
	.disable_intercepts = disable_intercepts,
	.enable_intercepts = enable_intercepts,
};
