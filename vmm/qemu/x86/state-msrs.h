/* SPDX-License-Identifier: GPL-2.0 */
/*
 * QEMU's KVM_GET_MSRS and KVM_SET_MSRS. They show when QEMU saves, loads or resets a
 * vCPU, so the vPMU is copied to and from cpu-section.h's state in them.
 */
#ifndef HVPMU_STATE_MSRS_H
#define HVPMU_STATE_MSRS_H

#include "vmm/hvpmu.h"

constexpr __u32 MSR_PAT = 0x277;

/* Whether @msrs is a vCPU's full state, from a reset or from a stream. */
bool state_msrs_are_full_state(const struct kvm_msrs *msrs);

/* Whether any of the counters' MSRs in @msrs is not zero. */
bool state_msrs_use_counters(const struct kvm_msrs *msrs);

/* The entry for MSR @index, or NULL. */
const struct kvm_msr_entry *find_msr_entry(const struct kvm_msrs *msrs,
					   __u32 index);

/*
 * Whether @msrs is the full state of a guest that has run, rather than a reset.
 */
bool state_msrs_guest_has_run(const struct kvm_msrs *msrs);

/* Whether @msrs was saved from a guest that cannot run without its vPMU. */
bool state_msrs_need_vpmu(const struct kvm_msrs *msrs);

/*
 * KVM_GET_MSRS and KVM_SET_MSRS; @vcpu is NULL if it is not attached. After
 * STATE_MSRS_FAILED, hvpmu_error() has the cause. Without
 * @resets_counters, KVM's counters survive a reset and a suspend to RAM, as they do
 * for a stock AMD guest before QEMU 11.
 */
#define STATE_MSRS_FAILED (-ENOTRECOVERABLE)
int state_msrs_get(struct hvpmu_vcpu *vcpu, int fd, struct kvm_msrs *msrs);
int state_msrs_set(struct hvpmu_vcpu *vcpu, int fd, const struct kvm_msrs *msrs,
		   bool resets_counters);

#endif
