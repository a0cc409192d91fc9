// SPDX-License-Identifier: GPL-2.0
/* Stopping an arm64 guest for a sample by the host, and finding where it is. */
#include <asm/kvm_emulate.h>
#include <asm/kvm_hyp.h>

#include "kvm/vcpu.h"

/* The hook runs before every entry, but interrupts are on for a moment after it. */
bool hvpmu_arch_request_hook(struct kvm_vcpu *vcpu)
{
	return false;
}

static struct hvpmu_paging make_paging(u64 ttbr, u8 page_bits, u8 size)
{
	return (struct hvpmu_paging){
		.root = ttbr & GENMASK_ULL(47, 3),
		.format = HVPMU_PAGING_ARM64,
		.page_bits = page_bits,
		.address_bits = 64 - size,
	};
}

/* Under VHE a loaded vCPU's EL1 registers are in the processor. */
enum hvpmu_drop hvpmu_arch_get_guest_position(
	struct kvm_vcpu *vcpu, struct hvpmu_guest_position *position)
{
	/* By TCR_EL1's TG0 and TG1, which are encoded differently. */
	static const u8 user_bits[] = { 12, 16, 14, 0 },
			kernel_bits[] = { 0, 14, 12, 16 };
	u64 tcr = read_sysreg_el1(SYS_TCR);

	if (vcpu_mode_is_32bit(vcpu) ||
	    !(read_sysreg_el1(SYS_SCTLR) & SCTLR_ELx_M))
		return HVPMU_DROP_MODE;
	position->address = *vcpu_pc(vcpu);
	position->plm = vcpu_mode_priv(vcpu) ? HVPMU_RING_KERNEL :
					       HVPMU_RING_USER;
	position->user = make_paging(read_sysreg_el1(SYS_TTBR0),
				     user_bits[tcr >> 14 & 3], tcr & 0x3f);
	position->kernel = make_paging(read_sysreg_el1(SYS_TTBR1),
				       kernel_bits[tcr >> 30 & 3],
				       tcr >> 16 & 0x3f);
	return HVPMU_DROP_NONE;
}
