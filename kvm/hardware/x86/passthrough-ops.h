/* SPDX-License-Identifier: GPL-2.0 */
/*
 * How each vendor's processor runs a guest with the LBR to itself. All operations
 * but the first three are for the LBR's owner, with interrupts off.
 */
#ifndef HVPMU_X86_PASSTHROUGH_OPS_H
#define HVPMU_X86_PASSTHROUGH_OPS_H

#include "kvm/hardware/x86/lbr-backends.h"

struct hvpmu_passthrough_ops {
	enum hvpmu_face_id
		model_id; /* the one that has the LBR's own registers */
	/* HVPMU_DIRECT_YES, or why not. It sleeps. */
	enum hvpmu_direct_state (*probe)(void);
	/* From the entry hook: find KVM's structures. False if they are not as expected. */
	bool (*locate_controls)(struct hvpmu_vcpu *v);
	/* After that: the event that the next entry injects. Both vendors have VMX's format. */
	u32 (*get_injected_event)(struct hvpmu_vcpu *v);

	/* Replace or read all the records that the guest will have at its next entry. */
	void (*load)(struct hvpmu_vcpu *v, const struct hvpmu_slot *slots);
	bool (*save)(struct hvpmu_vcpu *v, struct hvpmu_slot *slots);
	bool (*is_record)(const struct hvpmu_slot *slot);

	/*
	 * The rest come in pairs, from the entry hook and from the exit hook.
	 *
	 * Have the processor record in the guest, and only there: as the vPMU is set, or
	 * in a leak check every branch. stop() returns false if branches may have been missed.
	 */
	void (*start)(struct hvpmu_vcpu *v);
	bool (*stop)(struct hvpmu_vcpu *v);
	/* Optional: between the two, KVM's fast path enters the guest again. */
	void (*reenter)(void);
	/* Whether an interrupt caused the exit, which shows that the entry succeeded. */
	bool (*exited_for_interrupt)(struct hvpmu_vcpu *v);
	/* After start() and before stop(): lift the intercepts, and put them back. */
	void (*disable_intercepts)(struct hvpmu_vcpu *v);
	void (*enable_intercepts)(struct hvpmu_vcpu *v);
};

/* smi-check.c: HVPMU_DIRECT_YES if an SMI leaves no address in the records. It sleeps. */
enum hvpmu_direct_state hvpmu_check_smi(void);

extern const struct hvpmu_passthrough_ops hvpmu_svm_passthrough_ops,
	hvpmu_vmx_passthrough_ops;

#endif
