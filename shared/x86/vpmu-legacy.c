// SPDX-License-Identifier: GPL-2.0
/*
 * Intel's legacy LBR, which Linux drives by the CPU's model: 16 records from
 * Nehalem to Broadwell, and 32 with an INFO register each from Skylake on.
 *
 * The registers are circular: record n, newest first, is in register TOS - n. The vPMU
 * keeps register i in slot -i, so that record n is in slot n - TOS (all modulo the
 * depth).
 */
#include "shared/x86/perfmon.h"

#define FORMAT_FLAGS 3
#define FORMAT_INFO 5
#define FROM_IP_MISPRED BIT_ULL(63)

/* An index past the depth is left as it is, so that the accessor faults. */
static u32 get_slot(const struct hvpmu_vpmu *vpmu, u32 index)
{
	return index < vpmu->depth ? -index & (vpmu->depth - 1) : index;
}

#define STACK_ACCESSOR(name)                                             \
	static HVPMU_DEFINE_ACCESSOR(name)                               \
	{                                                                \
		return hvpmu_##name(vpmu, get_slot(vpmu, index), value); \
	}

/* clang-format off */
STACK_ACCESSOR(read_from)
STACK_ACCESSOR(read_to)
STACK_ACCESSOR(read_info)
STACK_ACCESSOR(write_from)
STACK_ACCESSOR(write_to)
STACK_ACCESSOR(write_info)
/* clang-format on */

static HVPMU_DEFINE_ACCESSOR(read_tos)
{
	return hvpmu_store_register(value, vpmu->top);
}

static HVPMU_DEFINE_ACCESSOR(write_tos)
{
	vpmu->top = *value & (vpmu->depth - 1);
	vpmu->record_write_count++;
	return HVPMU_ACCESS_DONE;
}

/* These CPU models all have call stacks. They stay empty on a host without. */
static HVPMU_DEFINE_ACCESSOR(write_lbr_select)
{
	return hvpmu_store_if_valid(&vpmu->lbr_select, *value,
				    LBRV2_SELECT_ALL | LBR_SELECT_EN_CALLSTACK);
}

static HVPMU_DEFINE_ACCESSOR(write_debugctl)
{
	return hvpmu_perfmon_write_debugctl(vpmu, value, DEBUGCTL_LBR);
}

/* The 16-deep vPMU's table is this one without its first row. */
static const struct hvpmu_register registers[] = {
	{ LEGACY_LBR_INFO_0, 32, 0, HVPMU_REGISTER_RECORD, read_info,
	  write_info },
	{ LEGACY_LBR_FROM_0, 32, 0, HVPMU_REGISTER_RECORD, read_from,
	  write_from },
	{ LEGACY_LBR_TO_0, 32, 0, HVPMU_REGISTER_RECORD, read_to, write_to },
	{ LEGACY_LBR_TOS, 1, 0, HVPMU_REGISTER_RECORD, read_tos, write_tos },
	{ IA32_DEBUGCTL, 1, 0, HVPMU_REGISTER_CONTROL, hvpmu_read_debugctl,
	  write_debugctl },
	{ LEGACY_LBR_SELECT, 1, 0, HVPMU_REGISTER_CONTROL,
	  hvpmu_read_lbr_select, write_lbr_select },
	{},
};

/* AMD's LBR_SELECT has the same bits. */
static u32 get_filter(const struct hvpmu_vpmu *vpmu)
{
	u32 selected_filter = hvpmu_lbrv2_select_to_filter(vpmu->lbr_select);

	if (!selected_filter || !(vpmu->debugctl & DEBUGCTL_LBR))
		return 0;
	return selected_filter | (vpmu->lbr_select & LBR_SELECT_EN_CALLSTACK ?
					  HVPMU_FILTER_CALL_STACK :
					  0);
}

static void freeze_records(struct hvpmu_vpmu *vpmu)
{
	if (hvpmu_perfmon_freeze(vpmu))
		vpmu->debugctl &= ~DEBUGCTL_LBR;
}

static bool restore_controls(struct hvpmu_vpmu *vpmu,
			     const struct hvpmu_vpmu_state *state)
{
	return hvpmu_perfmon_restore(vpmu, state) &&
	       hvpmu_vpmu_write_register(vpmu, LEGACY_LBR_TOS,
					 state->lbr_top) &&
	       hvpmu_vpmu_write_register(vpmu, LEGACY_LBR_SELECT,
					 state->lbr_select);
}

static u64 get_mispredict_bit(const struct hvpmu_record *record)
{
	return record->flags & HVPMU_RECORD_MISPREDICTED ? FROM_IP_MISPRED : 0;
}

static struct hvpmu_slot encode_flags(const struct hvpmu_record *record)
{
	return (struct hvpmu_slot){ (record->from & ~FROM_IP_MISPRED) |
					    get_mispredict_bit(record),
				    record->to };
}

static struct hvpmu_slot encode_info(const struct hvpmu_record *record)
{
	return (struct hvpmu_slot){ record->from, record->to,
				    record->cycles |
					    get_mispredict_bit(record) };
}

/* For a call stack or a PEBS record, which need only the addresses from here. */
static struct hvpmu_record decode_record(const struct hvpmu_slot *slot)
{
	return (struct hvpmu_record){ sign_extend64(slot->from, 62), slot->to,
				      HVPMU_BRANCH_CALL };
}

const struct hvpmu_vpmu_ops hvpmu_legacy_16_vpmu_ops = {
	HVPMU_PERFMON_OPS,
	.registers[0] = registers + 1,
	.min_depth = 16,
	.max_depth = 16,
	.lbr_format = FORMAT_FLAGS,
	.features = HVPMU_FEATURE_CALL_STACK | HVPMU_FEATURE_MISPREDICT,
	.get_filter = get_filter,
	.freeze = freeze_records,
	.restore = restore_controls,
	.encode = encode_flags,
	.decode = decode_record,
};

const struct hvpmu_vpmu_ops hvpmu_legacy_32_vpmu_ops = {
	HVPMU_PERFMON_OPS,
	.registers[0] = registers,
	.min_depth = 32,
	.max_depth = 32,
	.lbr_format = FORMAT_INFO,
	.features = HVPMU_ALL_FEATURES,
	.get_filter = get_filter,
	.freeze = freeze_records,
	.restore = restore_controls,
	.encode = encode_info,
	.decode = decode_record,
};
