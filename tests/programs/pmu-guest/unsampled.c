// SPDX-License-Identifier: GPL-2.0
/* Reading the records with no counter, and so with no PMI. */
#include "tests/programs/pmu-guest/bare.h"

static __attribute__((noipa)) void run_ten_branches(u64 unused)
{
	asm volatile(
		"mov $11, %%ecx; .globl loop_head; loop_head: dec %%ecx; jnz loop_head"
		:
		:
		: "ecx", "cc");
}

/* Returns the number of records of run_ten_branches()'s loop. */
static u32 count_loop_records(void)
{
	extern const char loop_head[];
	u32 i, count = 0;

	for (i = 0; i < driver->depth; i++)
		count += read_lbr_address(driver->lbr_from_msr, i) ==
				 (u64)loop_head + 2 &&
			 read_lbr_address(driver->lbr_to_msr, i) ==
				 (u64)loop_head;
	return count;
}

static u32 get_lbr_control_msr(void)
{
	return mailbox->vpmu_model == HVPMU_FACE_ARCH_LBR ?
		       MSR_ARCH_LBR_CTL :
	       mailbox->vpmu_model == HVPMU_FACE_AMD_LBR_V2 ?
		       MSR_AMD_DBG_EXTN_CFG :
		       MSR_IA32_DEBUGCTLMSR;
}

/* As kvm-unit-tests does. */
void test_unsampled_records(void)
{
	u32 control_msr = get_lbr_control_msr();

	start_recording(0, false);
	run_ten_branches(0);
	asm volatile("rdmsr; xor %%eax, %%eax; wrmsr"
		     :
		     : "c"(control_msr)
		     : "eax", "edx", "memory");
	expect_equal("ten branches in ring 0", count_loop_records(), 10);

	start_recording(0, false);
	run_ten_branches(0);
	for (volatile int i = 0; i < 100; i++)
		;
	wrmsr(control_msr, 0);
	expect_equal("none of them after a hundred others",
		     count_loop_records(), 0);

	start_recording(1, false);
	call_at_cpl3((u64)run_ten_branches, 0);
	wrmsr(control_msr, 0);
	expect_equal("ten branches in ring 3", count_loop_records(), 10);
}

static void spin_forever(u64 unused)
{
	for (;;)
		;
}

void record_until_detached(void)
{
	start_recording(1, false);
	call_at_cpl3((u64)spin_forever, 0);
}

/* The first 100 branches overwrite all earlier records. */
static void record_ten_branches(void)
{
	start_recording(0, false);
	for (volatile int i = 0; i < 100; i++)
		;
	run_ten_branches(0);
	wrmsr(get_lbr_control_msr(), 0);
}

static u64 get_trapped_read_count(void)
{
	return get_statistic(HVPMU_STAT_MSR_READS);
}

/* Print only while recording is off, since printing takes many branches. */
void test_lbr_passthrough(void)
{
	u64 initial_value, value, nr_loop_records;

	record_ten_branches();
	initial_value = get_trapped_read_count();
	expect_equal("ten branches", count_loop_records(), 10);
	expect_equal("read with no trap",
		     get_trapped_read_count() - initial_value, 0);

	set_hvpmu_enabled(false);
	expect_equal("the same ten after a fallback", count_loop_records(), 10);
	expect_equal("reads trap after a fallback",
		     get_trapped_read_count() > initial_value, true);
	set_hvpmu_enabled(true);
	expect_equal("the same ten after switching on", count_loop_records(),
		     10);
	/* On a slow host, LBR passthrough has timed out meanwhile. */
	record_ten_branches();
	initial_value = get_trapped_read_count();
	expect_equal("reads do not trap after switching on",
		     count_loop_records() + get_trapped_read_count() -
			     initial_value,
		     10);

	set_hvpmu_enabled(false);
	start_recording(0, true);
	set_hvpmu_enabled(true);
	nr_loop_records = count_loop_records();
	wrmsr(get_lbr_control_msr(), 0);
	expect_equal("none once it has run unrecorded", nr_loop_records, 0);

	record_ten_branches();
	filter_msr(true);
	expect_equal("the VMM's MSR filter takes precedence",
		     rdmsr_safe(driver->lbr_from_msr, &value), GP_VECTOR);
	filter_msr(false);
	record_ten_branches();
	initial_value = get_trapped_read_count();
	expect_equal("reads do not trap after the filter is removed",
		     count_loop_records() + get_trapped_read_count() -
			     initial_value,
		     10);
}

/* For stock KVM on AMD, which turns LBR virtualization on for DEBUGCTL's bit 0. */
void test_last_branch(void)
{
	u64 from, to, branch, target;

	wrmsr(MSR_IA32_DEBUGCTLMSR, 1);
	asm volatile(
		"lea 1f(%%rip), %2; lea 2f(%%rip), %3; 1: jmp 2f; nop; 2: out %%al, %4;"
		"mov $0x1db, %%ecx; rdmsr; mov %%rax, %0; inc %%ecx; rdmsr; mov %%rax, %1"
		: "=&r"(from), "=&r"(to), "=&r"(branch), "=&r"(target)
		: "i"(PORT_YIELD)
		: "rax", "rcx", "rdx", "cc");
	expect_equal("the last branch's source is preserved across an exit",
		     from, branch);
	expect_equal("the last branch's target is preserved across an exit", to,
		     target);
}
