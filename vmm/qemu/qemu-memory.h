/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Finding QEMU's own data structures in this process, without symbols: a QEMU that is
 * built without modules exports none.
 */
#ifndef HVPMU_QEMU_MEMORY_H
#define HVPMU_QEMU_MEMORY_H

#include <stddef.h>
#include <stdint.h>

/* Each structure that these functions return has this many readable words. */
constexpr size_t QEMU_STRUCT_WORDS = 48;

typedef bool qemu_struct_filter(const uintptr_t *words, const void *opaque);

/*
 * The first static structure whose first word points to the string @name, and that
 * @filter accepts; or NULL.
 */
const uintptr_t *qemu_find_struct(const char *name, qemu_struct_filter *filter,
				  const void *opaque);

/* The static data at @address, or NULL if the program has none there. */
const uintptr_t *qemu_get_struct(uintptr_t address);

/* The same, but NULL unless its first word points to the string @name. */
const uintptr_t *qemu_get_named_struct(uintptr_t address, const char *name);

bool qemu_is_code(uintptr_t address);

/* The index of the word "offset" in a VMStateField. */
size_t qemu_get_offset_index(const uintptr_t *field);

/* The offset that the VMStateField @name gives, or 0 if there is no such field. */
size_t qemu_find_field_offset(const char *name);

/* Write a word of static data, even if it is read-only. Returns false on failure. */
[[nodiscard]] bool qemu_write_word(const uintptr_t *word, uintptr_t value);

/* Copy memory from @address. Returns false if it is not mapped. */
[[nodiscard]] bool qemu_read_memory(uintptr_t address, void *buffer,
				    size_t size);

/*
 * The first word of the program's thread-local storage, in this thread, that @filter
 * accepts; or 0. In a vCPU's thread, one of them is current_cpu.
 */
uintptr_t qemu_find_thread_pointer(bool (*filter)(uintptr_t pointer,
						  void *opaque),
				   void *opaque);

#endif
