// SPDX-License-Identifier: GPL-2.0
/* An arm64 vCPU from attach to release: load, put, reset, saving, and its ioctls. */
#include <linux/uaccess.h>

#include "kvm/guest-sampler.h"
#include "kvm/internals/hooks.h"
#include "kvm/sample.h"
#include "shared/state.h"

/* The counters are always KVM's. */
void hvpmu_arch_attach(struct hvpmu_vcpu *v)
{
	hvpmu_sample_attach(v);
	if (hvpmu_has_vpmu(v))
		hvpmu_guest_sampler_init(v, 0);
}

void hvpmu_arch_prepare(struct hvpmu_vcpu *v)
{
	hvpmu_sample_prepare(v);
}

void hvpmu_arch_release(struct hvpmu_vcpu *v)
{
	hvpmu_sample_release(v);
}

void hvpmu_arch_load(struct hvpmu_vcpu *v)
{
	hvpmu_sample_load(v);
	hvpmu_sample_update(v);
}

void hvpmu_arch_put(struct hvpmu_vcpu *v)
{
	hvpmu_sample_put(v);
}

void hvpmu_arch_reset(struct hvpmu_vcpu *v, bool by_vmm)
{
	if (hvpmu_has_vpmu(v))
		to_arch_vpmu(v)->overflow_mask = 0;
	hvpmu_sample_reset(v, hvpmu_vcpu_time_read(&v->time, v->vcpu));
}

void hvpmu_arch_save(struct hvpmu_vcpu *v, struct hvpmu_vpmu_state *state)
{
	hvpmu_state_save(to_sampler(v), state);
}

long hvpmu_arch_ioctl(struct hvpmu_vcpu *v, unsigned int command,
		      void __user *argument)
{
	/* 0 is "cannot tell": interrupts reach the guest without KVM. */
	if (command == HVPMU_GET_ACTIVITY)
		return put_user(0, (u64 __user *)argument);
	return -ENOTTY;
}
