// SPDX-License-Identifier: GPL-2.0
/*
 * Bare-metal tests of the XSAVES and XRSTORS cases that Linux does not exercise.
 *
 * This is a 32-bit Multiboot image for the lab's emulator. It prints a name and
 * a hexadecimal value per line on the debug port, and then resets the machine.
 */
#include <stdint.h>

#define MSR_IA32_XSS 0xda0
#define MSR_ARCH_LBR_CTL 0x14ce
#define MSR_ARCH_LBR_DEPTH 0x14cf
#define MSR_ARCH_LBR_FROM_0 0x1500

#define XFEATURE_MASK_LBR (1 << 15)
#define X86_CR4_OSXSAVE (1 << 18)
#define USER_BRANCHES 0x7f0005
#define UD_VECTOR 6
#define GP_VECTOR 13

static struct {
	uint8_t legacy[512];
	uint64_t xstate_bv, xcomp_bv, reserved[6];
	uint64_t ctl, depth, last_event[3];
	uint64_t entries[32][3];
} xsave_area __attribute__((aligned(64)));

/* A handler leaves its vector in EBX, and resumes at the address in ESI. */
asm(".text\n"
    ".balign 4\n"
    ".long 0x1badb002, 0, -0x1badb002\n"
    ".globl _start\n"
    "_start:	mov $0x80000, %esp\n"
    "		call run_probes\n"
    "handle_ud:	mov $6, %ebx\n"
    "		add $12, %esp\n"
    "		jmp *%esi\n"
    "handle_gp:	mov $13, %ebx\n"
    "		add $16, %esp\n"
    "		jmp *%esi\n");
void handle_ud(void), handle_gp(void), run_probes(void);

/* The vector of the fault that the instruction raises, or 0. */
#define EXECUTE_CATCHING_FAULT(instruction, ...)                 \
	({                                                       \
		uint32_t vector = 0;                             \
		asm volatile("mov $1f, %%esi;" instruction ";1:" \
			     : "+b"(vector)                      \
			     : "d"(0), __VA_ARGS__               \
			     : "esi", "memory");                 \
		vector;                                          \
	})

static uint32_t xsaves(void *buffer)
{
	return EXECUTE_CATCHING_FAULT("xsaves (%%ecx)", "a"(XFEATURE_MASK_LBR),
				      "c"(buffer));
}

static uint32_t xrstors(void)
{
	return EXECUTE_CATCHING_FAULT("xrstors (%%ecx)", "a"(XFEATURE_MASK_LBR),
				      "c"(&xsave_area));
}

static uint32_t wrmsr(uint32_t msr, uint32_t value)
{
	return EXECUTE_CATCHING_FAULT("wrmsr", "a"(value), "c"(msr));
}

static uint32_t rdmsr(uint32_t msr)
{
	uint32_t value;

	asm volatile("rdmsr" : "=a"(value) : "c"(msr) : "edx");
	return value;
}

static void outb(uint16_t port, uint8_t value)
{
	asm volatile("outb %0, %1" : : "a"(value), "d"(port));
}

static void print_value(const char *name, uint64_t value)
{
	while (*name)
		outb(0xe9, *name++);
	outb(0xe9, ' ');
	for (int shift = 60; shift >= 0; shift -= 4)
		outb(0xe9, "0123456789abcdef"[value >> shift & 15]);
	outb(0xe9, '\n');
}

static uint64_t make_idt_gate(void (*handler)(void))
{
	uint32_t address = (uintptr_t)handler;

	return (uint64_t)(address >> 16) << 48 | 0x8e0000080000 |
	       (address & 0xffff);
}

static void install_fault_handlers(void)
{
	static const uint64_t gdt[] = { 0, 0x00cf9b000000ffff };
	static uint64_t idt[GP_VECTOR + 1];
	struct __attribute__((packed)) {
		uint16_t limit;
		const void *base;
	} gdtr = { sizeof(gdt) - 1, gdt }, idtr = { sizeof(idt) - 1, idt };

	idt[UD_VECTOR] = make_idt_gate(handle_ud);
	idt[GP_VECTOR] = make_idt_gate(handle_gp);
	asm volatile("lgdt %0; lidt %1" : : "m"(gdtr), "m"(idtr) : "memory");
}

static void probe_round_trip(void)
{
	wrmsr(MSR_ARCH_LBR_FROM_0 + 1, 0x1234);
	wrmsr(MSR_ARCH_LBR_CTL, USER_BRANCHES);
	xsaves(&xsave_area);
	print_value("saved_components", xsave_area.xstate_bv);
	print_value("saved_format", xsave_area.xcomp_bv);
	print_value("saved_depth", xsave_area.depth);
	print_value("saved_record", xsave_area.entries[1][0]);

	wrmsr(MSR_ARCH_LBR_CTL, 0);
	wrmsr(MSR_ARCH_LBR_DEPTH, xsave_area.depth);
	print_value("record_after_depth_write", rdmsr(MSR_ARCH_LBR_FROM_0 + 1));
	xrstors();
	print_value("restored_control", rdmsr(MSR_ARCH_LBR_CTL));
	print_value("restored_record", rdmsr(MSR_ARCH_LBR_FROM_0 + 1));

	xsave_area.depth = 8;
	xrstors();
	print_value("record_from_other_depth", rdmsr(MSR_ARCH_LBR_FROM_0 + 1));
	print_value("depth_from_other_depth", rdmsr(MSR_ARCH_LBR_DEPTH));
}

static void probe_initial_state(void)
{
	xsave_area.xstate_bv = 0;
	xrstors();
	print_value("initial_control", rdmsr(MSR_ARCH_LBR_CTL));
	xsaves(&xsave_area);
	print_value("initial_components", xsave_area.xstate_bv);
	print_value("initial_record", xsave_area.entries[1][0]);
}

static void probe_faults(void)
{
	print_value("fault_misaligned", xsaves(xsave_area.legacy + 8));
	print_value("fault_depth", wrmsr(MSR_ARCH_LBR_DEPTH, 24));
	print_value("fault_control", wrmsr(MSR_ARCH_LBR_CTL, 0x10));
	print_value("fault_index", wrmsr(MSR_ARCH_LBR_FROM_0 + 32, 0));

	xsave_area.xstate_bv = XFEATURE_MASK_LBR;
	xsave_area.ctl = 0x10;
	print_value("fault_control_in_area", xrstors());
	xsave_area.ctl = 0;
	wrmsr(MSR_IA32_XSS, 0);
	print_value("fault_without_xss", xrstors());
	xsaves(&xsave_area);
	print_value("components_without_xss", xsave_area.xstate_bv);
	xsave_area.xcomp_bv = 0;
	print_value("fault_not_compacted", xrstors());
}

void run_probes(void)
{
	uint32_t fault;

	install_fault_handlers();
	asm volatile("mov %0, %%cr4" : : "r"(X86_CR4_OSXSAVE));
	print_value("fault_xss", wrmsr(MSR_IA32_XSS, XFEATURE_MASK_LBR));
	fault = xsaves(&xsave_area);
	print_value("fault_xsaves", fault);
	if (!fault) {
		probe_round_trip();
		probe_initial_state();
		probe_faults();
	}
	for (;;)
		outb(0xcf9, 6);
}
