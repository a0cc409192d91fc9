/* SPDX-License-Identifier: GPL-2.0 */
#ifndef TESTS_SUITE_H
#define TESTS_SUITE_H

#include <check.h>

#include "shared/base.h"

/* Each suite defines this. */
void add_tests(TCase *tests);

/* For property tests, which seed it with their loop index. */
u64 next_random(u64 *seed);

/*
 * A ck_assert() for inner loops. ck_assert() itself makes a system call even when it
 * passes.
 */
#define require(condition, ...)                    \
	do {                                       \
		if (!(condition))                  \
			ck_abort_msg(__VA_ARGS__); \
	} while (0)

#endif
