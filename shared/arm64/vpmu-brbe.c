// SPDX-License-Identifier: GPL-2.0
/*
 * Arm's Branch Record Buffer. The guest's counters are KVM's, and none of their
 * registers is here. The sampler knows that a handler has finished when the global
 * control is on again. BRBE has none, so the vPMU has one placeholder counter, which
 * runs whenever the guest is recording.
 *
 * Reserved bits are dropped, and a record past the depth reads as invalid.
 */
#include "shared/arm64/brbe-format.h"

#define BRBCR_VALID_MASK                                                 \
	(BRBCR_E0BRE | BRBCR_E1BRE | BRBCR_CC | BRBCR_MPRED | BRBCR_TS | \
	 BRBCR_FZP | BRBCR_ERTN | BRBCR_EXCEPTION)
#define BRBFCR_VALID_MASK \
	(BRBFCR_PAUSED | BRBFCR_ENI | BRBFCR_TYPES | BRBFCR_BANK)

static u32 get_filter(const struct hvpmu_vpmu *vpmu)
{
	return hvpmu_brbe_get_filter(vpmu->lbr_control, vpmu->lbr_select);
}

static enum hvpmu_access set_controls(struct hvpmu_vpmu *vpmu, u64 control,
				      u64 select)
{
	vpmu->lbr_control = control & BRBCR_VALID_MASK;
	vpmu->lbr_select = select & BRBFCR_VALID_MASK;
	vpmu->counters.control = !!get_filter(vpmu);
	hvpmu_counter_program(&vpmu->counters, 0, HVPMU_RINGS, false, 0);
	return HVPMU_ACCESS_DONE;
}

/* In the index, bits 6:3 and then 2 number the record; 1:0 are INF, SRC or TGT. */
static HVPMU_DEFINE_ACCESSOR(read_record)
{
	u32 n = (index >> 3) + (index & 4 ? 16 : 0) +
		(vpmu->lbr_select & BRBFCR_BANK ? BRBE_BANK_DEPTH : 0);
	struct hvpmu_slot slot = { 0 };

	if (index % 4 == 3)
		return HVPMU_ACCESS_FAULT;
	if (n < vpmu->depth) {
		vpmu->cursor = n;
		slot = vpmu->slot[n];
	}
	return hvpmu_store_register(value, index & 2 ? slot.to :
					   index & 1 ? slot.from :
						       slot.info);
}

static HVPMU_DEFINE_ACCESSOR(write_control)
{
	return set_controls(vpmu, *value, vpmu->lbr_select);
}

static HVPMU_DEFINE_ACCESSOR(write_filter)
{
	return set_controls(vpmu, vpmu->lbr_control, *value);
}

static HVPMU_DEFINE_ACCESSOR(read_id)
{
	return hvpmu_store_register(value,
				    BRBIDR0_FORMAT_0_CC_20BIT | vpmu->depth);
}

static HVPMU_DEFINE_ACCESSOR(ignore_access)
{
	return HVPMU_ACCESS_DONE;
}

/* Also for BRB INJ: an injected record is no branch, and would break the path. */
static HVPMU_DEFINE_ACCESSOR(invalidate_records)
{
	vpmu->record_write_count++;
	hvpmu_vpmu_load_records(vpmu, NULL, 0);
	return HVPMU_ACCESS_DONE;
}

static const struct hvpmu_register registers[] = {
	{ BRBE_REG_BRBINF0, 128, 0, HVPMU_REGISTER_RECORD, read_record },
	{ BRBE_REG_BRBFCR, 1, 0, HVPMU_REGISTER_CONTROL, hvpmu_read_lbr_select,
	  write_filter },
	{ BRBE_REG_BRBCR, 1, 0, HVPMU_REGISTER_CONTROL, hvpmu_read_lbr_control,
	  write_control },
	{ BRBE_OP_IALL, 1, 0, HVPMU_REGISTER_CONTROL, NULL,
	  invalidate_records },
	{ BRBE_OP_INJ, 1, 0, HVPMU_REGISTER_CONTROL, NULL, invalidate_records },
	{ BRBE_REG_BRBIDR0, 1, 0, HVPMU_REGISTER_CONTROL, read_id },
	{ BRBE_REG_BRBTS, 1, 0, HVPMU_REGISTER_CONTROL, hvpmu_read_zero,
	  ignore_access },
	{ BRBE_REG_BRBINFINJ, 3, 0, HVPMU_REGISTER_CONTROL, hvpmu_read_zero,
	  ignore_access },
	{ 0 },
};

static void freeze_records(struct hvpmu_vpmu *vpmu)
{
	set_controls(vpmu, vpmu->lbr_control, vpmu->lbr_select | BRBFCR_PAUSED);
}

static bool restore_controls(struct hvpmu_vpmu *vpmu,
			     const struct hvpmu_vpmu_state *state)
{
	set_controls(vpmu, state->lbr_control, state->lbr_select);
	return vpmu->lbr_control == state->lbr_control &&
	       vpmu->lbr_select == state->lbr_select && !state->status &&
	       !state->pending;
}

static const struct hvpmu_vpmu_ops brbe_vpmu_ops = {
	.registers = { registers },
	.min_depth = 8,
	.max_depth = 64,
	.features = HVPMU_FEATURE_MISPREDICT | HVPMU_FEATURE_CYCLES,
	.counters = 1,
	.get_filter = get_filter,
	.freeze = freeze_records,
	.restore = restore_controls,
	.encode = hvpmu_brbe_encode,
};

const struct hvpmu_vpmu_ops *hvpmu_get_vpmu_ops(enum hvpmu_face_id id)
{
	return id == HVPMU_FACE_BRBE ? &brbe_vpmu_ops : NULL;
}
