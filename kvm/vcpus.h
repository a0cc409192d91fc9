/* SPDX-License-Identifier: GPL-2.0 */
/* The set of attached vCPUs, and whether records are switched off for them all. */
#ifndef HVPMU_VCPUS_H
#define HVPMU_VCPUS_H

#include <linux/hashtable.h>

#include "kvm/vcpu.h"

#define HVPMU_VCPU_HASH_BITS 10

/*
 * Guards the list and the table, writes to the other two variables, and the counts in hook-users.c.
 * It nests inside vcpu->mutex and outside hooks_lock.
 */
extern struct mutex hvpmu_vcpus_lock;
/* Through id_list_node, in the order of their ids. */
extern struct list_head hvpmu_vcpus;
/* The vCPUs that hooks find, by their struct kvm_vcpu. */
extern DECLARE_HASHTABLE(hvpmu_vcpu_table, HVPMU_VCPU_HASH_BITS);
/* Set by HVPMU_SWITCH. Hooks read it under RCU, with hvpmu_is_off(). */
extern bool hvpmu_is_disabled;
/* Rises at each switch, off or on. */
extern u16 hvpmu_generation;

static inline bool hvpmu_is_off(void)
{
	return READ_ONCE(hvpmu_is_disabled);
}

/*
 * In a hook: whether the administrator has switched records off, for the whole host or, with the
 * setting "paused", for this VM.
 */
static inline bool hvpmu_vcpu_is_off(const struct hvpmu_vcpu *v)
{
	return hvpmu_is_off() || v->is_paused;
}

/* In a hook: a number that changes whenever the guest may have run unrecorded for that reason. */
static inline u16 hvpmu_vcpu_get_generation(const struct hvpmu_vcpu *v)
{
	return READ_ONCE(hvpmu_generation) + v->generation;
}

/* With hvpmu_vcpus_lock held: the first attached vCPU of a VM, or of a process; or NULL. */
struct hvpmu_vcpu *hvpmu_find_first_vm_vcpu(const struct kvm *kvm);
struct hvpmu_vcpu *hvpmu_find_first_process_vcpu(pid_t pid);

/* From any thread: have @v look at its settings and its profile before its next entry. */
void hvpmu_notify_vcpu(struct hvpmu_vcpu *v);

#define for_each_vm_vcpu(v, vm)                            \
	list_for_each_entry(v, &hvpmu_vcpus, id_list_node) \
		if ((v)->vcpu->kvm != (vm)) {              \
		} else

/* With hvpmu_vcpus_lock held. A removed vCPU can be found for a grace period more. */
void hvpmu_vcpus_add(struct hvpmu_vcpu *v);
void hvpmu_vcpus_remove(struct hvpmu_vcpu *v);

/* Under RCU, or with interrupts off. Returns NULL if @vcpu is not in the table. */
static inline struct hvpmu_vcpu *hvpmu_find_vcpu(const struct kvm_vcpu *vcpu)
{
	struct hvpmu_vcpu *v;

	hash_for_each_possible_rcu(hvpmu_vcpu_table, v, node,
				   (unsigned long)vcpu)
		if (v->vcpu == vcpu)
			return v;
	return NULL;
}

#endif
