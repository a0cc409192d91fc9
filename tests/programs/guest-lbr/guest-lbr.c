// SPDX-License-Identifier: GPL-2.0
/*
 * Makes VM entry load LBR_CTL from the VMCS, and VM exit clear it, which stock KVM
 * never does. For the lab only: a reserved bit makes every entry fail.
 */
#include <asm/vmx.h>
#include <linux/kprobes.h>
#include <linux/module.h>

#define VMCS_GUEST_LBR_CTL 0x2816
#define VMCS_ENTRY_LOAD_LBR_CTL BIT(21)
#define VMCS_EXIT_CLEAR_LBR_CTL BIT(26)

static unsigned long control;
module_param(control, ulong, 0);

static void vmcs_set_bits(unsigned long field, unsigned long bits)
{
	unsigned long value;

	asm volatile("vmread %1, %0" : "=r"(value) : "r"(field) : "cc");
	asm volatile("vmwrite %1, %0" : : "r"(field), "r"(value | bits) : "cc");
}

static int set_lbr_controls(struct kprobe *probe, struct pt_regs *regs)
{
	vmcs_set_bits(VMCS_GUEST_LBR_CTL, control);
	vmcs_set_bits(VM_ENTRY_CONTROLS, VMCS_ENTRY_LOAD_LBR_CTL);
	vmcs_set_bits(VM_EXIT_CONTROLS, VMCS_EXIT_CLEAR_LBR_CTL);
	return 0;
}

static struct kprobe probe = {
	.symbol_name = "vmx_vcpu_run",
	.pre_handler = set_lbr_controls,
};

static int __init guest_lbr_init(void)
{
	return register_kprobe(&probe);
}

static void __exit guest_lbr_exit(void)
{
	unregister_kprobe(&probe);
}

module_init(guest_lbr_init);
module_exit(guest_lbr_exit);
MODULE_DESCRIPTION("A test of hvpmu");
MODULE_LICENSE("GPL");
