// SPDX-License-Identifier: GPL-2.0
/*
 * AMD PerfMonV2 with LbrExtV2.
 *
 * A freeze sets a status bit and leaves the enable bit alone. The registers
 * drop reserved bits without a fault: Linux acknowledges a PMI by writing all
 * ones.
 */
#include "shared/x86/vpmu-models.h"

#define COUNTER_BITS GENMASK_ULL(AMD_NR_COUNTERS - 1, 0)
#define EVENTSEL_VALID_MASK                                                 \
	(0xffd7ffffULL | AMD_EVENTSEL_EVENT_HIGH | AMD_EVENTSEL_GUESTONLY | \
	 AMD_EVENTSEL_HOSTONLY)
#define DEBUGCTL_PINS GENMASK_ULL(5, 2)
#define EVENT_CYCLES 0x76
#define EVENT_TAKEN_BRANCHES 0xc4

static HVPMU_DEFINE_ACCESSOR(read_to)
{
	enum hvpmu_access result = hvpmu_read_to(vpmu, index, value);

	if (result == HVPMU_ACCESS_DONE && !*value &&
	    hvpmu_needs_dummy_records(vpmu))
		*value = LBRV2_TO_VALID;
	return result;
}

static HVPMU_DEFINE_ACCESSOR(write_lbr_control)
{
	return hvpmu_write_lbr_control(vpmu, *value & AMD_DBG_EXTN_CFG_LBRV2EN,
				       AMD_DBG_EXTN_CFG_LBRV2EN);
}

static HVPMU_DEFINE_ACCESSOR(write_lbr_select)
{
	return hvpmu_store_register(&vpmu->lbr_select,
				    *value & LBRV2_SELECT_ALL);
}

/*
 * KVM emulates the one-entry LBR of older parts, and decides whether an unknown bit
 * faults. The bit that freezes the counters can be read back, but has no effect.
 */
static HVPMU_DEFINE_ACCESSOR(write_debugctl)
{
	u64 emulated_bits = DEBUGCTL_FREEZE_LBRS_ON_PMI |
			    DEBUGCTL_FREEZE_PERFMON_ON_PMI;
	u64 kvm_value = DEBUGCTL_LBR | DEBUGCTL_BTF | DEBUGCTL_PINS;

	if (!(*value & ~(emulated_bits | kvm_value)))
		return hvpmu_write_debugctl(vpmu, value, emulated_bits,
					    kvm_value);
	*value &= ~emulated_bits;
	return HVPMU_ACCESS_PASS;
}

static HVPMU_DEFINE_ACCESSOR(write_counter)
{
	return hvpmu_write_counter(vpmu, index, *value);
}

static HVPMU_DEFINE_ACCESSOR(write_select)
{
	u64 select = *value & EVENTSEL_VALID_MASK;
	u64 event = select & (PERFEVTSEL_EVENT_MASK | AMD_EVENTSEL_EVENT_HIGH);
	u64 host_guest_bits = select &
			      (AMD_EVENTSEL_GUESTONLY | AMD_EVENTSEL_HOSTONLY);

	vpmu->counters.kvm_disabled_mask &= ~BIT_ULL(index);
	vpmu->counters.counter[index].select = select;
	/* The timer cannot tell a nested guest's events from the rest. */
	if (host_guest_bits == AMD_EVENTSEL_GUESTONLY)
		event = 0;
	hvpmu_program_select(vpmu, index, select, event == EVENT_CYCLES,
			     event == EVENT_TAKEN_BRANCHES);
	return hvpmu_end_counter_access(vpmu);
}

static HVPMU_DEFINE_ACCESSOR(write_global_control)
{
	vpmu->counters.control = *value & COUNTER_BITS;
	return hvpmu_end_control_read(vpmu, value, *value);
}

static HVPMU_DEFINE_ACCESSOR(write_global_clear)
{
	vpmu->counters.status &= ~*value;
	return HVPMU_ACCESS_DONE;
}

static HVPMU_DEFINE_ACCESSOR(write_global_set)
{
	vpmu->counters.status |= *value &
				 (COUNTER_BITS | PMU_STATUS_LBR_FROZEN);
	return HVPMU_ACCESS_DONE;
}

/* The most used come first. */
static const struct hvpmu_register registers[] = {
	{ LBRV2_FROM, 16, 1, HVPMU_REGISTER_RECORD, hvpmu_read_from,
	  hvpmu_write_from },
	{ LBRV2_TO, 16, 1, HVPMU_REGISTER_RECORD, read_to, hvpmu_write_to },
	{ AMD_GLOBAL_CTL, 1, 0, HVPMU_REGISTER_COUNTER,
	  hvpmu_read_global_control, write_global_control },
	{ AMD_DBG_EXTN_CFG, 1, 0, HVPMU_REGISTER_CONTROL,
	  hvpmu_read_lbr_control, write_lbr_control },
	{ IA32_DEBUGCTL, 1, 0, HVPMU_REGISTER_CONTROL, hvpmu_read_debugctl,
	  write_debugctl },
	{ LBRV2_SELECT, 1, 0, HVPMU_REGISTER_CONTROL, hvpmu_read_lbr_select,
	  write_lbr_select },
	{ AMD_PERF_CTL0, AMD_NR_COUNTERS, 1, HVPMU_REGISTER_COUNTER,
	  hvpmu_read_select, write_select },
	{ AMD_PERF_CTR0, AMD_NR_COUNTERS, 1, HVPMU_REGISTER_COUNTER,
	  hvpmu_read_counter, write_counter },
	{ AMD_GLOBAL_STATUS, 1, 0, HVPMU_REGISTER_COUNTER,
	  hvpmu_read_global_status },
	{ AMD_GLOBAL_STATUS_CLR, 1, 0, HVPMU_REGISTER_COUNTER, NULL,
	  write_global_clear },
	{ AMD_GLOBAL_STATUS_SET, 1, 0, HVPMU_REGISTER_COUNTER, NULL,
	  write_global_set },
	{ AMD_K7_EVNTSEL0, AMD_NR_K7_COUNTERS, 0, HVPMU_REGISTER_COUNTER,
	  hvpmu_read_select, write_select },
	{ AMD_K7_PERFCTR0, AMD_NR_K7_COUNTERS, 0, HVPMU_REGISTER_COUNTER,
	  hvpmu_read_counter, write_counter },
	{},
};

static int get_counter_index(const struct hvpmu_vpmu *vpmu, u32 selector)
{
	return selector < AMD_NR_COUNTERS ? (int)selector : -1;
}

static u32 get_filter(const struct hvpmu_vpmu *vpmu)
{
	if (!(vpmu->lbr_control & AMD_DBG_EXTN_CFG_LBRV2EN) ||
	    (vpmu->counters.status & PMU_STATUS_LBR_FROZEN))
		return 0;
	return hvpmu_lbrv2_select_to_filter(vpmu->lbr_select);
}

static void freeze_records(struct hvpmu_vpmu *vpmu)
{
	if (vpmu->debugctl & DEBUGCTL_FREEZE_LBRS_ON_PMI)
		vpmu->counters.status |= PMU_STATUS_LBR_FROZEN;
}

static bool restore_controls(struct hvpmu_vpmu *vpmu,
			     const struct hvpmu_vpmu_state *state)
{
	unsigned int i;

	for (i = 0; i < AMD_NR_COUNTERS; i++)
		hvpmu_vpmu_write_register(vpmu, AMD_PERF_CTL0 + 2 * i,
					  state->select[i]);
	return hvpmu_vpmu_write_register(vpmu, AMD_GLOBAL_CTL,
					 state->control) &&
	       hvpmu_vpmu_write_register(vpmu, IA32_DEBUGCTL,
					 state->debugctl) &&
	       hvpmu_vpmu_write_register(vpmu, LBRV2_SELECT,
					 state->lbr_select) &&
	       hvpmu_vpmu_write_register(vpmu, AMD_DBG_EXTN_CFG,
					 state->lbr_control) &&
	       vpmu->debugctl == state->debugctl &&
	       vpmu->lbr_select == state->lbr_select &&
	       vpmu->lbr_control == state->lbr_control &&
	       !(state->status & ~(COUNTER_BITS | PMU_STATUS_LBR_FROZEN));
}

const struct hvpmu_vpmu_ops hvpmu_amd_vpmu_ops = {
	.registers[0] = registers,
	.min_depth = 8,
	.max_depth = 16,
	.features = HVPMU_FEATURE_MISPREDICT,
	.min_gp_counters = AMD_NR_COUNTERS,
	.max_gp_counters = AMD_NR_COUNTERS,
	.counters = COUNTER_BITS,
	.reset_enable_mask = COUNTER_BITS,
	.get_counter_index = get_counter_index,
	.get_filter = get_filter,
	.freeze = freeze_records,
	.restore = restore_controls,
	.encode = hvpmu_lbrv2_encode,
};
