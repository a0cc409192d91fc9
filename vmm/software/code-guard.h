/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Detects writes to a segment's code by other vCPUs and by interrupt handlers. Such a
 * writer can patch an instruction and restore it between two debug exits, so a comparison
 * of the code at both ends is not enough.
 */
#ifndef HVPMU_CODE_GUARD_H
#define HVPMU_CODE_GUARD_H

#include "vmm/software/stopped-guest.h"

struct hvpmu_code_guard {
	u64 activity; /* at the segment's start */
	struct hvpmu_code_pages pages;
	u64 linear_address[HVPMU_MAX_CODE_PAGES]; /* of each of those pages */
};

void hvpmu_code_guard_init(struct hvpmu_code_guard *guard,
			   const struct hvpmu_guest *guest);

/* Add the pages of one instruction. Returns false if they would exceed HVPMU_MAX_CODE_PAGES. */
[[nodiscard]] bool hvpmu_code_guard_add_instruction(
	struct hvpmu_code_guard *guard, struct hvpmu_guest *guest, u64 address,
	unsigned int length);

/* Write-protect the pages, before the guest runs. */
void hvpmu_code_guard_arm(struct hvpmu_code_guard *guard,
			  const struct hvpmu_guest *guest);

/* Whether nothing but the traced code has written or replaced the pages since _arm(). */
bool hvpmu_code_guard_is_unmodified(const struct hvpmu_code_guard *guard,
				    struct hvpmu_guest *guest);

#endif
