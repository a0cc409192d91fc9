// SPDX-License-Identifier: GPL-2.0
/* Searches the program's ELF segments: see qemu-memory.h. */
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "vmm/qemu/qemu-memory.h"

#define STRUCT_BYTES (QEMU_STRUCT_WORDS * sizeof(uintptr_t))
/* No object of QEMU's is this large, and no pointer this small. */
constexpr unsigned int MAX_FIELD_OFFSET = 0x100000;

typedef ElfW(Phdr) elf_segment;

#define for_each_segment(s, program)   \
	for (s = (program)->dlpi_phdr; \
	     s < (program)->dlpi_phdr + (program)->dlpi_phnum; s++)

/* The first object is the program itself. */
static int copy_first_object(struct dl_phdr_info *object, size_t size,
			     void *copy)
{
	*(struct dl_phdr_info *)copy = *object;
	return 1;
}

/* Its dlpi_tls_data is that of an arbitrary thread. */
static struct dl_phdr_info program;

[[gnu::constructor]] static void find_program(void)
{
	dl_iterate_phdr(copy_first_object, &program);
}

/* The segment of @type that holds @size bytes at @address, or NULL. */
static const elf_segment *find_segment(unsigned int type, uintptr_t address,
				       size_t size)
{
	const elf_segment *s;

	for_each_segment(s, &program)
		if (s->p_type == type && (s->p_flags & PF_R) &&
		    s->p_memsz >= size &&
		    address - program.dlpi_addr - s->p_vaddr <=
			    s->p_memsz - size)
			return s;
	return nullptr;
}

bool qemu_is_code(uintptr_t address)
{
	const elf_segment *s = find_segment(PT_LOAD, address, 1);

	return s && (s->p_flags & PF_X);
}

static bool is_string(uintptr_t address, const char *text, size_t size)
{
	return address > program.dlpi_addr &&
	       find_segment(PT_LOAD, address, size) &&
	       !memcmp((const char *)address, text, size);
}

const uintptr_t *qemu_get_struct(uintptr_t address)
{
	if (address % sizeof(uintptr_t) ||
	    !find_segment(PT_LOAD, address, STRUCT_BYTES))
		return nullptr;
	return (const uintptr_t *)address;
}

const uintptr_t *qemu_get_named_struct(uintptr_t address, const char *name)
{
	const uintptr_t *words = qemu_get_struct(address);

	return words && is_string(*words, name, strlen(name) + 1) ? words :
								    nullptr;
}

static const uintptr_t *search_segment(const elf_segment *segment,
				       const char *name,
				       qemu_struct_filter *filter,
				       const void *opaque)
{
	uintptr_t start = program.dlpi_addr + segment->p_vaddr;
	const uintptr_t *word =
		(void *)((start + sizeof(*word) - 1) & -sizeof(*word));
	const uintptr_t *end =
		(void *)((start + segment->p_filesz) & -sizeof(*word));
	size_t size = strlen(name) + 1;

	for (; word < end; word++)
		if (is_string(*word, name, size) &&
		    qemu_get_struct((uintptr_t)word) && filter(word, opaque))
			return word;
	return nullptr;
}

const uintptr_t *qemu_find_struct(const char *name, qemu_struct_filter *filter,
				  const void *opaque)
{
	const uintptr_t *found_struct = nullptr;
	const elf_segment *s;

	/* A position-independent program has pointers only in writable segments. */
	for_each_segment(s, &program)
		if (!found_struct && s->p_type == PT_LOAD &&
		    (s->p_flags & (program.dlpi_addr ? PF_W : PF_R)))
			found_struct = search_segment(s, name, filter, opaque);
	return found_struct;
}

/* Before QEMU 11 it follows err_hint, which is NULL in the fields that are used here. */
size_t qemu_get_offset_index(const uintptr_t *field)
{
	return field[1] ? 1 : 2;
}

static bool has_field_offset(const uintptr_t *field, const void *)
{
	size_t offset = field[qemu_get_offset_index(field)];

	return offset && offset < MAX_FIELD_OFFSET;
}

size_t qemu_find_field_offset(const char *name)
{
	const uintptr_t *field =
		qemu_find_struct(name, has_field_offset, nullptr);

	return field ? field[qemu_get_offset_index(field)] : 0;
}

/* The protection that the loader has given the page at @page. */
static int get_protection(uintptr_t page, size_t page_size, uintptr_t word)
{
	const elf_segment *s = find_segment(PT_LOAD, word, sizeof(word));

	/* The loader rounds both ends of PT_GNU_RELRO down. */
	if (find_segment(PT_GNU_RELRO, page + page_size - 1, 1))
		return PROT_READ;
	return PROT_READ | (s->p_flags & PF_W ? PROT_WRITE : 0) |
	       (s->p_flags & PF_X ? PROT_EXEC : 0);
}

bool qemu_write_word(const uintptr_t *word, uintptr_t value)
{
	size_t page_size = sysconf(_SC_PAGESIZE);
	uintptr_t page = (uintptr_t)word & -page_size;
	int protection = get_protection(page, page_size, (uintptr_t)word);

	if (mprotect((void *)page, page_size, protection | PROT_WRITE))
		return false;
	*(uintptr_t *)word = value;
	mprotect((void *)page, page_size, protection);
	return true;
}

bool qemu_read_memory(uintptr_t address, void *buffer, size_t size)
{
	struct iovec from = { (void *)address, size }, to = { buffer, size };

	return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == (ssize_t)size;
}

uintptr_t qemu_find_thread_pointer(bool (*filter)(uintptr_t pointer,
						  void *opaque),
				   void *opaque)
{
	struct dl_phdr_info in_thread;
	const uintptr_t *words;
	const elf_segment *s;
	size_t i;

	dl_iterate_phdr(copy_first_object, &in_thread);
	words = in_thread.dlpi_tls_data;
	for_each_segment(s, &in_thread) {
		if (s->p_type != PT_TLS || !words)
			continue;
		for (i = 0; i < s->p_memsz / sizeof(*words); i++)
			if (words[i] && filter(words[i], opaque))
				return words[i];
	}
	return 0;
}
