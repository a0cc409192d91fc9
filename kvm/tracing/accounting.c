// SPDX-License-Identifier: GPL-2.0
/*
 * The account of each vCPU, from its first load while accounting is active until the
 * vCPU is destroyed or the last scope is freed.
 *
 * KVM has no list of vCPUs that a module can read, so each is discovered at its load. A
 * hook cannot allocate: it takes an account from a pool, which a worker refills.
 */
#include <linux/hashtable.h>
#include <linux/slab.h>

#include "kvm/tracing/account.h"
#include "kvm/tracing/tracepoints.h"

#define POOL_SIZE (64 + 2 * num_possible_cpus())

/* Protected by hvpmu_accounts_lock. The first two are also read under RCU. */
static DEFINE_READ_MOSTLY_HASHTABLE(account_table, 10);
LIST_HEAD(hvpmu_accounts);
static LIST_HEAD(free_accounts);
static LIST_HEAD(scopes);
static unsigned int nr_accounts, nr_free_accounts;
static u64 last_id;

bool hvpmu_accounting_active __read_mostly;
DEFINE_PER_CPU(struct hvpmu_vcpu_account *, hvpmu_loaded_account);

static void begin_update(struct hvpmu_vcpu_account *account)
{
	this_cpu_inc(hvpmu_accounts_write_depth);
	write_seqcount_begin(&account->seqcount);
}

static void end_update(struct hvpmu_vcpu_account *account)
{
	write_seqcount_end(&account->seqcount);
	this_cpu_dec(hvpmu_accounts_write_depth);
}

static bool fill_pool(void)
{
	struct hvpmu_vcpu_account *account;
	unsigned long flags;

	while (READ_ONCE(nr_free_accounts) < POOL_SIZE) {
		account = kzalloc(sizeof(*account), GFP_KERNEL | __GFP_NOWARN);
		if (!account)
			return false;
		seqcount_init(&account->seqcount);
		flags = hvpmu_accounts_lock_irqsave();
		list_add(&account->list_node, &free_accounts);
		nr_free_accounts++;
		hvpmu_accounts_unlock_irqrestore(flags);
	}
	return true;
}

static void refill_work_fn(struct work_struct *work)
{
	fill_pool();
}

static DECLARE_WORK(refill_work, refill_work_fn);

static struct hvpmu_vcpu_account *find_account(const struct kvm_vcpu *vcpu)
{
	struct hvpmu_vcpu_account *account;

	hash_for_each_possible_rcu(account_table, account, hash_node,
				   (unsigned long)vcpu,
				   lockdep_is_held(&hvpmu_accounts_lock))
		if (account->vcpu == vcpu)
			return account;
	return NULL;
}

static struct hvpmu_vcpu_account *add_account(const struct kvm_vcpu *vcpu)
{
	struct hvpmu_vcpu_account *account;
	unsigned long flags;

	/* KVM also loads a vCPU during its creation and its destruction. */
	if (!refcount_read(&vcpu->kvm->users_count) ||
	    xa_load(&vcpu->kvm->vcpu_array, vcpu->vcpu_idx) != vcpu ||
	    READ_ONCE(nr_accounts) >= HVPMU_MAX_VCPUS)
		return NULL;
	flags = hvpmu_accounts_lock_irqsave();
	account = list_first_entry_or_null(
		&free_accounts, struct hvpmu_vcpu_account, list_node);
	if (account) {
		account->vcpu = vcpu;
		account->vcpu_id = vcpu->vcpu_id;
		account->vm = get_pid(task_tgid(current));
		account->id = ++last_id;
		list_del(&account->list_node);
		list_add_tail_rcu(&account->list_node, &hvpmu_accounts);
		hash_add_rcu(account_table, &account->hash_node,
			     (unsigned long)vcpu);
		nr_free_accounts--;
		nr_accounts++;
	}
	hvpmu_accounts_unlock_irqrestore(flags);
	/* Safe in vcpu_load: only vcpu_put runs under the scheduler's locks. */
	schedule_work(&refill_work);
	return account;
}

void hvpmu_accounting_vcpu_load(struct kvm_vcpu *vcpu, struct hvpmu_vcpu *v)
{
	struct hvpmu_vcpu_account *account = find_account(vcpu) ?:
						     add_account(vcpu);
	unsigned long flags;

	this_cpu_write(hvpmu_loaded_account, account);
	if (!account)
		return;
	if (READ_ONCE(account->attached_vcpu) != v) {
		flags = hvpmu_accounts_lock_irqsave();
		hvpmu_account_set_attached(account, v);
		hvpmu_accounts_unlock_irqrestore(flags);
	}
	trace_hvpmu_vcpu_load(pid_nr(account->vm), account->vcpu_id);
	WRITE_ONCE(account->cpu, smp_processor_id());
	begin_update(account);
	account->load_time_ns = ktime_get_ns();
	WRITE_ONCE(account->nr_switches, account->nr_switches + 1);
	end_update(account);
	hvpmu_host_counters_start();
}

void hvpmu_accounting_vcpu_put(void)
{
	struct hvpmu_vcpu_account *account =
		this_cpu_read(hvpmu_loaded_account);
	const struct hvpmu_delta *delta;
	u64 ns;

	if (!account)
		return;
	this_cpu_write(hvpmu_loaded_account, NULL);
	delta = hvpmu_host_counters_stop(account->counter);
	begin_update(account);
	ns = ktime_get_ns() - account->load_time_ns;
	account->run_ns += ns;
	account->load_time_ns = 0;
	end_update(account);
	if (delta)
		trace_hvpmu_vcpu_counters(pid_nr(account->vm), account->vcpu_id,
					  delta);
	trace_hvpmu_vcpu_put(pid_nr(account->vm), account->vcpu_id, ns);
}

static void free_account(struct rcu_head *rcu)
{
	struct hvpmu_vcpu_account *account =
		container_of(rcu, struct hvpmu_vcpu_account, rcu);

	put_pid(account->vm);
	kfree(account);
}

static void remove_account(struct hvpmu_vcpu_account *account)
{
	struct hvpmu_scope *scope;
	int i;

	list_for_each_entry(scope, &scopes, node)
		for (i = 0; hvpmu_account_matches(account, &scope->target) &&
			    i < HVPMU_NR_TALLIES;
		     i++)
			scope->destroyed_totals[i] +=
				hvpmu_account_get_total(account, i);
	hash_del_rcu(&account->hash_node);
	list_del_rcu(&account->list_node);
	nr_accounts--;
	call_rcu(&account->rcu, free_account);
}

void hvpmu_accounting_vcpu_destroy(struct kvm_vcpu *vcpu)
{
	struct hvpmu_vcpu_account *account = find_account(vcpu);
	unsigned long flags;

	if (!account)
		return;
	flags = hvpmu_accounts_lock_irqsave();
	remove_account(account);
	hvpmu_accounts_unlock_irqrestore(flags);
}

/* Call this after @v has become unreachable from the hooks. */
void hvpmu_accounting_vcpu_detach(const struct hvpmu_vcpu *v)
{
	struct hvpmu_vcpu_account *account;
	unsigned long flags;

	flags = hvpmu_accounts_lock_irqsave();
	account = find_account(v->vcpu);
	if (account && account->attached_vcpu == v)
		hvpmu_account_set_attached(account, NULL);
	hvpmu_accounts_unlock_irqrestore(flags);
}

/* The caller must hold scopes_lock, which keeps the list stable. */
struct hvpmu_scope *hvpmu_accounting_find_scope(
	const struct hvpmu_target *target)
{
	struct hvpmu_scope *scope;

	list_for_each_entry(scope, &scopes, node)
		if (scope->target.vm == target->vm &&
		    scope->target.vcpu_id == target->vcpu_id)
			return scope;
	return NULL;
}

void hvpmu_accounting_add_scope(struct hvpmu_scope *scope)
{
	unsigned long flags = hvpmu_accounts_lock_irqsave();

	list_add(&scope->node, &scopes);
	hvpmu_accounts_unlock_irqrestore(flags);
}

void hvpmu_accounting_remove_scope(struct hvpmu_scope *scope)
{
	unsigned long flags = hvpmu_accounts_lock_irqsave();

	list_del(&scope->node);
	hvpmu_accounts_unlock_irqrestore(flags);
}

/* Call this before installing the hooks, and hvpmu_accounting_stop() even if it fails. */
int hvpmu_accounting_start(void)
{
	return fill_pool() ? 0 : -ENOMEM;
}

/* Call this after no hook can see hvpmu_accounting_active set. The pool then needs no lock. */
void hvpmu_accounting_stop(void)
{
	struct hvpmu_vcpu_account *account, *next;
	unsigned long flags;
	int cpu;

	for_each_possible_cpu(cpu)
		per_cpu(hvpmu_loaded_account, cpu) = NULL;
	cancel_work_sync(&refill_work);
	flags = hvpmu_accounts_lock_irqsave();
	list_for_each_entry_safe(account, next, &hvpmu_accounts, list_node)
		remove_account(account);
	hvpmu_accounts_unlock_irqrestore(flags);
	list_for_each_entry_safe(account, next, &free_accounts, list_node)
		kfree(account);
	INIT_LIST_HEAD(&free_accounts);
	nr_free_accounts = 0;
}
