// SPDX-License-Identifier: GPL-2.0
/*
 * AMD's LbrExtV2. Restoring its 32 MSRs is slow, so restore_records() writes one sentinel
 * record instead, and the saved records are appended when the stack is read.
 */
#include "kvm/hardware/x86/lbr-backends.h"

#define CPUID_DEPTH(ebx) ((ebx) >> 4 & 0x3f)

static struct hvpmu_branch_hw branch_hw;

static bool is_recording(void)
{
	return hvpmu_rdmsr(AMD_DBG_EXTN_CFG) & AMD_DBG_EXTN_CFG_LBRV2EN;
}

static bool control_matches_filter(u32 filter)
{
	if (!is_recording())
		return !filter;
	return filter && hvpmu_rdmsr(LBRV2_SELECT) ==
				 hvpmu_lbrv2_filter_to_select(filter);
}

static void set_control(u32 filter)
{
	u64 preserved_bits = hvpmu_rdmsr(AMD_DBG_EXTN_CFG) &
			     ~AMD_DBG_EXTN_CFG_LBRV2EN;

	if (filter)
		wrmsrq(LBRV2_SELECT, hvpmu_lbrv2_filter_to_select(filter));
	wrmsrq(AMD_DBG_EXTN_CFG,
	       preserved_bits | (filter ? AMD_DBG_EXTN_CFG_LBRV2EN : 0));
}

static void write_entry(unsigned int i, struct hvpmu_slot slot)
{
	wrmsrq(LBRV2_FROM + 2 * i, slot.from);
	wrmsrq(LBRV2_TO + 2 * i, slot.to);
}

static void clear_records(void)
{
	unsigned int i;

	for (i = 0; i < branch_hw.depth; i++)
		write_entry(i, (struct hvpmu_slot){});
}

static enum hvpmu_read_result read_records(
	struct hvpmu_branch_stack *live_stack, void *image, u32 filter)
{
	unsigned int i;

	live_stack->nr = 0;
	if (!control_matches_filter(filter))
		return HVPMU_READ_INVALID;
	for (i = 0; i < branch_hw.depth; i++) {
		struct hvpmu_slot slot = { .to = hvpmu_rdmsr(LBRV2_TO +
							     2 * i) };
		u64 state = slot.to & LBRV2_TO_STATE;

		/* The wrong path, or no branch at all (erratum 1452). */
		if (state == LBRV2_TO_SPECULATIVE ||
		    (state & LBRV2_TO_RESERVED))
			continue;
		if (!state)
			return HVPMU_READ_SHORT;
		slot.from = hvpmu_rdmsr(LBRV2_FROM + 2 * i);
		live_stack->record[live_stack->nr] = hvpmu_lbrv2_decode(&slot);
		if (live_stack->record[live_stack->nr++].from == HVPMU_SENTINEL)
			break;
	}
	return HVPMU_READ_ALL;
}

/* What the host may have left lies behind the sentinel, where no read goes. */
static void restore_records(const struct hvpmu_branch_stack *saved_stack,
			    void *image, u32 filter)
{
	static const struct hvpmu_record sentinel = { HVPMU_SENTINEL,
						      HVPMU_SENTINEL };

	write_entry(0, hvpmu_lbrv2_encode(&sentinel));
	set_control(filter);
}

static struct hvpmu_branch_hw branch_hw __ro_after_init = {
	.id = HVPMU_UNIT_AMD_LBR_V2,
	.features = HVPMU_FEATURE_MISPREDICT,
	.plm_mask = HVPMU_RING_USER,
	.host_calls_per_event = true,
	.host_add_function = "amd_pmu_lbr_add",
	.host_del_function = "amd_pmu_lbr_del",
	.is_recording = is_recording,
	.control_matches_filter = control_matches_filter,
	.set_control = set_control,
	.clear_records = clear_records,
	.read = read_records,
	.restore = restore_records,
	.correct_sources = hvpmu_correct_fused_sources,
	.get_nested_run_count = hvpmu_guest_get_nested_run_count,
};

const struct hvpmu_branch_hw *__init hvpmu_probe_lbr_v2(void)
{
	if (!boot_cpu_has(X86_FEATURE_AMD_LBR_V2))
		return NULL;
	branch_hw.depth = CPUID_DEPTH(cpuid_ebx(LEAF_AMD_PERFMON));
	return branch_hw.depth ? &branch_hw : NULL;
}
