// SPDX-License-Identifier: GPL-2.0
/*
 * What an emulated PEBS record needs from KVM: the guest's registers, and its linear
 * memory. shared/x86/pebs-record.c makes the record.
 *
 * This runs in a hook, so it cannot take a page fault. If the host has no page behind
 * the DS area, as after a restore, the write fails, and the next HVPMU_GET_WORK
 * faults that page in. Writing each PEBS record from the VMM would be too slow.
 */
#include <linux/pagemap.h>
#include <linux/uaccess.h>
#include <asm/fpu/types.h>

#include "kvm/internals/guest-memory.h"
#include "kvm/vcpu.h"
#include "shared/paging.h"
#include "shared/x86/pebs.h"

struct stopped_guest {
	struct hvpmu_pebs_guest pebs;
	struct hvpmu_vcpu *v;
};

static struct hvpmu_vcpu *guest_to_vcpu(struct hvpmu_pebs_guest *guest)
{
	return container_of(guest, struct stopped_guest, pebs)->v;
}

static bool copy_physical_memory(struct hvpmu_vcpu *v, gpa_t gpa, void *buffer,
				 size_t size, bool write)
{
	void __user *hva = hvpmu_gpa_to_hva(v->vcpu->kvm, gpa, write);

	if (!hva)
		return false;
	if (!hvpmu_is_resident_ram(hva, write) ||
	    (write ? copy_to_user_nofault(hva, buffer, size) :
		     copy_from_user_nofault(buffer, hva, size))) {
		to_arch_vpmu(v)->fault_in_address = (unsigned long)hva;
		v->requests.exit_to_vmm = true;
		return false;
	}
	if (write)
		hvpmu_mark_page_dirty(v->vcpu, gpa_to_gfn(gpa));
	return true;
}

static bool read_entry(void *v, u64 gpa, u64 *entry)
{
	return copy_physical_memory(v, gpa, entry, sizeof(*entry), false);
}

/*
 * KVM's own walk may sleep, and retries without bound. This one sets no accessed or dirty
 * bit: the architecture requires the guest to have set them for its DS area.
 */
static bool copy_in_page(struct hvpmu_vcpu *v, u64 address, void *buffer,
			 size_t size, bool write)
{
	struct hvpmu_paging paging = hvpmu_guest_get_paging(v->vcpu);
	struct hvpmu_translation t = { (u32)address, .writable = true };

	if (v->vcpu->arch.cr0 & X86_CR0_PG)
		t = hvpmu_translate_address(
			&paging,
			paging.address_bits == 32 ? (u32)address : address,
			read_entry, v);
	return t.physical != HVPMU_NO_ADDRESS && t.writable &&
	       copy_physical_memory(v, t.physical, buffer, size, write);
}

static bool copy_linear_memory(struct hvpmu_pebs_guest *guest, u64 address,
			       void *buffer, size_t size, bool write)
{
	size_t chunk_size;

	for (; size;
	     size -= chunk_size, address += chunk_size, buffer += chunk_size) {
		chunk_size = min_t(size_t, size,
				   PAGE_SIZE - offset_in_page(address));
		if (!copy_in_page(guest_to_vcpu(guest), address, buffer,
				  chunk_size, write))
			return false;
	}
	return true;
}

/* fault_in_safe_writeable() changes no byte, so it cannot race with another vCPU. */
void hvpmu_pebs_fault_in_page(struct hvpmu_vcpu *v)
{
	if (to_arch_vpmu(v)->fault_in_address)
		fault_in_safe_writeable(
			(void __user *)to_arch_vpmu(v)->fault_in_address, 1);
	to_arch_vpmu(v)->fault_in_address = 0;
}

/* In KVM_RUN the processor has the guest's registers, unless the kernel has saved them. */
static void read_xmm(struct hvpmu_pebs_guest *guest,
		     u64 to[2 * PEBS_NR_REGISTERS])
{
	const union fpregs_state *saved_fpregs =
		&guest_to_vcpu(guest)->vcpu->arch.guest_fpu.fpstate->regs;

	if (!test_thread_flag(TIF_NEED_FPU_LOAD))
		/* clang-format off */
		asm volatile(".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
			     "movdqu %%xmm\\n, 16 * \\n(%0)\n"
			     ".endr" : : "r"(to) : "memory");
	/* clang-format on */
	else if (!boot_cpu_has(X86_FEATURE_XSAVE) ||
		 (saved_fpregs->xsave.header.xfeatures & XFEATURE_MASK_SSE))
		memcpy(to, saved_fpregs->fxsave.xmm_space,
		       sizeof(saved_fpregs->fxsave.xmm_space));
}

static void reload_counter(struct hvpmu_pebs_guest *guest, unsigned int index,
			   u64 reset_value)
{
	hvpmu_kvm_counter_reload(guest_to_vcpu(guest), index, reset_value);
}

static u64 get_guest_tsc(const struct kvm_vcpu *vcpu)
{
	return mul_u64_u64_shr(rdtsc(), vcpu->arch.l1_tsc_scaling_ratio,
			       hvpmu_get_vendor_ops()->tsc_fraction_bits) +
	       vcpu->arch.l1_tsc_offset;
}

static enum hvpmu_drop write_record(struct hvpmu_sampler *s,
				    u64 deliverable_mask)
{
	struct hvpmu_vcpu *v = sampler_to_vcpu(s);
	struct kvm_vcpu *vcpu = v->vcpu;
	struct stopped_guest guest = { { .read_xmm = read_xmm,
					 .copy = copy_linear_memory,
					 .reload = reload_counter },
				       v };
	enum hvpmu_drop drop;
	int srcu;

	hvpmu_guest_cache_registers(vcpu);
	memcpy(guest.pebs.gpr, vcpu->arch.regs, sizeof(guest.pebs.gpr));
	guest.pebs.rip = kvm_cached_rip(vcpu);
	guest.pebs.rflags = hvpmu_guest_get_rflags(vcpu);
	guest.pebs.tsc = get_guest_tsc(vcpu);

	srcu = srcu_read_lock(&vcpu->kvm->srcu);
	drop = hvpmu_pebs_write(s, deliverable_mask, &guest.pebs);
	srcu_read_unlock(&vcpu->kvm->srcu, srcu);
	return drop;
}

/* A nested guest has other page tables. Outside KVM_RUN the XMM registers are the VMM's. */
static u32 get_plm(struct hvpmu_sampler *s)
{
	struct kvm_vcpu *vcpu = sampler_to_vcpu(s)->vcpu;

	if (hvpmu_guest_is_nested(vcpu) || hvpmu_guest_is_in_smm(vcpu) ||
	    !vcpu->arch.guest_fpu.fpstate->in_use)
		return 0;
	return hvpmu_guest_get_plm(vcpu);
}

const struct hvpmu_pebs_ops hvpmu_kvm_pebs_ops = {
	.get_plm = get_plm,
	.write_record = write_record,
};
