// SPDX-License-Identifier: GPL-2.0
/* The counters of Intel's vPMU models. See perfmon.h. */
#include "shared/state.h"
#include "shared/x86/pebs.h"
#include "shared/x86/perfmon.h"

/* Uncore, PEBS buffer and condition changed may always be cleared. */
#define NON_COUNTER_STATUS_BITS GENMASK_ULL(63, 61)

#define EVENT_CYCLES 0x003c
#define EVENT_INSTRUCTIONS 0x00c0
#define EVENT_REFERENCE_CYCLES 0x013c
#define EVENT_PRECISE_INSTRUCTIONS 0x01c0
#define EVENT_BRANCHES 0x00c4
/* Invert, with a threshold of 16: the cycles in which fewer than 16 events come. */
#define CMASK_16_INVERTED 0x10800000

/* Four bits for each: kernel, user, any thread (from version 3), interrupt. */
#define FIXED_CTRL_VALID_MASK 0xbbb
#define FIXED_CTRL_ENABLE_PMI 8

#define SELECT_BITS_WITH_TSX 34
#define RDPMC_FIXED BIT(30)

/*
 * The table claims a fourth fixed counter's MSR, so that with timer-based counters it faults here.
 */
#define FIXED_SPAN 4

static u32 get_nr_fixed_counters(const struct hvpmu_vpmu *vpmu)
{
	return vpmu->counters.nr - vpmu->nr_gp_counters;
}

static HVPMU_DEFINE_ACCESSOR(read_gp_counter)
{
	if (index >= vpmu->nr_gp_counters)
		return HVPMU_ACCESS_FAULT;
	return hvpmu_read_counter(vpmu, index, value);
}

/* These take 32 bits, and extend the sign. */
static HVPMU_DEFINE_ACCESSOR(write_gp_counter)
{
	if (index >= vpmu->nr_gp_counters)
		return HVPMU_ACCESS_FAULT;
	return hvpmu_write_counter(vpmu, index, sign_extend64(*value, 31));
}

/* With timer-based counters these aliases exist only for a guest that moved from KVM's counters. */
static HVPMU_DEFINE_ACCESSOR(read_full_width_counter)
{
	if (index >= vpmu->settings.nr_general)
		return HVPMU_ACCESS_FAULT;
	return hvpmu_read_counter(vpmu, index, value);
}

static HVPMU_DEFINE_ACCESSOR(write_full_width_counter)
{
	if (index >= vpmu->settings.nr_general ||
	    (*value & ~HVPMU_COUNTER_MASK))
		return HVPMU_ACCESS_FAULT;
	return hvpmu_write_counter(vpmu, index, *value);
}

/* Before Ice Lake, Linux asks for precise cycles as a retirement event in every cycle. */
static bool is_alias_of_cycles(u64 select)
{
	u64 event = (select & PERFEVTSEL_EVENT_MASK) ^ CMASK_16_INVERTED;

	return (select & PERFEVTSEL_ADAPTIVE) &&
	       (event == EVENT_INSTRUCTIONS ||
		event == EVENT_PRECISE_INSTRUCTIONS || event == 0x01c2);
}

/* The events that the optimisers' guides and gcc-auto-profile sample, on some model. */
static bool is_taken_branch_event(u64 event)
{
	switch (event) {
	case 0x20c4: /* from Sandy Bridge on */
	case 0x4088: /* Nehalem and Westmere */
	case 0xfec4: /* Silvermont and Goldmont: only conditional ones */
	case 0xc0c4: /* later Atoms */
		return true;
	}
	return false;
}

/* A counter's controls. A fixed counter's are put in the form of a selector. */
static u64 get_event_select(const struct hvpmu_vpmu *vpmu, u32 index)
{
	static const u16 events[] = { EVENT_INSTRUCTIONS, EVENT_CYCLES,
				      EVENT_REFERENCE_CYCLES };
	u64 bits;

	if (index < vpmu->nr_gp_counters)
		return vpmu->counters.counter[index].select;
	index -= vpmu->nr_gp_counters;
	bits = vpmu->fixed_control >> 4 * index;
	return events[index] | PERFEVTSEL_ENABLE |
	       (bits & 1 ? PERFEVTSEL_OS : 0) |
	       (bits & 2 ? PERFEVTSEL_USR : 0) |
	       (bits & FIXED_CTRL_ENABLE_PMI ? PERFEVTSEL_INT : 0) |
	       (bits & BIT_ULL(32) ? PERFEVTSEL_ADAPTIVE : 0);
}

/*
 * Linux clears PEBS_ENABLE whenever it pauses the counters. A counter with the adaptive
 * bit stays precise meanwhile, so that it keeps a pending overflow.
 */
static void program_counter(struct hvpmu_vpmu *vpmu, u32 index)
{
	struct hvpmu_counters *counters = &vpmu->counters;
	struct hvpmu_counter *c = &counters->counter[index];
	u64 select = get_event_select(vpmu, index);
	u64 event = select & PERFEVTSEL_EVENT_MASK;
	bool is_cycles = event == EVENT_CYCLES ||
			 event == EVENT_REFERENCE_CYCLES ||
			 is_alias_of_cycles(select);

	if (hvpmu_emulates_pebs(&vpmu->settings) &&
	    !(select & PERFEVTSEL_INT) &&
	    ((select & PERFEVTSEL_ADAPTIVE) ||
	     (counters->pebs_enable & c->bit))) {
		counters->pebs_counters |= c->bit;
		select |= PERFEVTSEL_INT;
	} else if (counters->pebs_counters & c->bit) {
		counters->pebs_counters &= ~c->bit;
		c->is_pending = false;
	}
	hvpmu_program_select(vpmu, index, select, is_cycles,
			     is_taken_branch_event(event));
	c->counts_branches = c->counts_taken_branches ||
			     event == EVENT_BRANCHES;
	c->counts_every_instruction = is_cycles ||
				      event == EVENT_INSTRUCTIONS ||
				      event == EVENT_PRECISE_INSTRUCTIONS;
}

static void set_select(struct hvpmu_vpmu *vpmu, u32 index, u64 select)
{
	vpmu->counters.counter[index].select = select;
	program_counter(vpmu, index);
}

static void set_fixed_control(struct hvpmu_vpmu *vpmu, u64 control)
{
	u32 i;

	vpmu->fixed_control = control;
	for (i = vpmu->nr_gp_counters; i < vpmu->counters.nr; i++)
		program_counter(vpmu, i);
}

/*
 * The host may be of another model, on which the alias of cycles is no event. KVM notices
 * each overflow of a counter that perf runs for it, but a mediated counter makes the guest
 * exit only if it interrupts.
 */
u64 hvpmu_perfmon_get_kvm_select(const struct hvpmu_settings *settings,
				 bool is_mediated, u64 select)
{
	if (!hvpmu_emulates_pebs(settings) || !(select & PERFEVTSEL_ADAPTIVE))
		return select;
	if (is_alias_of_cycles(select))
		select = (select & ~PERFEVTSEL_EVENT_MASK) | EVENT_CYCLES;
	return (select & ~PERFEVTSEL_ADAPTIVE) |
	       (is_mediated ? PERFEVTSEL_INT : 0);
}

u64 hvpmu_perfmon_get_kvm_fixed_control(const struct hvpmu_settings *settings,
					bool is_mediated, u64 control)
{
	u64 adaptive_mask = hvpmu_emulates_pebs(settings) ?
				    control & ARCH_FIXED_ADAPTIVE :
				    0;

	return (control & ~adaptive_mask) |
	       (is_mediated ? (adaptive_mask >> 32) * FIXED_CTRL_ENABLE_PMI :
			      0);
}

static u64 get_kvm_select(const struct hvpmu_vpmu *vpmu, u64 select)
{
	return hvpmu_perfmon_get_kvm_select(&vpmu->settings, vpmu->is_mediated,
					    select);
}

static u64 get_kvm_fixed_control(const struct hvpmu_vpmu *vpmu, u64 control)
{
	return hvpmu_perfmon_get_kvm_fixed_control(&vpmu->settings,
						   vpmu->is_mediated, control);
}

void hvpmu_perfmon_sync_select(struct hvpmu_vpmu *vpmu, u32 index,
			       u64 kvm_value)
{
	u64 select = vpmu->counters.counter[index].select;

	if (select != kvm_value && get_kvm_select(vpmu, select) != kvm_value)
		set_select(vpmu, index, kvm_value);
}

void hvpmu_perfmon_sync_fixed_control(struct hvpmu_vpmu *vpmu, u64 kvm_value)
{
	if (get_kvm_fixed_control(vpmu, vpmu->fixed_control) != kvm_value)
		set_fixed_control(vpmu, kvm_value);
}

static HVPMU_DEFINE_ACCESSOR(read_select)
{
	enum hvpmu_access result = hvpmu_read_select(vpmu, index, value);

	if (result == HVPMU_ACCESS_PASS && (*value & PERFEVTSEL_ADAPTIVE))
		return HVPMU_ACCESS_DONE;
	return result;
}

static HVPMU_DEFINE_ACCESSOR(write_select)
{
	u64 valid_mask = BIT_ULL(hvpmu_counters_are_in_kvm(&vpmu->counters) ?
					 SELECT_BITS_WITH_TSX :
					 32) -
			 1;

	if (vpmu->settings.pebs)
		valid_mask |= PERFEVTSEL_ADAPTIVE;
	if (index >= vpmu->nr_gp_counters || (*value & ~valid_mask))
		return HVPMU_ACCESS_FAULT;
	set_select(vpmu, index, *value);
	*value = get_kvm_select(vpmu, *value);
	return hvpmu_end_counter_access(vpmu);
}

static HVPMU_DEFINE_ACCESSOR(read_fixed_counter)
{
	if (index >= get_nr_fixed_counters(vpmu))
		return HVPMU_ACCESS_FAULT;
	return hvpmu_read_counter(vpmu, vpmu->nr_gp_counters + index, value);
}

static HVPMU_DEFINE_ACCESSOR(write_fixed_counter)
{
	if (index >= get_nr_fixed_counters(vpmu) ||
	    (*value & ~HVPMU_COUNTER_MASK))
		return HVPMU_ACCESS_FAULT;
	return hvpmu_write_counter(vpmu, vpmu->nr_gp_counters + index, *value);
}

static HVPMU_DEFINE_ACCESSOR(read_fixed_control)
{
	if (vpmu->fixed_control & ARCH_FIXED_ADAPTIVE)
		return hvpmu_store_register(value, vpmu->fixed_control);
	return hvpmu_end_control_read(vpmu, value, vpmu->fixed_control);
}

static HVPMU_DEFINE_ACCESSOR(write_fixed_control)
{
	u64 present_mask = BIT_ULL(4 * get_nr_fixed_counters(vpmu)) - 1;
	u64 valid_mask = FIXED_CTRL_VALID_MASK |
			 (vpmu->settings.pebs ? ARCH_FIXED_ADAPTIVE : 0);

	if (*value & ~(valid_mask & (present_mask | present_mask << 32)))
		return HVPMU_ACCESS_FAULT;
	set_fixed_control(vpmu, *value);
	*value = get_kvm_fixed_control(vpmu, *value);
	return hvpmu_end_counter_access(vpmu);
}

static HVPMU_DEFINE_ACCESSOR(write_pebs_enable)
{
	u64 old_pebs_enable = vpmu->counters.pebs_enable;
	enum hvpmu_access result = hvpmu_write_pebs_enable(vpmu, index, value);
	u32 i;

	for (i = 0; i < vpmu->counters.nr; i++)
		if ((old_pebs_enable ^ vpmu->counters.pebs_enable) &
		    vpmu->counters.counter[i].bit)
			program_counter(vpmu, i);
	return result;
}

static HVPMU_DEFINE_ACCESSOR(write_global_control)
{
	*value &= ~vpmu->ops->ignored_control_bits;
	if (*value && vpmu->truncated_counters)
		hvpmu_pebs_check_truncated_record(vpmu);
	return hvpmu_store_if_valid(&vpmu->counters.control, *value, vpmu->counters.present_mask) ?:
		       hvpmu_end_counter_access(vpmu);
}

static HVPMU_DEFINE_ACCESSOR(write_global_clear)
{
	if (*value & ~(vpmu->counters.present_mask | NON_COUNTER_STATUS_BITS))
		return HVPMU_ACCESS_FAULT;
	vpmu->counters.status &= ~*value;
	return hvpmu_end_counter_access(vpmu);
}

const struct hvpmu_register hvpmu_perfmon_registers[] = {
	{ IA32_PERF_GLOBAL_CTRL, 1, 0, HVPMU_REGISTER_COUNTER,
	  hvpmu_read_global_control, write_global_control },
	{ IA32_PERF_GLOBAL_STATUS, 1, 0, HVPMU_REGISTER_COUNTER,
	  hvpmu_read_global_status },
	{ IA32_PERF_GLOBAL_OVF_CTRL, 1, 0, HVPMU_REGISTER_COUNTER,
	  hvpmu_read_zero, write_global_clear },
	{ IA32_FIXED_CTR_CTRL, 1, 0, HVPMU_REGISTER_COUNTER, read_fixed_control,
	  write_fixed_control },
	{ IA32_FIXED_CTR0, FIXED_SPAN, 0, HVPMU_REGISTER_COUNTER,
	  read_fixed_counter, write_fixed_counter },
	{ IA32_PERFEVTSEL0, ARCH_MAX_GP_COUNTERS, 0, HVPMU_REGISTER_COUNTER,
	  read_select, write_select },
	{ IA32_A_PMC0, ARCH_MAX_GP_COUNTERS, 0, HVPMU_REGISTER_COUNTER,
	  read_full_width_counter, write_full_width_counter },
	{ IA32_PMC0, ARCH_MAX_GP_COUNTERS, 0, HVPMU_REGISTER_COUNTER,
	  read_gp_counter, write_gp_counter },
	{ IA32_PEBS_ENABLE, 1, 0, HVPMU_REGISTER_COUNTER,
	  hvpmu_read_pebs_enable, write_pebs_enable },
	{ PEBS_DATA_CFG, 1, 0, HVPMU_REGISTER_COUNTER, hvpmu_read_pebs_config,
	  hvpmu_write_pebs_config },
	{ IA32_DS_AREA, 1, 0, HVPMU_REGISTER_COUNTER, hvpmu_read_ds_area,
	  hvpmu_write_ds_area },
	{ PEBS_LD_LAT_THRESHOLD, 1, 0, HVPMU_REGISTER_COUNTER,
	  hvpmu_access_pebs_latency, hvpmu_access_pebs_latency },
	{ IA32_MISC_ENABLE, 1, 0, HVPMU_REGISTER_COUNTER,
	  hvpmu_read_misc_enable, hvpmu_write_misc_enable },
	{ PERF_CAPABILITIES, 1, 0, HVPMU_REGISTER_COUNTER,
	  hvpmu_read_capabilities },
	{},
};

int hvpmu_perfmon_get_counter_index(const struct hvpmu_vpmu *vpmu, u32 selector)
{
	if (selector < vpmu->nr_gp_counters)
		return selector;
	selector ^= RDPMC_FIXED;
	return selector < get_nr_fixed_counters(vpmu) ?
		       vpmu->nr_gp_counters + (int)selector :
		       -1;
}

enum hvpmu_access hvpmu_perfmon_write_debugctl(struct hvpmu_vpmu *vpmu,
					       u64 *value, u64 emulated_bits)
{
	emulated_bits |= DEBUGCTL_FREEZE_LBRS_ON_PMI;
	if (!hvpmu_counters_are_in_kvm(&vpmu->counters))
		emulated_bits |= DEBUGCTL_FREEZE_PERFMON_ON_PMI;
	return hvpmu_write_debugctl(vpmu, value, emulated_bits,
				    DEBUGCTL_BTF | DEBUGCTL_BUS_LOCK_DETECT |
					    DEBUGCTL_RTM_DEBUG);
}

bool hvpmu_perfmon_freeze(struct hvpmu_vpmu *vpmu)
{
	if (vpmu->debugctl & DEBUGCTL_FREEZE_PERFMON_ON_PMI)
		vpmu->counters.control = 0;
	return vpmu->debugctl & DEBUGCTL_FREEZE_LBRS_ON_PMI;
}

bool hvpmu_perfmon_restore(struct hvpmu_vpmu *vpmu,
			   const struct hvpmu_vpmu_state *state)
{
	unsigned int i;

	for (i = 0; i < vpmu->nr_gp_counters; i++)
		if (!hvpmu_vpmu_write_register(vpmu, IA32_PERFEVTSEL0 + i,
					       state->select[i]))
			return false;
	return hvpmu_vpmu_write_register(vpmu, IA32_FIXED_CTR_CTRL,
					 state->fixed_control) &&
	       hvpmu_vpmu_write_register(vpmu, IA32_PERF_GLOBAL_CTRL,
					 state->control) &&
	       hvpmu_vpmu_write_register(vpmu, IA32_DEBUGCTL,
					 state->debugctl) &&
	       hvpmu_pebs_restore(vpmu, state) &&
	       !(state->status & ~vpmu->counters.present_mask &
		 ~(hvpmu_emulates_pebs(&vpmu->settings) ?
			   HVPMU_STATUS_PEBS_OVERFLOW :
			   0));
}

/*
 * A saved state has room for one record. With LBR passthrough nobody knows which one the
 * guest is reading, so it could get a source and then no target. But a handler reads
 * its counter after the records, and drops the sample if that has not overflowed. So
 * wind the counter back to just short of overflow, which then comes again at once.
 *
 * AMD needs none of this: its valid bit is in the half that is read last.
 */
void hvpmu_perfmon_invalidate_sample(struct hvpmu_vpmu_state *state)
{
	u32 i, nr_gp_counters = state->nr_general ?: ARCH_NR_GP_COUNTERS;

	if (state->face != HVPMU_FACE_ARCH_LBR || state->control ||
	    !(state->flags & HVPMU_STATE_IN_SAMPLE))
		return;
	for (i = 0; i < nr_gp_counters; i++)
		if ((state->status & BIT_ULL(i)) &&
		    (state->select[i] & PERFEVTSEL_INT))
			state->value[i] = HVPMU_COUNTER_MASK;
	for (i = 0; i < ARCH_NR_FIXED; i++)
		if ((state->status & BIT_ULL(32 + i)) &&
		    (state->fixed_control >> 4 * i & FIXED_CTRL_ENABLE_PMI))
			state->value[nr_gp_counters + i] = HVPMU_COUNTER_MASK;
}
