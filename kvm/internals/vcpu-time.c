// SPDX-License-Identifier: GPL-2.0
/* A vCPU's run time and busy time. Its run time is the time that it is loaded, less halt polling. */
#include "kvm/internals/vcpu-time.h"

static u64 get_polled_ns(const struct kvm_vcpu *vcpu)
{
	return vcpu->stat.generic.halt_poll_success_ns +
	       vcpu->stat.generic.halt_poll_fail_ns;
}

void hvpmu_vcpu_time_init(struct hvpmu_vcpu_time *time,
			  const struct kvm_vcpu *vcpu)
{
	time->initial_halt_poll_ns = get_polled_ns(vcpu);
}

void hvpmu_vcpu_time_start(struct hvpmu_vcpu_time *time)
{
	time->load_time_ns = ktime_get_ns();
	time->is_loaded = true;
}

void hvpmu_vcpu_time_stop(struct hvpmu_vcpu_time *time)
{
	time->loaded_ns += ktime_get_ns() - time->load_time_ns;
	time->is_loaded = false;
}

/*
 * KVM counts polling time only when the halt is over, so run time can step back. The
 * sampler waits for it to catch up.
 */
struct hvpmu_time hvpmu_vcpu_time_read(const struct hvpmu_vcpu_time *time,
				       const struct kvm_vcpu *vcpu)
{
	u64 polled_ns = get_polled_ns(vcpu) - time->initial_halt_poll_ns;
	u64 now = ktime_get_ns();
	u64 loaded_ns = time->loaded_ns;

	if (time->is_loaded)
		loaded_ns += now - time->load_time_ns;
	return (struct hvpmu_time){
		.run_ns = loaded_ns - min(loaded_ns, polled_ns),
		.busy_ns = now - current->sched_info.run_delay - polled_ns -
			   vcpu->stat.generic.halt_wait_ns,
	};
}
