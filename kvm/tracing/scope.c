// SPDX-License-Identifier: GPL-2.0
/*
 * Reference-counted scopes, one for each target that has a session. Creating the first
 * scope installs the hooks and enables accounting; freeing the last one reverses that.
 */
#include <linux/slab.h>

#include "kvm/internals/hooks.h"
#include "kvm/tracing/tracing.h"

/*
 * Protects the list of scopes, their reference counts, and enabling and disabling
 * accounting. It nests outside hooks_lock, and is never held with host_counters_lock.
 */
static DEFINE_MUTEX(scopes_lock);
static unsigned int nr_scopes, nr_sessions;

static int enable_accounting(void)
{
	const unsigned int hook_sets = HVPMU_HOOKS_LOAD_PUT |
				       HVPMU_HOOKS_DESTROY;
	int err;

	if (!pin_kvm())
		return -ENODEV;
	err = hvpmu_accounting_start() ?:
		      hvpmu_hooks_select(HVPMU_FOR_TRACING, hook_sets);
	if (err) {
		hvpmu_accounting_stop();
		unpin_kvm();
		return err;
	}
	WRITE_ONCE(hvpmu_accounting_active, true);
	hvpmu_reload_vcpus();
	return 0;
}

static void disable_accounting(void)
{
	WRITE_ONCE(hvpmu_accounting_active, false);
	synchronize_rcu();
	hvpmu_hooks_select(HVPMU_FOR_TRACING, 0);
	unpin_kvm();
	hvpmu_accounting_stop();
}

static struct hvpmu_scope *create_scope(const struct hvpmu_target *target)
{
	struct hvpmu_scope *scope = kzalloc(sizeof(*scope), GFP_KERNEL_ACCOUNT);
	int err;

	if (!scope)
		return ERR_PTR(-ENOMEM);
	err = nr_scopes ? 0 : enable_accounting();
	if (err) {
		kfree(scope);
		return ERR_PTR(err);
	}
	scope->target = *target;
	get_pid(target->vm);
	hvpmu_accounting_add_scope(scope);
	nr_scopes++;
	return scope;
}

static struct hvpmu_scope *find_or_create_scope(
	const struct hvpmu_target *target)
{
	struct hvpmu_scope *scope;

	if (nr_sessions == HVPMU_MAX_WATCHERS)
		return ERR_PTR(-EMFILE);
	scope = hvpmu_accounting_find_scope(target) ?: create_scope(target);
	if (!IS_ERR(scope)) {
		scope->refcount++;
		nr_sessions++;
	}
	return scope;
}

struct hvpmu_scope *hvpmu_scope_get(pid_t pid, int vcpu_id)
{
	struct hvpmu_target target = { .vcpu_id = vcpu_id };
	struct hvpmu_scope *scope = ERR_PTR(-ESRCH);

	if (vcpu_id < HVPMU_ALL_VCPUS || (!pid && vcpu_id != HVPMU_ALL_VCPUS))
		return ERR_PTR(-EINVAL);
	target.vm = pid ? find_get_pid(pid) : NULL;
	if (!pid || (target.vm && pid_has_task(target.vm, PIDTYPE_TGID))) {
		mutex_lock(&scopes_lock);
		scope = find_or_create_scope(&target);
		mutex_unlock(&scopes_lock);
	}
	put_pid(target.vm);
	return scope;
}

void hvpmu_scope_put(struct hvpmu_scope *scope)
{
	mutex_lock(&scopes_lock);
	nr_sessions--;
	if (!--scope->refcount) {
		hvpmu_accounting_remove_scope(scope);
		put_pid(scope->target.vm);
		kfree(scope);
		if (!--nr_scopes)
			disable_accounting();
	}
	mutex_unlock(&scopes_lock);
}

void hvpmu_scopes_get_info(struct hvpmu_info *info)
{
	info->monitors = READ_ONCE(nr_scopes);
	info->watchers = READ_ONCE(nr_sessions);
}
