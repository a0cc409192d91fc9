/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Zen 4 fuses an arithmetic instruction with the conditional jump after it, and LbrExtV2 may
 * then report the first of the two as the branch's source.
 */
#ifndef HVPMU_FUSION_H
#define HVPMU_FUSION_H

#include "shared/abi.h"
#include "shared/base.h"

/* A byte of the guest's code, which may hold anything. */
typedef u8 hvpmu_read_code(void *opaque, u64 address);

/*
 * If @record's source is an instruction that can be fused, move it to the jump. Returns
 * false if no jump to the record's target follows. It reads at most 64 bytes.
 */
bool hvpmu_find_fused_branch(struct hvpmu_record *record, hvpmu_read_code *read,
			     void *opaque);

#endif
