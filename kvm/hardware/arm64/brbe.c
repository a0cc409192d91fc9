// SPDX-License-Identifier: GPL-2.0
/*
 * Arm's Branch Record Buffer, under VHE. BRBCR_EL1 governs a guest's EL0 and
 * EL1, and BRBCR_EL2 the host's kernel and its programs. This sets no enable
 * bit in the second, so none of the host's branches is ever recorded.
 */
#include <asm/cpufeature.h>
#include <linux/smp.h>

#include "kvm/vcpu.h"
#include "shared/arm64/brbe-format.h"

#define ENABLE_BITS (BRBCR_E0BRE | BRBCR_E1BRE)
/* They take effect only if both controls have them. */
#define RECORD_FEATURES (BRBCR_CC | BRBCR_MPRED)
/* No timestamp is used, but 0 is reserved in this field. */
#define VIRTUAL_TIME SYS_FIELD_PREP_ENUM(BRBCR_ELx, TS, VIRTUAL)
/* The sentinel, as an address that the hardware takes for an instruction's. */
#define SENTINEL_ADDRESS (HVPMU_SENTINEL & ~3ULL)

static struct hvpmu_branch_hw branch_hw;

/* 0 if this CPU has none that Linux's driver would take. */
static unsigned int get_this_cpu_depth(void)
{
	u64 id;

	if (!SYS_FIELD_GET(ID_AA64DFR0_EL1, BRBE,
			   read_sysreg_s(SYS_ID_AA64DFR0_EL1)))
		return 0;
	id = read_sysreg_s(SYS_BRBIDR0_EL1);
	return (id & ~BRBIDR0_NUMREC) == BRBIDR0_FORMAT_0_CC_20BIT ?
		       id & BRBIDR0_NUMREC :
		       0;
}

static bool is_host_recording(void)
{
	return read_sysreg_s(SYS_BRBCR_EL2) & ENABLE_BITS;
}

/* A CPU that came online later may differ, and then it is never free. */
static bool is_recording(void)
{
	return get_this_cpu_depth() != branch_hw.depth || is_host_recording() ||
	       (read_sysreg_s(SYS_BRBCR_EL12) & ENABLE_BITS);
}

static bool control_matches_filter(u32 filter)
{
	return !is_host_recording() &&
	       hvpmu_brbe_get_filter(read_sysreg_s(SYS_BRBCR_EL12),
				     read_sysreg_s(SYS_BRBFCR_EL1)) ==
		       hvpmu_brbe_get_filter(hvpmu_brbe_filter_to_brbcr(filter),
					     hvpmu_brbe_filter_to_brbfcr(
						     filter));
}

static void set_control(u32 filter)
{
	u64 record_features = filter ? RECORD_FEATURES : 0;

	write_sysreg_s(record_features, SYS_BRBCR_EL2);
	write_sysreg_s(VIRTUAL_TIME | record_features |
			       hvpmu_brbe_filter_to_brbcr(filter),
		       SYS_BRBCR_EL12);
	write_sysreg_s(hvpmu_brbe_filter_to_brbfcr(filter), SYS_BRBFCR_EL1);
	isb();
}

static void clear_records(void)
{
	isb();
	asm volatile(BRB_IALL_INSN);
	isb();
}

/* A register's number is part of the instruction that reads it. */
#define ENTRY_1(n)                                          \
	case n:                                             \
		return (struct hvpmu_slot){                 \
			read_sysreg_s(SYS_BRBSRC_EL1((n))), \
			read_sysreg_s(SYS_BRBTGT_EL1((n))), \
			read_sysreg_s(SYS_BRBINF_EL1((n)))  \
		};
#define ENTRY_4(n) ENTRY_1(n) ENTRY_1(n + 1) ENTRY_1(n + 2) ENTRY_1(n + 3)
#define ENTRY_16(n) ENTRY_4(n) ENTRY_4(n + 4) ENTRY_4(n + 8) ENTRY_4(n + 12)

static struct hvpmu_slot read_entry(unsigned int i)
{
	switch (i % BRBE_BANK_DEPTH) {
		ENTRY_16(0)
		ENTRY_16(16)
	}
	unreachable();
}

/* A guest can take an exception at that address, but never jump from it. */
static bool is_sentinel(const struct hvpmu_record *record)
{
	return record->from == SENTINEL_ADDRESS &&
	       record->type == HVPMU_BRANCH_JUMP;
}

static enum hvpmu_read_result read_banks(struct hvpmu_branch_stack *live_stack,
					 u64 select)
{
	unsigned int i;

	for (i = 0; i < branch_hw.depth; i++) {
		struct hvpmu_slot slot;

		if (!(i % BRBE_BANK_DEPTH)) {
			write_sysreg_s(select | BRBFCR_PAUSED |
					       (i ? BRBFCR_BANK : 0),
				       SYS_BRBFCR_EL1);
			isb();
		}
		slot = read_entry(i);
		if (!hvpmu_brbe_is_guest_record(slot.info))
			return HVPMU_READ_SHORT;
		live_stack->record[live_stack->nr] = hvpmu_brbe_decode(&slot);
		if (is_sentinel(&live_stack->record[live_stack->nr++])) {
			live_stack->record[i].from = HVPMU_SENTINEL;
			break;
		}
	}
	return HVPMU_READ_ALL;
}

static enum hvpmu_read_result read_records(
	struct hvpmu_branch_stack *live_stack, void *image, u32 filter)
{
	u64 select = hvpmu_brbe_filter_to_brbfcr(filter);
	enum hvpmu_read_result read_result;

	live_stack->nr = 0;
	if (!control_matches_filter(filter))
		return HVPMU_READ_INVALID;
	read_result = read_banks(live_stack, select);
	write_sysreg_s(select, SYS_BRBFCR_EL1);
	isb();
	return read_result;
}

/* BRB INJ is valid only where recording is prohibited, as it is here at EL2. */
static void restore_records(const struct hvpmu_branch_stack *saved_stack,
			    void *image, u32 filter)
{
	static const struct hvpmu_record sentinel = { SENTINEL_ADDRESS,
						      SENTINEL_ADDRESS,
						      HVPMU_BRANCH_JUMP,
						      HVPMU_RECORD_TO_KERNEL };
	struct hvpmu_slot slot = hvpmu_brbe_encode(&sentinel);

	/* The hardware may drop the sentinel, and then nothing must lie behind it. */
	clear_records();
	write_sysreg_s(slot.from, SYS_BRBSRCINJ_EL1);
	write_sysreg_s(slot.to, SYS_BRBTGTINJ_EL1);
	write_sysreg_s(slot.info, SYS_BRBINFINJ_EL1);
	asm volatile("sys #1, c7, c2, #5"); /* BRB INJ */
	set_control(filter);
}

static struct hvpmu_branch_hw branch_hw __ro_after_init = {
	.id = HVPMU_UNIT_BRBE,
	.features = HVPMU_FEATURE_MISPREDICT | HVPMU_FEATURE_CYCLES,
	.plm_mask = HVPMU_RINGS,
	.host_add_function = "brbe_enable",
	.host_del_function = "brbe_disable",
	.is_recording = is_recording,
	.control_matches_filter = control_matches_filter,
	.set_control = set_control,
	.clear_records = clear_records,
	.read = read_records,
	.restore = restore_records,
};

/* An earlier kernel may have left it on; the host's driver writes it only for an event. */
static void prepare_this_cpu(void *has_mismatch)
{
	if (get_this_cpu_depth() != branch_hw.depth)
		WRITE_ONCE(*(bool *)has_mismatch, true);
	else
		sysreg_clear_set_s(SYS_BRBCR_EL12, ENABLE_BITS, 0);
}

/* Every CPU must have the same BRBE, and the fine-grained traps that the vPMU needs. */
const struct hvpmu_branch_hw *__init hvpmu_arch_probe_branch_hw(void)
{
	bool has_mismatch = false;

	if (!IS_ENABLED(CONFIG_ARM64_BRBE) || hvpmu_arch_get_info_flags() ||
	    !cpus_have_final_cap(ARM64_HAS_FGT))
		return NULL;
	preempt_disable();
	branch_hw.depth = get_this_cpu_depth();
	preempt_enable();
	if (!branch_hw.depth || branch_hw.depth > HVPMU_MAX_STACK_DEPTH)
		return NULL;
	on_each_cpu(prepare_this_cpu, &has_mismatch, true);
	return has_mismatch ? NULL : &branch_hw;
}

enum hvpmu_direct_state hvpmu_arch_get_passthrough_state(void)
{
	return HVPMU_NO_DIRECT_UNIT;
}
