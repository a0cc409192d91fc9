/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A branch request asks a vCPU's recorders for one branch stack.
 *
 *          clients                                             branch sources
 *   guest PMI (sampler.h) --\                                /-- LBR passthrough
 *                            >-- struct hvpmu_branch_request <-- host LBR or BRBE
 *   host profile -----------/                                \-- software trace
 *
 * A client decides when to sample, and consumes the result. A source produces records for a
 * filter, and does not know its client. The request has what lies between them:
 *
 * - The loop over the sources. One of them completes the request at once, or defers it.
 * - The timeout of a deferred request, in two stages of HVPMU_REQUEST_TIMEOUT_NS. At the
 *   first the request is overdue, and its source must return what it has. At the second it
 *   is aborted.
 * - The throttle. Time spent on a request adds to throttle_ns: with a budget of 10%, nine
 *   times that time. The client lets the guest run for that long before its next request.
 *
 * Each client has one request, and reuses it. The caller serialises all calls for a vCPU.
 */
#ifndef HVPMU_REQUEST_H
#define HVPMU_REQUEST_H

#include "shared/abi.h"
#include "shared/base.h"

/* Each stage of the timeout, in run time. */
#define HVPMU_REQUEST_TIMEOUT_NS 40000000ULL
/* The most that one request is charged. Beyond it, progress does not extend the timeout. */
#define HVPMU_REQUEST_MAX_COST_NS 250000000ULL
/* The most timer latency that is attributed to a VM exit. */
#define HVPMU_MAX_EXIT_LATENCY_NS 997000ULL
#define HVPMU_MAX_SOURCES 3

/* Two clocks of a vCPU, in nanoseconds. */
struct hvpmu_time {
	/* Run time: loaded, and not halt-polling. It drives counters and deadlines. */
	u64 run_ns;
	/* Busy time: neither halted nor preempted, VMM included. It measures cost. */
	u64 busy_ns;
};

struct hvpmu_branch_request;

struct hvpmu_branch_result {
	/* Newest first, and valid during the call. NULL if they stay in the hardware. */
	const struct hvpmu_record *records;
	unsigned int nr_records;
	unsigned int depth; /* the size of a full stack for this source */
	enum hvpmu_drop drop; /* why the stack is short */
	u32 nr_debug_exits;
	bool is_from_hardware;
};

enum hvpmu_collect_status {
	/* Ask the next source. The result's drop may be set, in case all decline. */
	HVPMU_COLLECT_DECLINED,
	/* The result is final. It may have no records. */
	HVPMU_COLLECT_DONE,
	/* The source has deferred the request, or hvpmu_request_retry() has succeeded. */
	HVPMU_COLLECT_DEFERRED,
};

struct hvpmu_branch_source {
	const char *name; /* in the hvpmu_sample tracepoint */
	/* @plm is the guest's privilege level now, as one HVPMU_RING_* bit. */
	enum hvpmu_collect_status (*collect_branches)(
		struct hvpmu_branch_request *request, u32 plm,
		struct hvpmu_branch_result *result);
};

/* If both have a deferred request, the first is served first. */
enum hvpmu_client_id {
	HVPMU_CLIENT_GUEST,
	HVPMU_CLIENT_HOST,
	HVPMU_NR_CLIENTS,
};

struct hvpmu_client_ops {
	enum hvpmu_client_id id;
	u64 (*get_run_time)(struct hvpmu_branch_request *request);
	/* Optional: whether it can wait for a deferred result. The default is true. */
	bool (*can_defer)(const struct hvpmu_branch_request *request);
	/* The request is now deferred: call hvpmu_request_check_timeout() by its deadline. */
	void (*defer)(struct hvpmu_branch_request *request);
	/* Optional: schedule another hvpmu_request_collect(), or return false. */
	bool (*retry)(struct hvpmu_branch_request *request);
	/* A deferred request ends with one of these two, unless the client cancels it. */
	void (*complete)(struct hvpmu_branch_request *request,
			 const struct hvpmu_branch_result *result);
	void (*abort)(struct hvpmu_branch_request *request, struct hvpmu_time t,
		      enum hvpmu_drop drop);
};

/* What the requests of one vCPU share. Its owner zeroes it, and sets sources and budget. */
struct hvpmu_request_context {
	struct hvpmu_branch_request *deferred[HVPMU_NR_CLIENTS];
	/* In order of priority, up to the first NULL. */
	const struct hvpmu_branch_source *sources[HVPMU_MAX_SOURCES + 1];
	u8 budget; /* per cent of the vCPU's time */
	bool exit_to_vmm; /* HVPMU_GET_WORK has something new to report */
	struct hvpmu_stats stats;
};

struct hvpmu_branch_request {
	struct hvpmu_request_context *context;
	const struct hvpmu_client_ops *client;
	u64 throttle_ns; /* in run time; it outlasts a request */

	/* Set by the client. */
	u32 filter;
	u32 depth;
	u32 trace_flags; /* HVPMU_WORK_*: where a software trace must end */
	/* Only records of the guest's current privilege level and address space will do. */
	bool is_single_context;

	u64 start_time; /* in busy time */
	const struct hvpmu_branch_source
		*source; /* that accepted it, or NULL */

	/* While it is deferred. */
	u64 deadline; /* in run time */
	u64 vmm_id; /* the id by which the VMM knows it, or 0 */
	enum hvpmu_drop overdue_cause; /* HVPMU_DROP_NONE until it is overdue */
};

/* The deferred request to serve first, or NULL. */
static inline struct hvpmu_branch_request *hvpmu_get_deferred_request(
	const struct hvpmu_request_context *context)
{
	return context->deferred[HVPMU_CLIENT_GUEST] ?:
		       context->deferred[HVPMU_CLIENT_HOST];
}

static inline bool hvpmu_request_is_deferred(
	const struct hvpmu_branch_request *request)
{
	return request->context->deferred[request->client->id];
}

static inline bool hvpmu_request_is_overdue(
	const struct hvpmu_branch_request *request)
{
	return request->overdue_cause != HVPMU_DROP_NONE;
}

/* For clients. */

void hvpmu_request_init(struct hvpmu_branch_request *request,
			struct hvpmu_request_context *context,
			const struct hvpmu_client_ops *client);

static inline void hvpmu_request_begin(struct hvpmu_branch_request *request,
				       struct hvpmu_time t, u32 filter,
				       u32 depth)
{
	request->start_time = t.busy_ns;
	request->filter = filter;
	request->depth = depth;
}

/* Ask each source in turn. Returns true if @result is final, and false if deferred. */
bool hvpmu_request_collect(struct hvpmu_branch_request *request, u32 plm,
			   struct hvpmu_branch_result *result);

/* End the request if it is deferred, and notify the VMM. No client operation is called. */
void hvpmu_request_cancel(struct hvpmu_branch_request *request);

/* The timeout. These three are for a deferred request. */

/* Enter the timeout's next stage if @t has reached the deadline. */
void hvpmu_request_check_timeout(struct hvpmu_branch_request *request,
				 struct hvpmu_time t);
/* Enter the second stage now, unless it is overdue already. The result will report @cause. */
void hvpmu_request_set_overdue(struct hvpmu_branch_request *request,
			       struct hvpmu_time t, enum hvpmu_drop cause);
/* The source has made progress: restart the first stage. */
void hvpmu_request_extend_timeout(struct hvpmu_branch_request *request,
				  struct hvpmu_time t);

/* The throttle. */

/* Busy time can step back: it is a thread's, and a vCPU may change threads. */
static inline u64 hvpmu_request_get_cost(
	const struct hvpmu_branch_request *request, struct hvpmu_time t)
{
	return min_t(u64,
		     t.busy_ns - min_t(u64, t.busy_ns, request->start_time),
		     HVPMU_REQUEST_MAX_COST_NS);
}

/* The cost of a VM exit and entry, from the latency of the timer that caused them. */
static inline u64 hvpmu_estimate_exit_cost(u64 latency_ns)
{
	return 2 * min_t(u64, latency_ns, HVPMU_MAX_EXIT_LATENCY_NS);
}

/* Count @cost_ns of busy time as the cost of records, and add to throttle_ns. */
void hvpmu_request_charge(struct hvpmu_branch_request *request, u64 cost_ns);

/* The guest has run for @run_ns outside a request. */
static inline void hvpmu_request_reduce_throttle(
	struct hvpmu_branch_request *request, u64 run_ns)
{
	request->throttle_ns -= min_t(u64, request->throttle_ns, run_ns);
}

static inline void hvpmu_request_reset_throttle(
	struct hvpmu_branch_request *request)
{
	request->throttle_ns = 0;
}

/* For sources. */

static inline bool hvpmu_request_can_defer(
	const struct hvpmu_branch_request *request)
{
	return !request->client->can_defer ||
	       request->client->can_defer(request);
}

/* Returns whether the client will call hvpmu_request_collect() again shortly. */
static inline bool hvpmu_request_retry(struct hvpmu_branch_request *request)
{
	return request->client->retry && request->client->retry(request);
}

/*
 * The result will come later. With a @vmm_id other than 0, exit_to_vmm is set now, and again
 * when the request is overdue or cancelled.
 */
void hvpmu_request_defer(struct hvpmu_branch_request *request, u64 vmm_id);

/* Each of these ends a deferred request, and notifies its client. */
void hvpmu_request_complete(struct hvpmu_branch_request *request,
			    struct hvpmu_branch_result *result);
void hvpmu_request_abort(struct hvpmu_branch_request *request,
			 struct hvpmu_time t, enum hvpmu_drop drop);

#endif
