/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* Per-vCPU accounting on the host. */
#ifndef HVPMU_ABI_ACCOUNTING_H
#define HVPMU_ABI_ACCOUNTING_H

#include "device.h"

/* A host counter's event number, which encodes perf's type and config. */
#define HVPMU_EVENT(type, config) ((__u64)(type) << 56 | (config))
#define HVPMU_EVENT_TYPE(number) ((__u32)((number) >> 56))
#define HVPMU_EVENT_CONFIG(number) ((number) & ((1ULL << 56) - 1))
/* On the whole host, software events included. */
#define HVPMU_MAX_HOST_COUNTERS 8
#define HVPMU_MAX_WATCHERS 4096

/* The events of the perf PMU "hvpmu", in the order of their config values. */
#define HVPMU_TALLIES(X)        \
	X(SAMPLES, "samples")   \
	X(RECORDS, "records")   \
	X(DROPS, "drops")       \
	X(SWITCHES, "switches") \
	X(STOPS, "debug_stops") \
	X(ACCESSES, "accesses") \
	X(COST_NS, "cost_ns")   \
	X(RUN_NS, "run_ns")

#define HVPMU_TALLY_ENUM(id, name) HVPMU_TALLY_##id,

enum hvpmu_tally {
	HVPMU_TALLIES(HVPMU_TALLY_ENUM) HVPMU_NR_TALLIES
};

#define HVPMU_ALL_VCPUS (-1)

struct hvpmu_watch {
	__u32 pid; /* the VMM's, or 0 for the whole host */
	__s32 vcpu_id; /* or HVPMU_ALL_VCPUS */
	__u32 nr_events; /* in: 0 for the default ones; out: without duplicates */
	__s32 failed; /* out: the index of the event that failed, or -1 */
	__u64 event[HVPMU_MAX_HOST_COUNTERS]; /* in and out: HVPMU_EVENT() */
	__u64 reserved[4];
};

/* The accounting of one vCPU, attached or not, since an accounting session first saw it. */
struct hvpmu_usage {
	__u64 id; /* in: the last id seen, or 0; out: this vCPU's */
	__u32 pid; /* the VMM's */
	__u32 vcpu_id;
	__u32 cpu; /* where it last ran */
	__u32 padding;
	__u64 switches;
	__u64 run_ns;
	__u64 counter[HVPMU_MAX_HOST_COUNTERS]; /* as hvpmu_watch.event */
	__u64 reserved[3];
};

/*
 * Start an accounting session for the host, a VM or a vCPU, until the returned
 * descriptor is closed. The host counters are activated all or none.
 *
 * EPERM without CAP_PERFMON; ESRCH, no such process; EINVAL, a bad request;
 * ENODEV, KVM is not loaded; EMFILE, too many sessions. With @failed set:
 * ENOENT, this host cannot count it; E2BIG, it would exceed HVPMU_MAX_HOST_COUNTERS
 * or hvpmu_info's max_hardware_counters; EBUSY, perf has no slot for it.
 */
#define HVPMU_WATCH _IOWR(HVPMU_IOCTL_TYPE, 0x04, struct hvpmu_watch)

/* On that descriptor: the accounted vCPU with the next higher id, or ENOENT. */
#define HVPMU_NEXT_USAGE _IOWR(HVPMU_IOCTL_TYPE, 0x10, struct hvpmu_usage)

#endif
