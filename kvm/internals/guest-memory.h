/* SPDX-License-Identifier: GPL-2.0 */
/* A guest's RAM, by guest-physical address. */
#ifndef HVPMU_GUEST_MEMORY_H
#define HVPMU_GUEST_MEMORY_H

#include <linux/kvm_host.h>

/* With kvm->srcu held: the VMM's address for @gpa, or NULL if no such slot is there. */
void __user *hvpmu_gpa_to_hva(struct kvm *kvm, gpa_t gpa, bool write);

/*
 * In a hook, before each access to such an address: whether the host has a page of RAM
 * there. A slot can also map a device's registers, such as a passed-through BAR.
 */
bool hvpmu_is_resident_ram(void __user *hva, bool write);

/* In a hook: read an aligned word. It fails if the host has no page of RAM behind it. */
bool hvpmu_read_guest_nofault(struct kvm *kvm, gpa_t gpa, u64 *word);

/* From any process, within one page. It sleeps. Errors are those of HVPMU_READ_GUEST. */
int hvpmu_read_guest(struct kvm *kvm, gpa_t gpa, void __user *buffer,
		     size_t size);

#endif
