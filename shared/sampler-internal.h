/* SPDX-License-Identifier: GPL-2.0 */
/* What the sampler's source files share. sampler.h has the diagram of the phases. */
#ifndef HVPMU_SAMPLER_INTERNAL_H
#define HVPMU_SAMPLER_INTERNAL_H

#include "shared/sampler-timing.h"

static inline void hvpmu_sampler_set_wake_time(struct hvpmu_sampler *s)
{
	if (s->phase == HVPMU_COUNTING)
		s->wake_time_ns = hvpmu_sampler_get_wake_time(s);
	else if (s->phase == HVPMU_READY && s->vpmu.counters.control &&
		 !s->is_unsampled)
		s->wake_time_ns = s->now;
	else
		s->wake_time_ns = s->deadline;
}

/* @deadline is in run time. */
static inline void hvpmu_sampler_set_phase(struct hvpmu_sampler *s,
					   enum hvpmu_phase phase, u64 deadline)
{
	s->phase = phase;
	s->deadline = deadline;
	hvpmu_sampler_set_wake_time(s);
}

/* The time of the last hvpmu_sampler_advance_time(). Its run time never steps back. */
static inline struct hvpmu_time hvpmu_sampler_get_time(
	const struct hvpmu_sampler *s)
{
	return (struct hvpmu_time){ .run_ns = s->now, .busy_ns = s->busy_ns };
}

/* Whether the throttle applies to the current sample. */
static inline bool hvpmu_sampler_is_charged(const struct hvpmu_sampler *s)
{
	return s->request.filter && !s->delivery->has_untrapped_reads;
}

/* The counters that are deliverable, after the vPMU model has postponed any that it must. */
static inline u64 hvpmu_sampler_get_deliverable_counters(
	struct hvpmu_sampler *s)
{
	struct hvpmu_counters *counters = &s->vpmu.counters;
	u64 deliverable_mask, assisted_mask;

	if (s->now >= s->postpone_deadline_ns)
		counters->postponed_mask = 0;
	deliverable_mask = hvpmu_counters_get_deliverable_pmis(counters);
	assisted_mask = deliverable_mask &
			hvpmu_vpmu_get_assisted_counters(&s->vpmu);
	if (!assisted_mask)
		return deliverable_mask;
	s->vpmu.ops->assist->postpone_overflows(s, assisted_mask);
	return deliverable_mask & ~counters->postponed_mask;
}

static inline void hvpmu_sampler_init_sample(struct hvpmu_sampler *s,
					     struct hvpmu_time t)
{
	hvpmu_request_begin(&s->request, t, hvpmu_sampler_get_filter(s),
			    s->vpmu.depth);
	s->last_access_ns = t.busy_ns;
	s->nr_retries = s->nr_records = 0;
	s->retry_interval = HVPMU_MIN_WAKE_INTERVAL_NS;
	s->record_write_count = s->vpmu.record_write_count;
	s->delivery = s->next_delivery;
}

/* Store a branch stack for the guest. @depth records are a full one. */
static inline void hvpmu_sampler_deliver_records(
	struct hvpmu_sampler *s, const struct hvpmu_record *records,
	unsigned int nr_records, unsigned int depth)
{
	depth = min_t(unsigned int, depth, s->vpmu.depth);
	s->nr_records = min_t(unsigned int, nr_records, depth);
	s->is_full = s->nr_records == depth;
	s->delivery->deliver(s, records, s->nr_records);
}

/* sampler-phases.c */

/* Show the guest its overflow. Both return whether the caller is then to raise the PMI. */
bool hvpmu_sampler_prepare_pmi(struct hvpmu_sampler *s);
bool hvpmu_sampler_prepare_pmi_without_records(struct hvpmu_sampler *s,
					       enum hvpmu_drop drop);
/* Charge the sample's cost, and return to COUNTING. */
void hvpmu_sampler_end_sample(struct hvpmu_sampler *s, struct hvpmu_time t);

/* sampler-request.c */
extern const struct hvpmu_client_ops hvpmu_sampler_client_ops;

#endif
