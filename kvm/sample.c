// SPDX-License-Identifier: GPL-2.0
/* A vCPU's events, passed on to its host profile and its recorders. It needs no vPMU. */
#include "kvm/sample.h"
#include "kvm/adjust.h"
#include "kvm/profile/profile.h"
#include "kvm/recorders/dispatch.h"

bool hvpmu_sample_poll(struct hvpmu_vcpu *v)
{
	bool is_notified = READ_ONCE(v->is_notified);

	if (unlikely(is_notified))
		hvpmu_apply_adjusted_settings(v);
	if (v->host_profile.has_timer_expired) {
		hvpmu_sample_update(v);
		hvpmu_profile_handle_timer(v);
		hvpmu_sample_update(v);
	}
	return is_notified;
}

void hvpmu_sample_update(struct hvpmu_vcpu *v)
{
	lockdep_assert_irqs_disabled();

	if (hvpmu_is_profiled(&v->host_profile))
		hvpmu_profile_update(v);
	hvpmu_call_recorders(update, v);
	/*
	 * KVM treats TIF_NOTIFY_SIGNAL as a signal, and leaves KVM_RUN before it
	 * enters the guest again. But no signal is delivered, so the VMM needs no
	 * handler. Any return to user space clears the flag; each load sets it
	 * again, until the VMM has called HVPMU_GET_WORK.
	 */
	if (v->requests.exit_to_vmm && v->time.is_loaded)
		set_thread_flag(TIF_NOTIFY_SIGNAL);
}

void hvpmu_sample_load(struct hvpmu_vcpu *v)
{
	if (unlikely(READ_ONCE(v->is_notified)))
		hvpmu_apply_adjusted_settings(v);
	hvpmu_increment_stat(v, HVPMU_STAT_SWITCHES);
	hvpmu_vcpu_time_start(&v->time);
	hvpmu_call_recorders(load, v);
}

void hvpmu_sample_put(struct hvpmu_vcpu *v)
{
	if (v->host_profile.id)
		hvpmu_profile_stop_timer(v);
	hvpmu_call_recorders(put, v);
	hvpmu_vcpu_time_stop(&v->time);
}

void hvpmu_sample_reset(struct hvpmu_vcpu *v, struct hvpmu_time t)
{
	if (hvpmu_has_vpmu(v))
		hvpmu_sampler_reset(to_sampler(v), t);
	hvpmu_profile_abort_sample(v, HVPMU_DROP_TASK_SWITCH);
	hvpmu_call_recorders(reset, v);
}

void hvpmu_sample_attach(struct hvpmu_vcpu *v)
{
	v->requests.budget = v->settings.budget;
	v->active_recorder = v->settings.recorder;
	v->is_paused = v->settings.paused;
	hvpmu_vcpu_time_init(&v->time, v->vcpu);
	hvpmu_profile_init_vcpu(v);
	v->passthrough_state = hvpmu_arch_get_passthrough_state();
	v->host_supports_passthrough = v->passthrough_state == HVPMU_DIRECT_YES;
	hvpmu_recorders_attach(v);
}

void hvpmu_sample_prepare(struct hvpmu_vcpu *v)
{
	hvpmu_call_recorders(prepare, v);
}

void hvpmu_sample_detach(struct hvpmu_vcpu *v)
{
	hvpmu_call_recorders(detach, v);
}

void hvpmu_sample_release(struct hvpmu_vcpu *v)
{
	hvpmu_profile_release_vcpu(v);
	hvpmu_call_recorders(release, v);
}
