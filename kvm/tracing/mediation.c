// SPDX-License-Identifier: GPL-2.0
/*
 * Whether KVM gives its guests the mediated PMU. KVM reserves the variable for its own
 * modules, so this reads their parameter. It is fixed while such a module is loaded.
 */
#include <linux/module.h>

#include "kvm/internals/parameters.h"
#include "kvm/tracing/tracing.h"

static void (*report_mediation)(bool is_mediated) __ro_after_init;

static void update_mediation(void)
{
	report_mediation(
		hvpmu_get_parameter("kvm_amd", "enable_mediated_pmu") > 0 ||
		hvpmu_get_parameter("kvm_intel", "enable_mediated_pmu") > 0);
}

static int handle_module_event(struct notifier_block *block,
			       unsigned long state, void *data)
{
	const struct module *module = data;

	if (state == MODULE_STATE_LIVE && str_has_prefix(module->name, "kvm_"))
		update_mediation();
	return NOTIFY_DONE;
}

static struct notifier_block module_notifier = {
	.notifier_call = handle_module_event,
};

void __init hvpmu_mediation_init(void (*callback)(bool is_mediated))
{
	report_mediation = callback;
	register_module_notifier(&module_notifier);
	update_mediation();
}

void hvpmu_mediation_exit(void)
{
	unregister_module_notifier(&module_notifier);
}
