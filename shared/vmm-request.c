// SPDX-License-Identifier: GPL-2.0
/* Branch requests that the VMM serves. See vmm-request.h. */
#include "shared/vmm-request.h"

/* The deferred request with @vmm_id, or if that is 0 the first that the VMM serves. */
static struct hvpmu_branch_request *find_request(
	const struct hvpmu_request_context *context, u64 vmm_id)
{
	unsigned int i;

	for (i = 0; i < HVPMU_NR_CLIENTS; i++) {
		struct hvpmu_branch_request *request = context->deferred[i];

		if (request && request->vmm_id &&
		    (!vmm_id || request->vmm_id == vmm_id))
			return request;
	}
	return NULL;
}

void hvpmu_vmm_get_request(struct hvpmu_request_context *context,
			   struct hvpmu_work *vmm_request)
{
	const struct hvpmu_branch_request *request = find_request(context, 0);

	memset(vmm_request, 0, sizeof(*vmm_request));
	context->exit_to_vmm = false;
	if (!request)
		return;
	vmm_request->burst = request->vmm_id;
	vmm_request->filter = request->filter;
	vmm_request->depth = request->depth;
	vmm_request->flags = request->trace_flags;
	if (hvpmu_request_is_overdue(request))
		vmm_request->flags |= HVPMU_WORK_OVERDUE;
}

static bool is_submit_valid(const struct hvpmu_submit *submit,
			    const struct hvpmu_record *records)
{
	static const u8 zeros[sizeof(submit->reserved)];
	unsigned int i;

	if (submit->nr > HVPMU_MAX_DEPTH || submit->drop < HVPMU_DROP_NONE ||
	    submit->drop >= HVPMU_NR_DROPS ||
	    memcmp(submit->reserved, zeros, sizeof(submit->reserved)))
		return false;
	for (i = 0; i < submit->nr; i++)
		if (records[i].type >= HVPMU_NR_BRANCHES || records[i].flags ||
		    records[i].cycles ||
		    memcmp(records[i].reserved, zeros,
			   sizeof(records[i].reserved)))
			return false;
	return true;
}

bool hvpmu_vmm_submit_result(struct hvpmu_request_context *context,
			     const struct hvpmu_submit *submit,
			     const struct hvpmu_record *records)
{
	struct hvpmu_branch_result result = {
		.records = records,
		.nr_records = submit->nr,
		.drop = submit->drop,
		.nr_debug_exits = submit->stops,
	};
	struct hvpmu_branch_request *request;

	if (!is_submit_valid(submit, records))
		return false;
	context->stats.count[HVPMU_STAT_STOPS] += submit->stops;
	request = submit->burst ? find_request(context, submit->burst) : NULL;
	if (request) {
		result.depth = request->depth;
		hvpmu_request_complete(request, &result);
	}
	return true;
}
