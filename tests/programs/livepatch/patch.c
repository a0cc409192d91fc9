// SPDX-License-Identifier: GPL-2.0
/* A livepatch of a function that hvpmu redirects. For the lab only: RDPMC gives zero. */
#include <linux/livepatch.h>
#include <linux/module.h>

static int read_zero(void *vcpu, unsigned int index, u64 *value)
{
	*value = 0;
	return 0;
}

static struct klp_func funcs[] = {
	{ .old_name = "kvm_pmu_rdpmc", .new_func = read_zero },
	{},
};
static struct klp_object objects[] = { { .name = "kvm", .funcs = funcs }, {} };
static struct klp_patch patch = { .mod = THIS_MODULE, .objs = objects };

static int __init livepatch_init(void)
{
	return klp_enable_patch(&patch);
}

static void __exit livepatch_exit(void)
{
}

module_init(livepatch_init);
module_exit(livepatch_exit);
MODULE_DESCRIPTION("A test of hvpmu");
MODULE_LICENSE("GPL");
MODULE_INFO(livepatch, "Y");
