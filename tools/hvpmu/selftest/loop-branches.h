/* SPDX-License-Identifier: GPL-2.0 */
/* The built-in guest's loop repeats a fixed sequence of branches. */
#ifndef HVPMU_SELFTEST_LOOP_BRANCHES_H
#define HVPMU_SELFTEST_LOOP_BRANCHES_H

#include <stdint.h>

#define GUEST_NR_LOOP_BRANCHES 8

struct branch {
	uint64_t from, to;
};

/* One period of that sequence, oldest first. */
extern const struct branch guest_loop_branches[GUEST_NR_LOOP_BRANCHES];

#endif
