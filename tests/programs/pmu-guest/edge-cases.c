// SPDX-License-Identifier: GPL-2.0
/*
 * Edge cases of the software recorder: remapped code, MMIO, legacy modes, nesting and
 * INIT.
 */
#include "tests/programs/pmu-guest/bare.h"

#define PERIOD 3000000
#define MAX_ATTEMPTS 20
#define PTE_PRESENT_RW_USER 7
#define PTE_PSE 0x80
#define MSR_EFER 0xc0000080
#define CS32_SELECTOR 0x28
/* The second 2 MiB go through a page table, and the third straight to MMIO. */
#define REMAPPED_ADDRESS 0x200000
#define PAGE_ADDRESS(n) ((u64)pages + 4096 * (n))
#define pml4 ((volatile u64 *)GUEST_PAGE_TABLES)
#define page_directory ((volatile u64 *)(GUEST_PAGE_TABLES + 0x2000))

static volatile u64 page_table[512] __attribute__((aligned(4096)));
static volatile u8 pages[4][4096] __attribute__((aligned(4096)));
static volatile u32 nr_validated, nr_mismatches;
static volatile u64 expected_source, expected_target;

/* Position-independent loops. The argument is the iteration count. */
/* clang-format off */
asm(".text\n"
    "loop_a:	jmp 1f; int3\n"
    "1:		dec %edi; jnz loop_a; ret\n"
    "loop_b:	jmp 1f; int3; int3; int3\n"
    "1:		dec %edi; jnz loop_b; ret\n"
    "mmio_read_loop:	mov $0x400000, %esi; cmpb $0, (%rsi); je 1f; nop\n"
    "1:		mov $20, %ecx\n"
    "2:		dec %ecx; jnz 2b; dec %edi; jnz mmio_read_loop; ret\n"
    "compat_mode_loop:	lcall *compat_far_pointer; ret\n"
    "compat_far_pointer:	.long 1f; .word 0x28\n"
    ".code32\n"
    "1:		dec %edi; jnz 1b; lret\n"
    ".code64\n"
    "nested_loop:	mov $30000000, %ecx\n"
    "1:		dec %ecx; jnz 1b; hlt\n");
/* clang-format on */
extern const u8 loop_a[], loop_b[], mmio_read_loop[], compat_mode_loop[],
	nested_loop[];

static void copy_bytes(u64 to, const u8 *from, size_t size)
{
	while (size--)
		*(volatile u8 *)to++ = *from++;
}

static void remap_page(u64 page)
{
	page_table[0] = page | PTE_PRESENT_RW_USER;
	asm volatile("invlpg (%0)" : : "r"((u64)REMAPPED_ADDRESS) : "memory");
}

/* Each record from expected_source must match the code that is mapped there now. */
static void validate_records(void)
{
	for (u32 i = 0; i < driver->depth; i++) {
		nr_validated += records[i].from == expected_source;
		nr_mismatches += records[i].from == expected_source &&
				 records[i].to != expected_target;
	}
}

static void sample_loop(const char *description, u64 address, u64 jump_offset)
{
	nr_validated = nr_mismatches = 0;
	expected_source = address;
	expected_target = address + jump_offset;
	pmi_callback = validate_records;
	start_sampling(PERIOD, false);
	for (int i = 0; i < 10000 && nr_validated < 50; i++)
		call_catching_fault(address, 100000);
	stop_sampling();
	expect_equal(description, nr_mismatches + (nr_validated < 50), 0);
}

static void test_page_tables(void)
{
	copy_bytes(PAGE_ADDRESS(0), loop_a, loop_b - loop_a);
	copy_bytes(PAGE_ADDRESS(1), loop_b, mmio_read_loop - loop_b);
	remap_page(PAGE_ADDRESS(0));
	sample_loop("code behind a page table", REMAPPED_ADDRESS, 3);
	remap_page(PAGE_ADDRESS(1));
	sample_loop("other code at the same address", REMAPPED_ADDRESS, 5);

	/* A recursive mapping: the PML4 also serves as the three lower levels. */
	pml4[1] = GUEST_PAGE_TABLES | PTE_PRESENT_RW_USER;
	pml4[2] = PAGE_ADDRESS(0) | PTE_PRESENT_RW_USER;
	sample_loop("a table that loops",
		    1ULL << 39 | 1ULL << 30 | 1ULL << 21 | 2ULL << 12, 3);

	copy_bytes(GUEST_MEMORY - (loop_b - loop_a), loop_a, loop_b - loop_a);
	page_table[0] = GUEST_MEMORY | PTE_PRESENT_RW_USER;
	asm volatile("invlpg (%0)" : : "r"((u64)REMAPPED_ADDRESS) : "memory");
	sample_loop("code at the end of memory",
		    GUEST_MEMORY - (loop_b - loop_a), 3);
}

static void test_mmio_data(void)
{
	u32 nr_iterations = 0, target_pmi_count = pmi_count + 10;

	page_directory[2] = PMU_GUEST_MMIO * 2 | PTE_PSE | PTE_PRESENT_RW_USER;
	start_sampling(PERIOD, false);
	for (; pmi_count < target_pmi_count; nr_iterations += 10)
		call_catching_fault((u64)mmio_read_loop, 10);
	stop_sampling();
	expect_equal("MMIO is read by the guest alone", mailbox->mmio_accesses,
		     nr_iterations);
}

/*
 * Returns whether a sample during @workload is dropped with @cause. On a fast host, or
 * while the sample is throttled, @workload can end too soon, so it is retried.
 */
static bool causes_drop(enum hvpmu_drop cause, void (*workload)(void))
{
	u64 initial_value = get_drop_count(cause);

	for (int i = 0;
	     i < MAX_ATTEMPTS && get_drop_count(cause) == initial_value; i++) {
		wrmsr(MSR_X2APIC_LVTPC, APIC_DM_NMI | APIC_LVT_MASKED);
		start_sampling(10 * PERIOD, false);
		workload();
		stop_sampling();
		wrmsr(MSR_X2APIC_LVTPC, APIC_DM_NMI);
	}
	return get_drop_count(cause) > initial_value;
}

static void run_real_mode(void)
{
	asm volatile("lea 1f(%%rip), %%rdx; out %%al, %0; 1:"
		     :
		     : "N"(PORT_REAL_MODE)
		     : "rdx", "memory");
}

static void test_legacy_modes(void)
{
	u64 initial_value = get_statistic(HVPMU_STAT_RECORDS);

	((volatile u64 *)GUEST_GDT)[CS32_SELECTOR / 8] = 0x00cf9b000000ffff;
	start_sampling(PERIOD, false);
	call_catching_fault((u64)compat_mode_loop, 50000000);
	stop_sampling();
	expect_equal("32-bit code is followed",
		     get_statistic(HVPMU_STAT_RECORDS) > initial_value + 32,
		     true);
	expect_equal("a sample in real mode is counted as dropped",
		     causes_drop(HVPMU_DROP_MODE, run_real_mode), true);
}

static void set_vmcb_segment(volatile u8 *segment, u16 attributes)
{
	*(volatile u16 *)(segment + 2) = attributes;
	*(volatile u32 *)(segment + 4) = ~0U;
}

static void run_nested_guest(void)
{
	volatile u8 *vmcb = pages[2];

	*(volatile u64 *)(vmcb + 0x578) = (u64)nested_loop;
	asm volatile("vmrun; stgi" : : "a"(vmcb) : "rcx", "memory");
}

/*
 * Only a guest with AMD's vendor has SVM. The nested guest uses this guest's page
 * tables.
 */
static void test_nested_guest(void)
{
	volatile u8 *vmcb = pages[2];
	bool was_dropped;

	wrmsr(MSR_EFER, rdmsr(MSR_EFER) | BIT(12));
	wrmsr(MSR_VM_HSAVE_PA, PAGE_ADDRESS(3));
	*(volatile u32 *)(vmcb + 0x0c) = BIT(24); /* HLT exits */
	*(volatile u32 *)(vmcb + 0x10) = BIT(0); /* and VMRUN */
	*(volatile u32 *)(vmcb + 0x58) = 1; /* its ASID */
	set_vmcb_segment(vmcb + 0x410, 0xa9b);
	set_vmcb_segment(vmcb + 0x420, 0xc93);
	*(volatile u64 *)(vmcb + 0x4d0) = rdmsr(MSR_EFER);
	*(volatile u64 *)(vmcb + 0x548) = 0x20;
	*(volatile u64 *)(vmcb + 0x550) = GUEST_PAGE_TABLES;
	*(volatile u64 *)(vmcb + 0x558) = 0x80000033;
	*(volatile u64 *)(vmcb + 0x570) = 2;
	was_dropped = causes_drop(HVPMU_DROP_NESTED, run_nested_guest);
	expect_equal("a nested guest runs", *(volatile u64 *)(vmcb + 0x70),
		     0x78);
	expect_equal("a sample in a nested guest is counted as dropped",
		     was_dropped, true);
}

void test_code_edge_cases(void)
{
	page_directory[1] = (u64)page_table | PTE_PRESENT_RW_USER;
	test_page_tables();
	test_mmio_data();
	test_legacy_modes();
	if (mailbox->vpmu_model == HVPMU_FACE_AMD_LBR_V2)
		test_nested_guest();
}

/* Start a software trace that is filtered to calls, which lasts while no call runs. */
static void start_long_trace(void)
{
	u64 initial_trace_count;

	get_drop_count(0);
	initial_trace_count = mailbox->stats.count[HVPMU_STAT_BURSTS];
	start_sampling(1, true);
	while (mailbox->stats.count[HVPMU_STAT_BURSTS] == initial_trace_count)
		get_drop_count(0);
}

void test_init_ipi(void)
{
	static volatile u64 initial_value;

	if (!mailbox->boot_count) {
		initial_value = get_drop_count(HVPMU_DROP_TASK_SWITCH);
		start_long_trace();
		wrmsr(MSR_X2APIC_ICR, 0x4500);
		for (;;)
			;
	}
	expect_equal("an INIT ends the software trace",
		     get_drop_count(HVPMU_DROP_TASK_SWITCH) - initial_value, 1);
	expect_equal("an INIT resets the vPMU", rdmsr(driver->eventsel_msr), 0);
	remap_page(PAGE_ADDRESS(0));
	sample_loop("recording works after an INIT", REMAPPED_ADDRESS, 3);
}

/* KVM cannot execute code in MMIO either. */
void test_mmio_code(void)
{
	if (mailbox->boot_count == 1) {
		start_long_trace();
		call_catching_fault(0x400000, 0);
	}
	stop_sampling();
	expect_equal("code in MMIO is left to KVM", mailbox->boot_count, 2);
}
