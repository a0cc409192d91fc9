/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A copy of the VM's memory slots, which tells where guest physical memory lies
 * in this process. vCPU threads read it under RCU while the VMM changes it. It
 * uses liburcu's "bulletproof" flavour, because the threads are the VMM's and
 * the library cannot register them.
 */
#ifndef HVPMU_MEMORY_SLOTS_H
#define HVPMU_MEMORY_SLOTS_H

#include <linux/kvm.h>
#include <pthread.h>
#include <urcu/urcu-bp.h>

#include "shared/base.h"

#define HVPMU_PAGE 4096ULL

struct hvpmu_memory {
	pthread_mutex_t lock; /* serialises writers */
	struct hvpmu_slots *slots; /* or NULL */
};

void hvpmu_memory_init(struct hvpmu_memory *memory);
void hvpmu_memory_destroy(struct hvpmu_memory *memory);

/*
 * Add, change or remove a slot, and wait until no reader uses the old one.
 * After ENOMEM that slot is empty, and the others are unchanged.
 */
int hvpmu_memory_set(struct hvpmu_memory *memory,
		     const struct kvm_userspace_memory_region *region);

/*
 * The page of RAM that holds @address, or NULL. Valid until the caller drops
 * the RCU read lock.
 */
const u8 *hvpmu_memory_get_page(const struct hvpmu_memory *memory, u64 address);

#endif
