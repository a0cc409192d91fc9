/* SPDX-License-Identifier: GPL-2.0 */
/* The table of hvpmu top: each domain's and vCPU's rates, sorted by one column. */
#ifndef HVPMU_TOOL_RATE_TABLE_H
#define HVPMU_TOOL_RATE_TABLE_H

#include <glib.h>

#include "tools/hvpmu/output/json.h"
#include "vmm/hvpmu.h"

/*
 * Add a column for each host counter of @session_params, and sort by the column @sort_title. Warns
 * and returns false if there is no such column.
 */
[[nodiscard]] bool rate_table_init(const struct hvpmu_watch *session_params,
				   const char *sort_title);
/* Sort by the next column if @offset is 1, or by the previous one if it is -1. */
void rate_table_move_sort_column(int offset);
void rate_table_reverse_order(void);
/* Sort @snapshot, from session_take_snapshot(), and return it as in output/table.h. */
[[nodiscard]] GPtrArray *rate_table_build(json_object *snapshot);

#endif
