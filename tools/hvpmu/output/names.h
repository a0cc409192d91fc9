/* SPDX-License-Identifier: GPL-2.0 */
/* The names that reports give to the module's enumerations. */
#ifndef HVPMU_TOOL_NAMES_H
#define HVPMU_TOOL_NAMES_H

#include "shared/base.h"
#include "vmm/hvpmu.h"

/* The string at @index among the other arguments, or "unknown". */
#define LOOKUP_NAME(index, ...)                                  \
	lookup_name(index, (const char *const[]){ __VA_ARGS__ }, \
		    ARRAY_SIZE(((const char *const[]){ __VA_ARGS__ })))

extern const char *const stat_names[HVPMU_NR_STATS];
extern const char *const drop_names[HVPMU_NR_DROPS];

const char *lookup_name(size_t index, const char *const *names, size_t count);
const char *get_vpmu_model_name(__u8 model);
const char *get_branch_hw_name(__u8 branch_hw);
const char *get_passthrough_state_name(__u32 passthrough_state);

#endif
