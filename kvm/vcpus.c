// SPDX-License-Identifier: GPL-2.0
/* The attached vCPUs: a list for the ioctls, and an RCU hash table for the hooks. */
#include "kvm/vcpus.h"

DEFINE_MUTEX(hvpmu_vcpus_lock);
LIST_HEAD(hvpmu_vcpus);
bool hvpmu_is_disabled __read_mostly;
u16 hvpmu_generation __read_mostly;

DEFINE_READ_MOSTLY_HASHTABLE(hvpmu_vcpu_table, HVPMU_VCPU_HASH_BITS);

static u64 last_id;

void hvpmu_vcpus_add(struct hvpmu_vcpu *v)
{
	lockdep_assert_held(&hvpmu_vcpus_lock);
	v->id = ++last_id;
	list_add_tail(&v->id_list_node, &hvpmu_vcpus);
	if (!hvpmu_uses_kvm_lbr(v))
		hash_add_rcu(hvpmu_vcpu_table, &v->node,
			     (unsigned long)v->vcpu);
}

void hvpmu_vcpus_remove(struct hvpmu_vcpu *v)
{
	lockdep_assert_held(&hvpmu_vcpus_lock);
	hash_del_rcu(&v->node);
	list_del(&v->id_list_node);
}

struct hvpmu_vcpu *hvpmu_find_first_vm_vcpu(const struct kvm *kvm)
{
	struct hvpmu_vcpu *v;

	lockdep_assert_held(&hvpmu_vcpus_lock);
	for_each_vm_vcpu(v, kvm)
		return v;
	return NULL;
}

struct hvpmu_vcpu *hvpmu_find_first_process_vcpu(pid_t pid)
{
	struct hvpmu_vcpu *v;

	lockdep_assert_held(&hvpmu_vcpus_lock);
	list_for_each_entry(v, &hvpmu_vcpus, id_list_node)
		if (pid && pid_vnr(v->owner) == pid)
			return v;
	return NULL;
}

static void force_exit(void *unused)
{
}

/* A vCPU that is loaded on another CPU meanwhile finds the flag at that load. */
void hvpmu_notify_vcpu(struct hvpmu_vcpu *v)
{
	int cpu;

	/* Pairs with hvpmu_apply_adjusted_settings(). */
	smp_store_release(&v->is_notified, true);
	hvpmu_arch_request_hook(v->vcpu);
	/* The flag and the request come before the read of the CPU. */
	smp_mb();
	cpu = READ_ONCE(v->vcpu->cpu);
	if (cpu >= 0)
		smp_call_function_single(cpu, force_exit, NULL, false);
}
