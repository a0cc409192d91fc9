// SPDX-License-Identifier: GPL-2.0
#include "tests/programs/pmu-guest/bare.h"

static const struct driver drivers[] = {
	[HVPMU_FACE_ARCH_LBR] = { 0x186, 0xc1, 0x38f, 0x38e, 0x390, 0x1500,
				  0x1600, 1, 32, 0x3c },
	[HVPMU_FACE_AMD_LBR_V2] = { 0xc0010200, 0xc0010201, 0xc0000301,
				    0xc0000300, 0xc0000302, 0xc0010300,
				    0xc0010301, 2, 16, 0x76 },
	[HVPMU_FACE_LEGACY_16] = { 0x186, 0xc1, 0x38f, 0x38e, 0x390, 0x68f,
				   0x6cf, -1, 16, 0x3c },
	[HVPMU_FACE_LEGACY_32] = { 0x186, 0xc1, 0x38f, 0x38e, 0x390, 0x69f,
				   0x6df, -1, 32, 0x3c },
};

const struct driver *driver;
volatile u32 pmi_count;
volatile struct branch records[HVPMU_MAX_DEPTH];
void (*volatile pmi_callback)(void);
void (*volatile pmi_handler_override)(void);
static volatile u32 period;

void boot_guest(void), handle_gp(void), handle_pf(void), handle_ud(void),
	handle_nmi(void), handle_pmi(void);

/* A fault aborts call_catching_fault() or call_at_cpl3(), which returns its vector. */
/* clang-format off */
asm(".section .text.start\n"
    "		jmp boot_guest\n"
    ".text\n"
    ".globl call_catching_fault, call_at_cpl3\n"
    "call_catching_fault:	mov %rsp, saved_rsp\n"
    "		xchg %rsi, %rdi\n"
    "		call *%rsi\n"
    "		xor %eax, %eax\n"
    "		ret\n"
    "call_at_cpl3: mov %rsp, saved_rsp\n"
    "		xchg %rsi, %rdi\n"
    "		push $0x13; push $0x30000; push $2; push $0x1b; push $1f\n"
    "		iretq\n"
    "1:		call *%rsi\n"
    "		ud2\n"
    "handle_ud:	xor %eax, %eax; jmp 2f\n"
    "handle_gp:	mov $13, %eax; jmp 2f\n"
    "handle_pf:	mov $14, %eax\n"
    "2:		mov saved_rsp, %rsp\n"
    "		ret\n"
    "handle_nmi:	.irp r, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11; push %\\r; .endr\n"
    "		call handle_pmi\n"
    "		.irp r, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax; pop %\\r; .endr\n"
    "		iretq\n"
    ".data\n"
    "saved_rsp:	.quad 0\n"
    ".text\n");
/* clang-format on */

void wrmsr(u32 msr, u64 value)
{
	asm volatile("wrmsr"
		     :
		     : "c"(msr), "a"((u32)value), "d"(value >> 32)
		     : "memory");
}

u64 rdmsr(u32 msr)
{
	u32 low, high;

	asm volatile("rdmsr" : "=a"(low), "=d"(high) : "c"(msr));
	return (u64)high << 32 | low;
}

static volatile u64 msr_value;

static void write_msr_value(u32 msr)
{
	wrmsr(msr, msr_value);
}

static void read_msr_value(u32 msr)
{
	msr_value = rdmsr(msr);
}

int wrmsr_safe(u32 msr, u64 value)
{
	msr_value = value;
	return call_catching_fault((u64)write_msr_value, msr);
}

int rdmsr_safe(u32 msr, u64 *value)
{
	int vector = call_catching_fault((u64)read_msr_value, msr);

	*value = msr_value;
	return vector;
}

static void call_vmm(enum guest_port port, u8 byte)
{
	asm volatile("out %0, %1" : : "a"(byte), "d"((u16)port) : "memory");
}

static void print_string(const char *text)
{
	while (*text)
		call_vmm(PORT_PRINT, *text++);
}

void expect_equal(const char *description, u64 actual, u64 expected)
{
	print_string(actual == expected ? "ok " : "not ok ");
	print_string(description);
	for (int shift = 64; actual != expected && shift >= 0; shift -= 4)
		call_vmm(PORT_PRINT,
			 shift == 64 ?
				 ' ' :
				 "0123456789abcdef"[actual >> shift & 15]);
	print_string("\n");
}

u64 get_drop_count(enum hvpmu_drop cause)
{
	call_vmm(PORT_STATS, 0);
	return mailbox->stats.drops[cause];
}

u64 get_statistic(enum hvpmu_stat stat)
{
	call_vmm(PORT_STATS, 0);
	return mailbox->stats.count[stat];
}

void filter_msr(bool deny)
{
	call_vmm(PORT_FILTER, deny);
}

void yield_cpu(void)
{
	call_vmm(PORT_YIELD, 0);
}

void set_hvpmu_enabled(bool enable)
{
	call_vmm(PORT_SWITCH, enable);
}

u64 read_lbr_address(u32 first_msr, u32 slot)
{
	return rdmsr(first_msr + slot * driver->stride) & 0xffffffffffff;
}

static void reload_counter(void)
{
	wrmsr(driver->counter_msr,
	      -(u64)period &
		      (driver->cycles_event == 0x76 ? (1ULL << 48) - 1 : ~0U));
	wrmsr(driver->status_clear_msr, 1);
	wrmsr(driver->global_ctrl_msr, !!period);
}

void handle_pmi(void)
{
	if (pmi_handler_override) {
		pmi_handler_override();
		return;
	}
	wrmsr(driver->global_ctrl_msr, 0);
	for (u32 i = 0; i < driver->depth; i++) {
		records[i].from = read_lbr_address(driver->lbr_from_msr, i);
		records[i].to = read_lbr_address(driver->lbr_to_msr, i);
	}
	pmi_count++;
	if (pmi_callback)
		pmi_callback();
	wrmsr(MSR_X2APIC_LVTPC, APIC_DM_NMI);
	reload_counter();
}

void start_recording(u32 excluded_cpl_mask, bool is_calls_only)
{
	if (mailbox->vpmu_model == HVPMU_FACE_ARCH_LBR) {
		wrmsr(MSR_ARCH_LBR_CTL, (is_calls_only ? 0x100007 : 0x7f0007) ^
						excluded_cpl_mask << 1);
	} else if (mailbox->vpmu_model == HVPMU_FACE_AMD_LBR_V2) {
		wrmsr(MSR_AMD64_LBR_SELECT,
		      (is_calls_only ? 0x1ec : 0) | excluded_cpl_mask);
		wrmsr(MSR_AMD_DBG_EXTN_CFG, 0x40);
	} else {
		wrmsr(MSR_LBR_SELECT,
		      (is_calls_only ? 0x1ec : 0) | excluded_cpl_mask);
		wrmsr(MSR_LBR_TOS, driver->depth - 1);
		wrmsr(MSR_IA32_DEBUGCTLMSR, 1);
	}
}

void start_sampling(u32 cycles, bool is_calls_only)
{
	period = cycles;
	wrmsr(driver->global_ctrl_msr, 0);
	wrmsr(driver->eventsel_msr, 0x530000 | driver->cycles_event);
	start_recording(0, is_calls_only);
	reload_counter();
}

void stop_sampling(void)
{
	period = 0;
	wrmsr(driver->global_ctrl_msr, 0);
	wrmsr(driver->eventsel_msr, 0);
	pmi_callback = NULL;
}

static void set_idt_gate(int vector, void (*handler)(void))
{
	volatile u64 *gate = (u64 *)GUEST_IDT + 2 * vector,
		     address = (u64)handler;

	gate[0] = (address & 0xffff) | GUEST_KERNEL_CS << 16 | 0x8eULL << 40 |
		  (address >> 16) << 48;
	gate[1] = 0;
}

/* test_init_ipi() and test_mmio_code() each end in a reboot. */
void boot_guest(void)
{
	driver = &drivers[mailbox->vpmu_model];
	pmi_callback = NULL;
	set_idt_gate(2, handle_nmi);
	set_idt_gate(6, handle_ud);
	set_idt_gate(GP_VECTOR, handle_gp);
	set_idt_gate(PF_VECTOR, handle_pf);
	wrmsr(MSR_IA32_APICBASE, 0xfee00d00);
	wrmsr(MSR_X2APIC_SPIV, 0x1ff);
	wrmsr(MSR_X2APIC_LVTPC, APIC_DM_NMI);
	if (mailbox->task == TASK_WORST_CASE) {
		run_worst_case();
	} else if (mailbox->task == TASK_UNSAMPLED) {
		test_unsampled_records();
	} else if (mailbox->task == TASK_DETACH) {
		record_until_detached();
	} else if (mailbox->task == TASK_PASSTHROUGH) {
		test_lbr_passthrough();
	} else if (mailbox->task == TASK_LAST_BRANCH) {
		test_last_branch();
	} else if (mailbox->task == TASK_ISOLATION) {
		test_isolation();
	} else if (mailbox->task == TASK_DS_AREA) {
		test_ds_areas();
	} else if (mailbox->task != TASK_DEFAULT) {
		test_counters();
	} else {
		if (!mailbox->boot_count) {
			test_registers();
			test_code_edge_cases();
		}
		if (mailbox->boot_count < 2)
			test_init_ipi();
		test_mmio_code();
	}
	expect_equal("the end", 0, 0);
	call_vmm(PORT_EXIT, 0);
}
