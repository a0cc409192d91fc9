// SPDX-License-Identifier: GPL-2.0
/* See guest-memory.h. KVM's own accessors are not exported to other modules. */
#include <linux/highmem.h>
#include <linux/sched/mm.h>
#include <linux/uaccess.h>

#include "kvm/internals/guest-memory.h"

void __user *hvpmu_gpa_to_hva(struct kvm *kvm, gpa_t gpa, bool write)
{
	u32 unsupported_flags = KVM_MEMSLOT_INVALID |
				(write ? KVM_MEM_READONLY : 0);
	gfn_t gfn = gpa_to_gfn(gpa);
	const struct kvm_memory_slot *slot =
		__gfn_to_memslot(kvm_memslots(kvm), gfn);

	if (!slot || slot->id >= KVM_USER_MEM_SLOTS ||
	    (slot->flags & unsupported_flags))
		return NULL;
	return (void __user *)__gfn_to_hva_memslot(slot, gfn) +
	       offset_in_page(gpa);
}

/* get_user_pages() refuses VM_IO and VM_PFNMAP, and its fast form takes no lock. */
bool hvpmu_is_resident_ram(void __user *hva, bool write)
{
	struct page *page;

	if (!get_user_page_fast_only((unsigned long)hva & PAGE_MASK,
				     write ? FOLL_WRITE : 0, &page))
		return false;
	put_page(page);
	return true;
}

bool hvpmu_read_guest_nofault(struct kvm *kvm, gpa_t gpa, u64 *word)
{
	int srcu = srcu_read_lock(&kvm->srcu);
	void __user *hva = hvpmu_gpa_to_hva(kvm, gpa, false);
	bool is_copied = hva && hvpmu_is_resident_ram(hva, false) &&
			 !copy_from_user_nofault(word, hva, sizeof(*word));

	srcu_read_unlock(&kvm->srcu, srcu);
	return is_copied;
}

/* It takes no fault, which a VMM could make last for ever. */
static struct page *get_guest_page(struct kvm *kvm, gpa_t gpa)
{
	int srcu = srcu_read_lock(&kvm->srcu);
	void __user *hva = hvpmu_gpa_to_hva(kvm, gpa, false);
	struct page *page;
	long nr = 0;

	if (hva && !mmap_read_lock_killable(kvm->mm)) {
		nr = get_user_pages_remote(kvm->mm, (unsigned long)hva, 1,
					   FOLL_NOFAULT, &page, NULL);
		mmap_read_unlock(kvm->mm);
	}
	srcu_read_unlock(&kvm->srcu, srcu);
	return nr == 1 ? page : NULL;
}

int hvpmu_read_guest(struct kvm *kvm, gpa_t gpa, void __user *buffer,
		     size_t size)
{
	struct page *page;
	void *bytes;
	int err;

	if (!mmget_not_zero(kvm->mm))
		return -ESRCH;
	page = get_guest_page(kvm, gpa);
	mmput(kvm->mm);
	if (!page)
		return -ENXIO;
	bytes = kmap_local_page(page);
	err = copy_to_user(buffer, bytes + offset_in_page(gpa), size) ?
		      -EFAULT :
		      0;
	kunmap_local(bytes);
	put_page(page);
	return err;
}
