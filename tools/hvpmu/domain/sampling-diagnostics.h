/* SPDX-License-Identifier: GPL-2.0 */
/* Diagnostics from a running VM's sampling statistics: drops, throttling and counters. */
#ifndef HVPMU_TOOL_SAMPLING_DIAGNOSTICS_H
#define HVPMU_TOOL_SAMPLING_DIAGNOSTICS_H

#include "tools/hvpmu/domain/diagnostic-list.h"
#include "tools/hvpmu/domain/domain-state.h"

void diagnose_statistics(GPtrArray *diagnostics,
			 const struct domain_state *state);

#endif
