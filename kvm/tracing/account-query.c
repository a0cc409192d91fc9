// SPDX-License-Identifier: GPL-2.0
/* Operations on the list of accounts, for the perf PMU, HVPMU_NEXT_USAGE and host counters. */
#include "kvm/tracing/account.h"

bool hvpmu_accounts_are_readable(void)
{
	return !in_nmi() && !this_cpu_read(hvpmu_accounts_write_depth);
}

u64 hvpmu_scope_get_total(const struct hvpmu_scope *scope,
			  enum hvpmu_tally total_id)
{
	const struct hvpmu_vcpu_account *account;
	unsigned long flags;
	u64 sum;

	flags = hvpmu_accounts_lock_irqsave();
	sum = scope->destroyed_totals[total_id];
	list_for_each_entry(account, &hvpmu_accounts, list_node)
		if (hvpmu_account_matches(account, &scope->target))
			sum += hvpmu_account_get_total(account, total_id);
	hvpmu_accounts_unlock_irqrestore(flags);
	return sum;
}

struct counter_snapshot {
	const struct hvpmu_vcpu_account *account;
	u64 counter[HVPMU_MAX_HOST_COUNTERS];
};

/* Run on the vCPU's CPU, so that the current time slice is counted too. */
static void read_counters(void *argument)
{
	struct counter_snapshot *snapshot = argument;
	int i;

	for (i = 0; i < HVPMU_MAX_HOST_COUNTERS; i++)
		snapshot->counter[i] = READ_ONCE(snapshot->account->counter[i]);
	if (this_cpu_read(hvpmu_loaded_account) == snapshot->account)
		hvpmu_host_counters_read(snapshot->counter);
}

static void fill_vcpu_accounting(const struct hvpmu_vcpu_account *account,
				 const struct hvpmu_counter_set *set,
				 struct hvpmu_usage *accounting)
{
	struct counter_snapshot snapshot = { account };
	unsigned int i;

	accounting->id = account->id;
	accounting->pid = pid_vnr(account->vm);
	accounting->vcpu_id = account->vcpu_id;
	accounting->cpu = READ_ONCE(account->cpu);
	accounting->switches = READ_ONCE(account->nr_switches);
	accounting->run_ns = hvpmu_account_get_run_ns(account);
	if (!READ_ONCE(account->load_time_ns) ||
	    smp_call_function_single(accounting->cpu, read_counters, &snapshot,
				     true)) {
		local_irq_disable();
		read_counters(&snapshot);
		local_irq_enable();
	}
	for (i = 0; i < set->events.nr; i++)
		accounting->counter[i] = snapshot.counter[set->slot[i]];
}

int hvpmu_accounts_read_next(const struct hvpmu_target *target,
			     const struct hvpmu_counter_set *set,
			     struct hvpmu_usage *accounting)
{
	const struct hvpmu_vcpu_account *account;
	int err = -ENOENT;

	rcu_read_lock();
	list_for_each_entry_rcu(account, &hvpmu_accounts, list_node) {
		if (account->id > accounting->id &&
		    hvpmu_account_matches(account, target)) {
			fill_vcpu_accounting(account, set, accounting);
			err = 0;
			break;
		}
	}
	rcu_read_unlock();
	return err;
}

/* Zero each vCPU's counter[@slot]. No host counter may be using that index. */
void hvpmu_accounts_clear_slot(unsigned int slot)
{
	struct hvpmu_vcpu_account *account;

	rcu_read_lock();
	list_for_each_entry_rcu(account, &hvpmu_accounts, list_node)
		WRITE_ONCE(account->counter[slot], 0);
	rcu_read_unlock();
}
