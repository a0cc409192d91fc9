// SPDX-License-Identifier: GPL-2.0
/* The hooks on x86's KVM. Each unpacks its function's arguments for a handler. */
#include <asm/apicdef.h>

#include "kvm/internals/x86/hook-handlers.h"
#include "kvm/recorders/x86/passthrough.h"

/* KVM can emulate these pseudo-counters of VMware's. */
#define VMWARE_PMC_FIRST 0x10000
#define VMWARE_PMC_LAST 0x10002

/*
 * The two MSR hooks do not redirect, so they can stay in beside a livepatch. When
 * the vPMU has dealt with an access, KVM's function still runs. So the hook swaps in
 * one of these registers, for which it succeeds or faults as requested, with no effect.
 */
#define MSR_FAST_READ MSR_IA32_SYSENTER_CS
#define MSR_IGNORES_WRITES MSR_IA32_UCODE_WRITE
#define MSR_WRITE_ONLY (APIC_BASE_MSR + (APIC_EOI >> 4))
#define MSR_READ_ONLY (APIC_BASE_MSR + (APIC_ID >> 4))

/*
 * A dummy argument for KVM's read, so that it does not overwrite the vPMU's value. It
 * is not in the hvpmu_vcpu, which may be freed while KVM still has the pointer.
 */
static DEFINE_PER_CPU(struct msr_data,
		      unused_read) = { .index = MSR_FAST_READ };

/* Only the guest's accesses reach the vPMU. The VMM's go to KVM as ever. */
static enum hvpmu_access on_get_msr(struct hvpmu_vcpu *v,
				    struct ftrace_regs *fregs)
{
	struct msr_data *msr = (void *)ftrace_regs_get_argument(fregs, 1);
	enum hvpmu_access result;

	if (msr->host_initiated || !hvpmu_has_vpmu(v))
		return HVPMU_ACCESS_PASS;
	result = hvpmu_handle_rdmsr(v, msr->index, &msr->data);
	if (result == HVPMU_ACCESS_DONE)
		arch_ftrace_regs(fregs)->regs.si =
			(unsigned long)this_cpu_ptr(&unused_read);
	else if (result == HVPMU_ACCESS_FAULT)
		msr->index = MSR_WRITE_ONLY;
	return HVPMU_ACCESS_PASS;
}

static enum hvpmu_access on_set_msr(struct hvpmu_vcpu *v,
				    struct ftrace_regs *fregs)
{
	struct msr_data *msr = (void *)ftrace_regs_get_argument(fregs, 1);
	enum hvpmu_access result;

	if (msr->host_initiated || !hvpmu_has_vpmu(v))
		return HVPMU_ACCESS_PASS;
	result = hvpmu_handle_wrmsr(v, msr->index, &msr->data);
	if (result == HVPMU_ACCESS_DONE)
		msr->index = MSR_IGNORES_WRITES;
	else if (result == HVPMU_ACCESS_FAULT)
		msr->index = MSR_READ_ONLY;
	return HVPMU_ACCESS_PASS;
}

static enum hvpmu_access on_rdpmc(struct hvpmu_vcpu *v,
				  struct ftrace_regs *fregs)
{
	u32 selector = ftrace_regs_get_argument(fregs, 1);
	u64 *value = (void *)ftrace_regs_get_argument(fregs, 2);

	if (!hvpmu_has_vpmu(v) ||
	    (selector >= VMWARE_PMC_FIRST && selector <= VMWARE_PMC_LAST))
		return HVPMU_ACCESS_PASS;
	if (!hvpmu_guest_may_rdpmc(v->vcpu))
		return hvpmu_counters_are_in_kvm(&to_vpmu(v)->counters) ?
			       HVPMU_ACCESS_PASS :
			       HVPMU_ACCESS_FAULT;
	return hvpmu_handle_rdpmc(v, selector, value);
}

static enum hvpmu_access on_pmu_request(struct hvpmu_vcpu *v,
					struct ftrace_regs *fregs)
{
	if (hvpmu_has_vpmu(v)) {
		hvpmu_handle_pmu_request(v);
		hvpmu_kvm_counters_pause(v);
	} else if (hvpmu_sample_poll(v)) {
		hvpmu_sample_update(v);
	}
	return HVPMU_ACCESS_PASS;
}

static enum hvpmu_access on_reset(struct hvpmu_vcpu *v,
				  struct ftrace_regs *fregs)
{
	hvpmu_arch_reset(v, false);
	return HVPMU_ACCESS_PASS;
}

/*
 * While a software trace has the debug registers, KVM only stores the guest's DR7. If that arms
 * a breakpoint, leave KVM_RUN: the software recorder then ends the software trace before the
 * next entry.
 */
static enum hvpmu_access on_set_dr7(struct hvpmu_vcpu *v,
				    struct ftrace_regs *fregs)
{
	if (v->vcpu->guest_debug && hvpmu_guest_has_breakpoints(v->vcpu)) {
		v->requests.exit_to_vmm = true;
		hvpmu_sample_update(v);
	}
	return HVPMU_ACCESS_PASS;
}

static enum hvpmu_access on_pmi(struct hvpmu_vcpu *v, struct ftrace_regs *fregs)
{
	return hvpmu_has_vpmu(v) ? hvpmu_handle_pmi(v) : HVPMU_ACCESS_PASS;
}

/* KVM's fast path can enter the guest again, and so come here, with no on_exit(). */
static enum hvpmu_access on_entry(struct hvpmu_vcpu *v,
				  struct ftrace_regs *fregs)
{
	if (v->hardware.is_running && hvpmu_branch_hw->on_vm_entry &&
	    !hvpmu_guest_is_nested(v->vcpu))
		hvpmu_branch_hw->on_vm_entry();
	if (!hvpmu_has_vpmu(v))
		return HVPMU_ACCESS_PASS;
	hvpmu_passthrough_enter(v);
	if (to_arch_vpmu(v)->is_mediated)
		hvpmu_mediated_enter(v);
	return HVPMU_ACCESS_PASS;
}

/*
 * This undoes on_entry(), with interrupts still off. It runs for every vCPU, since one
 * may have been detached while in the guest. The exit hook cannot be gone by then: it is
 * removed after the entry hook, whose removal waits for every CPU to take an IPI.
 */
static void on_exit(struct kvm_vcpu *vcpu)
{
	if (hvpmu_branch_hw && hvpmu_branch_hw->on_vm_exit)
		hvpmu_branch_hw->on_vm_exit();
	hvpmu_passthrough_exit();
	if (kvm_has_mediated_pmu(vcpu->kvm) && hvpmu_mediated_exit(vcpu)) {
		struct hvpmu_vcpu *v = hvpmu_find_vcpu(vcpu);

		if (v && hvpmu_has_vpmu(v))
			hvpmu_handle_pebs_ack(v);
	}
}

/* clang-format off */
/* The irq_work's function has kvm_pmu_deliver_pmi() inlined. */
#ifdef HVPMU_KVM_HAS_PMI_IRQ_WORK
#define PMI_IRQ_WORK_HOOK							\
	{ "kvm_pmi_trigger_fn", HVPMU_HOOKS_PMI, on_pmi,			\
	  .vcpu_offset = offsetof(struct kvm_vcpu, arch.pmu.irq_work) },
#else
#define PMI_IRQ_WORK_HOOK
#endif

#define HOOKS(vendor, entry) {							\
	{ "kvm_vcpu_reset", HVPMU_HOOKS_ATTACHED, on_reset },			\
	{ "kvm_pmu_handle_event", HVPMU_HOOKS_ATTACHED, on_pmu_request },	\
	{ "kvm_pmu_rdpmc", HVPMU_HOOKS_RDPMC, on_rdpmc },			\
	{ "kvm_pmu_deliver_pmi", HVPMU_HOOKS_PMI, on_pmi },			\
	PMI_IRQ_WORK_HOOK							\
	{ vendor "_get_msr", HVPMU_HOOKS_ATTACHED, on_get_msr },		\
	{ vendor "_set_msr", HVPMU_HOOKS_ATTACHED, on_set_msr },		\
	{ vendor "_set_dr7", HVPMU_HOOKS_ATTACHED, on_set_dr7 },		\
	{ vendor "_handle_exit_irqoff", HVPMU_HOOKS_ENTRY_EXIT, NULL, on_exit },\
	{ entry, HVPMU_HOOKS_ENTRY_EXIT, on_entry },				\
	{},									\
}
/* clang-format on */

/* svm_vcpu_run() switches DEBUGCTL or not, by the bit for LBR virtualization. */
static struct hvpmu_hook svm_hooks[] = HOOKS("svm", "svm_vcpu_run");
/* vmx_vcpu_run() may rewrite the entry and exit controls. This is its last call. */
static struct hvpmu_hook vmx_hooks[] = HOOKS("vmx", "kvm_wait_lapic_expire");

struct hvpmu_hook *hvpmu_arch_get_hooks(void)
{
	return boot_cpu_has(X86_FEATURE_VMX) ? vmx_hooks : svm_hooks;
}

int hvpmu_arch_prepare_hooks(void)
{
	return hvpmu_resolve_kvm_calls();
}
