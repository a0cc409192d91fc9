// SPDX-License-Identifier: GPL-2.0
/* Loading and unloading. Loading hooks nothing: the first attach or accounting session does. */
#include <generated/utsrelease.h>
#include <linux/module.h>
#include <linux/utsname.h>

#include "kvm/internals/ftrace.h"
#include "kvm/module.h"
#include "kvm/recorders/dispatch.h"
#include "kvm/tracing/tracing.h"

static int __init hvpmu_init(void)
{
	int err;

	/*
	 * With CONFIG_MODVERSIONS the loader ignores the release, and checks only the symbols
	 * that a module links against. None of those covers KVM's structures.
	 */
	if (strcmp(init_utsname()->release, UTS_RELEASE)) {
		pr_err("built for Linux %s, whose KVM may differ from that of %s; rebuild it\n",
		       UTS_RELEASE, init_utsname()->release);
		return -ENOEXEC;
	}
	hvpmu_branch_hw = hvpmu_arch_probe_branch_hw();
	err = hvpmu_recorders_init();
	if (err)
		return err;
	err = hvpmu_attach_init();
	if (err)
		goto exit_recorders;
	err = hvpmu_tracing_init();
	if (err)
		goto exit_attach;
	err = hvpmu_device_init();
	if (!err)
		return 0;

	hvpmu_tracing_exit();
exit_attach:
	hvpmu_attach_exit();
	hvpmu_ftrace_exit();
exit_recorders:
	hvpmu_recorders_exit();
	return err;
}

static void __exit hvpmu_exit(void)
{
	hvpmu_device_exit();
	hvpmu_tracing_exit();
	hvpmu_attach_exit();
	hvpmu_ftrace_exit();
	hvpmu_recorders_exit();
}

module_init(hvpmu_init);
module_exit(hvpmu_exit);
MODULE_DESCRIPTION("Branch records for KVM guests");
MODULE_VERSION(HVPMU_VERSION);
MODULE_SOFTDEP("pre: kvm");
MODULE_LICENSE("GPL");
