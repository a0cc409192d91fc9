// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

#include "vmm/memory-slots.h"

/* The upper half of a slot's number is its address space, such as SMM's. */
constexpr unsigned int ADDRESS_SPACE_SHIFT = 16;

struct hvpmu_slots {
	/* A direct-mapped cache of the pages that have passed is_ram(). */
	const u8 *ram_page[4096];
	unsigned int nr;
	struct kvm_userspace_memory_region slot[];
};

void hvpmu_memory_init(struct hvpmu_memory *memory)
{
	*memory = (struct hvpmu_memory){ .lock = PTHREAD_MUTEX_INITIALIZER };
}

void hvpmu_memory_destroy(struct hvpmu_memory *memory)
{
	free(memory->slots);
}

/*
 * Any page of a slot can map a device's registers, where a read has side effects or
 * raises SIGBUS. process_vm_readv() refuses such a mapping, which tells it from RAM.
 */
static bool is_ram(struct hvpmu_slots *slots, const u8 *page)
{
	const u8 **cached_page = &slots->ram_page[(uintptr_t)page / HVPMU_PAGE %
						  ARRAY_SIZE(slots->ram_page)];
	char byte;
	struct iovec to = { &byte, 1 };
	struct iovec from = { (void *)page, 1 };

	if (CMM_LOAD_SHARED(*cached_page) == page)
		return page;
	if (process_vm_readv(getpid(), &to, 1, &from, 1, 0) != 1)
		return false;
	CMM_STORE_SHARED(*cached_page, page);
	return true;
}

static struct hvpmu_slots *copy_with_region(
	const struct hvpmu_slots *old_slots,
	const struct kvm_userspace_memory_region *region)
{
	unsigned int i, nr = old_slots ? old_slots->nr : 0;
	struct hvpmu_slots *new_slots =
		calloc(1, sizeof(*new_slots) + (nr + 1) * sizeof(*region));

	if (!new_slots)
		return nullptr;
	for (i = 0; i < nr; i++)
		if (old_slots->slot[i].slot != region->slot)
			new_slots->slot[new_slots->nr++] = old_slots->slot[i];
	if (region->memory_size)
		new_slots->slot[new_slots->nr++] = *region;
	return new_slots;
}

/* When a new table cannot be allocated: disable this slot in the old table. */
static void disable_slot(struct hvpmu_slots *slots, u32 number)
{
	unsigned int i;

	for (i = 0; slots && i < slots->nr; i++)
		if (slots->slot[i].slot == number)
			CMM_STORE_SHARED(slots->slot[i].memory_size, 0);
}

int hvpmu_memory_set(struct hvpmu_memory *memory,
		     const struct kvm_userspace_memory_region *region)
{
	struct hvpmu_slots *old_slots, *new_slots;

	if (region->slot >> ADDRESS_SPACE_SHIFT)
		return 0;
	pthread_mutex_lock(&memory->lock);
	old_slots = memory->slots;
	new_slots = copy_with_region(old_slots, region);
	if (new_slots)
		rcu_assign_pointer(memory->slots, new_slots);
	else
		disable_slot(old_slots, region->slot);
	pthread_mutex_unlock(&memory->lock);

	urcu_bp_synchronize_rcu();
	if (!new_slots)
		return -ENOMEM;
	free(old_slots);
	return 0;
}

const u8 *hvpmu_memory_get_page(const struct hvpmu_memory *memory, u64 address)
{
	struct hvpmu_slots *slots = rcu_dereference(memory->slots);
	unsigned int i;

	for (i = 0; slots && i < slots->nr; i++) {
		const struct kvm_userspace_memory_region *slot =
			&slots->slot[i];
		u64 offset = (address & -HVPMU_PAGE) - slot->guest_phys_addr;
		const u8 *page = (const u8 *)(slot->userspace_addr + offset);

		if (offset < CMM_LOAD_SHARED(slot->memory_size))
			return is_ram(slots, page) ? page : nullptr;
	}
	return nullptr;
}
