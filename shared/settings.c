// SPDX-License-Identifier: GPL-2.0
/* Checking a vCPU's settings, and making the vPMU that they name. */
#include "shared/vpmu.h"

static bool are_counter_counts_valid(const struct hvpmu_settings *settings,
				     const struct hvpmu_vpmu_ops *ops)
{
	if (!settings->nr_general)
		return !settings->nr_fixed;
	return settings->nr_general >= ops->min_gp_counters &&
	       settings->nr_general <= ops->max_gp_counters &&
	       settings->nr_fixed <= ops->max_fixed_counters;
}

static bool is_pebs_setting_valid(const struct hvpmu_settings *settings,
				  const struct hvpmu_vpmu_ops *ops)
{
	u8 max_pebs = settings->counters == HVPMU_COUNTERS_KVM ?
			      HVPMU_PEBS_KVM :
			      HVPMU_PEBS_EMULATED;

	return settings->pebs <= (ops->has_pebs ? max_pebs : HVPMU_PEBS_NONE);
}

bool hvpmu_settings_are_valid(const struct hvpmu_settings *settings)
{
	static const u8 zeros[sizeof(settings->reserved)];
	const struct hvpmu_vpmu_ops *ops = hvpmu_get_vpmu_ops(settings->face);
	u8 depth = settings->depth;
	bool is_legacy_lbr = settings->face == HVPMU_FACE_LEGACY_16 ||
			     settings->face == HVPMU_FACE_LEGACY_32;

	return ops && !(depth & (depth - 1)) && depth >= ops->min_depth &&
	       depth <= ops->max_depth &&
	       are_counter_counts_valid(settings, ops) &&
	       settings->recorder <= (is_legacy_lbr ?
					      HVPMU_RECORDER_KVM :
					      HVPMU_RECORDER_SOFTWARE) &&
	       (settings->counters == HVPMU_COUNTERS_KVM ||
		settings->counters == HVPMU_COUNTERS_CLOCK) &&
	       settings->access <= HVPMU_ACCESS_EMULATED &&
	       is_pebs_setting_valid(settings, ops) &&
	       settings->estimates <= 1 && settings->paused <= 1 &&
	       settings->no_host_profile <= 1 &&
	       !(settings->features & ~ops->features) && settings->budget &&
	       settings->budget <= HVPMU_BUDGET_OFF &&
	       !memcmp(settings->reserved, zeros, sizeof(zeros));
}

void hvpmu_vpmu_reset(struct hvpmu_vpmu *vpmu,
		      const struct hvpmu_settings *settings)
{
	struct hvpmu_settings saved_settings = *settings;
	u64 gp_mask = BIT_ULL(saved_settings.nr_general) - 1;
	u64 fixed_mask = (BIT_ULL(saved_settings.nr_fixed) - 1) << 32;
	const struct hvpmu_counter *c;

	memset(vpmu, 0, sizeof(*vpmu));
	vpmu->ops = hvpmu_get_vpmu_ops(saved_settings.face);
	vpmu->settings = saved_settings;
	vpmu->depth = saved_settings.depth;
	hvpmu_counters_reset(&vpmu->counters, gp_mask ? gp_mask | fixed_mask :
							vpmu->ops->counters);
	if (saved_settings.counters == HVPMU_COUNTERS_KVM)
		vpmu->counters.source = &hvpmu_kvm_counter_source;
	else
		vpmu->counters.has_branch_estimates = saved_settings.estimates;
	vpmu->counters.control = gp_mask ?: vpmu->ops->reset_enable_mask;
	for_each_counter(c, &vpmu->counters)
		vpmu->nr_gp_counters += !(c->bit >> 32);
}

/* Linux caches PEBS_DATA_CFG, and does not write it again after an INIT or a suspend. */
void hvpmu_vpmu_warm_reset(struct hvpmu_vpmu *vpmu)
{
	const struct hvpmu_pebs_ops *pebs_ops = vpmu->pebs_ops;
	u64 pebs_config = vpmu->pebs_config;

	hvpmu_vpmu_reset(vpmu, &vpmu->settings);
	vpmu->pebs_ops = pebs_ops;
	vpmu->pebs_config = pebs_config;
}
