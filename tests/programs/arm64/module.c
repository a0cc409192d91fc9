// SPDX-License-Identifier: GPL-2.0
/* Runs the known path in the guest's kernel, for the seconds written to its parameter. */
#include <linux/module.h>
#include <linux/sched.h>

void path(unsigned long steps);

static int set_run_param(const char *text, const struct kernel_param *unused)
{
	unsigned long seconds, deadline;
	int err = kstrtoul(text, 0, &seconds);

	if (err)
		return err;
	for (deadline = jiffies + seconds * HZ; time_before(jiffies, deadline);
	     cond_resched())
		path(100000);
	return 0;
}

static const struct kernel_param_ops run_ops = { .set = set_run_param };
module_param_cb(run, &run_ops, NULL, 0200);

MODULE_DESCRIPTION("A known path, for hvpmu's tests");
MODULE_LICENSE("GPL");
