// SPDX-License-Identifier: GPL-2.0
/*
 * The PEBS assist of Intel's vPMU models: when a precise counter's record is written.
 *
 * The record must be of an instant at which its counter was counting. If the guest is at
 * another privilege level by then, or the record cannot be written, the overflow is postponed.
 */
#include "shared/sampler.h"
#include "shared/x86/pebs.h"

static void postpone_overflows(struct hvpmu_sampler *s, u64 deliverable_mask)
{
	struct hvpmu_counters *counters = &s->vpmu.counters;

	hvpmu_counters_postpone(counters, s->vpmu.pebs_ops->get_plm(s));
	if (counters->postponed_mask & deliverable_mask)
		s->postpone_deadline_ns = s->now + HVPMU_PEBS_PLM_DELAY_NS;
}

static bool write_record(struct hvpmu_sampler *s, u64 deliverable_mask)
{
	struct hvpmu_counters *counters = &s->vpmu.counters;
	enum hvpmu_drop drop =
		s->vpmu.pebs_ops->write_record(s, deliverable_mask);

	if (drop == HVPMU_DROP_NONE) {
		hvpmu_sampler_get_stats(s)->count[HVPMU_STAT_PRECISE]++;
		return true;
	}
	counters->postponed_mask |= deliverable_mask;
	if (drop == HVPMU_DROP_EVENT_ADDRESS &&
	    hvpmu_counters_have_branch_events(counters, deliverable_mask) &&
	    hvpmu_filter_has_last_branch(hvpmu_sampler_get_filter(s))) {
		/* Only this stack is unusable. Wait until the throttle allows another. */
		s->postpone_deadline_ns = s->now +
					  max_t(u64, HVPMU_PEBS_PLM_DELAY_NS,
						s->request.throttle_ns);
	} else {
		hvpmu_sampler_count_drop(s, drop);
		s->postpone_deadline_ns = s->now + HVPMU_PEBS_WRITE_DELAY_NS;
	}
	return false;
}

/*
 * For a precise sample of taken branches, a software trace must end in the same stack frame
 * as its newest record's target, so that the sample's call chain matches that record.
 */
static u32 get_trace_flags(const struct hvpmu_vpmu *vpmu)
{
	const struct hvpmu_counters *counters = &vpmu->counters;
	const struct hvpmu_counter *c;
	u64 deferred_mask = 0;

	for_each_counter(c, counters)
		if (c->is_deferred)
			deferred_mask |= c->bit;
	if (!hvpmu_counters_have_branch_events(
		    counters, deferred_mask & counters->pebs_counters))
		return 0;
	return HVPMU_WORK_END_IN_SAME_FRAME |
	       (vpmu->pebs_config & HVPMU_PEBS_REGISTERS ?
			HVPMU_WORK_END_AT_TARGET :
			0);
}

const struct hvpmu_assist_ops hvpmu_pebs_assist_ops = {
	.postpone_overflows = postpone_overflows,
	.run_assist = write_record,
	.get_trace_flags = get_trace_flags,
};
