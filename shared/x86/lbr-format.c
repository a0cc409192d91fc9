// SPDX-License-Identifier: GPL-2.0
/* Between the LBR registers and hvpmu's own records and filters. */
#include "shared/x86/lbr-format.h"

static const struct {
	u8 albr_type; /* in the INFO register */
	u8 lbrv2_bit; /* in LBR_SELECT */
} branches[] = {
	[HVPMU_BRANCH_COND] = { 0, 2 },
	[HVPMU_BRANCH_JUMP] = { 2, 7 },
	[HVPMU_BRANCH_IND_JUMP] = { 1, 6 },
	[HVPMU_BRANCH_CALL] = { 4, 3 },
	[HVPMU_BRANCH_IND_CALL] = { 3, 4 },
	[HVPMU_BRANCH_RETURN] = { 5, 5 },
	[HVPMU_BRANCH_FAR] = { 8, 8 },
	/* For "other", the guest's driver decodes the instruction. */
	[HVPMU_BRANCH_UNKNOWN] = { 8 },
};

/* A filter without a privilege level, or without a type, records nothing. */
static u32 types_to_filter(u32 plm_mask, u32 types)
{
	return plm_mask && types ? plm_mask | types : 0;
}

static bool is_mispredicted(const struct hvpmu_record *record)
{
	return record->flags & HVPMU_RECORD_MISPREDICTED;
}

struct hvpmu_slot hvpmu_arch_lbr_encode(const struct hvpmu_record *record)
{
	u64 type = branches[record->type].albr_type;

	return (struct hvpmu_slot){
		.from = record->from,
		.to = record->to,
		.info = type << ALBR_INFO_TYPE_SHIFT | record->cycles |
			(record->cycles ? ALBR_INFO_CYC_CNT_VALID : 0) |
			(is_mispredicted(record) ? ALBR_INFO_MISPRED : 0),
	};
}

struct hvpmu_record hvpmu_arch_lbr_decode(const struct hvpmu_slot *slot)
{
	u8 albr_type = slot->info >> ALBR_INFO_TYPE_SHIFT & ALBR_INFO_TYPE_MASK;
	struct hvpmu_record record = { slot->from, slot->to };

	while (record.type < HVPMU_BRANCH_FAR &&
	       branches[record.type].albr_type != albr_type)
		record.type++;
	if (slot->info & ALBR_INFO_MISPRED)
		record.flags = HVPMU_RECORD_MISPREDICTED;
	if (slot->info & ALBR_INFO_CYC_CNT_VALID)
		record.cycles = slot->info & ALBR_INFO_CYC_CNT;
	return record;
}

u32 hvpmu_arch_lbr_ctl_to_filter(u64 control)
{
	u32 filter = types_to_filter(
		hvpmu_make_plm(control & LBR_CTL_OS, control & LBR_CTL_USR),
		control >> LBR_CTL_FILTER_SHIFT & HVPMU_FILTER_TYPES);

	if (!filter || !(control & LBR_CTL_LBREN))
		return 0;
	return filter |
	       (control & LBR_CTL_CALL_STACK ? HVPMU_FILTER_CALL_STACK : 0);
}

u64 hvpmu_arch_lbr_filter_to_ctl(u32 filter)
{
	return (filter ? LBR_CTL_LBREN : 0) |
	       (filter & HVPMU_RING_KERNEL ? LBR_CTL_OS : 0) |
	       (filter & HVPMU_RING_USER ? LBR_CTL_USR : 0) |
	       (filter & HVPMU_FILTER_CALL_STACK ? LBR_CTL_CALL_STACK : 0) |
	       (filter & HVPMU_FILTER_TYPES) << LBR_CTL_FILTER_SHIFT;
}

struct hvpmu_slot hvpmu_lbrv2_encode(const struct hvpmu_record *record)
{
	return (struct hvpmu_slot){
		.from = (record->from & GENMASK_ULL(62, 0)) |
			(is_mispredicted(record) ? LBRV2_FROM_MISPREDICTED : 0),
		.to = (record->to & GENMASK_ULL(60, 0)) | LBRV2_TO_VALID,
	};
}

struct hvpmu_record hvpmu_lbrv2_decode(const struct hvpmu_slot *slot)
{
	return (struct hvpmu_record){
		.from = sign_extend64(slot->from, LBRV2_ADDRESS_SIGN_BIT),
		.to = sign_extend64(slot->to, LBRV2_ADDRESS_SIGN_BIT),
		.type = HVPMU_BRANCH_UNKNOWN,
		.flags = slot->from & LBRV2_FROM_MISPREDICTED ?
				 HVPMU_RECORD_MISPREDICTED :
				 0,
	};
}

u64 hvpmu_lbrv2_filter_to_select(u32 filter)
{
	u64 select = (filter & HVPMU_RING_KERNEL ? 0 : LBRV2_SELECT_NO_KERNEL) |
		     (filter & HVPMU_RING_USER ? 0 : LBRV2_SELECT_NO_USER);
	int type;

	for (type = 0; type < HVPMU_NR_BRANCHES; type++)
		if (!(filter & HVPMU_FILTER_TYPE(type)))
			select |= BIT_ULL(branches[type].lbrv2_bit);
	return select;
}

u32 hvpmu_lbrv2_select_to_filter(u64 select)
{
	u32 types = 0;
	int type;

	for (type = 0; type < HVPMU_NR_BRANCHES; type++)
		if (!(select & BIT_ULL(branches[type].lbrv2_bit)))
			types |= HVPMU_FILTER_TYPE(type);
	return types_to_filter(
		hvpmu_make_plm(!(select & LBRV2_SELECT_NO_KERNEL),
			       !(select & LBRV2_SELECT_NO_USER)),
		types);
}
