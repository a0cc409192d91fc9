/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A guest's performance counters. A counter is
 *
 * enabled	if its own event selector turns it on;
 * running	if it is enabled, and so is its bit in the global control;
 * pending	if it has overflowed, and its PMI has not been raised yet;
 * precise	if its overflow is to be written down in a PEBS record;
 * deliverable	if it is pending, and either running or KVM's: a sample must begin. A
 *		precise one must be running, have PEBS enabled, and not be postponed;
 * deferred	while its PMI is deferred. It then reads as just short of overflow,
 *		unless the guest may have seen the overflow already;
 * signalled	from its PMI until the guest reloads it.
 *
 * There are two counter sources. Where KVM has counters for the guest, it serves their
 * registers. This is then a copy of their controls and status, and a counter's value means
 * something only while it is deferred.
 *
 * Otherwise they are timer-based: the vCPU's run time is counted as cycles, at an unknown
 * privilege level. So a counter that is limited to one level collects unattributed cycles.
 * A timer probes the guest's level about once a millisecond, and counts them if it matches.
 *
 * The timer cannot count taken branches either. A counter that samples them is
 * "estimated": at each probe the VMM says how dense the branches are in the code that
 * the guest is about to run, and its progress advances in proportion. An overflow takes
 * several probes. Code with more branches adds more, so it is more likely to be sampled.
 * The counter's value changes only at the overflow. Otherwise a guest that reloads it
 * between two probes, as Linux does at each tick in frequency mode, would undo the progress.
 */
#ifndef HVPMU_COUNTERS_H
#define HVPMU_COUNTERS_H

#include "shared/abi.h"
#include "shared/base.h"

#define HVPMU_MAX_COUNTERS 11
#define HVPMU_COUNTER_BITS 48
#define HVPMU_COUNTER_MASK GENMASK_ULL(HVPMU_COUNTER_BITS - 1, 0)
#define HVPMU_NO_DEADLINE U64_MAX
/* In the global status, this stands for all precise counters. */
#define HVPMU_STATUS_PEBS_OVERFLOW BIT_ULL(62)

struct hvpmu_counter {
	u64 value;
	u64 select; /* as the guest wrote it */
	u64 bit; /* its mask in the global registers */
	u64 unattributed_cycles;
	u64 rewind_count; /* what the deferral subtracted from its value, or 0 */
	u32 period; /* how far from overflow it was last set; 0 if too far for sampling */
	u32 cycles_to_estimate; /* cycles for which the VMM has been asked to estimate */
	u32 period_fraction; /* the estimated fraction of the period that has passed */
	u32 plm_mask; /* HVPMU_RING_*, or 0 if it is disabled */
	bool counts_taken_branches; /* that is its event */
	bool counts_branches; /* on Intel: its event is that, or all retired branches */
	bool counts_every_instruction; /* on Intel: every instruction has its event */
	bool counts_cycles; /* its event is one that the timer counts */
	bool is_pmi_enabled;
	bool is_pending;
	bool is_observed; /* the guest has read or written it since it overflowed */
	bool is_deferred;
	bool is_signalled;
};

struct hvpmu_counters;

/* What differs between KVM's counters and timer-based ones. */
struct hvpmu_counter_source_ops {
	/* They do not count during a sample, and hvpmu can delay their overflows. */
	bool can_pause;
	/* Optional: count @cycles of run time. Without it, hvpmu counts no event itself. */
	void (*advance)(struct hvpmu_counters *counters, u64 cycles);
	/* Optional: see hvpmu_counters_probe(). */
	bool (*probe)(struct hvpmu_counters *counters, u32 plm,
		      u64 probe_interval);
	/* Cycles until a sample or a probe is needed, or HVPMU_NO_DEADLINE. */
	u64 (*get_cycles_until_expiry)(const struct hvpmu_counters *counters,
				       u64 probe_interval);
	/* Whether @c, which is pending and not precise, is deliverable. */
	bool (*is_deliverable)(const struct hvpmu_counters *counters,
			       const struct hvpmu_counter *c);
	/* Whether @c, which was rewound for a deferred PMI, overflows again at its release. */
	bool (*overflows_on_release)(const struct hvpmu_counter *c);
};

extern const struct hvpmu_counter_source_ops hvpmu_kvm_counter_source,
	hvpmu_timer_counter_source;

struct hvpmu_counters {
	struct hvpmu_counter counter[HVPMU_MAX_COUNTERS];
	unsigned int nr;
	const struct hvpmu_counter_source_ops *source;
	u64 present_mask; /* all their bits */
	u64 control; /* the global control */
	u64 status; /* the global status */
	u64 pebs_counters;
	u64 pebs_enable;
	u64 postponed_mask; /* precise ones whose record cannot be taken just now */
	bool has_branch_estimates; /* the VMM estimates taken branches */
	bool emulates_global_registers; /* KVM has no global registers, so the vPMU serves them */
	u64 kvm_disabled_mask; /* then: those turned off in the vPMU's global control */
	u32 missing_event; /* one that the timer cannot count, until the guest enables only others */
};

#define for_each_counter(c, counters) \
	for (c = (counters)->counter; \
	     c < (counters)->counter + (counters)->nr; c++)

static inline bool hvpmu_counters_are_in_kvm(
	const struct hvpmu_counters *counters)
{
	return counters->source == &hvpmu_kvm_counter_source;
}

/* Only if the source has the operation. */
static inline void hvpmu_counters_advance(struct hvpmu_counters *counters,
					  u64 cycles)
{
	counters->source->advance(counters, cycles);
}

/*
 * Attribute the cycles since the last probe to @plm. Call it only from the timer: a trapped
 * access would always find CPL 0. Returns whether hvpmu_counters_apply_estimate() is needed.
 */
static inline bool hvpmu_counters_probe(struct hvpmu_counters *counters,
					u32 plm, u64 probe_interval)
{
	return counters->source->probe &&
	       counters->source->probe(counters, plm, probe_interval);
}

static inline u64 hvpmu_counters_get_cycles_until_expiry(
	const struct hvpmu_counters *counters, u64 probe_interval)
{
	return counters->source->get_cycles_until_expiry(counters,
							 probe_interval);
}

void hvpmu_counters_reset(struct hvpmu_counters *counters, u64 present_mask);
void hvpmu_counter_program(struct hvpmu_counters *counters, unsigned int index,
			   u32 plm_mask, bool is_pmi_enabled,
			   u32 missing_event);
u64 hvpmu_counter_read(struct hvpmu_counter *c);
void hvpmu_counter_write(struct hvpmu_counter *c, u64 value);
u64 hvpmu_get_reloaded_value(u64 value, u64 reset_value);
void hvpmu_counter_reload(struct hvpmu_counter *c, u64 reset_value);

bool hvpmu_counters_any_running(const struct hvpmu_counters *counters);
unsigned int hvpmu_counters_count_sampling(
	const struct hvpmu_counters *counters);
void hvpmu_counters_apply_estimate(struct hvpmu_counters *counters,
				   u32 density);
void hvpmu_counters_mark_pending(struct hvpmu_counters *counters,
				 u64 counter_mask, u64 unobserved_mask);

u64 hvpmu_counters_get_pending_mask(const struct hvpmu_counters *counters);
void hvpmu_counters_postpone(struct hvpmu_counters *counters, u32 plm);
bool hvpmu_counters_have_branch_events(const struct hvpmu_counters *counters,
				       u64 counter_mask);
u64 hvpmu_counters_get_deliverable_pmis(const struct hvpmu_counters *counters);
u32 hvpmu_counters_get_deliverable_plm(const struct hvpmu_counters *counters);
void hvpmu_counters_defer_overflows(struct hvpmu_counters *counters);
bool hvpmu_counters_any_deferred(const struct hvpmu_counters *counters);
void hvpmu_counters_release_overflows(struct hvpmu_counters *counters);
void hvpmu_counters_signal_overflows(struct hvpmu_counters *counters);
bool hvpmu_counters_any_unhandled(const struct hvpmu_counters *counters);
bool hvpmu_counters_expect_pmi(const struct hvpmu_counters *counters);

#endif
