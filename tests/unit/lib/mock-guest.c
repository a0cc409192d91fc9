// SPDX-License-Identifier: GPL-2.0
/* See mock-guest.h. */
#include <assert.h>
#include <elf.h>

#include "tests/unit/lib/mock-guest.h"

#define PAGE_BYTES BIT_ULL(paging_format.page_bits)
#define PTE_ADDRESS_MASK GENMASK_ULL(47, 12)

struct note {
	Elf64_Nhdr header;
	char owner[4];
	u8 id[HVPMU_BUILD_ID_BYTES];
};

struct headers {
	Elf64_Ehdr file;
	Elf64_Phdr rodata, code, notes, dynamic;
	struct note note;
	Elf64_Dyn entry[3];
	char strings[64];
};

u8 mock_ram[MOCK_RAM_SIZE] __attribute__((aligned(8)));
u64 mock_allocated_bytes, mock_fetch_count;
static struct hvpmu_paging paging_format;

void mock_reset(u8 format, u8 page_bits, u8 address_bits)
{
	paging_format =
		(struct hvpmu_paging){ 0, format, page_bits, address_bits };
	memset(mock_ram, 0, mock_allocated_bytes);
	mock_allocated_bytes = PAGE_BYTES;
}

bool mock_fetch(void *opaque, u64 gpa, void *block)
{
	assert(gpa % HVPMU_BLOCK == 0);
	mock_fetch_count++;
	if (gpa < MOCK_RAM_SIZE)
		memcpy(block, mock_ram + gpa, HVPMU_BLOCK);
	return gpa < MOCK_RAM_SIZE;
}

u64 mock_alloc_pages(unsigned int nr_pages)
{
	mock_allocated_bytes += nr_pages * PAGE_BYTES;
	assert(mock_allocated_bytes <= MOCK_RAM_SIZE);
	return mock_allocated_bytes - nr_pages * PAGE_BYTES;
}

/* Like Linux, it leaves the next page free for user mode's root. */
struct hvpmu_paging mock_alloc_root(void)
{
	struct hvpmu_paging paging = paging_format;

	paging.root = (mock_alloc_pages(3) + PAGE_BYTES) & -(2 * PAGE_BYTES);
	return paging;
}

static u64 make_leaf_pte(u64 gpa, enum mock_access access)
{
	bool is_writable = access == MOCK_DATA || access == MOCK_JIT;
	bool is_executable = access == MOCK_CODE || access == MOCK_JIT;

	if (gpa == HVPMU_NO_ADDRESS)
		return 0;
	if (paging_format.format == HVPMU_PAGING_X86)
		return gpa | 1 | is_writable << 1 | (u64)!is_executable << 63;
	return gpa | 3 | !is_writable << 7 | (is_executable ? 0 : 3ULL << 53);
}

void mock_map(const struct hvpmu_paging *paging, u64 address, u64 gpa,
	      enum mock_access access)
{
	unsigned int index_bits = paging_format.page_bits - 3,
		     shift = paging_format.page_bits;
	u64 *entry, table = paging->root;

	address &= BIT_ULL(paging_format.address_bits) - 1;
	while (shift + index_bits < paging_format.address_bits)
		shift += index_bits;
	for (;; shift -= index_bits) {
		entry = (u64 *)(mock_ram + table) +
			(address >> shift) % BIT_ULL(index_bits);
		if (shift == paging_format.page_bits)
			break;
		if (!*entry)
			*entry = mock_alloc_pages(1) | 3;
		table = *entry & PTE_ADDRESS_MASK;
	}
	*entry = make_leaf_pte(gpa, access);
}

static struct note make_build_id_note(u8 id)
{
	struct note note = { { 4, sizeof(note.id),
			       id ? NT_GNU_BUILD_ID : NT_GNU_ABI_TAG },
			     "GNU" };

	memset(note.id, id, sizeof(note.id));
	return note;
}

#define SEGMENT(type, member)                          \
	{ type,                                        \
	  PF_R,                                        \
	  offsetof(struct headers, member),            \
	  offsetof(struct headers, member),            \
	  0,                                           \
	  sizeof(((struct headers *)nullptr)->member), \
	  0,                                           \
	  4 }

static void write_binary(struct mock_binary *binary)
{
	u64 header_size = binary->is_unpadded ? sizeof(struct headers) : 0;
	struct headers headers = {
		{ { 0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		  ET_DYN,
		  .e_phoff = sizeof(headers.file),
		  .e_phentsize = sizeof(headers.code),
		  .e_phnum = 4 },
		{ PT_LOAD, PF_R, .p_filesz = sizeof(headers) },
		{ PT_LOAD, PF_R | PF_X, header_size ?: PAGE_BYTES,
		  PAGE_BYTES + header_size,
		  .p_filesz = binary->code_pages * PAGE_BYTES - header_size },
		SEGMENT(PT_NOTE, note),
		SEGMENT(PT_DYNAMIC, entry),
		make_build_id_note(binary->id),
		{ { DT_STRTAB, { offsetof(struct headers, strings) } },
		  { binary->soname ? DT_SONAME : DT_DEBUG, { 1 } } },
	};

	strcpy(headers.strings + 1, binary->soname ?: "");
	/* As a folio of four pages would be. */
	mock_alloc_pages(-mock_allocated_bytes / PAGE_BYTES % 4);
	binary->physical = mock_alloc_pages(1 + binary->code_pages);
	memset(mock_ram + binary->physical, binary->id,
	       (1 + binary->code_pages) * PAGE_BYTES);
	memcpy(mock_ram + binary->physical, &headers, sizeof(headers));
}

u64 mock_load_binary(const struct hvpmu_paging *paging, u64 base,
		     struct mock_binary *binary)
{
	unsigned int i;

	if (!binary->physical)
		write_binary(binary);
	mock_map(paging, base, binary->physical, MOCK_RODATA);
	for (i = 1; i <= binary->code_pages; i++)
		mock_map(paging, base + i * PAGE_BYTES,
			 binary->physical +
				 (i - binary->is_unpadded) * PAGE_BYTES,
			 MOCK_CODE);
	return base + 2 * PAGE_BYTES;
}

u64 mock_add_to_page_cache(const struct hvpmu_paging *paging,
			   const struct mock_binary *binary,
			   bool is_single_folio)
{
	const u64 vmemmap_base = 0xffffea4000000000,
		  mapping = 0xffff888000000000;
	u64 first_pfn = binary->physical / PAGE_BYTES,
	    objects_page = mock_alloc_pages(1), i;
	u64 nr = (first_pfn + 1 + binary->code_pages) * 64 / PAGE_BYTES + 1;
	u64 pages = mock_alloc_pages(nr),
	    head_page = vmemmap_base + 64 * first_pfn;
	u64 *slots = (u64 *)(mock_ram + objects_page + 1024 + 40);

	for (i = 0; i < nr; i++)
		mock_map(paging, vmemmap_base + i * PAGE_BYTES,
			 pages + i * PAGE_BYTES, MOCK_DATA);
	mock_map(paging, mapping, objects_page, MOCK_DATA);
	((u64 *)(mock_ram + objects_page))[2] = mapping + 1024 + 2;
	for (i = 0; i <= binary->code_pages; i++) {
		u64 *page = (u64 *)(mock_ram + pages + 64 * (first_pfn + i));

		if (i && is_single_folio) {
			page[1] = head_page | 1;
			slots[i] = 2; /* see slot 0 */
		} else {
			page[3] = mapping;
			page[4] = i;
			slots[i] = head_page + 64 * i;
		}
	}
	return objects_page + 1024;
}

void mock_map_stack(const struct hvpmu_paging *paging, u64 top,
		    const char *path)
{
	u64 page = mock_alloc_pages(1);

	strcpy((char *)mock_ram + page + PAGE_BYTES - 9 - strlen(path), path);
	mock_map(paging, top - PAGE_BYTES, page, MOCK_DATA);
}

void mock_map_kernel(const struct hvpmu_paging *paging, u64 start, u8 id)
{
	/* Code, read-only or writable. A module has the first and the last read-only page. */
	static const char layout[] = "ccccrwrrrrrrw";
	struct note vdso = make_build_id_note(0xdd),
		    module = make_build_id_note(0xee),
		    kernel_note = make_build_id_note(id);
	u64 gpa = mock_alloc_pages(strlen(layout));
	u8 *image = mock_ram + gpa;
	unsigned int i;

	memcpy(image + 4 * PAGE_BYTES, &module, sizeof(module));
	strcpy((char *)image + 6 * PAGE_BYTES + 64, "Linux version 6");
	memcpy(image + 7 * PAGE_BYTES, ELFMAG, SELFMAG);
	memcpy(image + 7 * PAGE_BYTES + 256, &vdso, sizeof(vdso));
	/* Across the end of a page. */
	memcpy(image + 10 * PAGE_BYTES - 8, &kernel_note, sizeof(kernel_note));
	memcpy(image + 11 * PAGE_BYTES, &module, sizeof(module));
	for (i = 0; layout[i]; i++)
		mock_map(paging, start + i * PAGE_BYTES, gpa + i * PAGE_BYTES,
			 layout[i] == 'c' ? MOCK_CODE :
			 layout[i] == 'w' ? MOCK_DATA :
					    MOCK_RODATA);
}

static bool read_entry(void *opaque, u64 gpa, u64 *entry)
{
	if (gpa < MOCK_RAM_SIZE)
		memcpy(entry, mock_ram + gpa, sizeof(*entry));
	return gpa < MOCK_RAM_SIZE;
}

struct hvpmu_host_sample mock_create_sample(const struct hvpmu_paging *paging,
					    u64 address)
{
	static u64 time;

	time += 1000000;
	return (struct hvpmu_host_sample){
		.time = time,
		.address = address,
		.physical = hvpmu_translate_address(paging, address, read_entry,
						    nullptr)
				    .physical,
		.user = *paging,
		.kernel = *paging,
		.ring = address >> 63 ? HVPMU_RING_KERNEL : HVPMU_RING_USER,
	};
}
