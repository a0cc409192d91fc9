/* SPDX-License-Identifier: GPL-2.0 */
/* The guest's samples: what joins a vPMU's sampler to the recorders and the tracepoints. */
#ifndef HVPMU_GUEST_SAMPLER_H
#define HVPMU_GUEST_SAMPLER_H

#include "kvm/vcpu.h"

/* @khz is the rate of timer-based counters, or 0 if there can be none. */
void hvpmu_guest_sampler_init(struct hvpmu_vcpu *v, u32 khz);

/* These need vcpu->mutex, and interrupts off. */

/* As hvpmu_sampler_collect_branches(). */
bool hvpmu_guest_collect_branches(struct hvpmu_vcpu *v, u32 plm);

/* The guest has enabled recording, with @filter. */
void hvpmu_guest_enable_recording(struct hvpmu_vcpu *v, struct hvpmu_time t,
				  u32 filter);

#endif
