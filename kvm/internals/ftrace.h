/* SPDX-License-Identifier: GPL-2.0 */
/* Finding a kernel function by name, and hooking its entry. All of these sleep. */
#ifndef HVPMU_FTRACE_H
#define HVPMU_FTRACE_H

#include <linux/ftrace.h>

/* One hook. It starts out as zeros, and its callers serialise. */
struct hvpmu_ftrace {
	struct ftrace_ops ops;
	bool is_installed;
	/* These two are set once ops is registered. */
	void (*placeholder)(void);
	struct hvpmu_ftrace *next;
};

/* Sets @entry to the function's first instruction past an ENDBR. */
int hvpmu_lookup_symbol(const char *name, unsigned long *entry);

/* Only with @modifies_ip may @func change the instruction pointer. Neither may change later. */
int hvpmu_ftrace_install(struct hvpmu_ftrace *hook, const char *name,
			 ftrace_func_t func, bool modifies_ip);
/*
 * If it is installed. This waits for every CPU to take an IPI, and for no task: one that
 * was preempted on its way to the callback may still call it.
 */
void hvpmu_ftrace_remove(struct hvpmu_ftrace *hook);
/* When the module is unloaded. This does wait for such tasks. */
void hvpmu_ftrace_exit(void);

#endif
