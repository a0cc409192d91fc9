// SPDX-License-Identifier: GPL-2.0
/*
 * Intel's legacy LBR, from Haswell to Ice Lake: a circular buffer of registers.
 *
 * Its enable bit is in DEBUGCTL, which VM entry loads from the VMCS and VM exit
 * clears. So set_control() only sets the filter, and on_vm_entry() sets the bit in the
 * VMCS. The bit is set only while the guest runs, with interrupts off, so KVM never
 * sees it or copies it for a nested guest. The bit in the MSR is the host's.
 */
#include <linux/percpu.h>

#include "kvm/hardware/x86/lbr-backends.h"
#include "kvm/internals/x86/vmcs.h"

/* In PERF_CAPABILITIES. The first has 16 records, the second 32 with INFO. */
#define FORMAT_HASWELL 4
#define FORMAT_SKYLAKE 5
#define CAPABILITY_FREEZE_IN_SMM BIT_ULL(12)

#define HASWELL_ADDRESS_SIGN_BIT \
	60 /* above it are a mispredict and TSX's bits */
#define FROM_IP_MISPRED BIT_ULL(63)
#define INFO_CYCLE_COUNT_MASK GENMASK_ULL(15, 0)

static struct hvpmu_branch_hw branch_hw;
static DEFINE_PER_CPU(u32, current_filter);
/* The bits of the VMCS's DEBUGCTL that on_vm_entry() has set, and KVM had not. */
static DEFINE_PER_CPU(u64, added_debugctl_bits);

static bool has_info(void)
{
	return branch_hw.depth == 32;
}

static bool is_recording(void)
{
	return hvpmu_rdmsr(IA32_DEBUGCTL) & DEBUGCTL_LBR;
}

/* On some of these parts the LBR stands still while Processor Trace is on. */
static bool is_blocked(void)
{
	return boot_cpu_has(X86_FEATURE_INTEL_PT) &&
	       (hvpmu_rdmsr(MSR_IA32_RTIT_CTL) & RTIT_CTL_TRACEEN);
}

/* AMD's LBR_SELECT has the same bits, but for call stacks. */
static u64 filter_to_select(u32 filter)
{
	return hvpmu_lbrv2_filter_to_select(filter) |
	       (filter & HVPMU_FILTER_CALL_STACK ? LBR_SELECT_EN_CALLSTACK : 0);
}

static bool control_matches_filter(u32 filter)
{
	return !is_recording() && !is_blocked() &&
	       this_cpu_read(current_filter) == filter &&
	       (!filter ||
		hvpmu_rdmsr(LEGACY_LBR_SELECT) == filter_to_select(filter));
}

static void set_control(u32 filter)
{
	this_cpu_write(current_filter, filter);
	wrmsrq(LEGACY_LBR_SELECT, filter ? filter_to_select(filter) : 0);
}

/* Without the freeze, the return from an SMI shows the firmware's address. */
static void on_vm_entry(void)
{
	u64 requested_bits = DEBUGCTL_LBR | DEBUGCTL_FREEZE_IN_SMM;
	u64 debugctl = hvpmu_vmread(GUEST_IA32_DEBUGCTL);

	/* KVM's fast path enters again with no on_vm_exit() between. */
	this_cpu_or(added_debugctl_bits, ~debugctl & requested_bits);
	hvpmu_vmwrite(GUEST_IA32_DEBUGCTL, debugctl | requested_bits);
}

static void on_vm_exit(void)
{
	u64 bits_to_clear = this_cpu_xchg(added_debugctl_bits, 0);

	if (bits_to_clear)
		hvpmu_vmwrite(GUEST_IA32_DEBUGCTL,
			      hvpmu_vmread(GUEST_IA32_DEBUGCTL) &
				      ~bits_to_clear);
}

static void write_entry(unsigned int i, u64 from, u64 to)
{
	wrmsrq(LEGACY_LBR_FROM_0 + i, from);
	wrmsrq(LEGACY_LBR_TO_0 + i, to);
	if (has_info())
		wrmsrq(LEGACY_LBR_INFO_0 + i, 0);
}

static void clear_records(void)
{
	unsigned int i;

	for (i = 0; i < branch_hw.depth; i++)
		write_entry(i, 0, 0);
}

static struct hvpmu_record read_entry(unsigned int i)
{
	u64 from = hvpmu_rdmsr(LEGACY_LBR_FROM_0 + i),
	    info = from & FROM_IP_MISPRED;

	if (!from)
		return (struct hvpmu_record){};
	if (has_info())
		info = hvpmu_rdmsr(LEGACY_LBR_INFO_0 + i);
	return (struct hvpmu_record){
		.from = sign_extend64(from, HASWELL_ADDRESS_SIGN_BIT),
		.to = hvpmu_rdmsr(LEGACY_LBR_TO_0 + i),
		.type = HVPMU_BRANCH_UNKNOWN,
		.flags = info & FROM_IP_MISPRED ? HVPMU_RECORD_MISPREDICTED : 0,
		.cycles = info & INFO_CYCLE_COUNT_MASK,
	};
}

static enum hvpmu_read_result read_records(
	struct hvpmu_branch_stack *live_stack, void *image, u32 filter)
{
	unsigned int tos = hvpmu_rdmsr(LEGACY_LBR_TOS);

	live_stack->nr = 0;
	if (!control_matches_filter(filter))
		return HVPMU_READ_INVALID;
	while (live_stack->nr < branch_hw.depth) {
		struct hvpmu_record record = read_entry((tos - live_stack->nr) &
							(branch_hw.depth - 1));

		if (!record.from)
			return HVPMU_READ_SHORT;
		live_stack->record[live_stack->nr++] = record;
		if (record.from == HVPMU_SENTINEL)
			break;
	}
	return HVPMU_READ_ALL;
}

/* The guest chose these addresses, and one that is not canonical would fault. */
static void write_records(const struct hvpmu_branch_stack *call_stack,
			  void *image, u32 filter)
{
	unsigned int i, tos = branch_hw.depth - 1;

	for (i = 0; i < branch_hw.depth; i++) {
		const struct hvpmu_record *call_record = &call_stack->record[i];

		if (i < call_stack->nr)
			write_entry(tos - i,
				    hvpmu_make_canonical(call_record->from),
				    hvpmu_make_canonical(call_record->to));
		else
			write_entry(tos - i, 0, 0);
	}
	wrmsrq(LEGACY_LBR_TOS, tos);
	set_control(filter);
}

/* What the host may have left lies behind the sentinel, where no read goes. */
static void restore_records(const struct hvpmu_branch_stack *saved_stack,
			    void *image, u32 filter)
{
	if (filter & HVPMU_FILTER_CALL_STACK) {
		write_records(saved_stack, NULL, filter);
		return;
	}
	write_entry(hvpmu_rdmsr(LEGACY_LBR_TOS), HVPMU_SENTINEL,
		    HVPMU_SENTINEL);
	set_control(filter);
}

static struct hvpmu_branch_hw branch_hw __ro_after_init = {
	.id = HVPMU_UNIT_LEGACY_LBR,
	.features = HVPMU_FEATURE_CALL_STACK | HVPMU_FEATURE_MISPREDICT,
	.plm_mask = HVPMU_RING_USER,
	.host_calls_per_event = true,
	.host_add_function = "intel_pmu_lbr_add",
	.host_del_function = "intel_pmu_lbr_del",
	.is_recording = is_recording,
	.is_blocked = is_blocked,
	.control_matches_filter = control_matches_filter,
	.set_control = set_control,
	.on_vm_entry = on_vm_entry,
	.on_vm_exit = on_vm_exit,
	.clear_records = clear_records,
	.read = read_records,
	.write = write_records,
	.restore = restore_records,
	.get_nested_run_count = hvpmu_guest_get_nested_run_count,
};

/* Not inside a VM: a hypervisor's LBR pass-through does not reach nested guests. */
const struct hvpmu_branch_hw *__init hvpmu_probe_legacy_lbr(void)
{
	u64 capabilities;

	if (boot_cpu_data.x86_vendor != X86_VENDOR_INTEL ||
	    !boot_cpu_has(X86_FEATURE_VMX) || !boot_cpu_has(X86_FEATURE_PDCM) ||
	    boot_cpu_has(X86_FEATURE_ARCH_LBR) ||
	    boot_cpu_has(X86_FEATURE_HYPERVISOR))
		return NULL;
	capabilities = hvpmu_rdmsr(PERF_CAPABILITIES);
	if (!(capabilities & CAPABILITY_FREEZE_IN_SMM))
		return NULL;
	switch (capabilities & PERF_CAPABILITIES_LBR_FORMAT) {
	case FORMAT_HASWELL:
		branch_hw.depth = 16;
		return &branch_hw;
	case FORMAT_SKYLAKE:
		branch_hw.depth = 32;
		branch_hw.features |= HVPMU_FEATURE_CYCLES;
		return &branch_hw;
	default:
		return NULL;
	}
}
