/* SPDX-License-Identifier: GPL-2.0 */
/* A vCPU's events: what the hooks of every architecture call, with or without a vPMU. */
#ifndef HVPMU_SAMPLE_H
#define HVPMU_SAMPLE_H

#include "kvm/vcpu.h"

/* These four may sleep. Each calls the recorders' operation of that name. */
void hvpmu_sample_attach(struct hvpmu_vcpu *v);
void hvpmu_sample_prepare(struct hvpmu_vcpu *v);
void hvpmu_sample_detach(struct hvpmu_vcpu *v);
void hvpmu_sample_release(struct hvpmu_vcpu *v);

/* The rest need vcpu->mutex, and interrupts off. */

void hvpmu_sample_load(struct hvpmu_vcpu *v);
void hvpmu_sample_put(struct hvpmu_vcpu *v);
void hvpmu_sample_reset(struct hvpmu_vcpu *v, struct hvpmu_time t);

/*
 * Before an entry: adopt new settings, and take the host's sample if its timer has fired.
 * Returns true if hvpmu_sample_update() is then needed.
 */
bool hvpmu_sample_poll(struct hvpmu_vcpu *v);

/* Call this after anything that may have changed the vPMU or the sampler. */
void hvpmu_sample_update(struct hvpmu_vcpu *v);

#endif
