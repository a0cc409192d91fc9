// SPDX-License-Identifier: GPL-2.0
/* Reading a guest's linear memory. */
#include "shared/paging.h"
#include "vmm/software/stopped-guest.h"

#define CR3_ADDRESS GENMASK_ULL(51, 12)
#define PAGE_BITS 12
#define INDEX_BITS 9
#define LARGEST_PAGE_BITS 30

static bool read_entry(void *memory, u64 physical, u64 *entry)
{
	const u64 *table = (const u64 *)hvpmu_memory_get_page(memory, physical);

	if (table)
		*entry = CMM_LOAD_SHARED(
			table[physical % HVPMU_PAGE / sizeof(*table)]);
	return table;
}

struct hvpmu_page hvpmu_walk(const struct hvpmu_guest *guest,
			     const struct hvpmu_memory *memory, u64 address)
{
	struct hvpmu_paging paging = {
		.root = guest->cr3 & CR3_ADDRESS,
		.format = HVPMU_PAGING_X86,
		.page_bits = PAGE_BITS,
		.address_bits = PAGE_BITS + INDEX_BITS * guest->levels,
	};
	struct hvpmu_translation t = hvpmu_translate_address(
		&paging, address, read_entry, (void *)memory);
	struct hvpmu_page page = { address, NULL, t.writable, t.physical };

	if (t.physical != HVPMU_NO_ADDRESS &&
	    t.page_shift <= LARGEST_PAGE_BITS &&
	    !(t.supervisor && guest->cpl == 3))
		page.bytes = hvpmu_memory_get_page(memory, t.physical);
	return page;
}

const struct hvpmu_page *hvpmu_guest_get_page(struct hvpmu_guest *guest,
					      u64 address)
{
	struct hvpmu_page *page = &guest->recent[address / HVPMU_PAGE %
						 ARRAY_SIZE(guest->recent)];

	if (!page->bytes || page->address != (address & -HVPMU_PAGE))
		*page = guest->find_page(guest, address & -HVPMU_PAGE);
	return page;
}

size_t hvpmu_guest_read(struct hvpmu_guest *guest, u64 address, void *buffer,
			size_t size, bool *writable)
{
	size_t done, piece;

	for (done = 0; done < size; done += piece, address += piece) {
		u64 offset = address % HVPMU_PAGE;
		const struct hvpmu_page *page =
			hvpmu_guest_get_page(guest, address);

		if (!page->bytes)
			break;
		piece = min_t(size_t, size - done, HVPMU_PAGE - offset);
		memcpy((u8 *)buffer + done, page->bytes + offset, piece);
		*writable |= page->writable;
	}
	return done;
}
