// SPDX-License-Identifier: GPL-2.0
/* The sampler as a client of the request path: it defers the PMI until the result has come. */
#include "shared/sampler-internal.h"

static struct hvpmu_sampler *request_to_sampler(
	const struct hvpmu_branch_request *request)
{
	return container_of(request, struct hvpmu_sampler, request);
}

static bool deliver_result(struct hvpmu_sampler *s,
			   const struct hvpmu_branch_result *result)
{
	hvpmu_sampler_deliver_records(s, result->records, result->nr_records,
				      result->depth);
	if (!s->is_full)
		hvpmu_sampler_count_drop(s, result->drop);
	if (s->phase != HVPMU_RETRYING)
		return hvpmu_sampler_prepare_pmi(s);
	hvpmu_sampler_set_phase(s, HVPMU_READY,
				s->now + HVPMU_READY_TIMEOUT_NS);
	return false;
}

bool hvpmu_sampler_collect_branches(struct hvpmu_sampler *s, u32 plm)
{
	struct hvpmu_branch_result result;

	if (!hvpmu_request_collect(&s->request, plm, &result))
		return false;
	hvpmu_sampler_get_stats(s)->count[HVPMU_STAT_HARDWARE] +=
		result.is_from_hardware;
	return deliver_result(s, &result);
}

bool hvpmu_sampler_skip_records(struct hvpmu_sampler *s, enum hvpmu_drop drop)
{
	const struct hvpmu_branch_result result = {
		.depth = s->vpmu.depth,
		.drop = drop,
	};

	s->request.source = NULL;
	return deliver_result(s, &result);
}

static u64 get_run_time(struct hvpmu_branch_request *request)
{
	return request_to_sampler(request)->now;
}

/* The PMI cannot be deferred once the guest has stopped its counter. */
static bool can_defer_pmi(const struct hvpmu_branch_request *request)
{
	const struct hvpmu_sampler *s = request_to_sampler(request);

	return s->phase != HVPMU_COUNTING ||
	       hvpmu_counters_get_deliverable_plm(&s->vpmu.counters);
}

static void defer_pmi(struct hvpmu_sampler *s, enum hvpmu_phase phase,
		      u64 deadline)
{
	if (s->phase == HVPMU_COUNTING)
		hvpmu_counters_defer_overflows(&s->vpmu.counters);
	hvpmu_sampler_set_phase(s, phase, deadline);
}

static void defer_sample(struct hvpmu_branch_request *request)
{
	struct hvpmu_sampler *s = request_to_sampler(request);
	const struct hvpmu_vpmu *vpmu = &s->vpmu;

	defer_pmi(s, HVPMU_COLLECTING, request->deadline);
	request->trace_flags = s->is_unsampled ? HVPMU_WORK_UNSAMPLED : 0;
	if (hvpmu_vpmu_get_assisted_counters(vpmu))
		request->trace_flags |=
			vpmu->ops->assist->get_trace_flags(vpmu);
}

/*
 * A counter that also counts in the kernel is retried only if the throttle may delay it. Any
 * other such sample might belong to a perf session without -b, and a delay would move it into
 * user mode.
 */
static bool retry_sample(struct hvpmu_branch_request *request)
{
	struct hvpmu_sampler *s = request_to_sampler(request);

	if (s->nr_retries == HVPMU_MAX_RETRIES)
		return false;
	if (!hvpmu_sampler_may_delay(s) &&
	    (hvpmu_counters_get_deliverable_plm(&s->vpmu.counters) &
	     HVPMU_RING_KERNEL))
		return false;
	s->nr_retries++;
	defer_pmi(s, HVPMU_RETRYING, s->now + s->retry_interval);
	return true;
}

/*
 * An unsampled trace is valid only if it ran up to the guest's write to the vPMU. If it ended
 * earlier, the guest has run on unrecorded, and the records are not its newest.
 */
static void complete_sample(struct hvpmu_branch_request *request,
			    const struct hvpmu_branch_result *result)
{
	struct hvpmu_sampler *s = request_to_sampler(request);
	unsigned int nr_records = result->nr_records;
	u64 timeout_ns = HVPMU_READY_TIMEOUT_NS;
	enum hvpmu_drop drop = result->drop;

	if (s->is_unsampled && drop == HVPMU_DROP_PMU_ACCESS) {
		drop = HVPMU_DROP_NONE;
	} else if (s->is_unsampled) {
		if (drop == HVPMU_DROP_NONE)
			drop = HVPMU_DROP_LIMIT;
		nr_records = 0;
		timeout_ns = 0;
	}
	hvpmu_sampler_deliver_records(s, result->records, nr_records,
				      result->depth);
	hvpmu_sampler_count_drop(s, drop);
	hvpmu_sampler_set_phase(s, HVPMU_READY, s->now + timeout_ns);
}

static void abort_sample(struct hvpmu_branch_request *request,
			 struct hvpmu_time t, enum hvpmu_drop drop)
{
	struct hvpmu_sampler *s = request_to_sampler(request);

	hvpmu_sampler_advance_time(s, t);
	hvpmu_sampler_abort_sample(s, t, drop);
}

const struct hvpmu_client_ops hvpmu_sampler_client_ops = {
	.id = HVPMU_CLIENT_GUEST,
	.get_run_time = get_run_time,
	.can_defer = can_defer_pmi,
	.defer = defer_sample,
	.retry = retry_sample,
	.complete = complete_sample,
	.abort = abort_sample,
};
