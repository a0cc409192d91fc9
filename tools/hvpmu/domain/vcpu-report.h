/* SPDX-License-Identifier: GPL-2.0 */
/* A vCPU's settings, access mode and statistics, as JSON. */
#ifndef HVPMU_TOOL_VCPU_REPORT_H
#define HVPMU_TOOL_VCPU_REPORT_H

#include "tools/hvpmu/output/json.h"
#include "vmm/hvpmu.h"

/* The cause of an enum hvpmu_direct_state, and advice. */
const char *explain_access_mode(__u32 passthrough_state);
void describe_access_mode(json_object *object, __u32 passthrough_state);
void describe_vcpu(json_object *vcpu, const struct hvpmu_vcpu_status *status);
/* Print the "stats" and "drops" of a @vcpu from describe_vcpu(). */
void print_vcpu_counts(json_object *vcpu);

#endif
