/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The module's side of HVPMU_GET_WORK and HVPMU_SUBMIT: passing a branch request to the VMM's
 * software recorder, and taking its result. A software trace's id is the number of traces
 * that the vCPU has had, this one included.
 */
#ifndef HVPMU_VMM_REQUEST_H
#define HVPMU_VMM_REQUEST_H

#include "shared/request.h"

static inline void hvpmu_vmm_start_sw_trace(
	struct hvpmu_branch_request *request)
{
	hvpmu_request_defer(request,
			    ++request->context->stats.count[HVPMU_STAT_BURSTS]);
}

/* Initialise @vmm_request with the software trace that the VMM is to run, if any. */
void hvpmu_vmm_get_request(struct hvpmu_request_context *context,
			   struct hvpmu_work *vmm_request);

/* Returns false if the input is malformed. The result of an ended trace is ignored. */
bool hvpmu_vmm_submit_result(struct hvpmu_request_context *context,
			     const struct hvpmu_submit *submit,
			     const struct hvpmu_record *records);

#endif
