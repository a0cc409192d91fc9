// SPDX-License-Identifier: GPL-2.0
/*
 * HVPMU_GET_ACTIVITY: a number that changes whenever another vCPU of the VM has been
 * loaded, or this one has taken an interrupt. While it stays the same, the software
 * recorder knows that only the code that it follows has written guest memory.
 *
 * KVM counts the interrupts that it injects. With APICv the processor delivers them, and
 * KVM never hears of it. But an interrupt that the guest has taken is either
 * still in service, or it has been acknowledged; and then the processor has
 * written a zero to the EOI register in the virtual-APIC page (SDM volume 3,
 * "APIC-Write Emulation" and "Virtualizing MSR-Based APIC Accesses"). Nothing
 * reads that register, so a mark is left there and looked for again.
 *
 * AVIC has no such rule. There the count is unknown.
 */
#include <asm/apicdef.h>

#include "kvm/fault-injection.h"
#include "kvm/internals/x86/vmcs.h"
#include "kvm/vcpus.h"

#define EOI_SENTINEL 1
/*
 * A guest may acknowledge in another way, as through Hyper-V's MSRs, so it must
 * be seen to erase the mark. After a reset the mark is missing once anyway.
 */
#define MIN_EOI_COUNT 2
/* In the posted-interrupt descriptor. */
#define OUTSTANDING_NOTIFICATION 256

static bool apicv_is_active(const struct kvm_vcpu *vcpu)
{
	return !READ_ONCE(vcpu->kvm->arch.apicv_inhibit_reasons);
}

static void *read_vmcs_address(unsigned long field)
{
	u64 gpa = hvpmu_vmread(field);

	return gpa ? phys_to_virt(gpa) : NULL;
}

/* The page and the descriptor are KVM's own memory, and last as long as the vCPU. */
void hvpmu_activity_prepare(struct hvpmu_vcpu *v)
{
	if (v->arch.apic_page || !boot_cpu_has(X86_FEATURE_VMX) ||
	    !apicv_is_active(v->vcpu) || hvpmu_guest_is_nested(v->vcpu))
		return;
	v->arch.posted_interrupts = read_vmcs_address(POSTED_INTR_DESC_ADDR);
	if (v->arch.posted_interrupts)
		v->arch.apic_page = read_vmcs_address(VIRTUAL_APIC_PAGE_ADDR);
}

/* In the ISR or the IRR, whose words lie 16 bytes apart. */
static bool has_any_vector(const void *page, unsigned int base_offset)
{
	unsigned int i;

	for (i = 0; i < APIC_ISR_NR; i++)
		if (READ_ONCE(*(const u32 *)(page + base_offset + 16 * i)))
			return true;
	return false;
}

/* A number that rises whenever the guest has taken one, or 0 if that is unknown. */
static u64 count_interrupts(struct hvpmu_vcpu *v)
{
	const struct kvm_vcpu_stat *stat = &v->vcpu->stat;
	struct hvpmu_arch_vcpu *arch = &v->arch;
	void *page = arch->apic_page;

	if (page &&
	    xchg((u32 *)(page + APIC_EOI), EOI_SENTINEL) != EOI_SENTINEL)
		arch->eoi_count++;
	if (apicv_is_active(v->vcpu) &&
	    (arch->eoi_count < MIN_EOI_COUNT || has_any_vector(page, APIC_ISR)))
		return 0;
	return 1 + stat->irq_injections + stat->nmi_injections +
	       arch->eoi_count;
}

/* Only a hint. The local APIC's timer signals with KVM_REQ_UNBLOCK. */
static bool interrupt_is_pending(struct hvpmu_vcpu *v)
{
	const struct hvpmu_arch_vcpu *arch = &v->arch;

	return kvm_test_request(KVM_REQ_EVENT, v->vcpu) ||
	       kvm_test_request(KVM_REQ_UNBLOCK, v->vcpu) ||
	       (arch->apic_page &&
		(test_bit(OUTSTANDING_NOTIFICATION, arch->posted_interrupts) ||
		 has_any_vector(arch->apic_page, APIC_IRR)));
}

/* KVM has a full barrier between a vCPU's load and its guest's first store. */
u64 hvpmu_activity_read(struct hvpmu_vcpu *v)
{
	u64 load_count, activity_count = count_interrupts(v);
	const struct hvpmu_vcpu *other_vcpu;
	struct kvm_vcpu *vcpu;
	unsigned long i;

	rcu_read_lock();
	xa_for_each(&v->vcpu->kvm->vcpu_array, i, vcpu) {
		if (!activity_count)
			break;
		if (vcpu == v->vcpu || hvpmu_has_fault(IGNORE_OTHER_VCPUS))
			continue;
		/* One that is loaded now, or is not attached, makes it unknown. */
		other_vcpu = hvpmu_find_vcpu(vcpu);
		load_count =
			other_vcpu ?
				smp_load_acquire(&other_vcpu->arch.load_count) :
				1;
		activity_count = load_count & 1 ? 0 :
						  activity_count + load_count;
	}
	rcu_read_unlock();
	return 2 * activity_count +
	       (interrupt_is_pending(v) ? HVPMU_ACTIVITY_PENDING : 0);
}
