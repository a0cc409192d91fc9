// SPDX-License-Identifier: GPL-2.0
/* The request path that all clients and branch sources share. See request.h. */
#include "shared/request.h"

void hvpmu_request_init(struct hvpmu_branch_request *request,
			struct hvpmu_request_context *context,
			const struct hvpmu_client_ops *client)
{
	*request = (struct hvpmu_branch_request){
		.context = context,
		.client = client,
		.overdue_cause = HVPMU_DROP_NONE,
	};
}

bool hvpmu_request_collect(struct hvpmu_branch_request *request, u32 plm,
			   struct hvpmu_branch_result *result)
{
	const struct hvpmu_branch_source *const *source;
	enum hvpmu_collect_status status = HVPMU_COLLECT_DECLINED;

	*result = (struct hvpmu_branch_result){
		.depth = request->depth,
		.drop = HVPMU_DROP_HOST,
	};
	for (source = request->context->sources; *source; source++) {
		status = (*source)->collect_branches(request, plm, result);
		if (status != HVPMU_COLLECT_DECLINED)
			break;
	}
	request->source = *source;
	return status != HVPMU_COLLECT_DEFERRED;
}

static void notify_vmm(struct hvpmu_branch_request *request)
{
	if (request->vmm_id)
		request->context->exit_to_vmm = true;
}

void hvpmu_request_defer(struct hvpmu_branch_request *request, u64 vmm_id)
{
	request->context->deferred[request->client->id] = request;
	request->vmm_id = vmm_id;
	request->overdue_cause = HVPMU_DROP_NONE;
	request->deadline = request->client->get_run_time(request) +
			    HVPMU_REQUEST_TIMEOUT_NS;
	notify_vmm(request);
	request->client->defer(request);
}

static void clear_deferred(struct hvpmu_branch_request *request)
{
	request->context->deferred[request->client->id] = NULL;
	request->vmm_id = 0;
}

void hvpmu_request_complete(struct hvpmu_branch_request *request,
			    struct hvpmu_branch_result *result)
{
	/* The source knows only that the request was overdue, and not why. */
	if (result->drop == HVPMU_DROP_TIMEOUT &&
	    hvpmu_request_is_overdue(request))
		result->drop = request->overdue_cause;
	clear_deferred(request);
	request->client->complete(request, result);
}

void hvpmu_request_cancel(struct hvpmu_branch_request *request)
{
	notify_vmm(request);
	clear_deferred(request);
}

void hvpmu_request_abort(struct hvpmu_branch_request *request,
			 struct hvpmu_time t, enum hvpmu_drop drop)
{
	hvpmu_request_cancel(request);
	request->client->abort(request, t, drop);
}

void hvpmu_request_set_overdue(struct hvpmu_branch_request *request,
			       struct hvpmu_time t, enum hvpmu_drop cause)
{
	if (hvpmu_request_is_overdue(request))
		return;
	request->overdue_cause = cause;
	request->deadline = t.run_ns + HVPMU_REQUEST_TIMEOUT_NS;
	notify_vmm(request);
}

void hvpmu_request_check_timeout(struct hvpmu_branch_request *request,
				 struct hvpmu_time t)
{
	if (t.run_ns < request->deadline)
		return;
	if (hvpmu_request_is_overdue(request))
		hvpmu_request_abort(request, t, HVPMU_DROP_TIMEOUT);
	else
		hvpmu_request_set_overdue(request, t, HVPMU_DROP_TIMEOUT);
}

void hvpmu_request_extend_timeout(struct hvpmu_branch_request *request,
				  struct hvpmu_time t)
{
	if (hvpmu_request_is_overdue(request))
		return;
	request->deadline = t.run_ns;
	if (hvpmu_request_get_cost(request, t) < HVPMU_REQUEST_MAX_COST_NS)
		request->deadline += HVPMU_REQUEST_TIMEOUT_NS;
}

void hvpmu_request_charge(struct hvpmu_branch_request *request, u64 cost_ns)
{
	struct hvpmu_request_context *context = request->context;

	context->stats.count[HVPMU_STAT_COST_NS] += cost_ns;
	request->throttle_ns += cost_ns * (HVPMU_BUDGET_OFF - context->budget) /
				context->budget;
}
