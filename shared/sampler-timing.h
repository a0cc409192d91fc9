/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The sampler's time: advancing timer-based counters, and deciding when to wake the vCPU.
 *
 * Timer-based counters advance only while no sample is in progress, since the rest is
 * hvpmu's time and not the guest's.
 *
 * While the request's throttle_ns (request.h) is not 0, samples get no records. If a single
 * timer-based counter has its interrupt enabled, its samples are delayed instead. With more
 * than one, hvpmu cannot tell which counter's session requests the records, and delays none.
 */
#ifndef HVPMU_SAMPLER_TIMING_H
#define HVPMU_SAMPLER_TIMING_H

#include "shared/sampler.h"

/* The least time between two wake-ups, whatever the period and the budget. */
#define HVPMU_MIN_WAKE_INTERVAL_NS 20000ULL
/* Between checks of the guest's privilege level. Not round, to avoid aliasing with its tick. */
#define HVPMU_PROBE_INTERVAL_NS 997000ULL
/* The longest gap between a handler's accesses that counts as the sample's cost. */
#define HVPMU_MAX_CHARGED_INTERVAL_NS 1000000ULL

/* Bring the counters and throttle_ns up to @t. */
void hvpmu_sampler_advance_time(struct hvpmu_sampler *s, struct hvpmu_time t);

/* HVPMU_PROBE_INTERVAL_NS, in cycles. */
u64 hvpmu_sampler_get_probe_interval(const struct hvpmu_sampler *s);

/*
 * While COUNTING: the run time of the next overflow, probe or postponed sample, or
 * HVPMU_NO_DEADLINE.
 */
u64 hvpmu_sampler_get_wake_time(struct hvpmu_sampler *s);

/* Whether the throttle delays samples, as opposed to sending them without records. */
bool hvpmu_sampler_may_delay(const struct hvpmu_sampler *s);

/*
 * For arm64, where KVM handles the guest's clearing of an overflow and hvpmu does not
 * see it: call this before each access. A long gap since the last one was the guest's
 * own work, and is not charged to the sample.
 */
void hvpmu_sampler_exclude_guest_time(struct hvpmu_sampler *s,
				      struct hvpmu_time t);

#endif
