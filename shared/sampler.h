/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The sampler follows one sample of a guest, from a counter's overflow to the end of the
 * guest's PMI handler. It is the guest's client of the request path (request.h), and a pure
 * state machine: the caller passes the time, serialises the calls, and calls
 * hvpmu_sampler_wake() at wake_time_ns.
 *
 * At an overflow it returns HVPMU_DO_COLLECT, and the caller calls hvpmu_sampler_collect_branches().
 * The records then reach the guest through a delivery (delivery.h).
 *
 *                overflow, and an immediate result
 *      .--------------------------------------------------------.
 *      |                                                        v
 *      |     deferred               completed          PMI
 *   COUNTING ---------> COLLECTING -------------> READY ---> IN_HANDLER
 *    ^  |                  ^                        ^           |
 *    |  |  retry           | deferred               | result    |
 *    |  `------------> RETRYING --------------------'           |
 *    `----------------------- the handler has finished ---------'
 *
 * With KVM's counters, a sample skips IN_HANDLER if it is untrapped, requests no records or
 * is throttled, since nothing is left to do after its PMI. An assisted sample never skips it.
 *
 * In RETRYING, COLLECTING and READY the PMI is deferred, and the guest runs on. If the guest
 * switches tasks meanwhile, the sample is aborted, and the phase is COUNTING again. In
 * RETRYING the guest is in its kernel, so with KVM's counters any access to the vPMU is
 * treated as a task switch. Each phase but COUNTING has a deadline:
 *
 * RETRYING	the sources are asked again;
 * COLLECTING	the request's timeout enters its next stage;
 * READY	the PMI is raised if an overflow is still pending, or else the sample is aborted;
 * IN_HANDLER	the records are cleared from the vPMU.
 *
 * The vPMU model may handle some counters' overflows with an assist just before the PMI
 * (struct hvpmu_assist_ops). If the assist cannot run, the model postpones the overflow: it
 * stays pending, and a new sample begins at postpone_deadline_ns.
 *
 * A timer-based counter of taken branches advances by estimates: the VMM is asked how many
 * branches the coming code takes for each cycle. See counters.h.
 *
 * A guest may also record with no counter sampling, and read the records after it has
 * disabled recording. Such an "unsampled" collection goes through COLLECTING and READY too,
 * but ends without a PMI.
 */
#ifndef HVPMU_SAMPLER_H
#define HVPMU_SAMPLER_H

#include "shared/delivery.h"
#include "shared/request.h"
#include "shared/vpmu.h"

/* How long a deferred PMI with its records waits for the guest to enable its counters. */
#define HVPMU_READY_TIMEOUT_NS 40000000ULL
#define HVPMU_HANDLER_TIMEOUT_NS 100000000ULL
#define HVPMU_MAX_RETRIES 12
/* How many events that timer-based counters cannot count are reported for one vCPU. */
#define HVPMU_MAX_UNSUPPORTED_EVENTS 8

enum hvpmu_phase {
	HVPMU_COUNTING, /* no sample is in progress */
	HVPMU_RETRYING, /* the sources are to be asked again shortly */
	HVPMU_COLLECTING, /* the request is deferred */
	HVPMU_READY, /* it is complete; the PMI waits for the guest's counters to run */
	HVPMU_IN_HANDLER, /* the PMI has been raised */
};

/* What the caller must do next. */
enum hvpmu_action {
	HVPMU_DO_NOTHING,
	HVPMU_DO_COLLECT, /* call hvpmu_sampler_collect_branches() or _skip_records() */
	HVPMU_DO_PMI,
};

/* Events for the tracepoints. Each comes with one value. */
enum hvpmu_trace_event {
	HVPMU_TRACE_SAMPLE, /* a sample has ended: its cost */
	HVPMU_TRACE_DROP, /* the enum hvpmu_drop */
	HVPMU_TRACE_BUDGET, /* a sample is delayed, or gets no records: throttle_ns */
};

struct hvpmu_sampler {
	struct hvpmu_vpmu vpmu;
	enum hvpmu_phase phase;
	u32 khz; /* the rate of timer-based counters */
	bool is_off; /* set by the caller: no sample gets records */
	bool raise_pmi; /* a PMI is to be raised; the caller clears this */
	/* For the next sample. The caller may change it; a reset selects the emulated one. */
	const struct hvpmu_delivery_ops *next_delivery;
	void (*trace)(struct hvpmu_sampler *s, enum hvpmu_trace_event event,
		      u64 value);

	/* In run time. */
	u64 now;
	u64 wake_time_ns;
	u64 interval_start; /* the last wake-up, or the end of the last sample */
	u64 deadline; /* of any phase but COUNTING */
	u64 postpone_deadline_ns;
	bool is_throttled; /* the throttle has delayed the next sample */

	/* In busy time. */
	u64 busy_ns; /* as of the last call */
	u64 estimate_start_time;
	u64 estimate_cost; /* of the estimate that led to the current sample */
	bool needs_estimate; /* the VMM has yet to be asked */

	/* The current sample, or the last one. Its filter is 0 if it is to have no records. */
	struct hvpmu_branch_request request;
	const struct hvpmu_delivery_ops *delivery;
	u64 last_access_ns; /* in busy time; see hvpmu_sampler_exclude_guest_time() */
	u32 retry_interval;
	u32 nr_retries;
	u32 record_write_count; /* the vPMU's count, when the sample began */
	u32 nr_records;
	bool is_full;
	bool is_unsampled;
	bool is_partially_read; /* its handler timed out, maybe between a record's FROM and TO */

	/* Events that the guest selected and timer-based counters cannot count. */
	u8 nr_unsupported_events;
	u8 nr_reported_events; /* to the VMM */
	u32 unsupported_events[HVPMU_MAX_UNSUPPORTED_EVENTS];
};

static inline bool hvpmu_sampler_is_pmi_deferred(const struct hvpmu_sampler *s)
{
	return s->phase != HVPMU_COUNTING && s->phase != HVPMU_IN_HANDLER;
}

/* Whether a sample is in progress whose branch records a saved state would lose. */
static inline bool hvpmu_sampler_is_in_sample(const struct hvpmu_sampler *s)
{
	/* With KVM's counters, no phase follows the PMI of an untrapped sample. */
	return (s->phase != HVPMU_COUNTING && s->request.filter) ||
	       (s->next_delivery->has_untrapped_reads &&
		s->vpmu.counters.status);
}

/* False if the records belong to a deferred PMI, or the guest reads them without traps. */
static inline bool hvpmu_sampler_is_cursor_valid(const struct hvpmu_sampler *s)
{
	return !hvpmu_sampler_is_pmi_deferred(s) &&
	       !s->next_delivery->has_untrapped_reads;
}

/* The filter that a sample would request now, or 0. */
static inline u32 hvpmu_sampler_get_filter(const struct hvpmu_sampler *s)
{
	return s->is_off ? 0 : s->vpmu.ops->get_filter(&s->vpmu);
}

static inline struct hvpmu_stats *hvpmu_sampler_get_stats(
	const struct hvpmu_sampler *s)
{
	return &s->request.context->stats;
}

static inline void hvpmu_sampler_trace_event(struct hvpmu_sampler *s,
					     enum hvpmu_trace_event event,
					     u64 value)
{
	if (s->trace)
		s->trace(s, event, value);
}

/* HVPMU_DROP_NONE counts nothing. */
static inline void hvpmu_sampler_count_drop(struct hvpmu_sampler *s,
					    enum hvpmu_drop drop)
{
	if (drop == HVPMU_DROP_NONE)
		return;
	hvpmu_sampler_get_stats(s)->drops[drop]++;
	hvpmu_sampler_trace_event(s, HVPMU_TRACE_DROP, drop);
}

/* sampler.c: the life cycle, and the events that begin a sample. */

/* @khz may be 0 if the counters are KVM's. */
void hvpmu_sampler_init(struct hvpmu_sampler *s,
			struct hvpmu_request_context *context,
			const struct hvpmu_settings *settings, u32 khz);
void hvpmu_sampler_reset(struct hvpmu_sampler *s, struct hvpmu_time t);

/* The budget has changed: discard the throttle that accrued under the old one. */
void hvpmu_sampler_reset_throttle(struct hvpmu_sampler *s);

/* The vCPU has been loaded again. */
void hvpmu_sampler_resume(struct hvpmu_sampler *s, struct hvpmu_time t);

/* Call it at wake_time_ns; an early call is harmless. @plm is the guest's HVPMU_RING_* bit. */
enum hvpmu_action hvpmu_sampler_wake(struct hvpmu_sampler *s,
				     struct hvpmu_time t, u32 plm);

/* The caller has taken a PMI from KVM. For @unobserved_mask see hvpmu_counters_mark_pending(). */
enum hvpmu_action hvpmu_sampler_handle_overflow(struct hvpmu_sampler *s,
						struct hvpmu_time t,
						u64 unobserved_mask);

/* KVM's status has overflows of assisted counters. Call hvpmu_sampler_wake() next. */
void hvpmu_sampler_handle_assisted_overflow(struct hvpmu_sampler *s,
					    struct hvpmu_time t,
					    u64 unobserved_mask);

/* The VMM's response to needs_estimate: see HVPMU_ESTIMATE. */
void hvpmu_sampler_apply_estimate(struct hvpmu_sampler *s, struct hvpmu_time t,
				  u32 density);

/*
 * While COUNTING, a PMI is in flight that cannot be deferred. Returns whether to proceed as
 * for HVPMU_DO_COLLECT; a throttled sample has no records.
 */
bool hvpmu_sampler_begin_sample(struct hvpmu_sampler *s, struct hvpmu_time t);

/* Returns whether to defer s->request; nothing is collected while throttled. */
bool hvpmu_sampler_begin_unsampled_trace(struct hvpmu_sampler *s,
					 struct hvpmu_time t);

/* After hvpmu_vmm_get_request(): add a request for an estimate, and a missing event. */
void hvpmu_sampler_add_vmm_requests(struct hvpmu_sampler *s,
				    struct hvpmu_work *vmm_request);

/* sampler-access.c: the guest's accesses to its vPMU. */

/* Access a register of the vPMU. A read of a record may bypass this. */
enum hvpmu_access hvpmu_sampler_access(struct hvpmu_sampler *s,
				       struct hvpmu_time t,
				       hvpmu_accessor *accessor, u32 index,
				       u64 *value);

/* The caller has changed the vPMU's registers without an accessor. */
void hvpmu_sampler_handle_access(struct hvpmu_sampler *s, struct hvpmu_time t);

/* Whether the sample in progress has to see the guest's accesses to its counters. */
bool hvpmu_sampler_needs_accesses(const struct hvpmu_sampler *s);

/* The guest's handler has cleared @status_bits in the global status without a trap. */
void hvpmu_sampler_acknowledge_pmi(struct hvpmu_sampler *s, struct hvpmu_time t,
				   u64 status_bits);

/* Whether the guest has its counters on, and none has its interrupt enabled. */
bool hvpmu_sampler_is_unsampled(const struct hvpmu_sampler *s);

/*
 * sampler-request.c: the responses to HVPMU_DO_COLLECT. Each returns whether to raise the PMI
 * now. If not, hvpmu_sampler_wake() may ask for it later.
 */

/* Collect the records from the vCPU's sources, for a guest at @plm. */
bool hvpmu_sampler_collect_branches(struct hvpmu_sampler *s, u32 plm);

/* Give the sample no records, because of @drop. */
bool hvpmu_sampler_skip_records(struct hvpmu_sampler *s, enum hvpmu_drop drop);

/* sampler-phases.c */

/* End the sample without a PMI. If its counter is still deliverable, a new sample begins. */
void hvpmu_sampler_abort_sample(struct hvpmu_sampler *s, struct hvpmu_time t,
				enum hvpmu_drop drop);

#endif
