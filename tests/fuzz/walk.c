// SPDX-License-Identifier: GPL-2.0
/* For any page tables, only the guest's RAM is read. */
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"
#include "vmm/software/stopped-guest.h"

#define NR_PAGES 8

static struct hvpmu_memory memory;
static u64 *ram;

static struct hvpmu_page find_page(const struct hvpmu_guest *guest, u64 address)
{
	struct hvpmu_page page = hvpmu_walk(guest, &memory, address);

	assert(!page.bytes ||
	       (u64)(page.bytes - (u8 *)ram) <= (NR_PAGES - 1) * HVPMU_PAGE);
	return page;
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct input in = { data, size };
	struct hvpmu_guest guest = { .find_page = find_page };
	u8 bytes[2 * HVPMU_PAGE];
	bool is_writable = false;
	u64 address, length;

	if (!ram) {
		ram = aligned_alloc(HVPMU_PAGE, NR_PAGES * HVPMU_PAGE);
		hvpmu_memory_init(&memory);
		hvpmu_memory_set(&memory,
				 &(struct kvm_userspace_memory_region){
					 .guest_phys_addr = HVPMU_PAGE,
					 .memory_size = NR_PAGES * HVPMU_PAGE,
					 .userspace_addr = (uintptr_t)ram });
	}
	memset(ram, 0, NR_PAGES * HVPMU_PAGE);
	guest.cr3 = consume_integer(&in, 8);
	guest.cpl = consume_integer(&in, 1) % 4;
	guest.levels = 4 + consume_integer(&in, 1) % 2;
	address = consume_integer(&in, 8);
	length = consume_integer(&in, 2) % sizeof(bytes);
	while (in.size) {
		u64 index = consume_integer(&in, 2) % (NR_PAGES * 512);

		ram[index] = consume_integer(&in, 8);
	}
	urcu_bp_read_lock();
	assert(hvpmu_guest_read(&guest, address, bytes, length, &is_writable) <=
	       length);
	urcu_bp_read_unlock();
	return 0;
}
