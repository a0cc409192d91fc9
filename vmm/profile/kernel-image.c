// SPDX-License-Identifier: GPL-2.0
/*
 * See kernel-image.h. A running kernel has no ELF header, so it is known by its
 * layout, which is the same on x86 and arm64:
 *
 *   code, from _stext on    read-only, executable
 *   perhaps a gap
 *   constants               read-only: the banner, the vDSOs, and then the notes
 *   perhaps a gap
 *   variables               writable
 *
 * x86 frees the gaps but may leave them mapped. Any page there can then hold a module's
 * constants, read-only and with the module's build-id. Each vDSO has a build-id too. So
 * the kernel's is the first after the banner that does not follow an ELF header.
 */
#include <elf.h>

#include "vmm/profile/kernel-image.h"

/* Of the code, and of what follows it. */
#define MAX_BYTES (256ULL << 20)
#define MAX_GAP (4ULL << 20)
/* A vDSO's notes are within this distance of its ELF header. */
#define VDSO_NOTES_BYTES (2 * HVPMU_BLOCK)
#define BANNER "Linux version "

static const struct {
	Elf64_Nhdr header;
	char owner[sizeof(ELF_NOTE_GNU)];
} build_id_note = {
	{ sizeof(ELF_NOTE_GNU), HVPMU_BUILD_ID_BYTES, NT_GNU_BUILD_ID },
	ELF_NOTE_GNU,
};

struct constants {
	bool has_banner;
	u64 skip_until;
	u64 id_address;
};

static void measure_code(const struct hvpmu_view *view, u64 address,
			 struct hvpmu_mapping *code)
{
	u64 start = address & -HVPMU_BLOCK, end = start;
	struct hvpmu_translation t;

	while (address - start < MAX_BYTES && view->reader->allowance &&
	       hvpmu_is_code(t = hvpmu_view_translate(view, start - 1)))
		start = hvpmu_range_start(start - 1, t);
	while (end - start < MAX_BYTES && view->reader->allowance &&
	       hvpmu_is_code(t = hvpmu_view_translate(view, end)))
		end = hvpmu_range_start(end, t) + BIT_ULL(t.page_shift);
	*code = (struct hvpmu_mapping){ .start = start, .size = end - start };
}

static void search_block(const struct hvpmu_view *view, u64 address,
			 struct constants *found)
{
	/* With enough of the next block for a match that crosses into it. */
	char bytes[HVPMU_BLOCK + sizeof(build_id_note) - 1], *note;
	size_t size = hvpmu_view_read(view, address, bytes, sizeof(bytes));

	found->has_banner |= !!memmem(bytes, size, BANNER, strlen(BANNER));
	if (memmem(bytes, size, ELFMAG, SELFMAG))
		found->skip_until = address + VDSO_NOTES_BYTES;
	if (!found->has_banner || address < found->skip_until)
		return;
	note = memmem(bytes, size, &build_id_note, sizeof(build_id_note));
	if (note)
		found->id_address = address + (note - bytes) +
				    sizeof(build_id_note);
}

/* Returns the address of the build-id, or 0. */
static u64 search_constants(const struct hvpmu_view *view, u64 code_end)
{
	struct constants found = {};
	u64 at;

	for (at = code_end; at - code_end < MAX_BYTES &&
			    view->reader->allowance && !found.id_address;
	     at += HVPMU_BLOCK) {
		struct hvpmu_translation t = hvpmu_view_translate(view, at);

		/* A module is followed by another's code, and then at some time by the kernel's. */
		if (hvpmu_is_code(t))
			break;
		if (hvpmu_is_mapped(t) && !t.writable)
			search_block(view, at, &found);
		else if (found.has_banner || at - code_end >= MAX_GAP)
			break;
	}
	return found.id_address;
}

bool hvpmu_kernel_image_find(const struct hvpmu_view *view, u64 address,
			     struct hvpmu_binary *binary,
			     struct hvpmu_mapping *mapping)
{
	*mapping = (struct hvpmu_mapping){};
	if (!hvpmu_is_code(hvpmu_view_translate(view, address)))
		return false;
	measure_code(view, address, mapping);
	if (!view->reader->allowance || !hvpmu_is_kernel(mapping->start) ||
	    !hvpmu_is_kernel(mapping->start + mapping->size))
		return false;
	mapping->id_address =
		search_constants(view, mapping->start + mapping->size);
	*binary = (struct hvpmu_binary){ .build_id_size = HVPMU_BUILD_ID_BYTES,
					 .is_kernel = true,
					 .name = "vmlinux" };
	return mapping->id_address &&
	       hvpmu_view_read(view, mapping->id_address, binary->build_id,
			       HVPMU_BUILD_ID_BYTES) == HVPMU_BUILD_ID_BYTES;
}
