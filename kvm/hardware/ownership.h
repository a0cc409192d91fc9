/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Who owns each CPU's LBR or BRBE. Except where noted, these act on this CPU, with
 * interrupts off. That is the only locking of a CPU's state.
 */
#ifndef HVPMU_OWNERSHIP_H
#define HVPMU_OWNERSHIP_H

#include "kvm/vcpu.h"

/* A drop is counted for whoever the records are for; for the host, with its next sample. */
static inline void hvpmu_count_branch_hw_drop(struct hvpmu_vcpu *v,
					      enum hvpmu_drop drop)
{
	if (v->hardware.is_for_host)
		v->hardware.host_drop = drop;
	else if (hvpmu_has_vpmu(v))
		hvpmu_sampler_count_drop(to_sampler(v), drop);
}

/* The vCPU's records, in the hardware or saved, are no longer its newest branches with no gap. */
static inline void hvpmu_discard_records(struct hvpmu_vcpu *v,
					 enum hvpmu_drop drop)
{
	if (v->hardware.valid_filter)
		hvpmu_count_branch_hw_drop(v, drop);
	v->hardware.valid_filter = 0;
}

bool hvpmu_branch_hw_is_free(void);
bool hvpmu_owns_branch_hw(const struct hvpmu_vcpu *v);
/* For a loaded vCPU. Returns false if the host has the hardware, or @v is detaching. */
bool hvpmu_claim_branch_hw(struct hvpmu_vcpu *v);
/* For the owner: stop the hardware, clear it and release it. */
void hvpmu_release_branch_hw(struct hvpmu_vcpu *v);
/* For an owner that is not recording: release the hardware if someone else is. */
void hvpmu_yield_if_in_use(struct hvpmu_vcpu *v);

/* From the hooks on host perf's driver. */
void hvpmu_yield_branch_hw(void);
void hvpmu_reclaim_branch_hw(void);

/* For all CPUs, before the hooks on host perf go in: forget their last counts. */
void hvpmu_clear_host_users(void);
/* From any thread. It sleeps. On return @v owns no hardware, and never will again. */
void hvpmu_revoke_branch_hw(struct hvpmu_vcpu *v);

#endif
