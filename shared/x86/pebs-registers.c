// SPDX-License-Identifier: GPL-2.0
/* The registers that advertise and control PEBS. See pebs.h. */
#include "shared/state.h"
#include "shared/x86/pebs.h"

#define MISC_ENABLE_BTS_UNAVAIL BIT_ULL(11)
#define MISC_ENABLE_PEBS_UNAVAIL BIT_ULL(12)
#define MISC_ENABLE_EMULATED_BITS \
	(MISC_ENABLE_BTS_UNAVAIL | MISC_ENABLE_PEBS_UNAVAIL)

/* Records follow their instruction and have the registers; format 4; adaptive. */
#define EMULATED_CAPABILITIES (BIT_ULL(6) | BIT_ULL(7) | 4 << 8 | BIT_ULL(14))
/* On older models Linux sets these in PEBS_ENABLE for loads and stores. */
#define PEBS_ENABLE_IGNORED_MASK \
	(GENMASK_ULL(32 + ARCH_MAX_GP_COUNTERS - 1, 32) | BIT_ULL(63))
#define PEBS_DATA_CFG_VALID_MASK \
	(GENMASK_ULL(3, 0) | (HVPMU_MAX_DEPTH - 1ULL) << PEBS_ENTRIES_SHIFT)

static enum hvpmu_access end_pebs_access(const struct hvpmu_vpmu *vpmu)
{
	return hvpmu_emulates_pebs(&vpmu->settings) ? HVPMU_ACCESS_DONE :
						      HVPMU_ACCESS_PASS;
}

static enum hvpmu_access read_shadow_register(const struct hvpmu_vpmu *vpmu,
					      u64 *value, u64 new_value)
{
	*value = new_value;
	return end_pebs_access(vpmu);
}

/* With KVM's PEBS the vPMU keeps a copy too, for the saved state. */
static enum hvpmu_access write_shadow_register(struct hvpmu_vpmu *vpmu,
					       u64 *reg, u64 value,
					       bool is_valid)
{
	if (!vpmu->settings.pebs)
		return HVPMU_ACCESS_PASS;
	if (!is_valid)
		return HVPMU_ACCESS_FAULT;
	*reg = value;
	return end_pebs_access(vpmu);
}

HVPMU_DEFINE_ACCESSOR(hvpmu_read_pebs_enable)
{
	return read_shadow_register(vpmu, value, vpmu->counters.pebs_enable);
}

HVPMU_DEFINE_ACCESSOR(hvpmu_write_pebs_enable)
{
	struct hvpmu_counters *counters = &vpmu->counters;

	return write_shadow_register(vpmu, &counters->pebs_enable,
				     *value & counters->present_mask,
				     !(*value & ~(counters->present_mask |
						  PEBS_ENABLE_IGNORED_MASK)));
}

HVPMU_DEFINE_ACCESSOR(hvpmu_read_pebs_config)
{
	return read_shadow_register(vpmu, value, vpmu->pebs_config);
}

HVPMU_DEFINE_ACCESSOR(hvpmu_write_pebs_config)
{
	return write_shadow_register(vpmu, &vpmu->pebs_config, *value,
				     !(*value & ~PEBS_DATA_CFG_VALID_MASK));
}

HVPMU_DEFINE_ACCESSOR(hvpmu_read_ds_area)
{
	return read_shadow_register(vpmu, value, vpmu->ds_area);
}

HVPMU_DEFINE_ACCESSOR(hvpmu_write_ds_area)
{
	vpmu->guest_rejects_truncated_records = false;
	return write_shadow_register(vpmu, &vpmu->ds_area, *value,
				     (u64)sign_extend64(*value, 56) == *value);
}

/* Linux writes this threshold for "perf mem", whose events get no record. */
HVPMU_DEFINE_ACCESSOR(hvpmu_access_pebs_latency)
{
	return hvpmu_emulates_pebs(&vpmu->settings) ?
		       hvpmu_store_register(value, 0) :
		       HVPMU_ACCESS_PASS;
}

/* Linux takes a DS area to mean both PEBS and BTS, unless this register denies it. */
HVPMU_DEFINE_ACCESSOR(hvpmu_read_misc_enable)
{
	return read_shadow_register(vpmu, value,
				    (vpmu->kvm_misc_enable &
				     ~MISC_ENABLE_EMULATED_BITS) |
					    MISC_ENABLE_BTS_UNAVAIL);
}

/* KVM refuses a change of those two bits, so it gets its own back. */
HVPMU_DEFINE_ACCESSOR(hvpmu_write_misc_enable)
{
	if (hvpmu_emulates_pebs(&vpmu->settings))
		*value = (*value & ~MISC_ENABLE_EMULATED_BITS) |
			 (vpmu->kvm_misc_enable & MISC_ENABLE_EMULATED_BITS);
	return HVPMU_ACCESS_PASS;
}

HVPMU_DEFINE_ACCESSOR(hvpmu_read_capabilities)
{
	*value = vpmu->ops->lbr_format |
		 (vpmu->kvm_capabilities &
		  (PERF_CAPABILITIES_FW_WRITE | PERF_CAPABILITIES_PEBS));
	if (hvpmu_emulates_pebs(&vpmu->settings))
		*value = (*value & ~PERF_CAPABILITIES_PEBS) |
			 EMULATED_CAPABILITIES;
	return vpmu->ops->lbr_format ? HVPMU_ACCESS_DONE :
				       end_pebs_access(vpmu);
}

bool hvpmu_pebs_restore(struct hvpmu_vpmu *vpmu,
			const struct hvpmu_vpmu_state *state)
{
	return !vpmu->settings.pebs ||
	       (hvpmu_vpmu_write_register(vpmu, IA32_DS_AREA,
					  state->debug_store) &&
		hvpmu_vpmu_write_register(vpmu, PEBS_DATA_CFG,
					  state->pebs_config) &&
		hvpmu_vpmu_write_register(vpmu, IA32_PEBS_ENABLE,
					  state->pebs_enable));
}
