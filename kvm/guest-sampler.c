// SPDX-License-Identifier: GPL-2.0
/* The guest's samples. See guest-sampler.h. */
#include "kvm/guest-sampler.h"
#include "kvm/recorders/dispatch.h"
#include "kvm/tracing/tracepoints.h"

bool hvpmu_guest_collect_branches(struct hvpmu_vcpu *v, u32 plm)
{
	struct hvpmu_sampler *s = to_sampler(v);

	/* The legacy LBR models accept call-stack mode even if no recorder supports it. */
	if ((s->request.filter & HVPMU_FILTER_CALL_STACK) &&
	    !hvpmu_has_call_stacks(v))
		return hvpmu_sampler_skip_records(s, HVPMU_DROP_MODE);
	return hvpmu_sampler_collect_branches(s, plm);
}

void hvpmu_guest_enable_recording(struct hvpmu_vcpu *v, struct hvpmu_time t,
				  u32 filter)
{
	struct hvpmu_sampler *s = to_sampler(v);

	if (s->phase != HVPMU_COUNTING ||
	    s->next_delivery->has_untrapped_reads ||
	    (filter & HVPMU_FILTER_CALL_STACK))
		return;
	/* Any records that were left for the guest to read are no longer the newest. */
	hvpmu_vpmu_clear_records(&s->vpmu);
	hvpmu_call_recorders(on_recording_enabled, v, t, filter);
}

static void trace_sampler_event(struct hvpmu_sampler *s,
				enum hvpmu_trace_event event, u64 value)
{
#define NAME(id, name) name,
	static const char *const causes[] = { HVPMU_DROPS(NAME) };
#undef NAME
	const struct hvpmu_branch_request *request = &s->request;
	struct hvpmu_vcpu *v = sampler_to_vcpu(s);

	switch (event) {
	case HVPMU_TRACE_SAMPLE:
		trace_hvpmu_sample(HVPMU_TRACE_IDS(v),
				   request->filter && request->source ?
					   request->source->name :
					   "none",
				   s->nr_records, value);
		break;
	case HVPMU_TRACE_DROP:
		trace_hvpmu_drop(HVPMU_TRACE_IDS(v), causes[value]);
		break;
	case HVPMU_TRACE_BUDGET:
		trace_hvpmu_budget(HVPMU_TRACE_IDS(v), value);
		break;
	}
}

void hvpmu_guest_sampler_init(struct hvpmu_vcpu *v, u32 khz)
{
	hvpmu_sampler_init(to_sampler(v), &v->requests, &v->settings, khz);
	to_sampler(v)->trace = trace_sampler_event;
}
