/* SPDX-License-Identifier: GPL-2.0 */
/* A guest for precise samples, with three pages of memory: the last is read-only. */
#ifndef TESTS_PEBS_GUEST_H
#define TESTS_PEBS_GUEST_H

#include "shared/sampler.h"
#include "shared/x86/pebs.h"

#define MEMORY_BASE 0xffff800000010000ULL
#define WRITABLE_BYTES 0x2000

static u64 memory[0x3000 / 8];
static u32 guest_plm = HVPMU_RING_USER;

static bool copy_guest_memory(struct hvpmu_pebs_guest *g, u64 address,
			      void *buffer, size_t size, bool write)
{
	u64 offset = address - MEMORY_BASE;

	if (offset > WRITABLE_BYTES || size > WRITABLE_BYTES - offset)
		return false;
	if (write)
		memcpy((u8 *)memory + offset, buffer, size);
	else
		memcpy(buffer, (u8 *)memory + offset, size);
	return true;
}

static void read_xmm(struct hvpmu_pebs_guest *g, u64 to[2 * PEBS_NR_REGISTERS])
{
	memset(to, 0x77, sizeof(u64[2 * PEBS_NR_REGISTERS]));
}

static void reload_kvm_counter(struct hvpmu_pebs_guest *g, unsigned int index,
			       u64 reset_value)
{
}

static struct hvpmu_pebs_guest guest = {
	0x202,	  0x401000,	     { [4] = 0x7000, [15] = 15 }, 99,
	read_xmm, copy_guest_memory, reload_kvm_counter
};

static u32 get_guest_plm(struct hvpmu_sampler *guest_sampler)
{
	return guest_plm;
}

static enum hvpmu_drop write_record(struct hvpmu_sampler *guest_sampler,
				    u64 deliverable_mask)
{
	return hvpmu_pebs_write(guest_sampler, deliverable_mask, &guest);
}

static const struct hvpmu_pebs_ops pebs_ops = { get_guest_plm, write_record };

#endif
