// SPDX-License-Identifier: GPL-2.0
/*
 * HVPMU_PROTECT_CODE: detects a guest's writes to the code that a software trace follows.
 *
 * The pages are write-protected in KVM's MMU, and nothing else is recorded. At a write,
 * KVM maps the page writable again, as after any other fault. So a page has not been
 * written while it stays protected, and hvpmu keeps no state in the MMU.
 *
 * Write access may also have been removed again since the write, by this file for another
 * vCPU or by KVM. Each removal needs a TLB flush or an invalidation, which KVM counts, except
 * for Hyper-V's ranged flushes. So the sum of those counts is a generation number for all
 * protected pages of the VM.
 */
#include "kvm/vcpu.h"

/* KVM initialises this list only for a VM that has the TDP MMU. */
static bool has_tdp_mmu(const struct kvm *kvm)
{
	return kvm->arch.tdp_mmu_roots.next;
}

static u64 get_generation(struct kvm *kvm)
{
	u64 counter_sum = 1 + kvm->stat.generic.remote_tlb_flush_requests +
			  kvm->mmu_invalidate_seq +
			  kvm_memslots(kvm)->generation;

	return counter_sum << 1 | (kvm->arch.mmu_valid_gen & 1);
}

/*
 * Without the split, a write to any page of the huge page would change the generation.
 * KVM maps a huge page again at the next fault in its range. This can drop mmu_lock.
 */
static void split_huge_pages(struct kvm *kvm,
			     const struct hvpmu_code_pages *pages)
{
	unsigned int i;

	for (i = 0; i < pages->nr && has_tdp_mmu(kvm); i++) {
		gfn_t gfn = gpa_to_gfn(pages->gpa[i]);
		struct kvm_memory_slot *slot =
			__gfn_to_memslot(kvm_memslots(kvm), gfn);

		if (slot)
			hvpmu_kvm_split_huge_page(kvm, slot, gfn);
	}
}

static void write_protect_pages(struct kvm *kvm,
				const struct hvpmu_code_pages *pages)
{
	bool needs_flush = false;
	unsigned int i;

	for (i = 0; i < pages->nr; i++) {
		gfn_t gfn = gpa_to_gfn(pages->gpa[i]);
		struct kvm_memory_slot *slot =
			__gfn_to_memslot(kvm_memslots(kvm), gfn);

		if (slot)
			needs_flush |=
				hvpmu_kvm_write_protect_gfn(kvm, slot, gfn);
	}
	if (needs_flush)
		hvpmu_kvm_flush_remote_tlbs(kvm);
}

u64 hvpmu_protect_code(struct kvm *kvm, const struct hvpmu_code_pages *pages)
{
	int srcu_index = srcu_read_lock(&kvm->srcu);
	u64 generation;

	write_lock(&kvm->mmu_lock);
	split_huge_pages(kvm, pages);
	write_protect_pages(kvm, pages);
	generation = get_generation(kvm);
	write_unlock(&kvm->mmu_lock);
	srcu_read_unlock(&kvm->srcu, srcu_index);
	return generation;
}
