/* SPDX-License-Identifier: GPL-2.0 */
/* A complete one-vCPU VMM on libhvpmu's public API, and the example for other VMMs. */
#ifndef HVPMU_SELFTEST_MACHINE_H
#define HVPMU_SELFTEST_MACHINE_H

#include "vmm/hvpmu.h"

#define MACHINE_MEMORY 0x200000

#ifdef __aarch64__
#define BOARD_VM_TYPE KVM_VM_TYPE_ARM_IPA_SIZE(32)
#define BOARD_EXIT_REASON KVM_EXIT_MMIO
#else
#define BOARD_VM_TYPE 0
#define BOARD_EXIT_REASON KVM_EXIT_IO
#endif

struct machine {
	int kvm_fd, vm_fd, vcpu_fd;
	char *memory;
	struct kvm_run *run;
	struct hvpmu_vm *vm;
	struct hvpmu_vcpu *vcpu;
};

/* These two return an error text, or NULL. Call machine_destroy() either way. */

/* Create a VM with the built-in guest. @vendor and @signature are x86's CPUID. */
[[nodiscard]] const char *machine_create(struct machine *machine,
					 const struct hvpmu_config *config,
					 const char *vendor, __u32 signature);
/* Run until the guest has handled one PMI. */
[[nodiscard]] const char *machine_run(struct machine *machine);

void machine_destroy(struct machine *machine);

/* Returns "@operation: strerror(errno)", in a static buffer. */
const char *format_errno_message(const char *operation);

/*
 * Each architecture's board.c implements the following. board_create_irqchip() is
 * called before the vCPU exists, and returns 0, or -1 with errno set.
 */
int board_create_irqchip(struct machine *machine);
/* Load the guest, attach the vCPU and set its registers. */
const char *board_boot(struct machine *machine, const char *vendor,
		       __u32 signature);
/* Call hvpmu_vcpu_run(), and handle the architecture's own exits. */
int board_run(struct machine *machine);

#endif
