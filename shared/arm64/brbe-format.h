/* SPDX-License-Identifier: GPL-2.0 */
/* BRBE's registers (Arm ARM DDI 0487, D19), to hvpmu's records and filters and back. */
#ifndef HVPMU_ARM64_BRBE_FORMAT_H
#define HVPMU_ARM64_BRBE_FORMAT_H

#include "shared/vpmu.h"
#include "shared/branch-stack.h"

/* How a vPMU knows a system register or instruction. */
#define ARM_REGISTER(op0, op1, crn, crm, op2) \
	((op0) << 14 | (op1) << 11 | (crn) << 7 | (crm) << 3 | (op2))

#define BRBE_REG_BRBINF0 ARM_REGISTER(2, 1, 8, 0, 0)
#define BRBE_REG_BRBCR ARM_REGISTER(2, 1, 9, 0, 0)
#define BRBE_REG_BRBFCR ARM_REGISTER(2, 1, 9, 0, 1)
#define BRBE_REG_BRBTS ARM_REGISTER(2, 1, 9, 0, 2)
#define BRBE_REG_BRBINFINJ ARM_REGISTER(2, 1, 9, 1, 0)
#define BRBE_REG_BRBIDR0 ARM_REGISTER(2, 1, 9, 2, 0)
#define BRBE_OP_IALL ARM_REGISTER(1, 1, 7, 2, 4)
#define BRBE_OP_INJ ARM_REGISTER(1, 1, 7, 2, 5)

#define BRBE_BANK_DEPTH 32
#define BRBIDR0_NUMREC 0xffULL
#define BRBIDR0_FORMAT_0_CC_20BIT \
	0x5000ULL /* format 0, with 20-bit cycle counts */

#define BRBCR_E0BRE BIT_ULL(0)
#define BRBCR_E1BRE BIT_ULL(1)
#define BRBCR_CC BIT_ULL(3)
#define BRBCR_MPRED BIT_ULL(4)
#define BRBCR_TS GENMASK_ULL(6, 5)
#define BRBCR_FZP BIT_ULL(8)
#define BRBCR_ERTN BIT_ULL(22)
#define BRBCR_EXCEPTION BIT_ULL(23)

#define BRBFCR_PAUSED BIT_ULL(7)
#define BRBFCR_ENI BIT_ULL(16)
#define BRBFCR_TYPES GENMASK_ULL(22, 17)
#define BRBFCR_BANK BIT_ULL(28)

/* In a filter these two take the place of HVPMU_BRANCH_FAR. */
#define HVPMU_FILTER_EXCEPTIONS (1U << 19)
#define HVPMU_FILTER_ERETS (1U << 20)

/*
 * The type of an exception, or of a return from one, is this plus BRBE's own number.
 * If one of its ends is in a privilege level that is not recorded, only the other address is valid.
 */
#define HVPMU_BRANCH_EXCEPTION 0x20

/* What these controls record, or 0; and the controls that record that. */
u32 hvpmu_brbe_get_filter(u64 control, u64 select);
u64 hvpmu_brbe_filter_to_brbcr(u32 filter);
u64 hvpmu_brbe_filter_to_brbfcr(u32 filter);

/* Whether a record's information shows a branch of a guest's, and a known kind. */
bool hvpmu_brbe_is_guest_record(u64 info);

struct hvpmu_slot hvpmu_brbe_encode(const struct hvpmu_record *record);
/* Only of a guest's. */
struct hvpmu_record hvpmu_brbe_decode(const struct hvpmu_slot *slot);

#endif
