/* SPDX-License-Identifier: GPL-2.0 */
/* What x86's hooks call for a vCPU with a vPMU, with vcpu->mutex held and interrupts off. */
#ifndef HVPMU_X86_HANDLERS_H
#define HVPMU_X86_HANDLERS_H

#include "kvm/guest-sampler.h"
#include "kvm/internals/hooks.h"
#include "kvm/sample.h"

/* msr-hooks.c: the guest's RDMSR, WRMSR and RDPMC. */
enum hvpmu_access hvpmu_handle_rdmsr(struct hvpmu_vcpu *v, u32 msr, u64 *value);
enum hvpmu_access hvpmu_handle_wrmsr(struct hvpmu_vcpu *v, u32 msr, u64 *value);
enum hvpmu_access hvpmu_handle_rdpmc(struct hvpmu_vcpu *v, u32 selector,
				     u64 *value);

/* pmi-hooks.c: an overflow of KVM's counters, or the sampler's timer. */
void hvpmu_handle_pmu_request(struct hvpmu_vcpu *v);
/* KVM is delivering a PMI, unless this returns HVPMU_ACCESS_DONE. It may lack vcpu->mutex. */
enum hvpmu_access hvpmu_handle_pmi(struct hvpmu_vcpu *v);
/* With the mediated PMU, the guest has cleared a precise sample's status bit itself. */
void hvpmu_handle_pebs_ack(struct hvpmu_vcpu *v);

/* kvm-sync.c. Each handler above runs the sampler between these two calls. */
struct hvpmu_time hvpmu_sync_from_kvm(struct hvpmu_vcpu *v);
void hvpmu_sync_to_kvm(struct hvpmu_vcpu *v, struct hvpmu_time t);
/* Parts of hvpmu_sync_from_kvm(), for callers that need no more. */
void hvpmu_sync_nested_exit(struct hvpmu_vcpu *v);
void hvpmu_sync_records_off(struct hvpmu_vcpu *v, struct hvpmu_time t);

#endif
