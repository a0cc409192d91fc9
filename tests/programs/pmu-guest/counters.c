// SPDX-License-Identifier: GPL-2.0
/*
 * Tests that program the counters differently from Linux. They depend only on CPUID, so
 * they also run without hvpmu. A test of a feature that CPUID lacks prints nothing.
 */
#include <cpuid.h>

#include "tests/programs/pmu-guest/bare.h"

#define EVENTSEL_USR 0x10000
#define EVENTSEL_OS 0x20000
#define EVENTSEL_INT 0x100000
#define EVENTSEL_INSTRUCTIONS 0x4000c0 /* includes the enable bit */
#define WIDTH_MASK ((1ULL << 48) - 1)
#define PERIOD 10007

static bool is_amd, has_global_ctrl, has_full_width_writes;
static u32 nr_gp_counters, nr_fixed_counters;

static void probe_cpuid(void)
{
	u32 eax, ebx, ecx, edx;

	is_amd = mailbox->vpmu_model == HVPMU_FACE_AMD_LBR_V2;
	if (is_amd) {
		nr_gp_counters = 6;
		has_global_ctrl =
			__get_cpuid(0x80000022, &eax, &ebx, &ecx, &edx) &&
			(eax & 1);
		return;
	}
	__cpuid(0xa, eax, ebx, ecx, edx);
	has_global_ctrl = (u8)eax >= 2;
	nr_gp_counters = (u8)(eax >> 8);
	nr_fixed_counters = edx & 0x1f;
	__cpuid(1, eax, ebx, ecx, edx);
	has_full_width_writes = (ecx & BIT(15)) &&
				(rdmsr(MSR_IA32_PERF_CAPABILITIES) & BIT(13));
}

static u32 get_eventsel_msr(u32 i)
{
	return driver->eventsel_msr + (i << is_amd);
}

static u32 get_counter_msr(u32 i)
{
	return driver->counter_msr + (i << is_amd);
}

static void set_global_ctrl(u64 bits)
{
	if (has_global_ctrl)
		wrmsr(driver->global_ctrl_msr, bits);
}

static void program_counter(u32 i, u64 eventsel, s64 value)
{
	wrmsr(get_counter_msr(i), value & (is_amd ? WIDTH_MASK : ~0U));
	wrmsr(get_eventsel_msr(i), eventsel);
}

/* Two instructions per iteration. */
static __attribute__((noipa)) void run_loop(u64 nr_iterations)
{
	asm volatile("1: dec %0; jnz 1b" : "+r"(nr_iterations) : : "cc");
}

static u64 rdpmc(u32 index)
{
	u32 low, high;

	asm volatile("rdpmc" : "=a"(low), "=d"(high) : "c"(index));
	return (u64)high << 32 | low;
}

static bool is_within_tolerance(u64 actual, u64 expected, u64 per_mille)
{
	return actual * 1000 >= expected * (1000 - per_mille) &&
	       actual * 1000 <= expected * (1000 + per_mille);
}

/* Does not clear the global status, which the interrupted code checks. */
static void count_pmi(void)
{
	pmi_count++;
	wrmsr(MSR_X2APIC_LVTPC, APIC_DM_NMI);
}

static void reset_counters(void)
{
	u32 i;

	for (i = 0; i < nr_gp_counters; i++)
		program_counter(i, 0, 0);
	if (has_global_ctrl)
		wrmsr(driver->status_clear_msr,
		      rdmsr(driver->global_status_msr));
	set_global_ctrl(BIT(nr_gp_counters) - 1);
	pmi_count = 0;
	pmi_handler_override = count_pmi;
	wrmsr(MSR_X2APIC_LVTPC, APIC_DM_NMI);
}

static void expect_overflow(const char *description, u32 i, u32 nr_pmis)
{
	u64 status = has_global_ctrl ? rdmsr(driver->global_status_msr) :
				       BIT(i);
	u64 value = rdmsr(get_counter_msr(i));

	expect_equal(description,
		     pmi_count << 16 | status << 1 | (value < 100000),
		     nr_pmis << 16 | BIT(i) << 1 | 1);
}

/* The loop ends a few branches after the overflow, or many. */
static void test_overflows(u32 nr_iterations)
{
	reset_counters();
	program_counter(0, EVENTSEL_INSTRUCTIONS | EVENTSEL_OS | EVENTSEL_INT,
			-1000);
	run_loop(nr_iterations);
	wrmsr(get_eventsel_msr(0), 0);
	expect_overflow("an overflow, stopped by its selector", 0, 1);

	reset_counters();
	program_counter(1, EVENTSEL_INSTRUCTIONS | EVENTSEL_OS, -1000);
	run_loop(nr_iterations);
	wrmsr(get_eventsel_msr(1), 0);
	expect_overflow("an overflow without an interrupt", 1, 0);

	reset_counters();
	program_counter(2, EVENTSEL_INSTRUCTIONS | EVENTSEL_USR | EVENTSEL_INT,
			-1000);
	call_at_cpl3((u64)run_loop, nr_iterations);
	wrmsr(get_eventsel_msr(2), 0);
	expect_overflow("an overflow in ring 3", 2, 1);

	reset_counters();
	wrmsr(MSR_X2APIC_LVTPC, APIC_DM_NMI | APIC_LVT_MASKED);
	program_counter(0, EVENTSEL_INSTRUCTIONS | EVENTSEL_OS | EVENTSEL_INT,
			-1000);
	run_loop(nr_iterations);
	wrmsr(get_eventsel_msr(0), 0);
	wrmsr(MSR_X2APIC_LVTPC, APIC_DM_NMI);
	expect_overflow("an overflow with its interrupt masked", 0, 0);

	if (!has_global_ctrl)
		return;
	reset_counters();
	program_counter(3, EVENTSEL_INSTRUCTIONS | EVENTSEL_OS | EVENTSEL_INT,
			-1000);
	run_loop(nr_iterations);
	set_global_ctrl(0);
	expect_overflow("an overflow, stopped by the global control", 3, 1);
}

/* Stop the counter at each point from before the overflow until after its PMI. */
static void test_stop_near_overflow(void)
{
	u32 nr_iterations, nr_overflows = 0, nr_lost_overflows = 0;

	for (nr_iterations = 480; nr_iterations < 505; nr_iterations++) {
		reset_counters();
		program_counter(
			0, EVENTSEL_INSTRUCTIONS | EVENTSEL_OS | EVENTSEL_INT,
			-1000);
		run_loop(nr_iterations);
		wrmsr(get_eventsel_msr(0), 0);
		if (rdmsr(get_counter_msr(0)) >> 47)
			continue;
		nr_overflows++;
		nr_lost_overflows +=
			pmi_count != 1 ||
			(has_global_ctrl && !rdmsr(driver->global_status_msr));
	}
	expect_equal("an overflow just before the stop",
		     nr_overflows ? nr_lost_overflows : ~0U, 0);
}

static void test_polling(void)
{
	u32 i;

	reset_counters();
	program_counter(0, EVENTSEL_INSTRUCTIONS | EVENTSEL_OS | EVENTSEL_INT,
			-1000);
	for (i = 0; i < 2000 && rdpmc(0) >> 47; i++)
		run_loop(20);
	run_loop(10);
	expect_overflow("a polled counter", 0, 1);
	if (!has_global_ctrl)
		return;
	reset_counters();
	program_counter(0, EVENTSEL_INSTRUCTIONS | EVENTSEL_OS | EVENTSEL_INT,
			-1000);
	for (i = 0; i < 2000 && !rdmsr(driver->global_status_msr); i++)
		run_loop(20);
	expect_overflow("a polled status", 0, 1);
}

static void test_each_counter(void)
{
	static char name[] = "counter 0 counts, and RDPMC agrees";
	u32 i;

	for (i = 0; i < nr_gp_counters; i++) {
		reset_counters();
		program_counter(i, EVENTSEL_INSTRUCTIONS | EVENTSEL_USR, 0);
		call_at_cpl3((u64)run_loop, 50000);
		name[8] = '0' + i;
		expect_equal(name,
			     is_within_tolerance(rdpmc(i), 100000, 1) &&
				     rdpmc(i) == rdmsr(get_counter_msr(i)),
			     true);
	}
	if (!nr_fixed_counters)
		return;
	reset_counters();
	wrmsr(MSR_CORE_PERF_FIXED_CTR0, -1000 & WIDTH_MASK);
	wrmsr(MSR_CORE_PERF_FIXED_CTR_CTRL, 0xa);
	set_global_ctrl(BIT(32));
	call_at_cpl3((u64)run_loop, 50000);
	wrmsr(MSR_CORE_PERF_FIXED_CTR_CTRL, 0);
	expect_equal("a fixed counter overflows",
		     pmi_count == 1 &&
			     rdmsr(driver->global_status_msr) == BIT(32) &&
			     is_within_tolerance(rdpmc(BIT(30)), 99000, 1),
		     true);
}

static void test_global_ctrl(void)
{
	reset_counters();
	set_global_ctrl(2);
	program_counter(0, EVENTSEL_INSTRUCTIONS | EVENTSEL_USR, 0);
	program_counter(1, EVENTSEL_INSTRUCTIONS | EVENTSEL_USR, 0);
	call_at_cpl3((u64)run_loop, 50000);
	expect_equal("the global control stops a counter",
		     !rdpmc(0) && rdpmc(1), true);
	expect_equal("the global control preserves the event selector",
		     rdmsr(get_eventsel_msr(0)),
		     EVENTSEL_INSTRUCTIONS | EVENTSEL_USR);
	set_global_ctrl(1);
	call_at_cpl3((u64)run_loop, 50000);
	expect_equal("the global control starts a counter",
		     is_within_tolerance(rdpmc(0), 100000, 1) &&
			     is_within_tolerance(rdpmc(1), 100000, 1),
		     true);
}

static void test_write_widths(void)
{
	reset_counters();
	wrmsr(get_counter_msr(0), 0x123480000000);
	expect_equal("the width of a write", rdpmc(0),
		     is_amd ? 0x123480000000 : 0xffff80000000);
	if (!has_full_width_writes)
		return;
	wrmsr(MSR_IA32_PMC0, 0x123480000000);
	expect_equal("a full-width write", rdpmc(0), 0x123480000000);
	expect_equal("a full-width write above 48 bits faults",
		     wrmsr_safe(MSR_IA32_PMC0, 1ULL << 48), GP_VECTOR);
}

static void test_cpl_filter(void)
{
	reset_counters();
	program_counter(0, EVENTSEL_INSTRUCTIONS | EVENTSEL_USR, 0);
	program_counter(1, EVENTSEL_INSTRUCTIONS | EVENTSEL_OS, 0);
	program_counter(2, EVENTSEL_INSTRUCTIONS | EVENTSEL_USR | EVENTSEL_OS,
			0);
	run_loop(100000);
	call_at_cpl3((u64)run_loop, 200000);
	expect_equal("ring 3 alone", is_within_tolerance(rdpmc(0), 400000, 1),
		     true);
	expect_equal("ring 0 alone", is_within_tolerance(rdpmc(1), 200000, 5),
		     true);
	expect_equal("both rings", is_within_tolerance(rdpmc(2), 600000, 5),
		     true);
}

/* Subtract the skid from the next period, as a PMU driver does. */
static void reload_counter(void)
{
	set_global_ctrl(0);
	if (!(rdpmc(0) >> 47)) {
		pmi_count++;
		wrmsr(get_counter_msr(0),
		      (rdpmc(0) - PERIOD) & (is_amd ? WIDTH_MASK : ~0U));
	}
	if (has_global_ctrl)
		wrmsr(driver->status_clear_msr, 1);
	wrmsr(MSR_X2APIC_LVTPC, APIC_DM_NMI);
	set_global_ctrl(3);
}

static void test_sampling(const char *name, u64 cpl_bit)
{
	u64 instruction_count;

	reset_counters();
	pmi_handler_override = reload_counter;
	program_counter(1, EVENTSEL_INSTRUCTIONS | cpl_bit, 0);
	program_counter(0, EVENTSEL_INSTRUCTIONS | cpl_bit | EVENTSEL_INT,
			-PERIOD);
	if (cpl_bit == EVENTSEL_USR)
		call_at_cpl3((u64)run_loop, 100 * PERIOD);
	else
		run_loop(100 * PERIOD);
	instruction_count = rdpmc(1);
	wrmsr(get_eventsel_msr(0), 0);
	expect_equal(name,
		     is_within_tolerance(instruction_count, 200 * PERIOD, 20) &&
			     is_within_tolerance(
				     pmi_count, instruction_count / PERIOD, 20),
		     true);
}

void test_counters(void)
{
	probe_cpuid();
	if (mailbox->task != TASK_COUNTERS)
		start_recording(0, false);
	if (mailbox->task == TASK_COUNTERS_OFF)
		set_hvpmu_enabled(false);
	test_overflows(505);
	test_overflows(5000);
	test_stop_near_overflow();
	test_polling();
	test_each_counter();
	if (has_global_ctrl)
		test_global_ctrl();
	test_write_widths();
	test_cpl_filter();
	test_sampling("counting beside sampling, in ring 3", EVENTSEL_USR);
	test_sampling("counting beside sampling, in ring 0", EVENTSEL_OS);
	if (mailbox->task == TASK_COUNTERS_OFF)
		set_hvpmu_enabled(true);
}
