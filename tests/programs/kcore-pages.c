// SPDX-License-Identifier: GPL-2.0
/*
 * kcore-pages FILE: copy the running kernel's text around every address that
 * FILE, a perf.data, holds. For each page it writes the address, in 8 bytes,
 * and the contents. The whole text would take the lab too long.
 */
#include <elf.h>
#include <err.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

#define PAGE_BYTES 4096
#ifdef __aarch64__
#define TEXT_START 0xffff800000000000 /* with nokaslr */
#define TEXT_PAGES (0x90000000 / PAGE_BYTES)
#else
#define TEXT_START 0xffffffff80000000
#define TEXT_PAGES (0x7f000000 / PAGE_BYTES)
#endif
#define MAX_SEGMENTS 64

static bool page_is_referenced[TEXT_PAGES + 1];

static void copy_page(int kcore_fd, const Elf64_Phdr *segment, uint64_t address)
{
	uint64_t offset = address - segment->p_vaddr;
	char page[PAGE_BYTES];

	if (segment->p_type == PT_LOAD && offset < segment->p_memsz &&
	    pread(kcore_fd, page, PAGE_BYTES, segment->p_offset + offset) ==
		    PAGE_BYTES) {
		fwrite(&address, sizeof(address), 1, stdout);
		fwrite(page, PAGE_BYTES, 1, stdout);
	}
}

int main(int argc, char **argv)
{
	FILE *perf_data = argc == 2 ? fopen(argv[1], "rb") : NULL;
	int kcore_fd = open("/proc/kcore", O_RDONLY);
	Elf64_Phdr segments[MAX_SEGMENTS];
	Elf64_Ehdr header;
	uint64_t word;

	if (!perf_data ||
	    read(kcore_fd, &header, sizeof(header)) != sizeof(header) ||
	    header.e_phnum > MAX_SEGMENTS ||
	    pread(kcore_fd, segments, sizeof(segments), header.e_phoff) < 0)
		err(1, "kcore-pages FILE");

	/* Include the preceding page, so that a disassembler can synchronise. */
	while (fread(&word, sizeof(word), 1, perf_data)) {
		uint64_t page = (word - TEXT_START) / PAGE_BYTES;

		if (page && page < TEXT_PAGES)
			page_is_referenced[page - 1] =
				page_is_referenced[page] =
					page_is_referenced[page + 1] = true;
	}
	for (uint64_t page = 0; page < TEXT_PAGES; page++)
		for (int i = 0; page_is_referenced[page] && i < header.e_phnum;
		     i++)
			copy_page(kcore_fd, &segments[i],
				  TEXT_START + page * PAGE_BYTES);
	fclose(perf_data);
	return 0;
}
