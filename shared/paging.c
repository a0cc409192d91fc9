// SPDX-License-Identifier: GPL-2.0
/* See paging.h. Every format is a radix tree whose tables fill a page. */
#include "shared/paging.h"

#define ENTRY_PRESENT BIT_ULL(0)

#define X86_PTE_RW BIT_ULL(1)
#define X86_PTE_USER BIT_ULL(2)
#define X86_PTE_PSE BIT_ULL(7)
#define X86_PTE_NX BIT_ULL(63)
#define X86_PTE_ADDRESS_MASK GENMASK_ULL(51, 12)
/* PAE's top level, whose entries have no permissions. */
#define PAE_TOP_BITS 30

#define ARM_PTE_TABLE_BIT \
	BIT_ULL(1) /* at the last level, a valid page has this too */
#define ARM_PTE_RDONLY BIT_ULL(7)
#define ARM_PTE_PXN BIT_ULL(53)
#define ARM_PTE_UXN BIT_ULL(54)
#define ARM_PTE_ADDRESS_MASK GENMASK_ULL(47, 12)

/* Of a page, in any format. */
#define MAX_PAGE_SIZE_SHIFT 42

bool hvpmu_paging_is_valid(const struct hvpmu_paging *p)
{
	switch (p->format) {
	case HVPMU_PAGING_X86:
		return p->page_bits == 12 &&
		       (p->address_bits == 32 || p->address_bits == 48 ||
			p->address_bits == 57);
	case HVPMU_PAGING_X86_32:
		return p->page_bits == 12 && p->address_bits == 32;
	case HVPMU_PAGING_ARM64:
		return (p->page_bits == 12 || p->page_bits == 14 ||
			p->page_bits == 16) &&
		       p->address_bits > p->page_bits && p->address_bits <= 52;
	}
	return false;
}

/* x86-64 has both halves of the address space in one tree, and arm64 a tree for each. */
static unsigned int get_sign_bit(const struct hvpmu_paging *p)
{
	return p->address_bits -
	       (p->format != HVPMU_PAGING_ARM64 && p->address_bits > 32);
}

static bool read_entry(const struct hvpmu_paging *p, u64 table, u64 index,
		       hvpmu_read_entry *read, void *opaque, u64 *entry)
{
	if (p->format != HVPMU_PAGING_X86_32)
		return read(opaque, table + 8 * index, entry);
	if (!read(opaque, table + 8 * (index / 2), entry))
		return false;
	*entry = (u32)(*entry >> 32 * (index % 2));
	return true;
}

/* These two note what @entry forbids, and return whether it maps a large page. */
static bool decode_x86_pte(const struct hvpmu_paging *p, u64 entry,
			   struct hvpmu_translation *t)
{
	if (p->address_bits == 32 && t->page_shift == PAE_TOP_BITS)
		return false;
	t->writable &= !!(entry & X86_PTE_RW);
	t->executable &= !(entry & X86_PTE_NX);
	t->supervisor |= !(entry & X86_PTE_USER);
	return entry & X86_PTE_PSE;
}

static bool decode_arm64_pte(u64 entry, u64 address,
			     struct hvpmu_translation *t)
{
	t->writable = !(entry & ARM_PTE_RDONLY);
	t->executable = !(entry & (address >> 63 ? ARM_PTE_PXN : ARM_PTE_UXN));
	return !(entry & ARM_PTE_TABLE_BIT);
}

struct hvpmu_translation hvpmu_translate_address(const struct hvpmu_paging *p,
						 u64 address,
						 hvpmu_read_entry *read,
						 void *opaque)
{
	struct hvpmu_translation t = { HVPMU_NO_ADDRESS, 63, true, true };
	unsigned int index_bits = p->page_bits -
				  (p->format == HVPMU_PAGING_X86_32 ? 2 : 3);
	bool is_x86 = p->format != HVPMU_PAGING_ARM64, is_last_level,
	     is_large_page;
	u64 table = p->root & ~7ULL, entry, offset_mask;
	unsigned int address_width = p->address_bits;

	if (!hvpmu_paging_is_valid(p))
		return t;
	t.page_shift = get_sign_bit(p);
	if ((u64)sign_extend64(address, t.page_shift) != address)
		return t;
	do {
		t.page_shift = address_width - 1 -
			       (address_width - 1 - p->page_bits) % index_bits;
		if (!read_entry(p, table,
				(address & (BIT_ULL(address_width) - 1)) >>
					t.page_shift,
				read, opaque, &entry) ||
		    !(entry & ENTRY_PRESENT))
			return t;
		is_last_level = t.page_shift == p->page_bits;
		is_large_page = is_x86 ? decode_x86_pte(p, entry, &t) :
					 decode_arm64_pte(entry, address, &t);
		table = entry &
			(is_x86 ? X86_PTE_ADDRESS_MASK : ARM_PTE_ADDRESS_MASK) &
			-BIT_ULL(p->page_bits);
		address_width = t.page_shift;
	} while (!is_last_level && !is_large_page);

	offset_mask = BIT_ULL(t.page_shift) - 1;
	if (t.page_shift <= MAX_PAGE_SIZE_SHIFT &&
	    (is_x86 || !is_last_level || !is_large_page))
		t.physical = (table & ~offset_mask) | (address & offset_mask);
	return t;
}
