// SPDX-License-Identifier: GPL-2.0
/*
 * Where a sample begins on x86, and where its PMI is raised.
 *
 * KVM calls kvm_pmu_handle_event() before an entry when one of its counters has
 * overflowed, or when hvpmu's timer has asked for it. Right afterwards it delivers
 * the PMI if KVM_REQ_PMI is set. So the hook clears that request, runs the sampler,
 * and sets it again unless a recorder needs the PMI to be deferred.
 *
 * LBR passthrough never defers a PMI. With KVM's counters its request is then left alone,
 * and the sample begins and ends in the hook on kvm_pmu_deliver_pmi().
 *
 * That hook also catches a PMI that has bypassed the first: see hvpmu_handle_pmi().
 *
 * KVM requests no PMI for a precise counter, except with the mediated PMU. Its overflow
 * is found in KVM's status, and its sample always begins in kvm_pmu_handle_event().
 */
#include "kvm/internals/x86/hook-handlers.h"
#include "shared/x86/registers.h"

/* Carry out what the sampler has asked for. Returns whether to raise the PMI now. */
static bool run_sampler_action(struct hvpmu_vcpu *v, enum hvpmu_action action,
			       u32 plm)
{
	enum hvpmu_drop drop;

	if (action != HVPMU_DO_COLLECT)
		return action == HVPMU_DO_PMI;
	drop = hvpmu_check_guest_mode(v->vcpu);
	return drop == HVPMU_DROP_NONE ?
		       hvpmu_guest_collect_branches(v, plm) :
		       hvpmu_sampler_skip_records(to_sampler(v), drop);
}

/*
 * Returns true if the handler has timed out because its PMI hit a masked LVTPC. Some
 * drivers start the counters before they unmask that. With a fixed period, no other
 * PMI would ever come.
 */
static bool pmi_was_lost(struct hvpmu_vcpu *v)
{
	return to_sampler(v)->phase == HVPMU_COUNTING &&
	       !to_arch_vpmu(v)->is_pmi_reissued &&
	       hvpmu_counters_expect_pmi(&to_vpmu(v)->counters) &&
	       to_arch_vpmu(v)->nmi_count == hvpmu_guest_get_nmi_count(v->vcpu);
}

/* The new PMI has no records, unless the LBR has kept a call stack up to date. */
static void replace_lost_pmi(struct hvpmu_vcpu *v, struct hvpmu_time t, u32 plm)
{
	hvpmu_sampler_count_drop(to_sampler(v), HVPMU_DROP_TIMEOUT);
	to_arch_vpmu(v)->is_pmi_reissued = true;
	if (v->hardware.is_running &&
	    (v->hardware.requested_filter & HVPMU_FILTER_CALL_STACK) &&
	    hvpmu_sampler_begin_sample(to_sampler(v), t))
		hvpmu_guest_collect_branches(v, plm);
}

/*
 * The counters whose overflow the guest cannot have noticed: those that were not in its
 * status at the last sync. So call this before hvpmu_sync_from_kvm().
 *
 * The host's NMI comes late, so if the guest read a counter at its last exit, assume
 * that it saw the wrap. With the mediated PMU it can read one at any time.
 */
static u64 get_unobserved_overflows(const struct hvpmu_vcpu *v)
{
	if (to_arch_vpmu(v)->is_mediated ||
	    v->vcpu->stat.exits - to_arch_vpmu(v)->exit_count_at_read <= 1)
		return 0;
	return ~to_arch_vpmu(v)->status;
}

static void take_passthrough_sample(struct hvpmu_vcpu *v)
{
	struct hvpmu_sampler *s = to_sampler(v);
	struct hvpmu_counters *counters = &s->vpmu.counters;
	struct hvpmu_time t;
	u64 frozen_bit = 0;

	t = hvpmu_sync_from_kvm(v);
	/* Here AMD's processor has frozen the records itself, at this very overflow. */
	if (to_arch_vpmu(v)->is_mediated)
		frozen_bit = counters->status & PMU_STATUS_LBR_FROZEN;
	counters->status &= ~frozen_bit;
	hvpmu_counters_mark_pending(counters, counters->present_mask, 0);
	if (hvpmu_sampler_begin_sample(s, t))
		run_sampler_action(v, HVPMU_DO_COLLECT,
				   hvpmu_guest_get_plm(v->vcpu));
	counters->status |= frozen_bit;
	hvpmu_sync_to_kvm(v, t);
}

/* Have KVM try the PMI again, after the hook on kvm_pmu_handle_event(). */
static enum hvpmu_access requeue_pmi(struct kvm_vcpu *vcpu)
{
	kvm_make_request(KVM_REQ_PMI, vcpu);
	kvm_make_request(KVM_REQ_PMU, vcpu);
	return HVPMU_ACCESS_DONE;
}

/*
 * A PMI bypasses kvm_pmu_handle_event()'s hook if its counter overflows after that has
 * run, as when KVM counts an instruction that it has emulated. And if the host's NMI
 * follows an exit that had another cause, Linux 6.1 delivers the PMI from an irq_work.
 * That runs without vcpu->mutex: in an interrupt, or on PREEMPT_RT in a kernel thread.
 * If that exit was for HLT, the PMI then comes when the vCPU wakes, at the same address.
 */
enum hvpmu_access hvpmu_handle_pmi(struct hvpmu_vcpu *v)
{
	struct hvpmu_sampler *s = to_sampler(v);
	bool is_recording = s->vpmu.ops->get_filter(&s->vpmu);

	if (!hvpmu_counters_are_in_kvm(&s->vpmu.counters) || hvpmu_is_off())
		return HVPMU_ACCESS_PASS;
	if (!in_task() || (current->flags & PF_KTHREAD))
		return is_recording ? requeue_pmi(v->vcpu) : HVPMU_ACCESS_PASS;
	if (to_arch_vpmu(v)->pmi_has_sample) {
		to_arch_vpmu(v)->pmi_has_sample = false;
	} else if (hvpmu_is_passthrough_active(s)) {
		if (s->phase == HVPMU_COUNTING)
			take_passthrough_sample(v);
	} else if (is_recording) {
		return requeue_pmi(v->vcpu);
	}
	return HVPMU_ACCESS_PASS;
}

void hvpmu_handle_pebs_ack(struct hvpmu_vcpu *v)
{
	struct hvpmu_time t = hvpmu_sync_from_kvm(v);

	hvpmu_sampler_acknowledge_pmi(to_sampler(v), t,
				      HVPMU_STATUS_PEBS_OVERFLOW);
	hvpmu_sync_to_kvm(v, t);
}

/* Whether the guest expects an ordinary PMI for any of these. */
static bool has_interrupting_overflow(const struct hvpmu_counters *counters,
				      u64 overflow_mask)
{
	const struct hvpmu_counter *c;

	for_each_counter(c, counters)
		if ((overflow_mask & ~counters->pebs_counters & c->bit) &&
		    c->plm_mask && c->is_pmi_enabled)
			return true;
	return false;
}

void hvpmu_handle_pmu_request(struct hvpmu_vcpu *v)
{
	struct hvpmu_sampler *s = to_sampler(v);
	bool has_pebs_overflow = hvpmu_kvm_get_pebs_overflows(v);
	bool has_overflowed =
		hvpmu_counters_are_in_kvm(&s->vpmu.counters) &&
		(!hvpmu_is_passthrough_active(s) || has_pebs_overflow) &&
		kvm_check_request(KVM_REQ_PMI, v->vcpu);
	bool was_in_handler = s->phase == HVPMU_IN_HANDLER;
	u64 unobserved_mask = get_unobserved_overflows(v);
	struct hvpmu_time t;
	bool pmi = false;
	u32 plm;

	to_arch_vpmu(v)->wake_requested |= hvpmu_sample_poll(v);
	if (!has_overflowed && !has_pebs_overflow &&
	    !to_arch_vpmu(v)->wake_requested)
		return;
	to_arch_vpmu(v)->wake_requested = false;
	to_arch_vpmu(v)->pmi_has_sample &= !has_overflowed;
	t = hvpmu_sync_from_kvm(v);
	plm = hvpmu_guest_get_plm(v->vcpu);
	if (has_pebs_overflow) {
		hvpmu_sampler_handle_assisted_overflow(s, t, unobserved_mask);
		/* A mediated counter's PMI is only hvpmu's way to learn of the overflow. */
		has_overflowed &= has_interrupting_overflow(
			&s->vpmu.counters, s->vpmu.counters.status);
	}
	if (has_overflowed)
		pmi = run_sampler_action(
			v, hvpmu_sampler_handle_overflow(s, t, unobserved_mask),
			plm);
	pmi |= run_sampler_action(v, hvpmu_sampler_wake(s, t, plm), plm);
	if (pmi) {
		to_arch_vpmu(v)->is_pmi_reissued = false;
	} else if (was_in_handler && pmi_was_lost(v)) {
		replace_lost_pmi(v, t, plm);
		pmi = true;
	}
	s->raise_pmi = pmi;
	hvpmu_sync_to_kvm(v, t);
}
