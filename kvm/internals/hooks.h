/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A hook is an ftrace callback at the entry of one of KVM's functions. It runs with
 * interrupts off, and never sleeps or allocates.
 */
#ifndef HVPMU_HOOKS_H
#define HVPMU_HOOKS_H

#include "kvm/internals/ftrace.h"
#include "kvm/vcpus.h"

/* Hooks go in and out by these sets. */
#define HVPMU_HOOKS_ATTACHED BIT(0) /* needed while any vCPU is attached */
#define HVPMU_HOOKS_RDPMC BIT(1)
#define HVPMU_HOOKS_LOAD_PUT BIT(2)
#define HVPMU_HOOKS_DESTROY BIT(3)
#define HVPMU_HOOKS_ENTRY_EXIT \
	BIT(4) /* for LBR passthrough, the mediated PMU and the legacy LBR */
#define HVPMU_HOOKS_PMI BIT(5)
/* These can skip KVM's function, and so exclude a livepatch of it. */
#define HVPMU_HOOKS_REDIRECTING (HVPMU_HOOKS_RDPMC | HVPMU_HOOKS_PMI)

enum hvpmu_hooks_user {
	HVPMU_FOR_VCPUS,
	HVPMU_FOR_TRACING,
};

/*
 * Make @hook_sets the ones that @user needs, and install or remove hooks to match. After
 * an error nothing has changed. The user must pin KVM's modules. It sleeps.
 */
int hvpmu_hooks_select(enum hvpmu_hooks_user user, unsigned int hook_sets);

/* A hook on a function whose first argument is the vCPU. It has one of the handlers. */
struct hvpmu_hook {
	const char *name;
	unsigned int set;
	/*
	 * For attached vCPUs only. With HVPMU_ACCESS_PASS, KVM's function then runs.
	 * The other results skip it, and are allowed only in HVPMU_HOOKS_REDIRECTING.
	 */
	enum hvpmu_access (*for_attached)(struct hvpmu_vcpu *v,
					  struct ftrace_regs *fregs);
	void (*for_all)(struct kvm_vcpu *vcpu);
	/* For attached vCPUs, the argument may point this far into the struct kvm_vcpu. */
	size_t vcpu_offset;
	struct hvpmu_ftrace ftrace;
};

/* Each architecture's hook-table.c has these two. */

/* Returns a table that is ended by an empty row. */
struct hvpmu_hook *hvpmu_arch_get_hooks(void);
/* Called before HVPMU_HOOKS_ATTACHED go in. */
int hvpmu_arch_prepare_hooks(void);

/* Each architecture's lifecycle-hooks.c has the rest. */

/* With vcpu->mutex held, and interrupts off. */
void hvpmu_arch_load(struct hvpmu_vcpu *v);
void hvpmu_arch_put(struct hvpmu_vcpu *v);
/* @by_vmm: for HVPMU_RESET or HVPMU_SET_STATE. Otherwise KVM resets the vCPU. */
void hvpmu_arch_reset(struct hvpmu_vcpu *v, bool by_vmm);
void hvpmu_arch_save(struct hvpmu_vcpu *v, struct hvpmu_vpmu_state *state);

/* For a vPMU, with vcpu->mutex held and interrupts on. The first is HVPMU_GET_WORK's chance to sleep. */
void hvpmu_arch_prepare(struct hvpmu_vcpu *v);
long hvpmu_arch_ioctl(struct hvpmu_vcpu *v, unsigned int command,
		      void __user *argument);

/* Before @v is published, and a grace period after it has been removed. */
void hvpmu_arch_attach(struct hvpmu_vcpu *v);
void hvpmu_arch_release(struct hvpmu_vcpu *v);

#endif
