/* SPDX-License-Identifier: GPL-2.0 */
/* The summary of hvpmu record. */
#ifndef HVPMU_TOOL_SUMMARY_H
#define HVPMU_TOOL_SUMMARY_H

#include "tools/hvpmu/output/json.h"
#include "vmm/hvpmu.h"

/* Add the statistics, the binaries, and the notes on lost or incomplete samples. */
void describe_recording(json_object *report,
			const struct hvpmu_profile *profile,
			const struct hvpmu_profile_summary *summary);
void print_recording(json_object *report);

#endif
