// SPDX-License-Identifier: GPL-2.0
/*
 * LBR passthrough: the LBR records the guest in both privilege levels, and the guest reads it
 * without traps. See docs/dev/passthrough.md.
 *
 * The intercepts are lifted in the entry hook and put back in the exit hook, and
 * interrupts are off in between. Only KVM's entry code and its fast path run there.
 * The rest of KVM, host perf and other vCPUs find KVM's own controls and intercepts.
 * With the mediated PMU host perf can come before the exit hook; see on_eviction().
 *
 * The guest's records are in one of two locations, and it cannot tell which:
 *
 *                   entry: claim the LBR, and load all its entries
 *   in the vPMU   -------------------------------------------------->   in the LBR
 *   (reads trap)  <--------------------------------------------------   (is_in_hardware)
 *                   put, or a fallback to emulation: save them, and clear
 *
 * On AMD "in the LBR" means in the VMCB, from which each VMRUN loads them.
 *
 * hvpmu_is_passthrough_active() says that they are live: no branch that the guest requested has
 * been missed. Once it runs with recording on and without the LBR, they are discarded, and the
 * other recorders serve its samples until it has the LBR again.
 */
#include <asm/hypervisor.h>

#include "kvm/fault-injection.h"
#include "kvm/hardware/ownership.h"
#include "kvm/recorders/recorder.h"
#include "kvm/recorders/x86/passthrough.h"
#include "kvm/tracing/tracepoints.h"

/* LBR passthrough ends when the guest has not been seen recording for this long. */
#define IDLE_TIMEOUT HZ

static const struct hvpmu_passthrough_ops *ops __ro_after_init;

/* The vCPU for which this CPU's entry hook has work to undo. It owns the LBR. */
static DEFINE_PER_CPU(struct hvpmu_vcpu *, entered_vcpu);

static u32 get_guest_filter(const struct hvpmu_vcpu *v)
{
	return to_vpmu(v)->ops->get_filter(to_vpmu(v));
}

static unsigned int count_records(const struct hvpmu_vpmu *vpmu)
{
	unsigned int i, nr = 0;

	for (i = 0; i < vpmu->depth; i++)
		nr += ops->is_record(&vpmu->slot[i]);
	return nr;
}

static void load_records(struct hvpmu_vcpu *v)
{
	ops->load(v, to_vpmu(v)->slot);
	to_arch_vpmu(v)->passthrough.record_write_count =
		to_vpmu(v)->record_write_count;
}

static void clear_vpmu_records(struct hvpmu_vcpu *v, enum hvpmu_drop drop)
{
	hvpmu_sampler_count_drop(to_sampler(v), drop);
	hvpmu_vpmu_load_records(to_vpmu(v), NULL, 0);
}

static void copy_to_vpmu(struct hvpmu_vcpu *v, bool is_intact)
{
	if (!is_intact || !ops->save(v, to_vpmu(v)->slot))
		clear_vpmu_records(v, HVPMU_DROP_HOST);
}

static void on_eviction(struct hvpmu_vcpu *v, bool is_intact)
{
	/* With the mediated PMU, KVM restarts host perf's events before the exit hook. */
	hvpmu_passthrough_exit();
	if (to_arch_vpmu(v)->passthrough.is_in_hardware)
		copy_to_vpmu(v, is_intact);
	to_arch_vpmu(v)->passthrough.is_in_hardware = false;
	v->hardware.on_eviction = NULL;
}

static void release_lbr(struct hvpmu_vcpu *v)
{
	if (v->hardware.on_eviction)
		hvpmu_yield_if_in_use(v);
	if (v->hardware.on_eviction) {
		on_eviction(v, true);
		hvpmu_release_branch_hw(v);
	}
}

/*
 * HVPMU_DIRECT_YES, or why the guest must be emulated now. Whether host perf has the
 * LBR is checked only in the entry hook.
 */
static enum hvpmu_direct_state evaluate_passthrough_state(struct hvpmu_vcpu *v,
							  u32 filter)
{
	const struct hvpmu_vpmu *vpmu = to_vpmu(v);

	if (to_arch_vpmu(v)->passthrough.disable_reason)
		return to_arch_vpmu(v)->passthrough.disable_reason;
	if (v->entry_hooks == HVPMU_ENTRY_FAILED)
		return HVPMU_NO_DIRECT_KERNEL;
	if (vpmu->depth != hvpmu_branch_hw->depth)
		return HVPMU_NO_DIRECT_FACE;
	/*
	 * Linux saves a call stack without the empty record that ends it, so reads must trap:
	 * see vpmu-arch-lbr.c.
	 */
	if ((filter & HVPMU_FILTER_CALL_STACK) || vpmu->is_call_stack_paused)
		return HVPMU_NO_DIRECT_CALL_STACK;
	if (hvpmu_vcpu_is_off(v))
		return HVPMU_NO_DIRECT_OFF;
	if (!hvpmu_is_recorder_allowed(v, HVPMU_RECORDER_HARDWARE))
		return HVPMU_NO_DIRECT_FLAG;
	return hvpmu_vmm_filters_lbr(v) ? HVPMU_NO_DIRECT_FILTER :
					  HVPMU_DIRECT_YES;
}

/* The guest is about to run without the LBR, for this reason. */
static void fall_back_to_emulation(struct hvpmu_vcpu *v,
				   enum hvpmu_direct_state reason)
{
	u32 filter = get_guest_filter(v);

	release_lbr(v);
	if (!hvpmu_is_passthrough_active(to_sampler(v)) || !filter)
		return;
	hvpmu_set_passthrough_active(to_sampler(v), false);
	/*
	 * Empty the vPMU, unless it holds a call stack and records have never been switched
	 * off (generation 0). After a switch-off the guest may have restored a stale call
	 * stack, since its writes did not trap and their generation was not checked.
	 */
	if (!(filter & HVPMU_FILTER_CALL_STACK) || to_vpmu(v)->generation)
		clear_vpmu_records(v, reason == HVPMU_NO_DIRECT_HOST ?
					      HVPMU_DROP_HOST :
				      reason == HVPMU_NO_DIRECT_OFF ?
					      HVPMU_DROP_OFF :
					      HVPMU_DROP_NONE);
}

/* Hooks cannot install hooks, so that takes an exit to the VMM. */
static void update_entry_hooks(struct hvpmu_vcpu *v, bool in_use)
{
	if (in_use && v->entry_hooks == HVPMU_ENTRY_UNNEEDED) {
		v->entry_hooks = HVPMU_ENTRY_REQUESTED;
		v->requests.exit_to_vmm = true;
	}
	if (in_use)
		return;
	release_lbr(v);
	hvpmu_set_passthrough_active(to_sampler(v), false);
	if (v->entry_hooks == HVPMU_ENTRY_REQUESTED ||
	    v->entry_hooks == HVPMU_ENTRY_HOOKED)
		WRITE_ONCE(v->entry_hooks, HVPMU_ENTRY_UNNEEDED);
}

static void update_vcpu(struct hvpmu_vcpu *v)
{
	struct hvpmu_passthrough *d = &to_arch_vpmu(v)->passthrough;
	enum hvpmu_direct_state state;
	u32 filter = get_guest_filter(v);

	if (!filter && !d->in_use)
		return;
	if (d->is_in_hardware &&
	    d->record_write_count != to_vpmu(v)->record_write_count)
		load_records(v);
	state = evaluate_passthrough_state(v, filter);
	if (state != HVPMU_DIRECT_YES)
		fall_back_to_emulation(v, state);
	/*
	 * Do not store OFF or FLAG: the administrator can undo either while this code is not
	 * running, so HVPMU_NEXT_VCPU computes them. Do not replace HOST by YES: only the entry
	 * hook learns that host perf has given the LBR back, when it claims the LBR.
	 */
	if (state != HVPMU_NO_DIRECT_OFF && state != HVPMU_NO_DIRECT_FLAG &&
	    (state != HVPMU_DIRECT_YES ||
	     v->passthrough_state != HVPMU_NO_DIRECT_HOST))
		WRITE_ONCE(v->passthrough_state, state);

	if (filter && state == HVPMU_DIRECT_YES) {
		d->in_use = true;
		d->last_use_jiffies = jiffies;
	} else if (time_after(jiffies, d->last_use_jiffies + IDLE_TIMEOUT) ||
		   v->entry_hooks == HVPMU_ENTRY_FAILED) {
		d->in_use = false;
	}
	update_entry_hooks(v, d->in_use);
	v->hardware.reserved_for_passthrough = d->in_use &&
					       state == HVPMU_DIRECT_YES;
}

/* The vPMU has just been emptied. No branch is missed if the next entry gets the LBR. */
static void handle_recording_enabled(struct hvpmu_vcpu *v, struct hvpmu_time t,
				     u32 filter)
{
	update_vcpu(v);
	hvpmu_set_passthrough_active(to_sampler(v),
				     v->hardware.reserved_for_passthrough &&
					     v->passthrough_state ==
						     HVPMU_DIRECT_YES &&
					     !to_sampler(v)->is_partially_read);
}

/* On success the vCPU owns the LBR, whose records are not yet its own. */
static enum hvpmu_direct_state claim_lbr(struct hvpmu_vcpu *v)
{
	struct hvpmu_passthrough *d = &to_arch_vpmu(v)->passthrough;

	d->msr_bitmap = hvpmu_get_vendor_ops()->get_msr_bitmap(v->vcpu);
	if (!d->msr_bitmap || !ops->locate_controls(v)) {
		d->disable_reason = HVPMU_NO_DIRECT_KERNEL;
		return d->disable_reason;
	}
	if (!hvpmu_owns_branch_hw(v) && !hvpmu_claim_branch_hw(v))
		return HVPMU_NO_DIRECT_HOST;
	hvpmu_discard_records(v, HVPMU_DROP_NONE);
	v->hardware.on_eviction = on_eviction;
	return HVPMU_DIRECT_YES;
}

static void move_to_lbr(struct hvpmu_vcpu *v)
{
	if (!hvpmu_has_fault(NO_PASSTHROUGH_LOAD))
		load_records(v);
	to_arch_vpmu(v)->passthrough.is_in_hardware = true;
	hvpmu_increment_stat(v, HVPMU_STAT_RESTORES);
	if (trace_hvpmu_restore_enabled())
		trace_hvpmu_restore(HVPMU_TRACE_IDS(v),
				    count_records(to_vpmu(v)));
}

/* A vCPU must not switch to LBR passthrough during an emulated sample. */
static bool is_in_emulated_sample(const struct hvpmu_sampler *s)
{
	return !hvpmu_is_passthrough_active(s) &&
	       (s->phase != HVPMU_COUNTING || s->is_partially_read);
}

void hvpmu_passthrough_enter(struct hvpmu_vcpu *v)
{
	struct hvpmu_passthrough *d = &to_arch_vpmu(v)->passthrough;
	enum hvpmu_direct_state state;

	if (!d->in_use)
		return;
	if (this_cpu_read(entered_vcpu)) {
		if (ops->reenter)
			ops->reenter();
		return;
	}
	update_vcpu(v);
	if (!v->hardware.reserved_for_passthrough ||
	    !hvpmu_has_entry_hooks(v) || v->hardware.is_running ||
	    is_in_emulated_sample(to_sampler(v)))
		return;
	/* Do not record a nested guest, or SMM. The records are kept until it returns. */
	if (hvpmu_guest_is_nested(v->vcpu) || hvpmu_guest_is_in_smm(v->vcpu))
		return;

	if (hvpmu_owns_branch_hw(v))
		hvpmu_yield_if_in_use(v);
	state = d->is_in_hardware ? HVPMU_DIRECT_YES : claim_lbr(v);
	WRITE_ONCE(v->passthrough_state, state);
	if (state != HVPMU_DIRECT_YES) {
		fall_back_to_emulation(v, state);
		return;
	}

	if (!hvpmu_is_passthrough_active(to_sampler(v)) && get_guest_filter(v))
		clear_vpmu_records(v, HVPMU_DROP_NONE);
	hvpmu_set_passthrough_active(to_sampler(v), true);
	this_cpu_write(entered_vcpu, v);
	d->injected_event = ops->get_injected_event(v);
	if (hvpmu_needs_leak_check(v)) {
		if (d->is_in_hardware)
			copy_to_vpmu(v, true);
		d->is_in_hardware = false;
		hvpmu_begin_leak_check(v, ops);
		return;
	}
	if (!d->is_in_hardware)
		move_to_lbr(v);
	ops->start(v);
	if (d->check_state == HVPMU_CHECKED)
		ops->disable_intercepts(v);
}

/* A detach waits for its IPI, which needs interrupts on, so the vCPU is not yet freed. */
void hvpmu_passthrough_exit(void)
{
	struct hvpmu_vcpu *v = this_cpu_read(entered_vcpu);

	if (!v)
		return;
	this_cpu_write(entered_vcpu, NULL);
	if (to_arch_vpmu(v)->passthrough.is_checking) {
		if (!hvpmu_end_leak_check(v, ops))
			clear_vpmu_records(v, HVPMU_DROP_DEBUG);
		return;
	}
	if (to_arch_vpmu(v)->passthrough.check_state == HVPMU_CHECKED &&
	    !hvpmu_has_fault(NO_MSR_INTERCEPT))
		ops->enable_intercepts(v);
	if (!ops->stop(v)) {
		clear_vpmu_records(v, HVPMU_DROP_DEBUG);
		load_records(v);
	} else if (to_arch_vpmu(v)->passthrough.check_state == HVPMU_NO_LEAK) {
		hvpmu_check_progress(v, ops);
	}
}

/* The records stay where they are. The copy is for counting them, and for a PEBS record. */
static enum hvpmu_collect_status collect_branches(
	struct hvpmu_branch_request *request, u32 plm,
	struct hvpmu_branch_result *result)
{
	struct hvpmu_vcpu *v = request_to_vcpu(request);

	if (!hvpmu_is_passthrough_active(to_sampler(v)))
		return HVPMU_COLLECT_DECLINED;
	if (to_arch_vpmu(v)->passthrough.is_in_hardware)
		copy_to_vpmu(v, true);
	if (to_arch_vpmu(v)->passthrough.check_state == HVPMU_NO_LEAK)
		hvpmu_count_empty_sample(v, plm);
	hvpmu_increment_stat(v, HVPMU_STAT_DIRECT);
	result->nr_records = count_records(to_vpmu(v));
	result->drop = HVPMU_DROP_NONE;
	result->is_from_hardware = true;
	return HVPMU_COLLECT_DONE;
}

static void put_vcpu(struct hvpmu_vcpu *v)
{
	bool needs_save = to_arch_vpmu(v)->passthrough.is_in_hardware;

	if (!hvpmu_has_fault(NO_PASSTHROUGH_PUT))
		release_lbr(v);
	if (!needs_save)
		return;
	hvpmu_increment_stat(v, HVPMU_STAT_SAVES);
	if (trace_hvpmu_save_enabled())
		trace_hvpmu_save(HVPMU_TRACE_IDS(v), count_records(to_vpmu(v)));
}

static void reset_vcpu(struct hvpmu_vcpu *v)
{
	to_arch_vpmu(v)->passthrough.is_in_hardware = false;
	release_lbr(v);
}

static void do_nothing(struct irq_work *work)
{
}

static bool attach_vcpu(struct hvpmu_vcpu *v)
{
	const struct hvpmu_settings *settings = &v->settings;

	if (v->passthrough_state != HVPMU_DIRECT_YES)
		return false;
	if (settings->access == HVPMU_ACCESS_EMULATED)
		v->passthrough_state = HVPMU_NO_DIRECT_FLAG;
	else if (!hvpmu_has_vpmu(v) || settings->face != ops->model_id ||
		 settings->depth != hvpmu_branch_hw->depth)
		v->passthrough_state = HVPMU_NO_DIRECT_FACE;
	if (v->passthrough_state != HVPMU_DIRECT_YES)
		return false;
	to_arch_vpmu(v)->passthrough.forced_exit =
		IRQ_WORK_INIT_HARD(do_nothing);
	return true;
}

static void release_vcpu(struct hvpmu_vcpu *v)
{
	irq_work_sync(&to_arch_vpmu(v)->passthrough.forced_exit);
}

enum hvpmu_direct_state hvpmu_arch_get_passthrough_state(void)
{
	enum hvpmu_direct_state state;

	if (!hvpmu_branch_hw)
		return HVPMU_NO_DIRECT_UNIT;
	/* Under Hyper-V, KVM may have an enlightened VMCS and MSR bitmap, which are cached. */
	if (hypervisor_is_type(X86_HYPER_MS_HYPERV))
		return HVPMU_NO_DIRECT_HYPERV;
	state = ops->probe();
	return state == HVPMU_DIRECT_YES ? hvpmu_check_smi() : state;
}

static int __init init_recorder(void)
{
	ops = boot_cpu_has(X86_FEATURE_VMX) ? &hvpmu_vmx_passthrough_ops :
					      &hvpmu_svm_passthrough_ops;
	/* The check with an SMI is best made now, while the LBR is likely to be free. */
	hvpmu_arch_get_passthrough_state();
	return 0;
}

/* The hardware recorder serves the same vCPUs, and its detach() takes the LBR away. */
const struct hvpmu_recorder_ops hvpmu_passthrough_recorder __refconst = {
	.source = { "hardware", collect_branches },
	.init = init_recorder,
	.attach = attach_vcpu,
	.release = release_vcpu,
	.put = put_vcpu,
	.reset = reset_vcpu,
	.on_recording_enabled = handle_recording_enabled,
	.update = update_vcpu,
};
