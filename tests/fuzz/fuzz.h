/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Helpers for the libFuzzer targets. Each target is one file, whose comment states its
 * invariant.
 */
#ifndef TESTS_FUZZ_H
#define TESTS_FUZZ_H

#include <assert.h>

#include "shared/base.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

struct input {
	const u8 *data;
	size_t size;
};

/* Pads with zeros after the end of the input. */
static inline void consume_bytes(struct input *in, void *to, size_t size)
{
	size_t nr = min_t(size_t, size, in->size);

	memset(to, 0, size);
	memcpy(to, in->data, nr);
	in->data += nr;
	in->size -= nr;
}

static inline u64 consume_integer(struct input *in, size_t size)
{
	u64 value = 0;

	consume_bytes(in, &value, size);
	return value;
}

#endif
