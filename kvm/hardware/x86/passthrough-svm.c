// SPDX-License-Identifier: GPL-2.0
/*
 * LBR passthrough on SVM. With LBR virtualization, VMRUN loads the LbrExtV2 records and
 * their controls from the VMCB, and #VMEXIT saves them there. The records and LBR_SELECT
 * are passed through. So are most reads of DBG_EXTN_CFG and DEBUGCTL, but no write: their
 * other bits might affect the host.
 */
#include "kvm/hardware/x86/passthrough-ops.h"
#include "kvm/internals/parameters.h"
#include "kvm/internals/x86/vmcb.h"

#define CPUID_LBR_FREEZE BIT(2) /* in LEAF_AMD_PERFMON's EAX */

static bool has_freeze __read_mostly;

static u64 *get_vmcb_field(struct hvpmu_vcpu *v, unsigned int offset)
{
	return hvpmu_vmcb_get_field(to_arch_vpmu(v)->passthrough.vmcb, offset);
}

static enum hvpmu_direct_state probe_support(void)
{
	if (hvpmu_branch_hw->id != HVPMU_UNIT_AMD_LBR_V2)
		return HVPMU_NO_DIRECT_UNIT;
	if (!boot_cpu_has(X86_FEATURE_LBRV) ||
	    hvpmu_branch_hw->depth != VMCB_LBR_DEPTH)
		return HVPMU_NO_DIRECT_PROCESSOR;
	if (hvpmu_get_parameter("kvm_amd", "lbrv") == 0)
		return HVPMU_NO_DIRECT_LBRV;
	WRITE_ONCE(has_freeze, cpuid_eax(LEAF_AMD_PERFMON) & CPUID_LBR_FREEZE);
	/* With the mediated PMU, only the processor can freeze the records. */
	if (!has_freeze &&
	    hvpmu_get_parameter("kvm_amd", "enable_mediated_pmu") > 0)
		return HVPMU_NO_DIRECT_FREEZE;
	return HVPMU_DIRECT_YES;
}

/* A KVM that has enabled the guest's LBR in the VMCB drives it itself. */
static bool locate_controls(struct hvpmu_vcpu *v)
{
	to_arch_vpmu(v)->passthrough.vmcb = hvpmu_svm_get_vmcb(v->vcpu);
	return to_arch_vpmu(v)->passthrough.vmcb &&
	       !(*get_vmcb_field(v, VMCB_LBR_CONTROL) &
		 AMD_DBG_EXTN_CFG_LBRV2EN);
}

static u32 get_injected_event(struct hvpmu_vcpu *v)
{
	return to_arch_vpmu(v)->passthrough.vmcb->control.event_inj;
}

static void load_records(struct hvpmu_vcpu *v, const struct hvpmu_slot *slots)
{
	u64 *word = get_vmcb_field(v, VMCB_LBR_STACK);
	unsigned int i;

	for (i = 0; i < VMCB_LBR_DEPTH; i++) {
		*word++ = slots[i].from;
		*word++ = slots[i].to;
	}
}

static bool save_records(struct hvpmu_vcpu *v, struct hvpmu_slot *slots)
{
	const u64 *word = get_vmcb_field(v, VMCB_LBR_STACK);
	unsigned int i;

	for (i = 0; i < VMCB_LBR_DEPTH; i++)
		slots[i] = (struct hvpmu_slot){ word[2 * i], word[2 * i + 1] };
	return true;
}

static bool is_record(const struct hvpmu_slot *slot)
{
	return (slot->to & LBRV2_TO_VALID) && !(slot->to & LBRV2_TO_RESERVED);
}

/*
 * A freeze ends when the guest clears a bit in the global status. With the mediated
 * PMU no hook sees that, so the processor does the freezing: the bit is in the real
 * register while the guest runs. KVM would refuse to restore it, so between an exit
 * and the next entry it is kept in the vPMU.
 */
static bool has_hardware_freeze(const struct hvpmu_vcpu *v)
{
	return to_arch_vpmu(v)->is_mediated &&
	       hvpmu_counters_are_in_kvm(&to_vpmu(v)->counters) &&
	       !to_arch_vpmu(v)->passthrough.is_checking;
}

static bool is_frozen(const struct hvpmu_vpmu *vpmu)
{
	return vpmu->counters.status & PMU_STATUS_LBR_FROZEN;
}

/*
 * Without the mediated PMU, hvpmu freezes by clearing the enable bit in the VMCB. The
 * guest must still read that as set.
 */
static bool should_mask_enable_bit(const struct hvpmu_vcpu *v)
{
	return is_frozen(to_vpmu(v)) && !has_hardware_freeze(v);
}

/*
 * With DEBUGCTL's freeze bit set in the VMCB, the host's own overflows freeze the records too,
 * and leave a gap. So the bit is normally left out, and the guest's reads of DEBUGCTL trap.
 * If the processor has the bit, it is loaded in two cases:
 * - the processor must do the freezing;
 * - the guest's counters are off. That is when Linux reads DEBUGCTL, twice at each tick
 *   and task switch, and those reads then need not trap.
 */
static bool should_load_freeze_bit(const struct hvpmu_vcpu *v)
{
	return has_freeze &&
	       (has_hardware_freeze(v) || !to_vpmu(v)->counters.control);
}

static void start_recording(struct hvpmu_vcpu *v)
{
	const struct hvpmu_vpmu *vpmu = to_vpmu(v);
	struct hvpmu_passthrough *d = &to_arch_vpmu(v)->passthrough;
	bool records_all_branches = d->is_checking;

	d->kvm_has_v_lbr = *get_vmcb_field(v, VMCB_EXTENSIONS) &
			   VMCB_EXTENSIONS_V_LBR;
	*get_vmcb_field(v, VMCB_EXTENSIONS) |= VMCB_EXTENSIONS_V_LBR;
	*get_vmcb_field(v, VMCB_LBR_SELECT) =
		records_all_branches ? 0 : vpmu->lbr_select;
	*get_vmcb_field(v, VMCB_LBR_CONTROL) =
		records_all_branches	  ? AMD_DBG_EXTN_CFG_LBRV2EN :
		should_mask_enable_bit(v) ? 0 :
					    vpmu->lbr_control;
	d->vmcb->control.clean &= ~VMCB_CLEAN_LBR;
	if (should_load_freeze_bit(v))
		d->vmcb->save.dbgctl |= vpmu->debugctl &
					DEBUGCTL_FREEZE_LBRS_ON_PMI;
	if (has_hardware_freeze(v) && is_frozen(vpmu))
		wrmsrq(AMD_GLOBAL_STATUS_SET, PMU_STATUS_LBR_FROZEN);
}

static bool stop_recording(struct hvpmu_vcpu *v)
{
	u64 *status = &to_vpmu(v)->counters.status;
	struct kvm_pmu *pmu = &v->vcpu->arch.pmu;
	struct hvpmu_passthrough *d = &to_arch_vpmu(v)->passthrough;

	if (!d->kvm_has_v_lbr)
		*get_vmcb_field(v, VMCB_EXTENSIONS) &= ~VMCB_EXTENSIONS_V_LBR;
	*get_vmcb_field(v, VMCB_LBR_CONTROL) = 0;
	d->vmcb->control.clean &= ~VMCB_CLEAN_LBR;
	d->vmcb->save.dbgctl &= ~DEBUGCTL_FREEZE_LBRS_ON_PMI;
	if (has_hardware_freeze(v)) {
		*status &= ~PMU_STATUS_LBR_FROZEN;
		*status |= pmu->global_status & PMU_STATUS_LBR_FROZEN;
		pmu->global_status &= ~PMU_STATUS_LBR_FROZEN;
	}
	return true;
}

static bool exited_for_interrupt(struct hvpmu_vcpu *v)
{
	return to_arch_vpmu(v)->passthrough.vmcb->control.exit_code ==
	       SVM_EXIT_INTR;
}

/* The map has two bits for each MSR. */
static void set_intercepts(struct hvpmu_vcpu *v, u32 first_msr, unsigned int nr,
			   bool should_intercept)
{
	unsigned int bit = hvpmu_svm_ops.get_msr_bit(first_msr, false);

	if (should_intercept)
		bitmap_set(to_arch_vpmu(v)->passthrough.msr_bitmap, bit,
			   2 * nr);
	else
		bitmap_clear(to_arch_vpmu(v)->passthrough.msr_bitmap, bit,
			     2 * nr);
}

static void set_read_intercept(struct hvpmu_vcpu *v, u32 msr,
			       bool should_intercept)
{
	__assign_bit(hvpmu_svm_ops.get_msr_bit(msr, false),
		     to_arch_vpmu(v)->passthrough.msr_bitmap, should_intercept);
}

static void disable_intercepts(struct hvpmu_vcpu *v)
{
	set_read_intercept(v, IA32_DEBUGCTL,
			   to_arch_vpmu(v)->passthrough.vmcb->save.dbgctl !=
				   to_vpmu(v)->debugctl);
	set_read_intercept(v, AMD_DBG_EXTN_CFG, should_mask_enable_bit(v));
	set_intercepts(v, LBRV2_SELECT, 1, false);
	set_intercepts(v, LBRV2_FROM, 2 * VMCB_LBR_DEPTH, false);
}

static void enable_intercepts(struct hvpmu_vcpu *v)
{
	set_read_intercept(v, IA32_DEBUGCTL, true);
	set_read_intercept(v, AMD_DBG_EXTN_CFG, true);
	set_intercepts(v, LBRV2_SELECT, 1, true);
	set_intercepts(v, LBRV2_FROM, 2 * VMCB_LBR_DEPTH, true);
	to_vpmu(v)->lbr_select = *get_vmcb_field(v, VMCB_LBR_SELECT) &
				 LBRV2_SELECT_ALL;
}

const struct hvpmu_passthrough_ops hvpmu_svm_passthrough_ops = {
	.model_id = HVPMU_FACE_AMD_LBR_V2,
	.probe = probe_support,
	.locate_controls = locate_controls,
	.get_injected_event = get_injected_event,
	.load = load_records,
	.save = save_records,
	.is_record = is_record,
	.start = start_recording,
	.stop = stop_recording,
	.exited_for_interrupt = exited_for_interrupt,
	.disable_intercepts = disable_intercepts,
	.enable_intercepts = enable_intercepts,
};
