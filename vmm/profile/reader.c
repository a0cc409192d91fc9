// SPDX-License-Identifier: GPL-2.0
/* See reader.h. */
#include "vmm/profile/reader.h"

/*
 * The allowance is counted in walks of cached page tables. A fetch is a system
 * call and a copy, and takes about as long as FETCH_COST of those.
 */
#define FETCH_COST 16
#define MAX_ALLOWANCE (4 << 20)

void hvpmu_reader_init(struct hvpmu_reader *reader, hvpmu_fetch_fn *fetch,
		       void *opaque)
{
	reader->fetch = fetch;
	reader->opaque = opaque;
	reader->allowance = MAX_ALLOWANCE;
	hvpmu_reader_refresh(reader);
}

void hvpmu_reader_refresh(struct hvpmu_reader *reader)
{
	size_t i;

	for (i = 0; i < HVPMU_CACHED_BLOCKS; i++)
		reader->cached[i] = HVPMU_NO_ADDRESS;
}

void hvpmu_reader_allow(struct hvpmu_reader *reader)
{
	reader->allowance =
		min_t(u64, reader->allowance + HVPMU_ALLOWANCE_PER_SAMPLE,
		      MAX_ALLOWANCE);
}

static void charge(struct hvpmu_reader *reader, u64 cost)
{
	reader->allowance -= min_t(u64, reader->allowance, cost);
}

/* The tables of one walk often lie a power of two apart, so mix the bits. */
static size_t slot_of(u64 physical)
{
	return (physical / HVPMU_BLOCK * 0x9e3779b97f4a7c15 >> 40) %
	       HVPMU_CACHED_BLOCKS;
}

const u8 *hvpmu_reader_block(struct hvpmu_reader *reader, u64 physical)
{
	u64 start = physical & -HVPMU_BLOCK;
	size_t slot = slot_of(start);

	if (reader->cached[slot] != start) {
		charge(reader, FETCH_COST);
		reader->cached[slot] = HVPMU_NO_ADDRESS;
		if (!reader->fetch(reader->opaque, start, reader->blocks[slot]))
			return NULL;
		reader->cached[slot] = start;
	}
	return reader->blocks[slot];
}

bool hvpmu_reader_word(struct hvpmu_reader *reader, u64 physical, u64 *word)
{
	const u8 *block = hvpmu_reader_block(reader, physical);

	if (block)
		memcpy(word, block + (physical % HVPMU_BLOCK & ~7ULL),
		       sizeof(*word));
	return block;
}

size_t hvpmu_reader_gather(struct hvpmu_reader *reader, hvpmu_locate_fn *locate,
			   const void *opaque, u64 position, void *buffer,
			   size_t size)
{
	size_t done = 0;

	while (done < size) {
		u64 physical = locate(opaque, position + done);
		size_t offset = physical % HVPMU_BLOCK;
		size_t nr = min_t(size_t, size - done, HVPMU_BLOCK - offset);
		const u8 *block;

		if (physical == HVPMU_NO_ADDRESS)
			break;
		block = hvpmu_reader_block(reader, physical);
		if (!block)
			break;
		memcpy((u8 *)buffer + done, block + offset, nr);
		done += nr;
	}
	return done;
}

static bool read_entry(void *reader, u64 physical, u64 *entry)
{
	return hvpmu_reader_word(reader, physical, entry);
}

struct hvpmu_translation hvpmu_view_translate(const struct hvpmu_view *view,
					      u64 address)
{
	charge(view->reader, 1);
	return hvpmu_translate_address(&view->paging, address, read_entry,
				       view->reader);
}

static u64 locate_virtual(const void *view, u64 address)
{
	return hvpmu_view_translate(view, address).physical;
}

size_t hvpmu_view_read(const struct hvpmu_view *view, u64 address, void *buffer,
		       size_t size)
{
	return hvpmu_reader_gather(view->reader, locate_virtual, view, address,
				   buffer, size);
}
