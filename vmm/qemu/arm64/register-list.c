// SPDX-License-Identifier: GPL-2.0
/*
 * QEMU's CPU object has the list's values as a pointer and a length, shortly before a
 * field that a VMStateField names. They are recognised by where the list ends.
 */
#include <pthread.h>

#include "vmm/qemu/arm64/register-list.h"
#include "vmm/qemu/qemu-memory.h"

constexpr unsigned int NR_WORDS_SEARCHED = 8;

struct list_search {
	uintptr_t end;
	int32_t *length; /* the result */
};

static size_t named_offset;

static void find_offset(void)
{
	named_offset = qemu_find_field_offset("cpreg_vmstate_array_len");
}

static bool has_list(uintptr_t object, void *opaque)
{
	uintptr_t words[NR_WORDS_SEARCHED];
	uintptr_t start = object + named_offset - sizeof(words);
	struct list_search *search = opaque;
	unsigned int i;

	if (!qemu_read_memory(start, words, sizeof(words)))
		return false;
	for (i = 1; i < NR_WORDS_SEARCHED; i++) {
		if (words[i - 1] + (u32)words[i] * sizeof(u64) != search->end)
			continue;
		search->length = (int32_t *)(start + i * sizeof(*words));
		return true;
	}
	return false;
}

bool qemu_shorten_list(const u64 *last_value, unsigned int nr)
{
	static pthread_once_t once_control = PTHREAD_ONCE_INIT;
	struct list_search search = { (uintptr_t)(last_value + 1) };

	pthread_once(&once_control, find_offset);
	if (!named_offset || !qemu_find_thread_pointer(has_list, &search) ||
	    *search.length < (int32_t)nr)
		return false;
	*search.length -= nr;
	return true;
}
