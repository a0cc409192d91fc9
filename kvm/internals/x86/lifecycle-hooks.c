// SPDX-License-Identifier: GPL-2.0
/* An x86 vCPU from attach to release: load, put, reset, saving, and its ioctls. */
#include <linux/uaccess.h>

#include "kvm/internals/x86/hook-handlers.h"
#include "shared/sampler-timing.h"
#include "shared/state.h"

void hvpmu_arch_attach(struct hvpmu_vcpu *v)
{
	hvpmu_sample_attach(v);
	if (!hvpmu_has_vpmu(v))
		return;
	to_arch_vpmu(v)->is_mediated = kvm_has_mediated_pmu(v->vcpu->kvm);
	if (to_arch_vpmu(v)->is_mediated)
		v->entry_hooks = HVPMU_ENTRY_ALWAYS;
	hvpmu_guest_sampler_init(v, v->vcpu->arch.virtual_tsc_khz);
	to_vpmu(v)->pebs_ops = &hvpmu_kvm_pebs_ops;
	hvpmu_timer_init(v);
}

void hvpmu_arch_prepare(struct hvpmu_vcpu *v)
{
	hvpmu_pebs_fault_in_page(v);
	hvpmu_sample_prepare(v);
}

void hvpmu_arch_release(struct hvpmu_vcpu *v)
{
	if (hvpmu_has_vpmu(v))
		hvpmu_timer_destroy(v);
	hvpmu_sample_release(v);
}

static void load_vpmu(struct hvpmu_vcpu *v)
{
	struct hvpmu_sampler *s = to_sampler(v);
	struct hvpmu_time t;

	if (hvpmu_get_vendor_ops()->load)
		hvpmu_get_vendor_ops()->load(v);
	/* Fast path: no timer, VMM request or LBR filter is active. */
	if (s->wake_time_ns == HVPMU_NO_DEADLINE && !v->requests.exit_to_vmm &&
	    !to_arch_vpmu(v)->set_by_vmm &&
	    !hvpmu_is_profiled(&v->host_profile) &&
	    !s->vpmu.ops->get_filter(&s->vpmu))
		return;
	t = hvpmu_vcpu_time_read(&v->time, v->vcpu);
	hvpmu_sampler_resume(s, t);
	hvpmu_sync_records_off(v, t);
	hvpmu_sync_to_kvm(v, t);
}

void hvpmu_arch_load(struct hvpmu_vcpu *v)
{
	WRITE_ONCE(v->arch.load_count, (v->arch.load_count + 1) | 1);
	hvpmu_sample_load(v);
	if (hvpmu_has_vpmu(v))
		load_vpmu(v);
	else
		hvpmu_sample_update(v);
}

void hvpmu_arch_put(struct hvpmu_vcpu *v)
{
	if (hvpmu_has_vpmu(v))
		hvpmu_timer_stop(v);
	hvpmu_sample_put(v);
	/* Pairs with hvpmu_activity_read(): the guest's stores come before this. */
	smp_store_release(&v->arch.load_count, (v->arch.load_count | 1) + 1);
}

/* The VMM resets or sets KVM's counters too. An INIT leaves them as they are. */
static void reset_vpmu(struct hvpmu_vcpu *v, struct hvpmu_time t, bool by_vmm)
{
	struct hvpmu_counters *counters = &to_vpmu(v)->counters;
	u64 disabled_mask = counters->kvm_disabled_mask;

	to_arch_vpmu(v)->nested_run_count = v->vcpu->stat.nested_run;
	hvpmu_sample_reset(v, t);
	if (by_vmm) {
		/* Mark all status bits as set, so that the write-back clears them in KVM. */
		to_arch_vpmu(v)->status = counters->present_mask;
		to_arch_vpmu(v)->set_by_vmm =
			hvpmu_counters_are_in_kvm(counters);
		to_arch_vpmu(v)->pmi_has_sample = false;
		kvm_clear_request(KVM_REQ_PMI, v->vcpu);
	} else if (!to_arch_vpmu(v)->set_by_vmm) {
		counters->kvm_disabled_mask = disabled_mask;
		hvpmu_kvm_counters_read(v);
	}
	hvpmu_sync_to_kvm(v, t);
}

void hvpmu_arch_reset(struct hvpmu_vcpu *v, bool by_vmm)
{
	struct hvpmu_time t = hvpmu_vcpu_time_read(&v->time, v->vcpu);

	v->arch.eoi_count = 0;
	if (hvpmu_has_vpmu(v)) {
		reset_vpmu(v, t, by_vmm);
		return;
	}
	hvpmu_sample_reset(v, t);
	hvpmu_sample_update(v);
}

void hvpmu_arch_save(struct hvpmu_vcpu *v, struct hvpmu_vpmu_state *state)
{
	const struct hvpmu_counters *counters = &to_vpmu(v)->counters;
	const struct hvpmu_counter *c;

	hvpmu_sync_nested_exit(v);
	if (!to_arch_vpmu(v)->set_by_vmm)
		hvpmu_kvm_counters_read(v);
	hvpmu_sampler_advance_time(to_sampler(v),
				   hvpmu_vcpu_time_read(&v->time, v->vcpu));
	hvpmu_state_save(to_sampler(v), state);
	/* KVM does not save a PMI that it has yet to deliver, so the vPMU does. */
	if (!kvm_test_request(KVM_REQ_PMI, v->vcpu))
		return;
	for_each_counter(c, counters)
		if (c->is_pmi_enabled)
			state->pending |= state->status & c->bit;
	if (v->settings.pebs == HVPMU_PEBS_EMULATED)
		state->pending |= state->status & HVPMU_STATUS_PEBS_OVERFLOW;
}

static long set_breakpoints(struct hvpmu_vcpu *v, void __user *argument)
{
	struct hvpmu_breakpoints requested_breakpoints;

	if (copy_from_user(&requested_breakpoints, argument,
			   sizeof(requested_breakpoints)))
		return -EFAULT;
	if (memchr_inv(requested_breakpoints.reserved, 0,
		       sizeof(requested_breakpoints.reserved)))
		return -EINVAL;
	/* First, so that a fault here leaves the breakpoints as they were. */
	hvpmu_guest_get_debug_registers(v->vcpu, &requested_breakpoints);
	if (copy_to_user(argument, &requested_breakpoints,
			 sizeof(requested_breakpoints)))
		return -EFAULT;
	return hvpmu_set_breakpoints(v->vcpu, &requested_breakpoints);
}

static long protect_code(struct hvpmu_vcpu *v,
			 struct hvpmu_code_pages __user *argument)
{
	struct hvpmu_code_pages pages;

	if (copy_from_user(&pages, argument, sizeof(pages)))
		return -EFAULT;
	if (pages.nr > ARRAY_SIZE(pages.gpa) || pages.reserved)
		return -EINVAL;
	return put_user(hvpmu_protect_code(v->vcpu->kvm, &pages),
			&argument->generation);
}

static long apply_estimate(struct hvpmu_vcpu *v, unsigned long density)
{
	if (density > HVPMU_ESTIMATE_CYCLES)
		return -EINVAL;
	hvpmu_sampler_apply_estimate(to_sampler(v),
				     hvpmu_vcpu_time_read(&v->time, v->vcpu),
				     density);
	return 0;
}

long hvpmu_arch_ioctl(struct hvpmu_vcpu *v, unsigned int command,
		      void __user *argument)
{
	switch (command) {
	case HVPMU_GET_ACTIVITY:
		return put_user(hvpmu_activity_read(v), (u64 __user *)argument);
	case HVPMU_PROTECT_CODE:
		return protect_code(v, argument);
	case HVPMU_ESTIMATE:
		return apply_estimate(v, (unsigned long)argument);
	case HVPMU_SET_BREAKPOINTS:
		return set_breakpoints(v, argument);
	}
	return -ENOTTY;
}
