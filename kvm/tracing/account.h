/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One vCPU's account, for accounting.c, account-totals.c and account-query.c.
 *
 * An account holds no reference to KVM's objects: @vcpu is only a lookup key. Only the
 * CPU that has the vCPU loaded writes its counts, with interrupts off.
 */
#ifndef HVPMU_TRACING_ACCOUNT_H
#define HVPMU_TRACING_ACCOUNT_H

#include "kvm/tracing/tracing.h"

struct hvpmu_vcpu_account {
	struct hlist_node hash_node;
	const struct kvm_vcpu *vcpu;
	struct hvpmu_vcpu *attached_vcpu;
	seqcount_t seqcount; /* protects load_time_ns, run_ns and nr_switches */
	u64 load_time_ns; /* 0 while the vCPU is not loaded */
	u64 run_ns;
	u64 nr_switches;
	u64 counter[HVPMU_MAX_HOST_COUNTERS];
	int cpu;

	/* Each total is its offset plus the statistic of @attached, if that is set. */
	u64 offset[HVPMU_NR_TALLIES];
	struct pid *vm;
	int vcpu_id;
	u64 id;
	struct list_head list_node; /* in hvpmu_accounts, or in the pool */
	struct rcu_head rcu;
};

/* All accounts, in ascending order of id. */
extern struct list_head hvpmu_accounts;
/* The account of the vCPU that is loaded on this CPU. Used with interrupts off. */
DECLARE_PER_CPU(struct hvpmu_vcpu_account *, hvpmu_loaded_account);

/*
 * A BPF program on a kprobe can read an event of hvpmu's perf PMU from any context,
 * including this code. This is nonzero while such a read would deadlock on
 * hvpmu_accounts_lock or on a seqcount.
 */
DECLARE_PER_CPU(unsigned int, hvpmu_accounts_write_depth);

/*
 * This lock protects the lists of accounts and of scopes, each account's
 * @attached and @offset, and each scope's @destroyed_totals. No other lock of hvpmu
 * nests inside it.
 */
extern raw_spinlock_t hvpmu_accounts_lock;
unsigned long hvpmu_accounts_lock_irqsave(void)
	__acquires(&hvpmu_accounts_lock);
void hvpmu_accounts_unlock_irqrestore(unsigned long flags)
	__releases(&hvpmu_accounts_lock);

u64 hvpmu_account_get_run_ns(const struct hvpmu_vcpu_account *account);
/* The caller of these two must hold hvpmu_accounts_lock. */
u64 hvpmu_account_get_total(const struct hvpmu_vcpu_account *account,
			    enum hvpmu_tally total_id);
void hvpmu_account_set_attached(struct hvpmu_vcpu_account *account,
				struct hvpmu_vcpu *v);

static inline bool hvpmu_account_matches(
	const struct hvpmu_vcpu_account *account,
	const struct hvpmu_target *target)
{
	return (!target->vm || target->vm == account->vm) &&
	       (target->vcpu_id == HVPMU_ALL_VCPUS ||
		target->vcpu_id == account->vcpu_id);
}

#endif
