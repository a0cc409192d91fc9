// SPDX-License-Identifier: GPL-2.0
/* Intel's Architectural LBR. A freeze clears its enable bit. */
#include "shared/branch-stack.h"
#include "shared/x86/perfmon.h"

#define GENERATION_SHIFT 16

/* With five-level paging an address has 57 bits. */
static u64 make_canonical(u64 address)
{
	return sign_extend64(address, 56);
}

/*
 * Without XSAVES, Linux saves a task's call stack over the one that it saved last,
 * and does not mark the end. If the old one was deeper, Linux later restores its
 * stale tail too. So a paused call stack is read with a sentinel after its last
 * record, and whatever is written back behind that sentinel is ignored.
 *
 * Where hvpmu_needs_dummy_records(), an empty slot reads as the sentinel too, since
 * Linux stops reading at a source of 0.
 */
static HVPMU_DEFINE_ACCESSOR(read_from)
{
	enum hvpmu_access result = hvpmu_read_from(vpmu, index, value);

	if (result != HVPMU_ACCESS_DONE || *value)
		return result;
	if (vpmu->is_call_stack_paused ? !index || vpmu->slot[index - 1].from :
					 hvpmu_needs_dummy_records(vpmu))
		*value = HVPMU_SENTINEL;
	return result;
}

static HVPMU_DEFINE_ACCESSOR(write_from)
{
	u64 address = make_canonical(*value);

	return hvpmu_write_from(vpmu, index, &address);
}

static HVPMU_DEFINE_ACCESSOR(write_to)
{
	u64 address = make_canonical(*value);

	return hvpmu_write_to(vpmu, index, &address);
}

/*
 * A call stack that the guest saved before hvpmu was switched off and on has missed
 * calls and returns. To recognise it when it is written back, it is read with the
 * generation in bits of INFO that the architecture leaves undefined.
 */
static HVPMU_DEFINE_ACCESSOR(read_info)
{
	enum hvpmu_access result = hvpmu_read_info(vpmu, index, value);

	if (vpmu->is_call_stack_paused && result == HVPMU_ACCESS_DONE)
		*value = (*value & ~GENMASK_ULL(GENERATION_SHIFT + 15,
						GENERATION_SHIFT)) |
			 (u64)vpmu->generation << GENERATION_SHIFT;
	return result;
}

static HVPMU_DEFINE_ACCESSOR(write_info)
{
	enum hvpmu_access result = hvpmu_write_info(vpmu, index, value);

	if (vpmu->generation && result == HVPMU_ACCESS_DONE &&
	    (vpmu->settings.features & HVPMU_FEATURE_CALL_STACK) &&
	    (u16)(*value >> GENERATION_SHIFT) != vpmu->generation)
		vpmu->slot[index].from = HVPMU_SENTINEL;
	return result;
}

/* No recorder sees exceptions, so the last event record is plain storage. */
static u64 *get_ler_register(struct hvpmu_vpmu *vpmu, u32 index)
{
	return index ? &vpmu->last_exception_record.to :
		       &vpmu->last_exception_record.from;
}

static HVPMU_DEFINE_ACCESSOR(read_event_address)
{
	return hvpmu_store_register(value, *get_ler_register(vpmu, index));
}

static HVPMU_DEFINE_ACCESSOR(write_event_address)
{
	return hvpmu_store_register(get_ler_register(vpmu, index),
				    make_canonical(*value));
}

static HVPMU_DEFINE_ACCESSOR(read_event_info)
{
	return hvpmu_store_register(value, vpmu->last_exception_record.info);
}

static HVPMU_DEFINE_ACCESSOR(write_event_info)
{
	return hvpmu_store_register(&vpmu->last_exception_record.info, *value);
}

static HVPMU_DEFINE_ACCESSOR(write_lbr_control)
{
	bool was_call_stack_mode = vpmu->is_call_stack_paused ||
				   (vpmu->lbr_control & LBR_CTL_CALL_STACK);
	u64 valid_mask = LBR_CTL_LBREN | LBR_CTL_OS | LBR_CTL_USR |
			 HVPMU_FILTER_TYPES << LBR_CTL_FILTER_SHIFT;

	if (vpmu->settings.features & HVPMU_FEATURE_CALL_STACK)
		valid_mask |= LBR_CTL_CALL_STACK;
	if (hvpmu_write_lbr_control(vpmu, *value, valid_mask))
		return HVPMU_ACCESS_FAULT;
	vpmu->is_call_stack_paused = was_call_stack_mode && !*value;
	return HVPMU_ACCESS_DONE;
}

static HVPMU_DEFINE_ACCESSOR(read_depth)
{
	return hvpmu_store_register(value, vpmu->depth);
}

static HVPMU_DEFINE_ACCESSOR(write_depth)
{
	if ((*value != 8 && *value != 16 && *value != 32) ||
	    *value > vpmu->settings.depth)
		return HVPMU_ACCESS_FAULT;
	vpmu->depth = *value;
	vpmu->was_just_disabled = false;
	vpmu->record_write_count++;
	hvpmu_vpmu_load_records(vpmu, NULL, 0);
	return HVPMU_ACCESS_DONE;
}

static HVPMU_DEFINE_ACCESSOR(read_xss)
{
	return HVPMU_ACCESS_PASS;
}

/* Linux 6.1 asks for the LBR component whatever CPUID says; KVM would fault. */
static HVPMU_DEFINE_ACCESSOR(write_xss)
{
	*value &= ~ALBR_XSTATE;
	return HVPMU_ACCESS_PASS;
}

static HVPMU_DEFINE_ACCESSOR(write_debugctl)
{
	return hvpmu_perfmon_write_debugctl(vpmu, value, 0);
}

static const struct hvpmu_register registers[] = {
	{ IA32_LBR_0_FROM_IP, 64, 0, HVPMU_REGISTER_RECORD, read_from,
	  write_from },
	{ IA32_LBR_0_TO_IP, 64, 0, HVPMU_REGISTER_RECORD, hvpmu_read_to,
	  write_to },
	{ IA32_LBR_0_INFO, 64, 0, HVPMU_REGISTER_RECORD, read_info,
	  write_info },
	{ IA32_LBR_CTL, 1, 0, HVPMU_REGISTER_CONTROL, hvpmu_read_lbr_control,
	  write_lbr_control },
	{ IA32_LBR_DEPTH, 1, 0, HVPMU_REGISTER_CONTROL, read_depth,
	  write_depth },
	{ IA32_DEBUGCTL, 1, 0, HVPMU_REGISTER_CONTROL, hvpmu_read_debugctl,
	  write_debugctl },
	{ IA32_LER_FROM_IP, 2, 0, HVPMU_REGISTER_CONTROL, read_event_address,
	  write_event_address },
	{ IA32_LER_INFO, 1, 0, HVPMU_REGISTER_CONTROL, read_event_info,
	  write_event_info },
	{ IA32_XSS, 1, 0, HVPMU_REGISTER_CONTROL, read_xss, write_xss },
	{},
};

static u32 get_filter(const struct hvpmu_vpmu *vpmu)
{
	return hvpmu_arch_lbr_ctl_to_filter(vpmu->lbr_control);
}

static void freeze_records(struct hvpmu_vpmu *vpmu)
{
	if (hvpmu_perfmon_freeze(vpmu))
		vpmu->lbr_control &= ~LBR_CTL_LBREN;
}

static bool restore_controls(struct hvpmu_vpmu *vpmu,
			     const struct hvpmu_vpmu_state *state)
{
	return hvpmu_perfmon_restore(vpmu, state) &&
	       hvpmu_vpmu_write_register(vpmu, IA32_LBR_DEPTH,
					 state->lbr_depth) &&
	       hvpmu_vpmu_write_register(vpmu, IA32_LBR_CTL,
					 state->lbr_control);
}

const struct hvpmu_vpmu_ops hvpmu_arch_lbr_vpmu_ops = {
	HVPMU_PERFMON_OPS,
	.registers[0] = registers,
	/* On a hybrid model Linux sets these whatever CPUID says. */
	.ignored_control_bits = ARCH_GLOBAL_TOPDOWN,
	.min_depth = 8,
	.max_depth = 32,
	.features = HVPMU_ALL_FEATURES,
	.get_filter = get_filter,
	.freeze = freeze_records,
	.restore = restore_controls,
	.encode = hvpmu_arch_lbr_encode,
	.decode = hvpmu_arch_lbr_decode,
};
