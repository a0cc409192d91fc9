// SPDX-License-Identifier: GPL-2.0
/*
 * The module's half of the software recorder. It defers a request and asks the VMM for a
 * software trace, in which vmm/software/ follows the guest with breakpoints. The records
 * come back through HVPMU_SUBMIT.
 */
#include "kvm/recorders/recorder.h"
#include "shared/vmm-request.h"

/* Only a VMM that has attached a vPMU serves HVPMU_GET_WORK. */
static bool attach_vcpu(struct hvpmu_vcpu *v)
{
	return hvpmu_has_vpmu(v);
}

/*
 * A trace takes over the debug registers, so it ends once the guest uses them. The hook on
 * the guest's write of DR7 forces an exit to the VMM, and so a load.
 */
static void load_vcpu(struct hvpmu_vcpu *v)
{
	struct hvpmu_branch_request *request =
		hvpmu_get_deferred_request(&v->requests);

	if (request && !hvpmu_vcpu_is_off(v) &&
	    hvpmu_guest_has_breakpoints(v->vcpu))
		hvpmu_request_abort(request,
				    hvpmu_vcpu_time_read(&v->time, v->vcpu),
				    HVPMU_DROP_DEBUG);
}

/*
 * A guest that records without sampling never has an overflow. The hardware does
 * not record its kernel either, so only a trace from now on can serve it.
 */
static void start_unsampled_trace(struct hvpmu_vcpu *v, struct hvpmu_time t,
				  u32 filter)
{
	struct hvpmu_sampler *s = to_sampler(v);

	if (!(filter & HVPMU_RING_KERNEL) || !hvpmu_sampler_is_unsampled(s) ||
	    s->is_off || hvpmu_is_passthrough_active(s) ||
	    !hvpmu_is_recorder_allowed(v, HVPMU_RECORDER_SOFTWARE) ||
	    hvpmu_check_guest_mode(v->vcpu) != HVPMU_DROP_NONE ||
	    hvpmu_guest_has_breakpoints(v->vcpu))
		return;
	hvpmu_activity_prepare(v);
	if (hvpmu_sampler_begin_unsampled_trace(s, t))
		hvpmu_vmm_start_sw_trace(&s->request);
}

static enum hvpmu_collect_status fail_request(
	struct hvpmu_branch_result *result, enum hvpmu_drop drop)
{
	result->drop = drop;
	return HVPMU_COLLECT_DONE;
}

static enum hvpmu_collect_status collect_branches(
	struct hvpmu_branch_request *request, u32 plm,
	struct hvpmu_branch_result *result)
{
	struct hvpmu_vcpu *v = request_to_vcpu(request);

	/* A call stack lies in the past, and a trace sees only what comes next. */
	if ((request->filter & HVPMU_FILTER_CALL_STACK) ||
	    !hvpmu_is_recorder_allowed(v, HVPMU_RECORDER_SOFTWARE))
		return HVPMU_COLLECT_DECLINED;
	if (hvpmu_guest_has_breakpoints(v->vcpu))
		return fail_request(result, HVPMU_DROP_DEBUG);
	if (!hvpmu_request_can_defer(request))
		return fail_request(result, HVPMU_DROP_PMU_ACCESS);
	hvpmu_activity_prepare(v);
	if (request->filter & plm) {
		hvpmu_vmm_start_sw_trace(request);
		return HVPMU_COLLECT_DEFERRED;
	}
	/* Only user branches are requested: wait for the guest to leave its kernel. */
	if (plm == HVPMU_RING_KERNEL && hvpmu_request_retry(request))
		return HVPMU_COLLECT_DEFERRED;
	return fail_request(result, HVPMU_DROP_RING);
}

const struct hvpmu_recorder_ops hvpmu_software_recorder = {
	.source = { "software", collect_branches },
	.attach = attach_vcpu,
	.load = load_vcpu,
	.on_recording_enabled = start_unsampled_trace,
};
