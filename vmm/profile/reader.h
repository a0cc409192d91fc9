/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Reading a running guest's memory by virtual address. The guest chooses every
 * byte, and may change it between two reads.
 */
#ifndef HVPMU_READER_H
#define HVPMU_READER_H

#include "shared/paging.h"

/* Memory is fetched in aligned blocks of the smallest page size. */
#define HVPMU_BLOCK 4096ULL
#define HVPMU_CACHED_BLOCKS 64
#define HVPMU_ALLOWANCE_PER_SAMPLE 4096

/* Fetch the block at a guest-physical address. Returns false if there is none. */
typedef bool hvpmu_fetch_fn(void *opaque, u64 physical, void *block);

struct hvpmu_reader {
	hvpmu_fetch_fn *fetch;
	void *opaque;
	/*
	 * Searches give up once this is zero. Every access lowers it and every
	 * sample raises it, so a guest cannot make the host search all the time.
	 */
	u64 allowance;
	u64 cached[HVPMU_CACHED_BLOCKS]; /* each block's address */
	u8 blocks[HVPMU_CACHED_BLOCKS][HVPMU_BLOCK];
};

/* One set of the guest's page tables, and the way to read through them. */
struct hvpmu_view {
	struct hvpmu_reader *reader;
	struct hvpmu_paging paging;
};

void hvpmu_reader_init(struct hvpmu_reader *reader, hvpmu_fetch_fn *fetch,
		       void *opaque);
/* Drop the cached blocks. They must never be older than the sample in hand. */
void hvpmu_reader_refresh(struct hvpmu_reader *reader);
/* Call for each sample. */
void hvpmu_reader_allow(struct hvpmu_reader *reader);
/* The block that holds @physical, valid until the next access; or NULL. */
const u8 *hvpmu_reader_block(struct hvpmu_reader *reader, u64 physical);
bool hvpmu_reader_word(struct hvpmu_reader *reader, u64 physical, u64 *word);

/* The physical address of the byte at @position, or HVPMU_NO_ADDRESS. */
typedef u64 hvpmu_locate_fn(const void *opaque, u64 position);
/* Read bytes that lie in scattered pages. Returns how many, from the first on. */
size_t hvpmu_reader_gather(struct hvpmu_reader *reader, hvpmu_locate_fn *locate,
			   const void *opaque, u64 position, void *buffer,
			   size_t size);

struct hvpmu_translation hvpmu_view_translate(const struct hvpmu_view *view,
					      u64 address);
/* Returns how many bytes could be read, from the first on. */
size_t hvpmu_view_read(const struct hvpmu_view *view, u64 address, void *buffer,
		       size_t size);

static inline bool hvpmu_is_mapped(struct hvpmu_translation t)
{
	return t.physical != HVPMU_NO_ADDRESS;
}

static inline bool hvpmu_is_code(struct hvpmu_translation t)
{
	return hvpmu_is_mapped(t) && t.executable && !t.writable;
}

static inline bool hvpmu_is_kernel(u64 address)
{
	return address >> 63;
}

/* The first address of the page, or unmapped range, that @t found @address in. */
static inline u64 hvpmu_range_start(u64 address, struct hvpmu_translation t)
{
	return address & -BIT_ULL(t.page_shift);
}

static inline bool hvpmu_view_maps(const struct hvpmu_view *view, u64 address,
				   u64 physical)
{
	return physical != HVPMU_NO_ADDRESS &&
	       hvpmu_view_translate(view, address).physical == physical;
}

#endif
