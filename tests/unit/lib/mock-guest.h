/* SPDX-License-Identifier: GPL-2.0 */
/* A mock guest's memory, with page tables, for tests of the library's profiles. */
#ifndef TESTS_MOCK_GUEST_H
#define TESTS_MOCK_GUEST_H

#include "vmm/profile/converter.h"

#define MOCK_RAM_SIZE (16 << 20)

enum mock_access {
	MOCK_RODATA,
	MOCK_CODE,
	MOCK_DATA,
	MOCK_JIT,
};

/* A binary whose first page has all the headers, and whose code follows. */
struct mock_binary {
	u8 id; /* each byte of the build-id; 0 for none */
	const char *soname; /* NULL for a program */
	unsigned int code_pages;
	bool is_unpadded; /* as lld links it: the code begins in the file's first page */
	u64 physical; /* of its pages, once it has been mapped */
};

extern u8 mock_ram[MOCK_RAM_SIZE];
extern u64 mock_allocated_bytes, mock_fetch_count;

/* Clear the memory, and set the paging format of later mock_alloc_root() calls. */
void mock_reset(u8 format, u8 page_bits, u8 address_bits);
bool mock_fetch(void *opaque, u64 gpa, void *block);

u64 mock_alloc_pages(unsigned int nr_pages);
struct hvpmu_paging mock_alloc_root(void);
/* HVPMU_NO_ADDRESS unmaps the page. */
void mock_map(const struct hvpmu_paging *paging, u64 address, u64 gpa,
	      enum mock_access access);

/* Returns the address of the second page of its code. */
u64 mock_load_binary(const struct hvpmu_paging *paging, u64 base,
		     struct mock_binary *binary);
/*
 * Put a binary that has been loaded into the page cache, as one folio or as single
 * pages. Returns the physical address of the node of its xarray.
 */
u64 mock_add_to_page_cache(const struct hvpmu_paging *paging,
			   const struct mock_binary *binary,
			   bool is_single_folio);
void mock_map_stack(const struct hvpmu_paging *paging, u64 top,
		    const char *path);
/*
 * Map four pages of code, and read-only data with the build-ids of the kernel, a module
 * and a vDSO.
 */
void mock_map_kernel(const struct hvpmu_paging *paging, u64 start, u8 id);

/* A sample at @address, with no records. */
struct hvpmu_host_sample mock_create_sample(const struct hvpmu_paging *paging,
					    u64 address);

#endif
