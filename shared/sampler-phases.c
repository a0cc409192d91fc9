// SPDX-License-Identifier: GPL-2.0
/* The transitions that raise a sample's PMI, or end the sample. */
#include "shared/sampler-internal.h"

void hvpmu_sampler_end_sample(struct hvpmu_sampler *s, struct hvpmu_time t)
{
	u64 cost_ns = hvpmu_sampler_is_charged(s) ?
			      hvpmu_request_get_cost(&s->request, t) :
			      0;

	hvpmu_request_charge(&s->request, cost_ns + s->estimate_cost);
	s->estimate_cost = 0;
	if (s->phase == HVPMU_IN_HANDLER)
		hvpmu_sampler_trace_event(s, HVPMU_TRACE_SAMPLE, cost_ns);
	s->interval_start = s->now;
	s->is_unsampled = false;
	hvpmu_sampler_set_phase(s, HVPMU_COUNTING, s->now);
}

void hvpmu_sampler_abort_sample(struct hvpmu_sampler *s, struct hvpmu_time t,
				enum hvpmu_drop drop)
{
	hvpmu_request_cancel(&s->request);
	hvpmu_sampler_count_drop(s, drop);
	s->delivery->invalidate(s, false);
	hvpmu_counters_release_overflows(&s->vpmu.counters);
	hvpmu_sampler_end_sample(s, t);
}

static void count_sample(struct hvpmu_sampler *s)
{
	u64 *count = hvpmu_sampler_get_stats(s)->count;

	count[HVPMU_STAT_SAMPLES]++;
	count[HVPMU_STAT_STRETCHED] += s->is_throttled;
	s->is_throttled = false;
	if (s->request.filter) {
		count[HVPMU_STAT_STACKS]++;
		count[HVPMU_STAT_FULL] += s->is_full;
		count[HVPMU_STAT_RECORDS] += s->nr_records;
	}
}

bool hvpmu_sampler_prepare_pmi(struct hvpmu_sampler *s)
{
	struct hvpmu_vpmu *vpmu = &s->vpmu;
	struct hvpmu_counters *counters = &vpmu->counters;
	u64 assisted_mask = hvpmu_vpmu_get_assisted_counters(vpmu);

	if (assisted_mask)
		assisted_mask &= hvpmu_counters_get_deliverable_pmis(counters);
	if (assisted_mask && !vpmu->ops->assist->run_assist(s, assisted_mask) &&
	    !hvpmu_counters_get_deliverable_pmis(counters)) {
		hvpmu_sampler_abort_sample(s, hvpmu_sampler_get_time(s),
					   HVPMU_DROP_NONE);
		return false;
	}
	count_sample(s);
	hvpmu_counters_signal_overflows(counters);
	vpmu->ops->freeze(vpmu);
	if (hvpmu_sampler_is_charged(s) || counters->source->can_pause ||
	    assisted_mask) {
		hvpmu_sampler_set_phase(s, HVPMU_IN_HANDLER,
					s->now + HVPMU_HANDLER_TIMEOUT_NS);
		return true;
	}
	/* No records are to be withdrawn, and no counter to be resumed. */
	hvpmu_sampler_trace_event(s, HVPMU_TRACE_SAMPLE, 0);
	hvpmu_sampler_set_wake_time(s);
	return true;
}

bool hvpmu_sampler_prepare_pmi_without_records(struct hvpmu_sampler *s,
					       enum hvpmu_drop drop)
{
	if (s->request.filter) {
		hvpmu_sampler_deliver_records(s, NULL, 0, s->vpmu.depth);
		hvpmu_sampler_count_drop(s, drop);
	}
	/* Such a sample is not charged, or throttle_ns might never reach 0. */
	s->request.filter = 0;
	return hvpmu_sampler_prepare_pmi(s);
}
