// SPDX-License-Identifier: GPL-2.0
/* The built-in machine on arm64: no GIC, and the PMU wired to the vCPU's IRQ. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>

#include "tools/hvpmu/selftest/arm64/guest.h"
#include "tools/hvpmu/selftest/machine.h"

static_assert(GUEST_DOORBELL >= MACHINE_MEMORY,
	      "GUEST_DOORBELL must be outside RAM");

int board_create_irqchip(struct machine *machine)
{
	return 0;
}

const char *board_boot(struct machine *machine, const char *vendor,
		       __u32 signature)
{
	struct kvm_device_attr pmu = { .group = KVM_ARM_VCPU_PMU_V3_CTRL,
				       .attr = KVM_ARM_VCPU_PMU_V3_INIT };
	uint64_t entry = GUEST_CODE;
	struct kvm_one_reg pc = { KVM_REG_ARM64 | KVM_REG_SIZE_U64 |
					  KVM_REG_ARM_CORE |
					  KVM_REG_ARM_CORE_REG(regs.pc),
				  (uintptr_t)&entry };
	struct kvm_vcpu_init init;

	memcpy(machine->memory + GUEST_CODE, guest_code,
	       guest_end - guest_code);
	if (ioctl(machine->vm_fd, KVM_ARM_PREFERRED_TARGET, &init))
		return format_errno_message("KVM_ARM_PREFERRED_TARGET");
	init.features[0] = 1 << KVM_ARM_VCPU_PMU_V3;
	if (ioctl(machine->vcpu_fd, KVM_ARM_VCPU_INIT, &init) ||
	    ioctl(machine->vcpu_fd, KVM_SET_DEVICE_ATTR, &pmu) ||
	    ioctl(machine->vcpu_fd, KVM_SET_ONE_REG, &pc))
		return format_errno_message("initialising a vCPU with PMUv3");
	return hvpmu_vcpu_attach(&machine->vcpu, machine->vm, machine->vcpu_fd,
				 nullptr) ?
		       hvpmu_error() :
		       nullptr;
}

/* KVM_RUN returns whenever the PMU's interrupt level changes. */
int board_run(struct machine *machine)
{
	int result = hvpmu_vcpu_run(machine->vcpu);
	struct kvm_irq_level irq_level = {
		.irq = KVM_ARM_IRQ_CPU_IRQ,
		.level = !!(machine->run->s.regs.device_irq_level &
			    KVM_ARM_DEV_PMU)
	};

	ioctl(machine->vm_fd, KVM_IRQ_LINE, &irq_level);
	return result;
}
