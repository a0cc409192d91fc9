// SPDX-License-Identifier: GPL-2.0
/* Timer-based counters, and throttled samples. See sampler-timing.h. */
#include "shared/sampler-timing.h"

#define NS_PER_MS 1000000
/* Some minutes. A later overflow is approached in steps, to avoid 64-bit overflow. */
#define MAX_TIMER_CYCLES BIT_ULL(40)

/* The VMM chooses the rate, so the result may wrap. Differences stay right. */
static u64 ns_to_cycles(const struct hvpmu_sampler *s, u64 ns)
{
	return ns / NS_PER_MS * s->khz + ns % NS_PER_MS * s->khz / NS_PER_MS;
}

static u64 cycles_to_ns(const struct hvpmu_sampler *s, u64 cycles)
{
	return min_t(u64, cycles, MAX_TIMER_CYCLES) * NS_PER_MS / s->khz + 1;
}

void hvpmu_sampler_advance_time(struct hvpmu_sampler *s, struct hvpmu_time t)
{
	struct hvpmu_counters *counters = &s->vpmu.counters;

	s->busy_ns = t.busy_ns;
	if (t.run_ns <= s->now)
		return;
	if (s->phase == HVPMU_COUNTING) {
		if (counters->source->advance)
			hvpmu_counters_advance(counters,
					       ns_to_cycles(s, t.run_ns) -
						       ns_to_cycles(s, s->now));
		hvpmu_request_reduce_throttle(&s->request, t.run_ns - s->now);
	}
	s->now = t.run_ns;
}

bool hvpmu_sampler_may_delay(const struct hvpmu_sampler *s)
{
	return s->vpmu.counters.source->can_pause &&
	       !s->next_delivery->has_untrapped_reads &&
	       hvpmu_sampler_get_filter(s) &&
	       hvpmu_counters_count_sampling(&s->vpmu.counters) == 1;
}

u64 hvpmu_sampler_get_probe_interval(const struct hvpmu_sampler *s)
{
	return ns_to_cycles(s, HVPMU_PROBE_INTERVAL_NS);
}

static u64 get_overflow_or_probe_time(struct hvpmu_sampler *s)
{
	u64 probe_interval = hvpmu_sampler_get_probe_interval(s);
	u64 cycles = hvpmu_counters_get_cycles_until_expiry(&s->vpmu.counters,
							    probe_interval);
	u64 interval;

	if (cycles == HVPMU_NO_DEADLINE)
		return HVPMU_NO_DEADLINE;
	if (!s->vpmu.counters.source->can_pause)
		return s->now;
	interval = cycles ? cycles_to_ns(s, cycles) : 0;
	if (s->now + interval < s->interval_start + HVPMU_MIN_WAKE_INTERVAL_NS)
		interval = s->interval_start + HVPMU_MIN_WAKE_INTERVAL_NS -
			   s->now;
	if (!hvpmu_sampler_may_delay(s))
		return s->now + interval;
	/* A wake-up at probe_interval only checks the privilege level, and so delays no sample. */
	if (s->request.throttle_ns > interval && cycles != probe_interval &&
	    !s->is_throttled) {
		s->is_throttled = true;
		hvpmu_sampler_trace_event(s, HVPMU_TRACE_BUDGET,
					  s->request.throttle_ns);
	}
	return s->now + max_t(u64, interval, s->request.throttle_ns);
}

u64 hvpmu_sampler_get_wake_time(struct hvpmu_sampler *s)
{
	u64 next_wake_ns = get_overflow_or_probe_time(s);

	if (!s->vpmu.counters.postponed_mask)
		return next_wake_ns;
	return min_t(u64, next_wake_ns,
		     max_t(u64, s->postpone_deadline_ns,
			   hvpmu_sampler_may_delay(s) ?
				   s->now + s->request.throttle_ns :
				   0));
}

void hvpmu_sampler_exclude_guest_time(struct hvpmu_sampler *s,
				      struct hvpmu_time t)
{
	if (t.busy_ns > s->last_access_ns + HVPMU_MAX_CHARGED_INTERVAL_NS)
		s->request.start_time += t.busy_ns - s->last_access_ns -
					 HVPMU_MAX_CHARGED_INTERVAL_NS;
	s->last_access_ns = t.busy_ns;
}
