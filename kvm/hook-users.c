// SPDX-License-Identifier: GPL-2.0
/*
 * Which hooks the attached vCPUs need. While records are switched off, the two hooks that
 * exclude a livepatch are removed, but not RDPMC's if a vCPU has timer-based counters. The
 * others stay, since guests go on using their vPMUs.
 */
#include <linux/delay.h>

#include "kvm/fault-injection.h"
#include "kvm/internals/hooks.h"
#include "kvm/module.h"

/*
 * Each change of the hooks interrupts all CPUs. They stay in for this long, so that
 * a VMM cannot flood the host by attaching and detaching.
 */
#define HOOKS_MIN_LIFETIME (hvpmu_has_fault(LONG_HOOK_LIFETIME) ? 10 * HZ : HZ)
/*
 * The hooks on VM entry and exit cost every guest of the host a little at each exit.
 * So they go in on demand, and a worker looks this often whether they can come out.
 */
#define ENTRY_HOOKS_CHECK_INTERVAL (5 * HZ)

/* Under hvpmu_vcpus_lock. A detached vCPU is counted until it is freed. */
static unsigned int nr_vcpus, nr_timer_based;
static unsigned long hook_install_jiffies;
static bool entry_hooks_installed;

static bool has_timer_counters(const struct hvpmu_vcpu *v)
{
	return v->settings.counters == HVPMU_COUNTERS_CLOCK;
}

int hvpmu_select_vcpu_hooks(bool is_off)
{
	unsigned int hook_sets = HVPMU_HOOKS_LOAD_PUT | HVPMU_HOOKS_ATTACHED;

	/* KVM would fault on RDPMC of timer-based counters, so they keep the hook. */
	if (!is_off || nr_timer_based)
		hook_sets |= HVPMU_HOOKS_RDPMC;
	if (!is_off)
		hook_sets |= HVPMU_HOOKS_PMI;
	if (entry_hooks_installed ||
	    (hvpmu_branch_hw && hvpmu_branch_hw->on_vm_entry))
		hook_sets |= HVPMU_HOOKS_ENTRY_EXIT;
	return hvpmu_hooks_select(HVPMU_FOR_VCPUS, nr_vcpus ? hook_sets : 0);
}

static void check_entry_hooks(struct work_struct *work)
{
	struct hvpmu_vcpu *v;

	mutex_lock(&hvpmu_vcpus_lock);
	entry_hooks_installed = false;
	list_for_each_entry(v, &hvpmu_vcpus, id_list_node)
		entry_hooks_installed |= hvpmu_has_entry_hooks(v);
	if (entry_hooks_installed)
		schedule_delayed_work(to_delayed_work(work),
				      ENTRY_HOOKS_CHECK_INTERVAL);
	else
		hvpmu_select_vcpu_hooks(hvpmu_is_disabled);
	mutex_unlock(&hvpmu_vcpus_lock);
}

static DECLARE_DELAYED_WORK(entry_hooks_work, check_entry_hooks);

static int add_entry_hooks(void)
{
	int err;

	if (entry_hooks_installed)
		return 0;
	entry_hooks_installed = true;
	err = hvpmu_select_vcpu_hooks(hvpmu_is_disabled);
	entry_hooks_installed = !err;
	schedule_delayed_work(&entry_hooks_work, ENTRY_HOOKS_CHECK_INTERVAL);
	return err;
}

void hvpmu_install_entry_hooks(struct hvpmu_vcpu *v)
{
	if (v->entry_hooks != HVPMU_ENTRY_REQUESTED)
		return;
	mutex_lock(&hvpmu_vcpus_lock);
	v->entry_hooks = add_entry_hooks() ? HVPMU_ENTRY_FAILED :
					     HVPMU_ENTRY_HOOKED;
	mutex_unlock(&hvpmu_vcpus_lock);
}

static int update_user_counts(const struct hvpmu_vcpu *v, int delta)
{
	lockdep_assert_held(&hvpmu_vcpus_lock);
	if (!nr_vcpus)
		hook_install_jiffies = jiffies;
	nr_vcpus += delta;
	if (has_timer_counters(v))
		nr_timer_based += delta;
	return hvpmu_select_vcpu_hooks(hvpmu_is_disabled);
}

/* While switched off: whether attaching @v would put a hook in. */
bool hvpmu_needs_more_hooks(const struct hvpmu_vcpu *v)
{
	return !hvpmu_uses_kvm_lbr(v) &&
	       (!nr_vcpus || (has_timer_counters(v) && !nr_timer_based));
}

int hvpmu_get_hooks(const struct hvpmu_vcpu *v)
{
	int err;

	if (hvpmu_uses_kvm_lbr(v))
		return 0;
	err = update_user_counts(v, 1);
	if (!err && v->entry_hooks == HVPMU_ENTRY_ALWAYS)
		err = add_entry_hooks();
	if (err)
		update_user_counts(v, -1);
	return err;
}

void hvpmu_put_hooks(const struct hvpmu_vcpu *v)
{
	if (hvpmu_uses_kvm_lbr(v))
		return;
	mutex_lock(&hvpmu_vcpus_lock);
	while (nr_vcpus == 1 &&
	       time_in_range(jiffies, hook_install_jiffies,
			     hook_install_jiffies + HOOKS_MIN_LIFETIME)) {
		mutex_unlock(&hvpmu_vcpus_lock);
		msleep(100);
		mutex_lock(&hvpmu_vcpus_lock);
	}
	update_user_counts(v, -1);
	mutex_unlock(&hvpmu_vcpus_lock);
}

void hvpmu_hook_users_exit(void)
{
	cancel_delayed_work_sync(&entry_hooks_work);
}
