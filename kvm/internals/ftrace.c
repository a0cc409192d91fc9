// SPDX-License-Identifier: GPL-2.0
/*
 * Hooking a kernel function by name.
 *
 * unregister_ftrace_function() holds ftrace's lock until a worker has run on every CPU,
 * which a SCHED_FIFO vCPU can prevent for ever. So an ftrace_ops stays registered until
 * the module is unloaded, and a hook is removed by changing its filter. An empty filter
 * would match every function, so it then names a placeholder that nothing calls.
 */
#include <linux/kprobes.h>

#include "kvm/internals/ftrace.h"
#include "kvm/internals/placeholders.h"

static struct hvpmu_ftrace *registered_hooks;

/* kallsyms' prefix for the module that defines @name, or "" if that is built in. */
static const char *get_module_prefix(const char *name)
{
	if (str_has_prefix(name, "svm_"))
		return IS_MODULE(CONFIG_KVM_AMD) ? "kvm_amd:" : "";
	if (str_has_prefix(name, "vmx_"))
		return IS_MODULE(CONFIG_KVM_INTEL) ? "kvm_intel:" : "";
	return str_has_prefix(name, "kvm_") && IS_MODULE(CONFIG_KVM) ? "kvm:" :
								       "";
}

/*
 * Registering a disabled kprobe is the one exported way to look up a name. A bare name is
 * searched for in vmlinux and then in the newest module first, which may be a livepatch
 * with its own copy of the function.
 */
int hvpmu_lookup_symbol(const char *name, unsigned long *entry)
{
	char symbol[KSYM_NAME_LEN / 4];
	struct kprobe probe = {
		.symbol_name = symbol,
		.flags = KPROBE_FLAG_DISABLED,
	};
	int err;

	snprintf(symbol, sizeof(symbol), "%s%s", get_module_prefix(name), name);
	err = register_kprobe(&probe);
	if (err)
		return err == -EINVAL ? -ENOENT : err;
	*entry = (unsigned long)probe.addr;
	unregister_kprobe(&probe);
	return 0;
}

/*
 * The filter is set by address. Setting it by name can run out of memory and leave
 * it empty without an error.
 */
static int set_filter(struct hvpmu_ftrace *hook, unsigned long address)
{
	int err = ftrace_set_filter_ip(&hook->ops, address, false, true);

	return err == -EINVAL ? -ENOENT : err;
}

static int register_hook(struct hvpmu_ftrace *hook, unsigned long entry,
			 ftrace_func_t func, bool modifies_ip)
{
	int err;

	/* PERMANENT: kernel.ftrace_enabled=0 must not remove it under a guest. */
	hook->ops = (struct ftrace_ops){
		.func = func,
		.flags = FTRACE_OPS_FL_PERMANENT |
			 (modifies_ip ? FTRACE_OPS_FL_IPMODIFY : 0),
	};
	err = set_filter(hook, entry) ?: register_ftrace_function(&hook->ops);
	if (err) {
		ftrace_free_filter(&hook->ops);
	} else if (!hook->placeholder) {
		hook->placeholder = hvpmu_allocate_placeholder(modifies_ip);
		hook->next = registered_hooks;
		registered_hooks = hook;
	}
	return err;
}

static bool is_registered(const struct hvpmu_ftrace *hook)
{
	return hook->ops.flags & FTRACE_OPS_FL_ENABLED;
}

static void unregister_hook(struct hvpmu_ftrace *hook)
{
	unregister_ftrace_function(&hook->ops);
	ftrace_free_filter(&hook->ops);
}

int hvpmu_ftrace_install(struct hvpmu_ftrace *hook, const char *name,
			 ftrace_func_t func, bool modifies_ip)
{
	unsigned long entry;
	int err = hvpmu_lookup_symbol(name, &entry);

	if (err) {
		pr_warn_ratelimited("cannot find %s: error %d\n", name, err);
		return err;
	}
	err = is_registered(hook) ?
		      set_filter(hook, entry) :
		      register_hook(hook, entry, func, modifies_ip);
	if (err)
		pr_warn_ratelimited("cannot hook %s: error %d\n", name, err);
	hook->is_installed = !err;
	return err;
}

/* A new filter needs memory, and unregistering does not. */
void hvpmu_ftrace_remove(struct hvpmu_ftrace *hook)
{
	if (hook->is_installed &&
	    set_filter(hook, (unsigned long)hook->placeholder))
		unregister_hook(hook);
	hook->is_installed = false;
}

void hvpmu_ftrace_exit(void)
{
	struct hvpmu_ftrace *hook;

	for (hook = registered_hooks; hook; hook = hook->next)
		if (is_registered(hook))
			unregister_hook(hook);
}
