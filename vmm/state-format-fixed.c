// SPDX-License-Identifier: GPL-2.0
/* Reading formats 1 to 3 of the saved state, which share one fixed layout. */
#include "vmm/error.h"
#include "vmm/state-format.h"

constexpr unsigned int COUNTER_POLICY_SHIFT = 2;
constexpr u8 COUNTER_POLICY_MASK = 3 << COUNTER_POLICY_SHIFT;

struct fixed_state {
	char magic[6];
	u16 version;
	u8 vpmu_model, depth, features;
	u8 flags; /* HVPMU_STATE_*, and COUNTER_POLICY_MASK */
	u8 lbr_depth, lbr_top, slot_index, padding;
	u64 control, status, pending, fixed_control, debugctl;
	u64 lbr_control; /* in format 3, a legacy model's LBR_SELECT */
	u64 lbr_select; /* in format 3, DS_AREA */
	u64 value[7], select[7], slot[3];

	/* From format 2. */
	u64 extra_counter_values[4], eighth_select;
	u8 nr_gp_counters, nr_fixed;

	/* From format 3. */
	u8 pebs;
	u8 pebs_enable_7_0, pebs_enable_39_32;
	u8 pebs_config_7_0, pebs_config_31_24;
	u8 reserved;
};

static_assert(sizeof(struct fixed_state) == HVPMU_FIXED_STATE_BYTES);

/* By format: the offset from which it has only zeros. */
static constexpr size_t used_bytes[] = {
	[1] = offsetof(struct fixed_state, extra_counter_values),
	[2] = offsetof(struct fixed_state, pebs),
	[3] = offsetof(struct fixed_state, reserved),
};

static_assert(ARRAY_SIZE(used_bytes) == HVPMU_STATE_VERSION);

static int check_fixed_state(const struct fixed_state *fixed)
{
	const u8 *bytes = (const u8 *)fixed;

	for (size_t i = 0; i < sizeof(*fixed); i++)
		if (bytes[i] && (i >= used_bytes[fixed->version] ||
				 i == offsetof(struct fixed_state, padding)))
			return hvpmu_set_error(
				EINVAL,
				"the guest's PMU state is corrupt: reserved byte %zu of format %u is %#x",
				i, fixed->version, bytes[i]);
	if ((fixed->version == 2 && !fixed->nr_gp_counters) ||
	    (fixed->version == 3 && !fixed->pebs))
		return hvpmu_set_error(
			EINVAL,
			"the guest's PMU state is corrupt: format %u has nr_general=%u and pebs=%u",
			fixed->version, fixed->nr_gp_counters, fixed->pebs);
	return 0;
}

static void convert_format_3(const struct fixed_state *fixed,
			     struct hvpmu_vpmu_state *vpmu)
{
	bool is_arch_lbr = fixed->vpmu_model == HVPMU_FACE_ARCH_LBR;

	vpmu->lbr_control = is_arch_lbr ? fixed->lbr_control : 0;
	vpmu->lbr_select = is_arch_lbr ? 0 : fixed->lbr_control;
	vpmu->debug_store = fixed->lbr_select;
	vpmu->pebs = fixed->pebs;
	vpmu->pebs_enable = fixed->pebs_enable_7_0 |
			    (u64)fixed->pebs_enable_39_32 << 32;
	vpmu->pebs_config = fixed->pebs_config_7_0 |
			    (u64)fixed->pebs_config_31_24 << 24;
}

int hvpmu_state_decode_fixed(const struct hvpmu_state *state,
			     struct hvpmu_decoded_state *decoded_state)
{
	struct hvpmu_vpmu_state *vpmu = &decoded_state->vpmu;
	struct fixed_state fixed;
	int err;

	memcpy(&fixed, state, sizeof(fixed));
	err = check_fixed_state(&fixed);
	if (err)
		return err;
	*vpmu = (struct hvpmu_vpmu_state){
		.face = fixed.vpmu_model,
		.depth = fixed.depth,
		.features = fixed.features,
		.nr_general = fixed.nr_gp_counters,
		.nr_fixed = fixed.nr_fixed,
		.flags = fixed.flags & ~COUNTER_POLICY_MASK,
		.lbr_depth = fixed.lbr_depth,
		.lbr_top = fixed.lbr_top,
		.slot_index = fixed.slot_index,
		.control = fixed.control,
		.status = fixed.status,
		.pending = fixed.pending,
		.fixed_control = fixed.fixed_control,
		.debugctl = fixed.debugctl,
		.lbr_control = fixed.lbr_control,
		.lbr_select = fixed.lbr_select,
	};
	memcpy(vpmu->value, fixed.value, sizeof(fixed.value));
	memcpy(&vpmu->value[ARRAY_SIZE(fixed.value)],
	       fixed.extra_counter_values, sizeof(fixed.extra_counter_values));
	memcpy(vpmu->select, fixed.select, sizeof(fixed.select));
	vpmu->select[ARRAY_SIZE(fixed.select)] = fixed.eighth_select;
	memcpy(vpmu->slot, fixed.slot, sizeof(fixed.slot));
	if (fixed.version == 3)
		convert_format_3(&fixed, vpmu);
	decoded_state->counter_policy = (fixed.flags & COUNTER_POLICY_MASK) >>
					COUNTER_POLICY_SHIFT;
	return 0;
}
