// SPDX-License-Identifier: GPL-2.0
/*
 * The timer that wakes the sampler at wake_time_ns. It is pinned to the CPU on which the
 * vCPU is loaded, so its interrupt also makes the guest exit.
 */
#include "kvm/vcpu.h"

#define TIMER_MODE HRTIMER_MODE_REL_PINNED_HARD

static void request_wake(struct hvpmu_vcpu *v)
{
	to_arch_vpmu(v)->wake_requested = true;
	hvpmu_arch_request_hook(v->vcpu);
}

static enum hrtimer_restart handle_timer_expiry(struct hrtimer *timer)
{
	request_wake(
		&container_of(timer, struct hvpmu_vpmu_vcpu, arch.timer)->base);
	return HRTIMER_NORESTART;
}

void hvpmu_timer_init(struct hvpmu_vcpu *v)
{
	hrtimer_setup(&to_arch_vpmu(v)->timer, handle_timer_expiry,
		      CLOCK_MONOTONIC, TIMER_MODE);
}

void hvpmu_timer_destroy(struct hvpmu_vcpu *v)
{
	hrtimer_cancel(&to_arch_vpmu(v)->timer);
}

/* The timer is on this CPU and interrupts are off, so it is not running. */
void hvpmu_timer_stop(struct hvpmu_vcpu *v)
{
	hrtimer_try_to_cancel(&to_arch_vpmu(v)->timer);
}

/* Have hvpmu_handle_pmu_request() called when the sampler requests it. */
void hvpmu_timer_arm(struct hvpmu_vcpu *v, struct hvpmu_time t)
{
	struct hvpmu_arch_vpmu *arch = to_arch_vpmu(v);
	u64 wake_time_ns = to_sampler(v)->wake_time_ns;
	u64 delay_ns = wake_time_ns - min(wake_time_ns, t.run_ns);

	if (!v->time.is_loaded || (wake_time_ns == arch->timer_deadline_ns &&
				   hrtimer_is_queued(&arch->timer)))
		return;
	arch->timer_deadline_ns = wake_time_ns;
	if (wake_time_ns == HVPMU_NO_DEADLINE) {
		hrtimer_try_to_cancel(&arch->timer);
	} else if (!delay_ns) {
		request_wake(v);
	} else {
		hvpmu_increment_stat(v, HVPMU_STAT_TIMERS);
		hrtimer_start(&arch->timer, delay_ns, TIMER_MODE);
	}
}
