// SPDX-License-Identifier: GPL-2.0
/* Kbuild compiles this one file with ftrace's instrumentation. */
#include <linux/bug.h>
#include <linux/kernel.h>

#include "kvm/internals/placeholders.h"

#define DEFINE_PLACEHOLDER(name)        \
	static noinline void name(void) \
	{                               \
		barrier();              \
	}

/* clang-format off */
DEFINE_PLACEHOLDER(removed_hooks)
DEFINE_PLACEHOLDER(removed_redirect_0)
DEFINE_PLACEHOLDER(removed_redirect_1)
DEFINE_PLACEHOLDER(removed_redirect_2)
/* clang-format on */

hvpmu_placeholder *hvpmu_allocate_placeholder(bool is_exclusive)
{
	static hvpmu_placeholder *const pool[] = { removed_redirect_0,
						   removed_redirect_1,
						   removed_redirect_2 };
	static unsigned int nr_used;

	if (!is_exclusive)
		return removed_hooks;
	return WARN_ON(nr_used == ARRAY_SIZE(pool)) ? NULL : pool[nr_used++];
}
