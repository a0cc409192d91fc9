/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Fields of the current VMCS. That is a vCPU's own only from the end of
 * kvm_arch_vcpu_load() to its put, and while a nested guest runs it is that
 * guest's. With Hyper-V's enlightened VMCS there is none.
 *
 * VMX goes off under a running vCPU when the host reboots. Then a read gives 0
 * and a write does nothing.
 */
#ifndef HVPMU_X86_VMCS_H
#define HVPMU_X86_VMCS_H

#include <asm/asm.h>
#include <asm/vmx.h>

/* clang-format off */
static inline u64 hvpmu_vmread(unsigned long field)
{
	u64 value = 0;

	asm volatile("1: vmread %1, %0\n2:\n" _ASM_EXTABLE(1b, 2b)
		     : "+r"(value) : "r"(field) : "cc");
	return value;
}

static inline void hvpmu_vmwrite(unsigned long field, u64 value)
{
	asm volatile("1: vmwrite %1, %0\n2:\n" _ASM_EXTABLE(1b, 2b)
		     : : "r"(field), "r"(value) : "cc");
}
/* clang-format on */

#endif
