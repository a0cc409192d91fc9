/* SPDX-License-Identifier: GPL-2.0 */
/* Host counters: their names, sets of them, and how they moved. */
#ifndef HVPMU_EVENTS_H
#define HVPMU_EVENTS_H

#include <linux/perf_event.h>

#include "shared/abi.h"
#include "shared/base.h"

#define HVPMU_CYCLES HVPMU_EVENT(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES)
#define HVPMU_CPU_CLOCK HVPMU_EVENT(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK)
#define HVPMU_EVENT_TEXT_SIZE 24

/* No number is in it twice. */
struct hvpmu_events {
	u32 nr;
	u64 number[HVPMU_MAX_HOST_COUNTERS];
};

/* For an error message. */
extern const char hvpmu_get_event_names[];
const char *hvpmu_event_describe_error(int err);

/* A named event, or a raw one. */
bool hvpmu_event_is_valid(u64 event_id);
const char *hvpmu_event_get_name(u64 event_id,
				 char text[HVPMU_EVENT_TEXT_SIZE]);

/* Returns false if it is new and the set is full. */
bool hvpmu_events_add(struct hvpmu_events *set, u64 event_id);

/*
 * Add those in "NAME,rHEX,...". Returns NULL, or where the one begins that is
 * unknown or, if the set is full, one too many.
 */
const char *hvpmu_events_parse(struct hvpmu_events *set, const char *text);

/* How the counters moved in one time slice: pairs of a number and an increment. */
struct hvpmu_delta {
	u32 nr_words;
	u64 word[2 * HVPMU_MAX_HOST_COUNTERS];
};

/* Returns the increment, and adds the pair unless that is zero. */
u64 hvpmu_delta_add(struct hvpmu_delta *delta, u64 event_id, u64 start_count,
		    u64 end_count);

#endif
