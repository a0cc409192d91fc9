/* SPDX-License-Identifier: GPL-2.0 */
/* A VM's L3 cache occupancy and memory traffic. */
#ifndef HVPMU_TOOL_RESCTRL_H
#define HVPMU_TOOL_RESCTRL_H

#include "tools/hvpmu/accounting/vm-list.h"

struct cache_usage {
	gint64 occupancy; /* bytes, or -1 */
	gint64 traffic; /* bytes since the last reading, or -1 */
	gint64 total_traffic;
	const char
		*error; /* why there are no values; nullptr without resctrl */
};

struct cache_usage read_cache_usage(struct vm *vm, bool may_create_group);
void release_cache_groups(struct vm *vm);
void remove_unused_cache_groups(void);

#endif
