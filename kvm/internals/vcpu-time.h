/* SPDX-License-Identifier: GPL-2.0 */
/* Keeping a vCPU's run time and busy time, which struct hvpmu_time describes. */
#ifndef HVPMU_VCPU_TIME_H
#define HVPMU_VCPU_TIME_H

#include <linux/kvm_host.h>

#include "shared/sampler.h"

struct hvpmu_vcpu_time {
	u64 load_time_ns;
	u64 loaded_ns; /* the total, up to the last put */
	u64 initial_halt_poll_ns; /* KVM's halt polling time, at the attach */
	bool is_loaded; /* the vCPU is between a load and a put */
};

void hvpmu_vcpu_time_init(struct hvpmu_vcpu_time *time,
			  const struct kvm_vcpu *vcpu);
void hvpmu_vcpu_time_start(struct hvpmu_vcpu_time *time);
void hvpmu_vcpu_time_stop(struct hvpmu_vcpu_time *time);
struct hvpmu_time hvpmu_vcpu_time_read(const struct hvpmu_vcpu_time *time,
				       const struct kvm_vcpu *vcpu);

#endif
