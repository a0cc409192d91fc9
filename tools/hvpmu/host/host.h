/* SPDX-License-Identifier: GPL-2.0 */
/* The module and the processor of this host. */
#ifndef HVPMU_TOOL_HOST_H
#define HVPMU_TOOL_HOST_H

#include "tools/hvpmu/output/json.h"
#include "vmm/hvpmu.h"

#define RELOAD_ADVICE \
	"save, migrate or stop the flagged domains, then run rmmod hvpmu && modprobe hvpmu"

/* Fill @info. Returns an error message if the module is unavailable (@info is zeroed) or outdated. */
const char *query_module(struct hvpmu_info *info);
/* Add "host" to @report: the versions and the processor, for a bug report. */
void describe_host(json_object *report);
void print_host(json_object *report);

#endif
