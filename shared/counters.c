// SPDX-License-Identifier: GPL-2.0
/* A guest's counters. counters.h defines the words. */
#include "shared/counters.h"

/*
 * Linux may rewrite a deferred counter with its minimum period, which is at most 128. So a
 * write within this distance of overflow continues the same period, and any other
 * starts a new one.
 */
#define SAME_PERIOD_MAX_CYCLES 256
/*
 * Linux enables the interrupt of a counter that only counts too, but sets it at least
 * 2^31 - 1 short of overflow.
 */
#define MAX_PERIOD BIT_ULL(30)
/*
 * Probe every 2 * period cycles. Ordinary code takes a branch in about 8 cycles, so that
 * makes 4 probes for an overflow.
 */
#define PROBE_CYCLES_PER_BRANCH 2
/* The progress at which an estimated counter overflows. */
#define PERIOD_FRACTION_ONE BIT_ULL(30)

static bool is_running(const struct hvpmu_counters *counters,
		       const struct hvpmu_counter *c)
{
	return c->plm_mask && (counters->control & c->bit);
}

static bool is_deliverable(const struct hvpmu_counters *counters,
			   const struct hvpmu_counter *c)
{
	if (!c->is_pending)
		return false;
	if (counters->pebs_counters & c->bit)
		return is_running(counters, c) &&
		       (counters->pebs_enable & ~counters->postponed_mask &
			c->bit);
	return counters->source->is_deliverable(counters, c);
}

static bool is_estimated(const struct hvpmu_counters *counters,
			 const struct hvpmu_counter *c)
{
	return c->counts_taken_branches && counters->has_branch_estimates &&
	       c->is_pmi_enabled && c->period;
}

static bool is_timer_based(const struct hvpmu_counters *counters,
			   const struct hvpmu_counter *c)
{
	return (c->counts_cycles || is_estimated(counters, c)) &&
	       is_running(counters, c);
}

/* The cycles between two estimates. */
static u64 get_estimate_interval(const struct hvpmu_counter *c,
				 u64 probe_interval)
{
	return min_t(u64, (u64)c->period * PROBE_CYCLES_PER_BRANCH,
		     probe_interval);
}

static u64 get_remaining_cycles(const struct hvpmu_counter *c)
{
	return HVPMU_COUNTER_MASK - c->value + 1;
}

static void handle_wraparound(struct hvpmu_counters *counters,
			      struct hvpmu_counter *c)
{
	c->is_observed = false;
	if (c->is_pmi_enabled)
		c->is_pending = true;
	else
		counters->status |= c->bit;
}

static void add_events(struct hvpmu_counters *counters, struct hvpmu_counter *c,
		       u64 cycles)
{
	if (cycles >= get_remaining_cycles(c))
		handle_wraparound(counters, c);
	c->value = (c->value + cycles) & HVPMU_COUNTER_MASK;
}

/* There is one counter for each bit in @present_mask, lowest first. They are timer-based. */
void hvpmu_counters_reset(struct hvpmu_counters *counters, u64 present_mask)
{
	memset(counters, 0, sizeof(*counters));
	counters->source = &hvpmu_timer_counter_source;
	counters->present_mask = present_mask;
	for (; present_mask; present_mask &= present_mask - 1)
		counters->counter[counters->nr++].bit = present_mask &
							-present_mask;
}

/* Whether the guest has enabled it with an event that the timer cannot count. */
static bool has_unsupported_event(const struct hvpmu_counters *counters,
				  const struct hvpmu_counter *c)
{
	return c->plm_mask && !c->counts_cycles && counters->source->advance &&
	       !is_estimated(counters, c);
}

static bool any_counter_has_unsupported_event(
	const struct hvpmu_counters *counters)
{
	const struct hvpmu_counter *c;

	for_each_counter(c, counters)
		if (has_unsupported_event(counters, c))
			return true;
	return false;
}

/* @missing_event is 0 for cycles, and otherwise names the event. */
void hvpmu_counter_program(struct hvpmu_counters *counters, unsigned int index,
			   u32 plm_mask, bool is_pmi_enabled, u32 missing_event)
{
	struct hvpmu_counter *c = &counters->counter[index];

	c->plm_mask = plm_mask;
	c->is_pmi_enabled = is_pmi_enabled;
	c->counts_cycles = !missing_event && counters->source->advance;
	if (has_unsupported_event(counters, c))
		counters->missing_event = missing_event;
	else if (plm_mask && counters->missing_event &&
		 !any_counter_has_unsupported_event(counters))
		counters->missing_event = 0;
}

u64 hvpmu_counter_read(struct hvpmu_counter *c)
{
	c->is_observed = true;
	return c->value;
}

static void set_value(struct hvpmu_counter *c, u64 value)
{
	c->value = value & HVPMU_COUNTER_MASK;
	c->period = get_remaining_cycles(c) <= MAX_PERIOD ?
			    get_remaining_cycles(c) :
			    0;
}

/*
 * Once the guest has reloaded the counter, its handler would find no overflow. So
 * this drops a pending PMI.
 */
void hvpmu_counter_write(struct hvpmu_counter *c, u64 value)
{
	set_value(c, value);
	c->is_pending = c->is_signalled = false;
	if (get_remaining_cycles(c) > SAME_PERIOD_MAX_CYCLES)
		c->rewind_count = 0;
}

/*
 * A precise counter's value after its record. @value, which it has counted since the
 * overflow, is kept, unless that would put it past the next one.
 */
u64 hvpmu_get_reloaded_value(u64 value, u64 reset_value)
{
	reset_value &= HVPMU_COUNTER_MASK;
	return reset_value + value <= HVPMU_COUNTER_MASK ? reset_value + value :
							   reset_value;
}

void hvpmu_counter_reload(struct hvpmu_counter *c, u64 reset_value)
{
	set_value(c, hvpmu_get_reloaded_value(c->value, reset_value));
}

bool hvpmu_counters_any_running(const struct hvpmu_counters *counters)
{
	const struct hvpmu_counter *c;

	for_each_counter(c, counters)
		if (is_running(counters, c))
			return true;
	return false;
}

/* How many are enabled with an interrupt. */
unsigned int hvpmu_counters_count_sampling(
	const struct hvpmu_counters *counters)
{
	const struct hvpmu_counter *c;
	unsigned int nr = 0;

	for_each_counter(c, counters)
		nr += c->plm_mask && c->is_pmi_enabled;
	return nr;
}

static void advance_timer_counters(struct hvpmu_counters *counters, u64 cycles)
{
	struct hvpmu_counter *c;

	for_each_counter(c, counters) {
		if (!is_timer_based(counters, c))
			continue;
		if (c->counts_cycles && c->plm_mask == HVPMU_RINGS)
			add_events(counters, c, cycles);
		else
			c->unattributed_cycles += cycles;
	}
}

/*
 * An estimate is applied to get_estimate_interval() cycles, even if more have passed. Otherwise
 * each late probe would overflow the counter, and the samples would be spread by time.
 */
static bool probe_timer_counters(struct hvpmu_counters *counters, u32 plm,
				 u64 probe_interval)
{
	struct hvpmu_counter *c;
	bool needs_estimate = false;

	for_each_counter(c, counters) {
		if (!is_timer_based(counters, c) ||
		    (!c->counts_cycles &&
		     c->unattributed_cycles <
			     get_estimate_interval(c, probe_interval)))
			continue;
		if (c->counts_cycles && c->plm_mask == plm) {
			add_events(counters, c, c->unattributed_cycles);
		} else if (!c->counts_cycles && (c->plm_mask & plm) &&
			   !c->is_pending) {
			c->cycles_to_estimate =
				get_estimate_interval(c, probe_interval);
			needs_estimate = true;
		}
		c->unattributed_cycles = 0;
	}
	return needs_estimate;
}

static void add_estimate(struct hvpmu_counters *counters,
			 struct hvpmu_counter *c, u32 density)
{
	u64 branch_count = (u64)c->cycles_to_estimate * density;
	u64 new_fraction =
		c->period_fraction +
		(branch_count * (PERIOD_FRACTION_ONE / HVPMU_ESTIMATE_CYCLES) +
		 c->period - 1) /
			c->period;

	c->period_fraction = new_fraction % PERIOD_FRACTION_ONE;
	if (new_fraction >= PERIOD_FRACTION_ONE)
		add_events(counters, c, get_remaining_cycles(c));
}

/* @density is in taken branches for HVPMU_ESTIMATE_CYCLES cycles. */
void hvpmu_counters_apply_estimate(struct hvpmu_counters *counters, u32 density)
{
	struct hvpmu_counter *c;

	for_each_counter(c, counters) {
		if (is_estimated(counters, c))
			add_estimate(counters, c, density);
		c->cycles_to_estimate = 0;
	}
}

/*
 * Take the overflows of KVM's counters in @counter_mask out of the status, until they are
 * signalled. @unobserved_mask has those whose overflow the guest cannot have noticed yet.
 */
void hvpmu_counters_mark_pending(struct hvpmu_counters *counters,
				 u64 counter_mask, u64 unobserved_mask)
{
	struct hvpmu_counter *c;

	for_each_counter(c, counters) {
		if ((counters->status & counter_mask & c->bit) && c->plm_mask &&
		    c->is_pmi_enabled) {
			counters->status &= ~c->bit;
			c->is_pending = true;
			c->is_observed = !(unobserved_mask & c->bit);
		}
	}
}

static u64 get_timer_cycles_until_expiry(const struct hvpmu_counters *counters,
					 u64 probe_interval)
{
	const struct hvpmu_counter *c;
	u64 min_cycles = HVPMU_NO_DEADLINE;

	for_each_counter(c, counters) {
		u64 remaining_cycles = c->is_pmi_enabled ?
					       get_remaining_cycles(c) :
					       HVPMU_NO_DEADLINE;

		if (is_deliverable(counters, c))
			return 0;
		if (!is_timer_based(counters, c))
			continue;
		if (!c->counts_cycles || c->plm_mask != HVPMU_RINGS) {
			remaining_cycles = c->counts_cycles ?
						   min_t(u64, remaining_cycles,
							 probe_interval) :
						   get_estimate_interval(
							   c, probe_interval);
			remaining_cycles -= min_t(u64, remaining_cycles,
						  c->unattributed_cycles);
		}
		min_cycles = min_t(u64, min_cycles, remaining_cycles);
	}
	return min_cycles;
}

u64 hvpmu_counters_get_pending_mask(const struct hvpmu_counters *counters)
{
	const struct hvpmu_counter *c;
	u64 pending_mask = 0;

	for_each_counter(c, counters)
		if (c->is_pending)
			pending_mask |= c->bit;
	return pending_mask;
}

/* Postpone the precise counters that are deliverable and do not count in @plm. */
void hvpmu_counters_postpone(struct hvpmu_counters *counters, u32 plm)
{
	const struct hvpmu_counter *c;

	for_each_counter(c, counters)
		if (is_deliverable(counters, c) && !(c->plm_mask & plm))
			counters->postponed_mask |= counters->pebs_counters &
						    c->bit;
}

/* Whether @counter_mask has counters, and the event of each is a branch. */
bool hvpmu_counters_have_branch_events(const struct hvpmu_counters *counters,
				       u64 counter_mask)
{
	const struct hvpmu_counter *c;

	for_each_counter(c, counters)
		if ((counter_mask & c->bit) && !c->counts_branches)
			return false;
	return counter_mask;
}

u64 hvpmu_counters_get_deliverable_pmis(const struct hvpmu_counters *counters)
{
	const struct hvpmu_counter *c;
	u64 deliverable_mask = 0;

	for_each_counter(c, counters)
		if (is_deliverable(counters, c))
			deliverable_mask |= c->bit;
	return deliverable_mask;
}

/* The privilege levels in which the deliverable counters count, or 0 if one has been stopped. */
u32 hvpmu_counters_get_deliverable_plm(const struct hvpmu_counters *counters)
{
	const struct hvpmu_counter *c;
	u32 plm_mask = 0;

	for_each_counter(c, counters) {
		if (!is_deliverable(counters, c))
			continue;
		if (!is_running(counters, c))
			return 0;
		plm_mask |= c->plm_mask;
	}
	return plm_mask;
}

/*
 * Defer the deliverable counters. In frequency mode the guest's tick reads and reloads its
 * counters, and would lose an overflow whose PMI has not come. So wind each back to
 * just short of overflow, unless the guest has seen it wrap: a counter must never
 * be seen to run backwards.
 */
void hvpmu_counters_defer_overflows(struct hvpmu_counters *counters)
{
	struct hvpmu_counter *c;

	for_each_counter(c, counters) {
		if (!is_deliverable(counters, c))
			continue;
		c->is_deferred = true;
		if (!c->is_observed) {
			c->rewind_count = c->value + 1;
			hvpmu_counter_write(c, HVPMU_COUNTER_MASK);
		}
	}
}

/* Whether the guest still has any of the deferred counters running. */
bool hvpmu_counters_any_deferred(const struct hvpmu_counters *counters)
{
	const struct hvpmu_counter *c;

	for_each_counter(c, counters)
		if (c->is_deferred && is_running(counters, c))
			return true;
	return false;
}

/* The PMI is no longer deferred: let each rewound counter overflow again. */
void hvpmu_counters_release_overflows(struct hvpmu_counters *counters)
{
	struct hvpmu_counter *c;

	for_each_counter(c, counters) {
		if (c->rewind_count &&
		    counters->source->overflows_on_release(c))
			add_events(counters, c,
				   max_t(u64, c->rewind_count,
					 get_remaining_cycles(c)));
		c->is_deferred = false;
		c->rewind_count = 0;
	}
}

static u64 get_status_bit(const struct hvpmu_counters *counters,
			  const struct hvpmu_counter *c)
{
	return counters->pebs_counters & c->bit ? HVPMU_STATUS_PEBS_OVERFLOW :
						  c->bit;
}

/* Set the status bits of the deliverable counters, as their PMI is raised. */
void hvpmu_counters_signal_overflows(struct hvpmu_counters *counters)
{
	struct hvpmu_counter *c;

	for_each_counter(c, counters) {
		if (is_deliverable(counters, c)) {
			counters->status |= get_status_bit(counters, c);
			c->is_pending = false;
			c->is_signalled = true;
		}
	}
}

/* A handler reloads the counter, or clears its status bit, or both. */
static bool is_unhandled(const struct hvpmu_counters *counters,
			 const struct hvpmu_counter *c)
{
	return c->is_signalled &&
	       (counters->status & get_status_bit(counters, c));
}

bool hvpmu_counters_any_unhandled(const struct hvpmu_counters *counters)
{
	const struct hvpmu_counter *c;

	for_each_counter(c, counters)
		if (is_unhandled(counters, c))
			return true;
	return false;
}

/*
 * Whether the guest still expects a PMI that it has not handled. If it has disabled
 * the counter since, it would take the PMI for an unknown NMI.
 */
bool hvpmu_counters_expect_pmi(const struct hvpmu_counters *counters)
{
	const struct hvpmu_counter *c;

	for_each_counter(c, counters)
		if (is_unhandled(counters, c) && c->plm_mask &&
		    c->is_pmi_enabled)
			return true;
	return false;
}

static bool is_timer_counter_deliverable(const struct hvpmu_counters *counters,
					 const struct hvpmu_counter *c)
{
	return c->is_pmi_enabled && is_running(counters, c);
}

/* It must still be enabled, with an event that the timer counts. */
static bool timer_counter_overflows_on_release(const struct hvpmu_counter *c)
{
	return c->plm_mask && (c->counts_cycles || c->counts_taken_branches);
}

const struct hvpmu_counter_source_ops hvpmu_timer_counter_source = {
	.can_pause = true,
	.advance = advance_timer_counters,
	.probe = probe_timer_counters,
	.get_cycles_until_expiry = get_timer_cycles_until_expiry,
	.is_deliverable = is_timer_counter_deliverable,
	.overflows_on_release = timer_counter_overflows_on_release,
};

static u64 get_kvm_cycles_until_expiry(const struct hvpmu_counters *counters,
				       u64 probe_interval)
{
	return hvpmu_counters_get_deliverable_pmis(counters) ?
		       0 :
		       HVPMU_NO_DEADLINE;
}

/* KVM would have raised the PMI, even if the guest has stopped the counter since. */
static bool is_kvm_counter_deliverable(const struct hvpmu_counters *counters,
				       const struct hvpmu_counter *c)
{
	return true;
}

/* If the guest has read it while rewound and then disabled it, it stopped before the overflow. */
static bool kvm_counter_overflows_on_release(const struct hvpmu_counter *c)
{
	return c->plm_mask || !c->is_observed;
}

const struct hvpmu_counter_source_ops hvpmu_kvm_counter_source = {
	.get_cycles_until_expiry = get_kvm_cycles_until_expiry,
	.is_deliverable = is_kvm_counter_deliverable,
	.overflows_on_release = kvm_counter_overflows_on_release,
};
