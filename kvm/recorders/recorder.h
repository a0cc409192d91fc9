/* SPDX-License-Identifier: GPL-2.0 */
/* A recorder is a source of branch records. list.h names them all. */
#ifndef HVPMU_RECORDER_H
#define HVPMU_RECORDER_H

#include "kvm/vcpus.h"

/* Only source and attach are required. None may assume that the vCPU has a vPMU. */
struct hvpmu_recorder_ops {
	/* Its collect_branches() runs with vcpu->mutex held, and interrupts off. */
	struct hvpmu_branch_source source;

	/* These may sleep. */

	int (*init)(void);
	void (*exit)(void);
	/*
	 * Returns whether it can ever serve this vCPU, whose settings may later name another
	 * recorder. It must not allocate.
	 */
	bool (*attach)(struct hvpmu_vcpu *v);
	/*
	 * In HVPMU_GET_WORK, with vcpu->mutex held and the vCPU not loaded. A
	 * recorder that has to allocate sets requests.exit_to_vmm to get this call.
	 */
	void (*prepare)(struct hvpmu_vcpu *v);
	/* Stop permanently. It holds no lock, and the vCPU may be running elsewhere. */
	void (*detach)(struct hvpmu_vcpu *v);
	/* A grace period after detach(). */
	void (*release)(struct hvpmu_vcpu *v);

	/* These have vcpu->mutex held, and interrupts off. */

	void (*load)(struct hvpmu_vcpu *v);
	void (*put)(struct hvpmu_vcpu *v);
	/* The vCPU has been reset. */
	void (*reset)(struct hvpmu_vcpu *v);
	/*
	 * The guest has turned recording on. It is not called during a sample, with
	 * an untrapped delivery, or for call-stack mode.
	 */
	void (*on_recording_enabled)(struct hvpmu_vcpu *v, struct hvpmu_time t,
				     u32 filter);
	/* The vPMU's controls, the sampler's phase or the profile's filter may have changed. */
	void (*update)(struct hvpmu_vcpu *v);
};

static inline bool hvpmu_is_recorder_allowed(const struct hvpmu_vcpu *v,
					     enum hvpmu_recorder recorder)
{
	return v->active_recorder == HVPMU_RECORDER_AUTO ||
	       v->active_recorder == recorder;
}

/* Only the hardware records call stacks. */
static inline bool hvpmu_has_call_stacks(const struct hvpmu_vcpu *v)
{
	return hvpmu_branch_hw &&
	       (hvpmu_branch_hw->features & HVPMU_FEATURE_CALL_STACK) &&
	       hvpmu_is_recorder_allowed(v, HVPMU_RECORDER_HARDWARE);
}

#define RECORDER(name) \
	extern const struct hvpmu_recorder_ops hvpmu_##name##_recorder;
#include "kvm/recorders/list.h"
#undef RECORDER

#endif
