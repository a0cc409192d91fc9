// SPDX-License-Identifier: GPL-2.0
/* The built-in machine on x86: a local APIC, CPUID, and long mode. */
#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>

#include "tools/hvpmu/selftest/machine.h"
#include "tools/hvpmu/selftest/x86/guest.h"

#define MAX_CPUID_ENTRIES 256
#define PTE_PRESENT_RW_USER 0x7 /* present, writable, user */
#define PTE_PSE 0x80
#define NMI_VECTOR 2

static_assert(GUEST_MEMORY == MACHINE_MEMORY,
	      "GUEST_MEMORY must equal MACHINE_MEMORY");

static void init_guest_memory(char *memory)
{
	uint64_t *tables = (uint64_t *)(memory + GUEST_PAGE_TABLES);
	uint64_t *gdt = (uint64_t *)(memory + GUEST_GDT);
	uint64_t *gate = (uint64_t *)(memory + GUEST_IDT) + 2 * NMI_VECTOR;
	uint64_t pmi_handler = GUEST_KERNEL_BASE + GUEST_CODE +
			       (guest_pmi - guest_code);
	uint64_t stack = GUEST_KERNEL_STACK;

	tables[0] = tables[511] = (GUEST_PAGE_TABLES + 0x1000) |
				  PTE_PRESENT_RW_USER;
	tables[512] = (GUEST_PAGE_TABLES + 0x2000) | PTE_PRESENT_RW_USER;
	tables[1024] = PTE_PSE | PTE_PRESENT_RW_USER;
	gdt[GUEST_KERNEL_CS / 8] = 0x00af9b000000ffff;
	gdt[GUEST_USER_SS / 8] = 0x00cff3000000ffff;
	gdt[GUEST_USER_CS / 8] = 0x00affb000000ffff;
	gate[0] = (pmi_handler & 0xffff) | GUEST_KERNEL_CS << 16 |
		  0x8eULL << 40 | (pmi_handler >> 16) << 48;
	gate[1] = pmi_handler >> 32;
	memcpy(memory + GUEST_TSS + 4, &stack, sizeof(stack));
	memcpy(memory + GUEST_CODE, guest_code, guest_end - guest_code);
}

static const char *attach_vcpu(struct machine *machine, const char *vendor,
			       __u32 signature)
{
	struct {
		__u32 nent, padding;
		struct kvm_cpuid_entry2 entries[MAX_CPUID_ENTRIES];
	} cpuid = { MAX_CPUID_ENTRIES };
	struct kvm_cpuid_entry2 *entry;

	if (ioctl(machine->kvm_fd, KVM_GET_SUPPORTED_CPUID, &cpuid))
		return format_errno_message("KVM_GET_SUPPORTED_CPUID");
	for (entry = cpuid.entries; entry < cpuid.entries + cpuid.nent;
	     entry++) {
		if (entry->function == 0) {
			memcpy(&entry->ebx, vendor, 4);
			memcpy(&entry->edx, vendor + 4, 4);
			memcpy(&entry->ecx, vendor + 8, 4);
		} else if (entry->function == 1) {
			entry->eax = signature;
		}
	}
	return hvpmu_vcpu_attach(&machine->vcpu, machine->vm, machine->vcpu_fd,
				 (struct kvm_cpuid2 *)&cpuid) ?
		       hvpmu_error() :
		       nullptr;
}

static const char *enter_long_mode(struct machine *machine)
{
	struct kvm_regs regs = { .rip = GUEST_KERNEL_BASE + GUEST_CODE,
				 .rsp = GUEST_KERNEL_STACK,
				 .rflags = 2 };
	struct kvm_sregs sregs;

	if (ioctl(machine->vcpu_fd, KVM_GET_SREGS, &sregs))
		return format_errno_message("KVM_GET_SREGS");
	sregs.cr0 = 0x80000033; /* paging, protection */
	sregs.cr3 = GUEST_PAGE_TABLES;
	sregs.cr4 = 0x20; /* PAE */
	sregs.efer = 0x500; /* long mode */
	sregs.cs = (struct kvm_segment){
		.limit = ~0U,
		.selector = GUEST_KERNEL_CS,
		.type = 11,
		.present = 1,
		.s = 1,
		.l = 1,
		.g = 1,
	};
	sregs.tr = (struct kvm_segment){
		.base = GUEST_TSS, .limit = 103, .type = 11, .present = 1
	};
	sregs.gdt = (struct kvm_dtable){ GUEST_GDT, 0xfff };
	sregs.idt = (struct kvm_dtable){ GUEST_IDT, 0xfff };
	if (ioctl(machine->vcpu_fd, KVM_SET_SREGS, &sregs) ||
	    ioctl(machine->vcpu_fd, KVM_SET_REGS, &regs))
		return format_errno_message("KVM_SET_SREGS or KVM_SET_REGS");
	return nullptr;
}

int board_create_irqchip(struct machine *machine)
{
	return ioctl(machine->vm_fd, KVM_CREATE_IRQCHIP, 0);
}

const char *board_boot(struct machine *machine, const char *vendor,
		       __u32 signature)
{
	init_guest_memory(machine->memory);
	return attach_vcpu(machine, vendor, signature) ?:
							 enter_long_mode(machine);
}

int board_run(struct machine *machine)
{
	int err = hvpmu_vcpu_run(machine->vcpu);

	if (!err && machine->run->exit_reason == KVM_EXIT_IO &&
	    machine->run->io.port == GUEST_LOOP_PORT)
		return -EINTR;
	return err;
}
