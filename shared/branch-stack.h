/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Turning what the branch hardware holds into a stack that a guest may see.
 *
 * When a vCPU is put, its records are saved. Writing them all back at the next
 * load would be slow, so only one false record is written: the sentinel. When the
 * hardware is read again, the saved records are appended in its place:
 *
 *   in the hardware, newest first:   L1 L2 L3 sentinel (anything)
 *   saved at the last put:                    S1 S2 S3 ...
 *   the stack:                       L1 L2 L3 S1 S2 S3 ...
 *
 * If the sentinel has been pushed out or cleared, branches may be missing between
 * the two, and the saved records are not used.
 */
#ifndef HVPMU_BRANCH_STACK_H
#define HVPMU_BRANCH_STACK_H

#include "shared/abi.h"
#include "shared/base.h"

#define HVPMU_MAX_STACK_DEPTH 64
/* The sentinel's source and target. No code can be there. */
#define HVPMU_SENTINEL (-2ULL)

/*
 * A record's flags that only BRBE has, which are not part of the ABI. Every record
 * whose target is in EL1 has TO_KERNEL, even if it came from there.
 */
#define HVPMU_RECORD_NO_SOURCE (1U << 1)
#define HVPMU_RECORD_NO_TARGET (1U << 2)
#define HVPMU_RECORD_TO_KERNEL (1U << 3)

struct hvpmu_branch_stack {
	unsigned int nr;
	struct hvpmu_record record[HVPMU_MAX_STACK_DEPTH]; /* newest first */
};

/*
 * Put @saved_stack in the place of the sentinel in @live_stack, which was just read from the
 * hardware. Returns false if there is no sentinel.
 */
bool hvpmu_append_saved_records(struct hvpmu_branch_stack *live_stack,
				const struct hvpmu_branch_stack *saved_stack);

/*
 * Remove every record that has a kernel address: hardware that is set to record
 * user mode still records the return from the kernel, and some the entry too.
 *
 * A @filter for all types of branch guarantees a contiguous path. Then also cut the
 * stack where the kernel may have returned to another address than it was entered
 * from, as for a signal. Returns whether the stack was cut.
 */
bool hvpmu_keep_user_records(struct hvpmu_branch_stack *stack, u32 filter);

/*
 * Cut the stack at the newest record that is not an ordinary branch within @plm, since
 * the older ones may be another process's. The rest keep only the ABI's flags. Returns
 * whether it was cut.
 */
bool hvpmu_keep_single_plm(struct hvpmu_branch_stack *stack, u32 plm);

#endif
