/* SPDX-License-Identifier: GPL-2.0 */
/* A branch source that returns a given result, and the VMM's side of a sampler's requests. */
#ifndef TESTS_MOCK_SOURCE_H
#define TESTS_MOCK_SOURCE_H

#include "shared/sampler-timing.h"
#include "shared/branch-stack.h"
#include "shared/vmm-request.h"

struct mock_source {
	struct hvpmu_branch_source source;
	struct hvpmu_branch_result result;
};

static inline enum hvpmu_collect_status collect_mock_result(
	struct hvpmu_branch_request *request, u32 plm,
	struct hvpmu_branch_result *result)
{
	*result = container_of(request->context->sources[0], struct mock_source,
			       source)
			  ->result;
	return HVPMU_COLLECT_DONE;
}

/* Respond to HVPMU_DO_COLLECT. Returns whether to raise the PMI now. */
static inline bool collect_mock_records(struct hvpmu_sampler *s,
					const struct hvpmu_record *records,
					unsigned int nr_records,
					unsigned int depth,
					enum hvpmu_drop drop)
{
	static struct mock_source mock = { .source = { "mock",
						       collect_mock_result } };

	mock.result = (struct hvpmu_branch_result){
		.records = records,
		.nr_records = nr_records,
		.depth = depth,
		.drop = drop,
	};
	s->request.context->sources[0] = &mock.source;
	return hvpmu_sampler_collect_branches(s, HVPMU_RING_USER);
}

static inline void init_sampler_and_context(
	struct hvpmu_sampler *s, struct hvpmu_request_context *context,
	const struct hvpmu_settings *settings, u32 khz)
{
	*context = (struct hvpmu_request_context){ .budget = settings->budget };
	hvpmu_sampler_init(s, context, settings, khz);
}

/* As HVPMU_GET_WORK does. */
static inline void fill_vmm_request(struct hvpmu_sampler *s,
				    struct hvpmu_work *vmm_request)
{
	hvpmu_vmm_get_request(s->request.context, vmm_request);
	hvpmu_sampler_add_vmm_requests(s, vmm_request);
}

#endif
