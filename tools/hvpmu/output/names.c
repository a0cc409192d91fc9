// SPDX-License-Identifier: GPL-2.0
/* See names.h. */
#include "tools/hvpmu/output/names.h"

#define NAME(id, name) name,

const char *const stat_names[] = { HVPMU_STATS(NAME) };
const char *const drop_names[] = { HVPMU_DROPS(NAME) };

const char *lookup_name(size_t index, const char *const *names, size_t count)
{
	return index < count ? names[index] : "unknown";
}

const char *get_vpmu_model_name(u8 model)
{
	return LOOKUP_NAME(model, nullptr, "arch-lbr", "amd-lbr-v2",
			   "legacy-lbr", "legacy-lbr", "brbe");
}

const char *get_branch_hw_name(u8 branch_hw)
{
	return LOOKUP_NAME(branch_hw, "none", "arch-lbr", "amd-lbr-v2", "brbe",
			   "legacy-lbr");
}

const char *get_passthrough_state_name(u32 passthrough_state)
{
	return LOOKUP_NAME(passthrough_state, HVPMU_DIRECT_STATES(NAME));
}
