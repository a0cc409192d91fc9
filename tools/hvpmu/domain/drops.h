/* SPDX-License-Identifier: GPL-2.0 */
/* The description and advice of each drop cause, and when to report it. */
#ifndef HVPMU_TOOL_DROPS_H
#define HVPMU_TOOL_DROPS_H

#include "shared/abi.h"

/* The thresholds for a report, in per cent of the samples. */
#define DROPS_SIGNIFICANT_PERCENT 10
#define DROPS_ROUTINE_PERCENT 50

struct drop_explanation {
	const char *cause; /* the diagnostic's key: docs/statistics.md */
	const char *description;
	const char *advice;
	bool is_routine; /* a healthy profile has some of these drops */
	bool is_per_sample; /* it also hits samples that are not counted as stacks */
};

/* @drop is from 0 to HVPMU_NR_DROPS - 1. */
struct drop_explanation explain_drop(enum hvpmu_drop drop);

/*
 * Whether @drop is frequent enough in @stats to report, out of @sample_count samples.
 * Routine causes are compared by their sum, so that a mix of them is reported too.
 */
bool is_drop_significant(const struct hvpmu_stats *stats, enum hvpmu_drop drop,
			 __u64 sample_count);

#endif
