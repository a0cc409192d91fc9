/* SPDX-License-Identifier: GPL-2.0 */
/* What the kernel's headers do not say of the VMCB, or name differently by version. */
#ifndef HVPMU_X86_VMCB_H
#define HVPMU_X86_VMCB_H

#include <linux/kvm_host.h>
#include <asm/svm.h>

#define VMCB_CLEAN_INTERCEPTS BIT(0)
#define VMCB_CLEAN_LBR BIT(10)

/* Offsets from the VMCB's start. The save area begins at 0x400. */
#define VMCB_MISC_CONTROL 0x90
#define VMCB_MISC_CONTROL_SEV BIT_ULL(1)
#define VMCB_EXTENSIONS 0xb8
#define VMCB_EXTENSIONS_V_LBR BIT_ULL(0)
#define VMCB_LBR_CONTROL (0x400 + 0x298)
#define VMCB_LBR_STACK (0x400 + 0x670)
#define VMCB_LBR_DEPTH 16
#define VMCB_LBR_SELECT (0x400 + 0x770)

static inline u64 *hvpmu_vmcb_get_field(struct vmcb *vmcb, unsigned int offset)
{
	return (void *)vmcb + offset;
}

#endif
