/* SPDX-License-Identifier: GPL-2.0 */
/* For hvpmu doctor DOMAIN: the perf record commands that work in that guest. */
#ifndef HVPMU_TOOL_PERF_COMMANDS_H
#define HVPMU_TOOL_PERF_COMMANDS_H

#include "tools/hvpmu/command.h"

/* Add the commands for the requested domain to @report. Returns whether it has any. */
bool describe_perf_commands(const struct options *options, json_object *report);
void print_perf_commands(json_object *report);

#endif
