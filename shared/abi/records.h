/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* Branch records and their filters. */
#ifndef HVPMU_ABI_RECORDS_H
#define HVPMU_ABI_RECORDS_H

#include <linux/types.h>

/* The maximum depth of a branch stack from the software recorder, or on x86. */
#define HVPMU_MAX_DEPTH 32

enum hvpmu_branch {
	HVPMU_BRANCH_COND = 0,
	HVPMU_BRANCH_JUMP = 1,
	HVPMU_BRANCH_IND_JUMP = 2,
	HVPMU_BRANCH_CALL = 3,
	HVPMU_BRANCH_IND_CALL = 4,
	HVPMU_BRANCH_RETURN = 5,
	HVPMU_BRANCH_FAR = 6, /* far forms, system calls and their returns */
	HVPMU_NR_BRANCHES,
	/* Some hardware does not report the type. */
	HVPMU_BRANCH_UNKNOWN = HVPMU_NR_BRANCHES
};

/* A filter selects branches that have one of its types and one of its privilege levels. */
#define HVPMU_FILTER_TYPE(branch) (1U << (branch))
#define HVPMU_FILTER_TYPES 0x7fU
#define HVPMU_RING_KERNEL (1U << 16)
#define HVPMU_RING_USER (1U << 17)
#define HVPMU_RINGS (HVPMU_RING_KERNEL | HVPMU_RING_USER)
/* Call-stack mode: a return removes the newest record. Never in a VMM request. */
#define HVPMU_FILTER_CALL_STACK (1U << 18)

#define HVPMU_RECORD_MISPREDICTED (1U << 0)

/* One branch that the guest took. */
struct hvpmu_record {
	__u64 from;
	__u64 to;
	__u8 type; /* enum hvpmu_branch */
	__u8 flags; /* HVPMU_RECORD_* */
	__u16 cycles; /* since the previous record, or 0 if unknown */
	__u8 reserved[4];
};

#endif
