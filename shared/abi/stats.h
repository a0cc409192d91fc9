/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* Statistics and drop causes. */
#ifndef HVPMU_ABI_STATS_H
#define HVPMU_ABI_STATS_H

#include <linux/types.h>

/* Statistics, each with its name. docs/statistics.md explains them. */
#define HVPMU_STATS(X)                     \
	X(SAMPLES, "samples")              \
	X(STACKS, "stacks")                \
	X(FULL, "full_stacks")             \
	X(RECORDS, "records")              \
	X(STRETCHED, "stretched")          \
	X(COST_NS, "cost_ns")              \
	X(MSR_READS, "msr_reads")          \
	X(MSR_WRITES, "msr_writes")        \
	X(RDPMCS, "rdpmcs")                \
	X(TIMERS, "timers_started")        \
	X(BURSTS, "bursts")                \
	X(STOPS, "debug_stops")            \
	X(SWITCHES, "switches")            \
	X(HARDWARE, "hardware_stacks")     \
	X(SAVES, "saves")                  \
	X(RESTORES, "restores")            \
	X(SLOW_READS, "slow_reads")        \
	X(YIELDS, "yields")                \
	X(NO_MEMORY, "failed_allocations") \
	X(DIRECT, "direct_stacks")         \
	X(PRECISE, "precise_samples")      \
	X(ESTIMATES, "estimates")          \
	X(DENIED, "denied_counters")

/*
 * Why a branch stack was truncated, records were discarded or a sample was lost.
 * docs/statistics.md explains each.
 */
#define HVPMU_DROPS(X)                    \
	X(RING, "ring")                   \
	X(MODE, "mode")                   \
	X(NESTED, "nested")               \
	X(DEBUG, "debug")                 \
	X(UNMAPPED, "unmapped")           \
	X(INSTRUCTION, "instruction")     \
	X(FAULT, "fault")                 \
	X(DIVERGED, "diverged")           \
	X(OTHER_CONTEXT, "other_context") \
	X(LIMIT, "limit")                 \
	X(TIMEOUT, "timeout")             \
	X(TASK_SWITCH, "switch")          \
	X(RELOADED, "reloaded")           \
	X(HOST, "host")                   \
	X(LOST, "lost")                   \
	X(UNSAVED, "unsaved")             \
	X(MIGRATED, "migrated")           \
	X(OFF, "off")                     \
	X(DISTURBED, "disturbed")         \
	X(BUDGET, "budget")               \
	X(PMU_ACCESS, "access")           \
	X(DEBUG_STORE, "debug_store")     \
	X(DATA_ADDRESS, "data_address")   \
	X(EVENT_ADDRESS, "event_address")

#define HVPMU_STAT_ENUM(id, name) HVPMU_STAT_##id,
#define HVPMU_DROP_ENUM(id, name) HVPMU_DROP_##id,

enum hvpmu_stat {
	HVPMU_STATS(HVPMU_STAT_ENUM) HVPMU_NR_STATS
};

enum hvpmu_drop {
	HVPMU_DROP_NONE = -1,
	HVPMU_DROPS(HVPMU_DROP_ENUM) HVPMU_NR_DROPS
};

/* Entries that the module does not implement are zero. */
struct hvpmu_stats {
	__u64 count[40]; /* by enum hvpmu_stat */
	__u64 drops[24]; /* by enum hvpmu_drop */
};

#endif
