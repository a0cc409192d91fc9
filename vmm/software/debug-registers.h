/* SPDX-License-Identifier: GPL-2.0 */
/* The vCPU's debug registers, which the software recorder borrows for a trace. */
#ifndef HVPMU_DEBUG_REGISTERS_H
#define HVPMU_DEBUG_REGISTERS_H

#include "vmm/vm.h"

/* Set the breakpoints of the current segment; remove them. */
int hvpmu_debug_arm(struct hvpmu_vcpu *vcpu);
void hvpmu_debug_disarm(struct hvpmu_vcpu *vcpu);

/* Whether a KVM_EXIT_DEBUG has no cause but the recorder's breakpoints. */
bool hvpmu_debug_is_ours(u64 dr6);

/* Inject a debug exception that is the guest's own. Disarm first. */
void hvpmu_debug_reinject(struct hvpmu_vcpu *vcpu, struct hvpmu_guest *guest,
			  u64 dr6);

#endif
