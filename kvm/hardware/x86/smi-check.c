// SPDX-License-Identifier: GPL-2.0
/*
 * Whether the LBR stops in SMM. An SMI need not cause a VM exit, so with LBR passthrough a guest
 * could read whatever the firmware left in the records, and no hook would come between.
 *
 * The check raises one SMI as ACPI prescribes, by a write to the FADT's command port from
 * the boot CPU, while the LBR records every branch. Firmware runs at physical addresses,
 * which cannot be mistaken for the kernel's.
 */
#include <linux/acpi.h>
#include <linux/perf_event.h>
#include <linux/slab.h>

#include "kvm/hardware/ownership.h"
#include "kvm/hardware/x86/passthrough-ops.h"

#define AMD_EVENT_SMIS_RECEIVED 0x2b
/* The FADT uses 0 for "no such command", so the firmware has no action for it. */
#define SMI_COMMAND_NONE 0

struct smi_check {
	struct perf_event *counter; /* of SMIs, on AMD */
	bool was_smi_raised;
	bool was_smi_received;
	struct hvpmu_branch_stack stack;
};

static u64 read_smi_count(const struct smi_check *check)
{
	u64 count = 0;

	if (check->counter) {
		check->counter->pmu->read(check->counter);
		return local64_read(&check->counter->count);
	}
	rdmsrq_safe(MSR_SMI_COUNT, &count);
	return count;
}

/*
 * The one branch here shows that the LBR records. There is no other, so that none displaces
 * the firmware's. The reads give the chipset time to deliver the SMI.
 */
static void raise_smi(u32 control_msr, u64 enable_value, u64 disable_value,
		      u16 port)
{
	/* clang-format off */
	asm volatile("mov %k[enable_value], %%eax; mov %k[high], %%edx; wrmsr\n"
		     "jmp 1f; nop\n"
		     "1: mov %k[port], %%edx; mov %[command], %%al; outb %%al, %%dx\n"
		     ".rept 16; inb %%dx, %%al; .endr\n"
		     "mov %k[disable_value], %%eax; mov %k[high], %%edx; wrmsr"
		     :
		     : "c"(control_msr), [enable_value] "r"(enable_value),
		       [disable_value] "r"(disable_value), [high] "r"(enable_value >> 32),
		       [port] "r"((u32)port), [command] "i"(SMI_COMMAND_NONE)
		     : "eax", "edx", "memory");
	/* clang-format on */
}

/* With interrupts off. */
static void record_smi(void *argument)
{
	u32 msr = hvpmu_branch_hw->id == HVPMU_UNIT_ARCH_LBR ? IA32_LBR_CTL :
							       AMD_DBG_EXTN_CFG;
	struct smi_check *check = argument;
	u64 enable_value, count;

	if (!hvpmu_branch_hw_is_free() ||
	    (check->counter &&
	     check->counter->state != PERF_EVENT_STATE_ACTIVE))
		return;
	hvpmu_branch_hw->set_control(HVPMU_RINGS | HVPMU_FILTER_TYPES);
	enable_value = hvpmu_rdmsr(msr);
	hvpmu_branch_hw->set_control(0);
	hvpmu_branch_hw->clear_records();

	count = read_smi_count(check);
	raise_smi(msr, enable_value, hvpmu_rdmsr(msr),
		  acpi_gbl_FADT.smi_command);
	check->was_smi_raised = true;
	check->was_smi_received = read_smi_count(check) != count;
	hvpmu_branch_hw->read(&check->stack, NULL, 0);
	hvpmu_branch_hw->clear_records();
}

static int run_on_boot_cpu(struct smi_check *check)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_RAW,
		.size = sizeof(attr),
		.config = AMD_EVENT_SMIS_RECEIVED,
		.pinned = true,
		.exclude_guest = true,
	};

	if (hvpmu_branch_hw->id == HVPMU_UNIT_AMD_LBR_V2) {
		check->counter = perf_event_create_kernel_counter(
			&attr, 0, NULL, NULL, NULL);
		if (IS_ERR(check->counter))
			return PTR_ERR(check->counter);
	}
	smp_call_function_single(0, record_smi, check, true);
	if (check->counter)
		perf_event_release_kernel(check->counter);
	return check->was_smi_raised ? 0 : -EBUSY;
}

/* NULL if the check has passed. */
static const char *get_failure_reason(const struct smi_check *check)
{
	const struct hvpmu_branch_stack *stack = &check->stack;
	unsigned int i;

	if (!check->was_smi_received)
		return "the processor counted no SMI";
	for (i = 0; i < stack->nr; i++)
		if ((s64)(stack->record[i].from & stack->record[i].to) >= 0)
			return "the LBR recorded the firmware's addresses";
	/* An NMI's handler can fill it. */
	return !stack->nr || stack->nr == hvpmu_branch_hw->depth ?
		       "the LBR did not cover the SMI" :
		       NULL;
}

/* HVPMU_DIRECT_UNKNOWN if no SMI was raised, as while host perf has the boot CPU's LBR. */
static enum hvpmu_direct_state run_smi_check(void)
{
	const char *failure_reason = "the firmware has no SMI command port";
	struct smi_check *check;
	int err;

	if (acpi_gbl_FADT.smi_command) {
		check = kzalloc(sizeof(*check), GFP_KERNEL);
		if (!check)
			return HVPMU_DIRECT_UNKNOWN;
		err = run_on_boot_cpu(check);
		failure_reason = get_failure_reason(check);
		kfree(check);
		if (err)
			return HVPMU_DIRECT_UNKNOWN;
	}
	if (!failure_reason)
		return HVPMU_DIRECT_YES;
	pr_notice(
		"LBR passthrough is disabled, since the check with an SMI failed: %s\n",
		failure_reason);
	return HVPMU_NO_DIRECT_SMI;
}

enum hvpmu_direct_state hvpmu_check_smi(void)
{
	/* Guards the result, so that the module raises one SMI in its life. */
	static DEFINE_MUTEX(lock);
	static enum hvpmu_direct_state result = HVPMU_DIRECT_UNKNOWN;
	enum hvpmu_direct_state state;

	mutex_lock(&lock);
	if (result == HVPMU_DIRECT_UNKNOWN)
		result = run_smi_check();
	state = result == HVPMU_DIRECT_UNKNOWN ? HVPMU_NO_DIRECT_SMI : result;
	mutex_unlock(&lock);
	return state;
}
