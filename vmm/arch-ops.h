/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The operations that an architecture gives the library's common code. Calls go one way:
 *
 *   state.c, x86/perf-capabilities.c -> attach.c -> requirements.c -> vm.c -> ARCH/arch-ops.c
 *
 * so no operation may call back into those files.
 */
#ifndef HVPMU_ARCH_OPS_H
#define HVPMU_ARCH_OPS_H

#include "vmm/vm.h"

struct hvpmu_arch_ops {
	/* Why HVPMU_ATTACH gives ENXIO: a predicate whose subject is the vCPU. */
	const char *unsupported_vcpu_cause;

	/* Check that this host supports the VM. Sets the error text. */
	int (*prepare_vm)(int vm_fd, const struct hvpmu_config *config,
			  const struct hvpmu_info *info);
	/* Returns the vCPU's vPMU model, or sets the error text. */
	int (*prepare_vcpu)(struct hvpmu_vcpu *vcpu,
			    const struct kvm_cpuid2 *cpuid);

	/* The rest are optional: use hvpmu_arch_call(). */

	/* Free what prepare_vcpu() made. Called even if that failed. */
	void (*release_vcpu)(struct hvpmu_vcpu *vcpu);
	/* Put in the settings as many counters as KVM gives a stock guest. */
	void (*count_counters)(struct hvpmu_vcpu *vcpu);
	/* Whether this host and the vCPU's CPU model have KVM's own PEBS. */
	bool (*has_kvm_pebs)(const struct hvpmu_vcpu *vcpu);
	/* Advertise the vPMU in CPUID, before HVPMU_ATTACH. Sets the error text. */
	int (*advertise)(struct hvpmu_vcpu *vcpu);
	/* Finish configuring KVM, once the vCPU is attached with a vPMU. */
	void (*on_attach)(struct hvpmu_vcpu *vcpu);
	/* Undo advertise() and on_attach(). */
	void (*restore_stock_cpuid)(struct hvpmu_vcpu *vcpu);

	/* Copy KVM's counters to and from @state, if the VMM does not save them. */
	int (*save_counters)(struct hvpmu_vcpu *vcpu,
			     struct hvpmu_vpmu_state *state);
	int (*restore_counters)(struct hvpmu_vcpu *vcpu,
				const struct hvpmu_vpmu_state *state);
	/* Edit a saved state so that its guest drops a partly read branch stack. */
	void (*invalidate_sample)(struct hvpmu_vpmu_state *state);
	/* Add to @state the counters and the PEBS that the vCPU can no longer remove. */
	void (*widen_state)(const struct hvpmu_vcpu *vcpu,
			    struct hvpmu_vpmu_state *state);
	/* Reset the branch registers in @state, and leave its counters running. */
	void (*clear_records)(struct hvpmu_vpmu_state *state);
	/* End the software trace, if one is running. */
	void (*end_sw_trace)(struct hvpmu_vcpu *vcpu, enum hvpmu_drop drop);
};

extern const struct hvpmu_arch_ops hvpmu_arch;

/* Call an optional operation. A missing one does nothing, and gives 0. */
#define hvpmu_arch_call(op, ...)                      \
	(hvpmu_arch.op ? hvpmu_arch.op(__VA_ARGS__) : \
			 (typeof(hvpmu_arch.op(__VA_ARGS__)))0)

#endif
