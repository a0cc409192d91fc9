// SPDX-License-Identifier: GPL-2.0
/* Between BRBE's registers and hvpmu's own records and filters. */
#include "shared/arm64/brbe-format.h"

#define BRBINF_VALID_TARGET BIT_ULL(0)
#define BRBINF_VALID_SOURCE BIT_ULL(1)
#define BRBINF_MPRED BIT_ULL(5)
#define BRBINF_EL_EL1 BIT_ULL(6)
#define BRBINF_EL_HOST BIT_ULL(7) /* EL2 or EL3 */
#define BRBINF_TYPE_SHIFT 8
#define BRBINF_TYPE(info) ((info) >> BRBINF_TYPE_SHIFT & 0x3f)
#define BRBINF_CC_SHIFT 32
#define BRBINF_CCU BIT_ULL(46)

/* Cycles are a float: 8 bits of mantissa below a hidden one, and 6 of exponent. */
#define MANTISSA_BITS 8
#define HIDDEN_BIT (1U << MANTISSA_BITS)
#define MAX_CYCLES 0xffffU

static const struct {
	u8 type_code; /* in a record */
	u8 bit; /* in the filter register, or 0 */
} branch_types[HVPMU_NR_BRANCHES] = {
	[HVPMU_BRANCH_COND] = { 0x08, 22 },
	[HVPMU_BRANCH_JUMP] = { 0x00, 17 },
	[HVPMU_BRANCH_IND_JUMP] = { 0x01, 18 },
	[HVPMU_BRANCH_CALL] = { 0x02, 21 },
	[HVPMU_BRANCH_IND_CALL] = { 0x03, 20 },
	[HVPMU_BRANCH_RETURN] = { 0x05, 19 },
	[HVPMU_BRANCH_FAR] = { 0x07 },
};

static const struct {
	u64 control;
	u32 filter;
} control_flags[] = {
	{ BRBCR_E0BRE, HVPMU_RING_USER },
	{ BRBCR_E1BRE, HVPMU_RING_KERNEL },
	{ BRBCR_EXCEPTION, HVPMU_FILTER_EXCEPTIONS },
	{ BRBCR_ERTN, HVPMU_FILTER_ERETS },
};

u32 hvpmu_brbe_get_filter(u64 control, u64 select)
{
	u64 selected_types = select & BRBFCR_ENI ? ~select : select;
	u32 i, filter = 0;

	if (select & BRBFCR_PAUSED)
		return 0;
	for (i = 0; i < ARRAY_SIZE(control_flags); i++)
		if (control & control_flags[i].control)
			filter |= control_flags[i].filter;
	for (i = 0; i < HVPMU_BRANCH_FAR; i++)
		if (selected_types & BIT_ULL(branch_types[i].bit))
			filter |= HVPMU_FILTER_TYPE(i);
	return filter & HVPMU_RINGS ? filter : 0;
}

/*
 * A profile by the host asks for far branches, to see where the guest has changed privilege levels.
 */
u64 hvpmu_brbe_filter_to_brbcr(u32 filter)
{
	u64 i, control = 0;

	if (filter & HVPMU_FILTER_TYPE(HVPMU_BRANCH_FAR))
		filter |= HVPMU_FILTER_EXCEPTIONS | HVPMU_FILTER_ERETS;
	for (i = 0; i < ARRAY_SIZE(control_flags); i++)
		if (filter & control_flags[i].filter)
			control |= control_flags[i].control;
	return control;
}

u64 hvpmu_brbe_filter_to_brbfcr(u32 filter)
{
	u64 i, select = filter ? 0 : BRBFCR_PAUSED;

	for (i = 0; i < HVPMU_BRANCH_FAR; i++)
		if (filter & HVPMU_FILTER_TYPE(i))
			select |= BIT_ULL(branch_types[i].bit);
	return select;
}

static u8 get_branch_type(u64 info)
{
	u8 type = 0;

	if (BRBINF_TYPE(info) >= HVPMU_BRANCH_EXCEPTION)
		return BRBINF_TYPE(info);
	while (type < ARRAY_SIZE(branch_types) &&
	       branch_types[type].type_code != BRBINF_TYPE(info))
		type++;
	return type;
}

static bool is_empty(u64 info)
{
	return !(info & (BRBINF_VALID_SOURCE | BRBINF_VALID_TARGET));
}

bool hvpmu_brbe_is_guest_record(u64 info)
{
	return !is_empty(info) &&
	       !((info & BRBINF_VALID_TARGET) && (info & BRBINF_EL_HOST)) &&
	       get_branch_type(info) != HVPMU_BRANCH_UNKNOWN;
}

static u64 encode_cycles(u32 cycles)
{
	u32 exponent = cycles >= HIDDEN_BIT;

	if (!cycles)
		return BRBINF_CCU;
	for (; cycles >= 2 * HIDDEN_BIT; cycles /= 2)
		exponent++;
	return (u64)(exponent << MANTISSA_BITS | cycles % HIDDEN_BIT)
	       << BRBINF_CC_SHIFT;
}

static u16 decode_cycles(u64 info)
{
	u32 mantissa = (info >> BRBINF_CC_SHIFT) % HIDDEN_BIT;
	u32 exponent = info >> (BRBINF_CC_SHIFT + MANTISSA_BITS) & 0x3f;

	if (info & BRBINF_CCU)
		return 0;
	if (exponent > MANTISSA_BITS)
		return MAX_CYCLES;
	return exponent ? (HIDDEN_BIT + mantissa) << (exponent - 1) : mantissa;
}

struct hvpmu_slot hvpmu_brbe_encode(const struct hvpmu_record *r)
{
	u64 type_code = r->type < ARRAY_SIZE(branch_types) ?
				branch_types[r->type].type_code :
				r->type;

	return (struct hvpmu_slot){
		r->from, r->to,
		type_code << BRBINF_TYPE_SHIFT | encode_cycles(r->cycles) |
			(r->flags & HVPMU_RECORD_NO_SOURCE ?
				 0 :
				 BRBINF_VALID_SOURCE) |
			(r->flags & HVPMU_RECORD_NO_TARGET ?
				 0 :
				 BRBINF_VALID_TARGET) |
			(r->flags & HVPMU_RECORD_TO_KERNEL ? BRBINF_EL_EL1 :
							     0) |
			(r->flags & HVPMU_RECORD_MISPREDICTED ? BRBINF_MPRED :
								0)
	};
}

/* The half that is not valid may hold anything, so it is not passed on. */
struct hvpmu_record hvpmu_brbe_decode(const struct hvpmu_slot *slot)
{
	struct hvpmu_record r = { .type = get_branch_type(slot->info),
				  .cycles = decode_cycles(slot->info) };

	if (slot->info & BRBINF_VALID_SOURCE) {
		r.from = slot->from;
		r.flags |= slot->info & BRBINF_MPRED ?
				   HVPMU_RECORD_MISPREDICTED :
				   0;
	} else {
		r.flags |= HVPMU_RECORD_NO_SOURCE;
	}
	if (slot->info & BRBINF_VALID_TARGET) {
		r.to = slot->to;
		r.flags |= slot->info & BRBINF_EL_EL1 ? HVPMU_RECORD_TO_KERNEL :
							0;
	} else {
		r.flags |= HVPMU_RECORD_NO_TARGET;
	}
	return r;
}
