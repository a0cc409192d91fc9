// SPDX-License-Identifier: GPL-2.0
/* The sampler's life cycle, and its timer and overflow events. sampler.h has the diagram. */
#include "shared/sampler-internal.h"

void hvpmu_sampler_init(struct hvpmu_sampler *s,
			struct hvpmu_request_context *context,
			const struct hvpmu_settings *settings, u32 khz)
{
	memset(s, 0, sizeof(*s));
	hvpmu_vpmu_reset(&s->vpmu, settings);
	hvpmu_request_init(&s->request, context, &hvpmu_sampler_client_ops);
	s->khz = khz;
	s->delivery = s->next_delivery = &hvpmu_emulated_delivery;
	hvpmu_sampler_set_wake_time(s);
}

/* throttle_ns is kept, or a guest could clear it by resetting its own vCPUs. */
void hvpmu_sampler_reset(struct hvpmu_sampler *s, struct hvpmu_time t)
{
	hvpmu_sampler_advance_time(s, t);
	if (s->phase == HVPMU_IN_HANDLER)
		hvpmu_sampler_end_sample(s, t);
	else if (s->phase != HVPMU_COUNTING)
		hvpmu_sampler_abort_sample(s, t, HVPMU_DROP_TASK_SWITCH);
	hvpmu_vpmu_warm_reset(&s->vpmu);
	s->is_partially_read = false;
	s->next_delivery = &hvpmu_emulated_delivery;
	hvpmu_sampler_set_wake_time(s);
}

void hvpmu_sampler_reset_throttle(struct hvpmu_sampler *s)
{
	hvpmu_request_reset_throttle(&s->request);
	hvpmu_sampler_set_wake_time(s);
}

/* A recorder in the VMM leaves KVM_RUN at each step, so a load shows progress. */
void hvpmu_sampler_resume(struct hvpmu_sampler *s, struct hvpmu_time t)
{
	if (s->phase != HVPMU_COLLECTING)
		return;
	hvpmu_sampler_advance_time(s, t);
	hvpmu_request_extend_timeout(&s->request, hvpmu_sampler_get_time(s));
	hvpmu_sampler_set_phase(s, HVPMU_COLLECTING, s->request.deadline);
}

static enum hvpmu_action begin_sample(struct hvpmu_sampler *s,
				      struct hvpmu_time t)
{
	const struct hvpmu_branch_request *request = &s->request;

	hvpmu_sampler_init_sample(s, t);
	if (request->filter &&
	    (!request->throttle_ns || !hvpmu_sampler_is_charged(s)))
		return HVPMU_DO_COLLECT;
	if (request->filter)
		hvpmu_sampler_trace_event(s, HVPMU_TRACE_BUDGET,
					  request->throttle_ns);
	return hvpmu_sampler_prepare_pmi_without_records(s, HVPMU_DROP_BUDGET) ?
		       HVPMU_DO_PMI :
		       HVPMU_DO_NOTHING;
}

static enum hvpmu_action handle_wake_while_counting(struct hvpmu_sampler *s,
						    struct hvpmu_time t,
						    u32 plm)
{
	u64 exit_cost = hvpmu_estimate_exit_cost(s->now - s->wake_time_ns);
	enum hvpmu_action action = HVPMU_DO_NOTHING;
	bool is_charged = hvpmu_sampler_may_delay(s);
	bool needs_estimate = hvpmu_counters_probe(
		&s->vpmu.counters, plm, hvpmu_sampler_get_probe_interval(s));

	if (hvpmu_sampler_get_deliverable_counters(s)) {
		action = begin_sample(s, t);
	} else if (needs_estimate) {
		/* Charge this later: a throttle now would leave the resulting sample without records. */
		s->needs_estimate = s->request.context->exit_to_vmm = true;
		s->estimate_start_time = t.busy_ns - exit_cost;
		is_charged = false;
	}
	if (is_charged ||
	    (action == HVPMU_DO_COLLECT && hvpmu_sampler_is_charged(s)))
		hvpmu_request_charge(&s->request, exit_cost);
	if (action == HVPMU_DO_COLLECT)
		s->retry_interval =
			max_t(u64, 2 * exit_cost, HVPMU_MIN_WAKE_INTERVAL_NS);
	else
		hvpmu_sampler_set_wake_time(s);
	return action;
}

static void handle_wake_while_collecting(struct hvpmu_sampler *s)
{
	hvpmu_request_check_timeout(&s->request, hvpmu_sampler_get_time(s));
	if (s->phase == HVPMU_COLLECTING)
		hvpmu_sampler_set_phase(s, HVPMU_COLLECTING,
					s->request.deadline);
}

static enum hvpmu_action handle_wake_while_ready(struct hvpmu_sampler *s,
						 struct hvpmu_time t)
{
	struct hvpmu_counters *counters = &s->vpmu.counters;

	if (s->is_unsampled) {
		hvpmu_sampler_abort_sample(s, t, HVPMU_DROP_NONE);
		return HVPMU_DO_NOTHING;
	}
	hvpmu_counters_release_overflows(counters);
	if (hvpmu_sampler_get_deliverable_counters(s))
		return hvpmu_sampler_prepare_pmi(s) ? HVPMU_DO_PMI :
						      HVPMU_DO_NOTHING;
	hvpmu_sampler_abort_sample(s, t,
				   counters->postponed_mask ? HVPMU_DROP_RING :
				   counters->control ? HVPMU_DROP_RELOADED :
						       HVPMU_DROP_TIMEOUT);
	return HVPMU_DO_NOTHING;
}

enum hvpmu_action hvpmu_sampler_wake(struct hvpmu_sampler *s,
				     struct hvpmu_time t, u32 plm)
{
	hvpmu_sampler_advance_time(s, t);
	if (s->now < s->wake_time_ns)
		return HVPMU_DO_NOTHING;

	s->interval_start = s->now;
	switch (s->phase) {
	case HVPMU_COUNTING:
		return handle_wake_while_counting(s, t, plm);
	case HVPMU_RETRYING:
		return HVPMU_DO_COLLECT;
	case HVPMU_COLLECTING:
		handle_wake_while_collecting(s);
		break;
	case HVPMU_READY:
		return handle_wake_while_ready(s, t);
	case HVPMU_IN_HANDLER:
		s->is_partially_read = s->delivery->invalidate(s, true);
		hvpmu_sampler_end_sample(s, t);
		break;
	}
	return HVPMU_DO_NOTHING;
}

enum hvpmu_action hvpmu_sampler_handle_overflow(struct hvpmu_sampler *s,
						struct hvpmu_time t,
						u64 unobserved_mask)
{
	struct hvpmu_counters *counters = &s->vpmu.counters;

	hvpmu_sampler_advance_time(s, t);
	if (s->phase != HVPMU_IN_HANDLER && !s->is_unsampled)
		hvpmu_counters_mark_pending(counters, counters->present_mask,
					    unobserved_mask);
	/* A PMI that cannot begin a sample is passed on unchanged. */
	if (s->phase == HVPMU_IN_HANDLER ||
	    !(hvpmu_sampler_get_deliverable_counters(s) &
	      ~hvpmu_vpmu_get_assisted_counters(&s->vpmu))) {
		hvpmu_sampler_get_stats(s)->count[HVPMU_STAT_SAMPLES]++;
		return HVPMU_DO_PMI;
	}
	if (s->phase == HVPMU_COUNTING)
		return begin_sample(s, t);
	/* A PMI is deferred already, and will report this overflow too. */
	hvpmu_counters_defer_overflows(counters);
	return HVPMU_DO_NOTHING;
}

void hvpmu_sampler_handle_assisted_overflow(struct hvpmu_sampler *s,
					    struct hvpmu_time t,
					    u64 unobserved_mask)
{
	hvpmu_sampler_advance_time(s, t);
	hvpmu_counters_mark_pending(&s->vpmu.counters,
				    hvpmu_vpmu_get_assisted_counters(&s->vpmu),
				    unobserved_mask);
	hvpmu_sampler_set_wake_time(s);
}

/* If a counter overflows, its sample must be of the code that was estimated: it begins at once. */
void hvpmu_sampler_apply_estimate(struct hvpmu_sampler *s, struct hvpmu_time t,
				  u32 density)
{
	u64 cost_ns = t.busy_ns - min_t(u64, t.busy_ns, s->estimate_start_time);

	hvpmu_sampler_advance_time(s, t);
	hvpmu_counters_apply_estimate(&s->vpmu.counters, density);
	hvpmu_sampler_get_stats(s)->count[HVPMU_STAT_ESTIMATES]++;
	if (s->phase != HVPMU_COUNTING)
		return;
	cost_ns = hvpmu_sampler_may_delay(s) ?
			  min_t(u64, cost_ns, HVPMU_PROBE_INTERVAL_NS) :
			  0;
	if (hvpmu_counters_get_deliverable_pmis(&s->vpmu.counters)) {
		s->estimate_cost = cost_ns;
		s->wake_time_ns = s->now;
	} else {
		hvpmu_request_charge(&s->request, cost_ns);
		hvpmu_sampler_set_wake_time(s);
	}
}

bool hvpmu_sampler_begin_sample(struct hvpmu_sampler *s, struct hvpmu_time t)
{
	hvpmu_sampler_advance_time(s, t);
	hvpmu_sampler_get_deliverable_counters(s);
	return begin_sample(s, t) == HVPMU_DO_COLLECT;
}

bool hvpmu_sampler_begin_unsampled_trace(struct hvpmu_sampler *s,
					 struct hvpmu_time t)
{
	if (s->request.throttle_ns) {
		hvpmu_sampler_count_drop(s, HVPMU_DROP_BUDGET);
		return false;
	}
	hvpmu_sampler_init_sample(s, t);
	s->is_unsampled = true;
	return true;
}

void hvpmu_sampler_add_vmm_requests(struct hvpmu_sampler *s,
				    struct hvpmu_work *vmm_request)
{
	if (s->needs_estimate)
		vmm_request->flags |= HVPMU_WORK_ESTIMATE;
	s->needs_estimate = false;
	if (s->nr_reported_events < s->nr_unsupported_events) {
		vmm_request->flags |= HVPMU_WORK_MISSING_EVENT;
		vmm_request->missing_event =
			s->unsupported_events[s->nr_reported_events++];
	}
	if (s->nr_reported_events < s->nr_unsupported_events)
		s->request.context->exit_to_vmm = true;
}
