// SPDX-License-Identifier: GPL-2.0
/*
 * Installing the hooks and dispatching to them; and the hooks that all architectures
 * have, on a vCPU's load, put and destruction and on host perf's driver.
 */
#include "kvm/fault-injection.h"
#include "kvm/hardware/ownership.h"
#include "kvm/internals/hooks.h"
#include "kvm/tracing/tracing.h"

/* To skip KVM's function, a hook redirects the call to one of these two. */
static int return_done(void)
{
	return 0;
}

static int return_fault(void)
{
	return 1;
}

/* Tracing starts first and stops last, so hvpmu's work is charged to the vCPU. */
static void on_load(struct kvm_vcpu *vcpu)
{
	struct hvpmu_vcpu *v = hvpmu_find_vcpu(vcpu);

	if (READ_ONCE(hvpmu_accounting_active))
		hvpmu_accounting_vcpu_load(vcpu, v);
	if (v)
		hvpmu_arch_load(v);
}

static void on_put(struct kvm_vcpu *vcpu)
{
	struct hvpmu_vcpu *v = hvpmu_find_vcpu(vcpu);

	if (v)
		hvpmu_arch_put(v);
	if (READ_ONCE(hvpmu_accounting_active))
		hvpmu_accounting_vcpu_put();
}

static void on_destroy(struct kvm_vcpu *vcpu)
{
	if (READ_ONCE(hvpmu_accounting_active))
		hvpmu_accounting_vcpu_destroy(vcpu);
}

static struct hvpmu_hook hooks[] = {
	{ "kvm_arch_vcpu_put", HVPMU_HOOKS_LOAD_PUT, .for_all = on_put },
	{ "kvm_arch_vcpu_load", HVPMU_HOOKS_LOAD_PUT, .for_all = on_load },
	{ "kvm_arch_vcpu_destroy", HVPMU_HOOKS_DESTROY, .for_all = on_destroy },
	{},
};

static void call_for_attached(unsigned long ip, unsigned long parent_ip,
			      struct ftrace_ops *ops, struct ftrace_regs *fregs)
{
	struct hvpmu_hook *hook =
		container_of(ops, struct hvpmu_hook, ftrace.ops);
	struct kvm_vcpu *vcpu = (void *)ftrace_regs_get_argument(fregs, 0) -
				hook->vcpu_offset;
	enum hvpmu_access result = HVPMU_ACCESS_PASS;
	struct hvpmu_vcpu *v;
	unsigned long flags;

	if (hvpmu_has_fault(EMPTY_HOOKS))
		return;
	local_irq_save(flags);
	v = hvpmu_find_vcpu(vcpu);
	if (v)
		result = hook->for_attached(v, fregs);
	local_irq_restore(flags);

	if (result == HVPMU_ACCESS_DONE)
		ftrace_regs_set_instruction_pointer(fregs,
						    (unsigned long)return_done);
	else if (result == HVPMU_ACCESS_FAULT)
		ftrace_regs_set_instruction_pointer(
			fregs, (unsigned long)return_fault);
}

static void call_for_all(unsigned long ip, unsigned long parent_ip,
			 struct ftrace_ops *ops, struct ftrace_regs *fregs)
{
	unsigned long flags;

	local_irq_save(flags);
	container_of(ops, struct hvpmu_hook, ftrace.ops)
		->for_all((void *)ftrace_regs_get_argument(fregs, 0));
	local_irq_restore(flags);
}

static struct hvpmu_ftrace host_add_function, host_del_function;

/* perf adds and removes events with interrupts off. */
static void host_callback(unsigned long ip, unsigned long parent_ip,
			  struct ftrace_ops *ops, struct ftrace_regs *fregs)
{
	if (ops == &host_add_function.ops)
		hvpmu_yield_branch_hw();
	else
		hvpmu_reclaim_branch_hw();
}

/* The return is hooked first, so that no increment of host_users misses its decrement. */
static int hook_host_perf(void)
{
	int err;

	hvpmu_clear_host_users();
	err = hvpmu_ftrace_install(&host_del_function,
				   hvpmu_branch_hw->host_del_function,
				   host_callback, false);
	if (err)
		return err;
	return hvpmu_ftrace_install(&host_add_function,
				    hvpmu_branch_hw->host_add_function,
				    host_callback, false);
}

static int install_hook_table(struct hvpmu_hook *hook, unsigned int hook_sets)
{
	int err = 0;

	for (; !err && hook->set; hook++)
		if (hook->set & hook_sets)
			err = hvpmu_ftrace_install(
				&hook->ftrace, hook->name,
				hook->for_all ? call_for_all :
						call_for_attached,
				hook->set & HVPMU_HOOKS_REDIRECTING);
	return err;
}

static int install_hook_sets(unsigned int hook_sets)
{
	int err = 0;

	if (hook_sets & HVPMU_HOOKS_ATTACHED) {
		err = hvpmu_arch_prepare_hooks();
		if (!err && hvpmu_branch_hw)
			err = hook_host_perf();
	}
	if (err)
		return err;
	return install_hook_table(hooks, hook_sets) ?:
		       install_hook_table(hvpmu_arch_get_hooks(), hook_sets);
}

/* In reverse order, so that there is never a load hook without its put. */
static void remove_hook_table(struct hvpmu_hook *first_hook,
			      unsigned int hook_sets)
{
	struct hvpmu_hook *hook = first_hook;

	while (hook->set)
		hook++;
	while (hook-- != first_hook)
		if (hook->set & hook_sets)
			hvpmu_ftrace_remove(&hook->ftrace);
}

static void remove_hook_sets(unsigned int hook_sets)
{
	remove_hook_table(hvpmu_arch_get_hooks(), hook_sets);
	remove_hook_table(hooks, hook_sets);
	if (hook_sets & HVPMU_HOOKS_ATTACHED) {
		hvpmu_ftrace_remove(&host_add_function);
		hvpmu_ftrace_remove(&host_del_function);
	}
}

int hvpmu_hooks_select(enum hvpmu_hooks_user user, unsigned int hook_sets)
{
	/* Guards requested_sets[] and every ftrace_ops. It nests outside ftrace's locks. */
	static DEFINE_MUTEX(hooks_lock);
	static unsigned int requested_sets[2];
	int err;

	mutex_lock(&hooks_lock);
	err = install_hook_sets(hook_sets &
				~(requested_sets[0] | requested_sets[1]));
	if (!err)
		requested_sets[user] = hook_sets;
	remove_hook_sets(~(requested_sets[0] | requested_sets[1]));
	mutex_unlock(&hooks_lock);
	return err;
}
