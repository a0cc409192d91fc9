// SPDX-License-Identifier: GPL-2.0
/* How the guest's accesses to its vPMU affect the sample in progress. */
#include "shared/sampler-internal.h"

static void queue_unsupported_event(struct hvpmu_sampler *s)
{
	u32 event = s->vpmu.counters.missing_event;
	unsigned int i;

	if (!event || s->nr_unsupported_events == HVPMU_MAX_UNSUPPORTED_EVENTS)
		return;
	for (i = 0; i < s->nr_unsupported_events; i++)
		if (s->unsupported_events[i] == event)
			return;
	s->unsupported_events[s->nr_unsupported_events++] = event;
	s->request.context->exit_to_vmm = true;
}

/*
 * Whether the guest has switched to another task or event since the sample began.
 * Its driver disables all counters to change anything, and at each tick too. So
 * the controls are compared only once the counters are enabled again.
 */
static bool has_guest_switched(const struct hvpmu_sampler *s)
{
	const struct hvpmu_vpmu *vpmu = &s->vpmu;

	return vpmu->record_write_count != s->record_write_count ||
	       (vpmu->counters.control &&
		(!hvpmu_counters_any_deferred(&vpmu->counters) ||
		 vpmu->ops->get_filter(vpmu) != s->request.filter));
}

/*
 * Unsampled records are the guest's newest only if the very next write disables
 * recording. They are then left for the guest to read, until it records again.
 */
static void handle_unsampled_access(struct hvpmu_sampler *s,
				    struct hvpmu_time t)
{
	u32 filter = s->vpmu.ops->get_filter(&s->vpmu);

	if (s->phase == HVPMU_READY && !filter)
		hvpmu_sampler_end_sample(s, t);
	else if (s->phase == HVPMU_READY || filter != s->request.filter ||
		 s->vpmu.record_write_count != s->record_write_count ||
		 hvpmu_counters_count_sampling(&s->vpmu.counters))
		hvpmu_sampler_abort_sample(s, t, HVPMU_DROP_TASK_SWITCH);
}

/*
 * Whether the guest has stopped one of KVM's counters that it can see has overflowed.
 * It may release that counter next, so the PMI cannot be deferred any longer.
 */
static bool is_stopped_after_overflow(const struct hvpmu_counters *counters)
{
	return hvpmu_counters_get_deliverable_pmis(counters) &&
	       !hvpmu_counters_get_deliverable_plm(counters);
}

void hvpmu_sampler_handle_access(struct hvpmu_sampler *s, struct hvpmu_time t)
{
	const struct hvpmu_counters *counters = &s->vpmu.counters;

	queue_unsupported_event(s);
	switch (s->phase) {
	case HVPMU_COUNTING:
		if (s->is_partially_read)
			s->is_partially_read =
				s->delivery->invalidate(s, false);
		break;
	case HVPMU_RETRYING:
	case HVPMU_COLLECTING:
	case HVPMU_READY:
		if (s->is_unsampled)
			handle_unsampled_access(s, t);
		else if (has_guest_switched(s) ||
			 (s->phase == HVPMU_RETRYING &&
			  !counters->source->can_pause))
			hvpmu_sampler_abort_sample(s, t,
						   HVPMU_DROP_TASK_SWITCH);
		else if (is_stopped_after_overflow(counters))
			hvpmu_sampler_abort_sample(s, t, HVPMU_DROP_PMU_ACCESS);
		break;
	case HVPMU_IN_HANDLER:
		/* A handler ends by clearing the overflow and restarting the counters. */
		if (counters->control &&
		    !hvpmu_counters_any_unhandled(counters)) {
			s->delivery->invalidate(s, false);
			hvpmu_sampler_end_sample(s, t);
		}
		break;
	}
	hvpmu_sampler_set_wake_time(s);
}

/*
 * A timer-based counter may have overflowed before the timer has fired. This
 * access could stop the counter, so raise the PMI first, without records.
 */
static void raise_late_pmi(struct hvpmu_sampler *s, struct hvpmu_time t)
{
	if (s->phase != HVPMU_COUNTING ||
	    !hvpmu_sampler_get_deliverable_counters(s) ||
	    hvpmu_sampler_may_delay(s))
		return;
	hvpmu_sampler_init_sample(s, t);
	s->raise_pmi |= hvpmu_sampler_prepare_pmi_without_records(
		s, HVPMU_DROP_PMU_ACCESS);
}

enum hvpmu_access hvpmu_sampler_access(struct hvpmu_sampler *s,
				       struct hvpmu_time t,
				       hvpmu_accessor *accessor, u32 index,
				       u64 *value)
{
	enum hvpmu_access result;
	u64 pending_mask;

	if (!accessor)
		return HVPMU_ACCESS_FAULT;
	hvpmu_sampler_advance_time(s, t);
	raise_late_pmi(s, t);
	pending_mask = hvpmu_vpmu_get_pending_assists(&s->vpmu);
	result = accessor(&s->vpmu, index, value);
	/* A sample that the throttle is delaying is counted as throttled instead. */
	if (pending_mask &&
	    (pending_mask &
	     ~hvpmu_counters_get_pending_mask(&s->vpmu.counters)) &&
	    !(s->request.throttle_ns && hvpmu_sampler_may_delay(s)))
		hvpmu_sampler_count_drop(s, HVPMU_DROP_RELOADED);
	hvpmu_sampler_handle_access(s, t);
	return result;
}

/* A pending assist runs once the guest restarts its counter. */
bool hvpmu_sampler_needs_accesses(const struct hvpmu_sampler *s)
{
	return hvpmu_sampler_is_pmi_deferred(s) ||
	       hvpmu_vpmu_is_assist_unconfirmed(&s->vpmu) ||
	       (s->phase == HVPMU_IN_HANDLER && hvpmu_sampler_is_charged(s)) ||
	       hvpmu_vpmu_get_pending_assists(&s->vpmu);
}

void hvpmu_sampler_acknowledge_pmi(struct hvpmu_sampler *s, struct hvpmu_time t,
				   u64 status_bits)
{
	hvpmu_sampler_advance_time(s, t);
	s->vpmu.counters.status &= ~status_bits;
	if (s->phase == HVPMU_IN_HANDLER)
		hvpmu_sampler_end_sample(s, t);
}

/* A driver that samples changes its recording only while the counters are off. */
bool hvpmu_sampler_is_unsampled(const struct hvpmu_sampler *s)
{
	return s->phase == HVPMU_COUNTING && s->vpmu.counters.control &&
	       !hvpmu_counters_count_sampling(&s->vpmu.counters);
}
