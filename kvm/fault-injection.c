// SPDX-License-Identifier: GPL-2.0
/* The module parameter that selects a fault. */
#include <linux/moduleparam.h>
#include <linux/string.h>

#include "kvm/fault-injection.h"

#ifdef HVPMU_FAULT_INJECTION
#define FAULT_NAME(name) #name,

enum hvpmu_fault hvpmu_injected_fault;

static int set_fault(const char *value, const struct kernel_param *parameter)
{
	static const char *const fault_names[] = { "NONE",
						   HVPMU_FAULTS(FAULT_NAME) };
	int index = match_string(fault_names, ARRAY_SIZE(fault_names), value);

	if (index < 0)
		return index;
	hvpmu_injected_fault = index;
	return 0;
}

module_param_call(fault, set_fault, NULL, NULL, 0);
#endif
