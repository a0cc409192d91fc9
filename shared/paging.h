/* SPDX-License-Identifier: GPL-2.0 */
/* Walking a guest's page tables, on x86 or arm64. It never writes them. */
#ifndef HVPMU_PAGING_H
#define HVPMU_PAGING_H

#include "shared/abi.h"
#include "shared/base.h"

struct hvpmu_translation {
	u64 physical; /* or HVPMU_NO_ADDRESS */
	/* The address lies in an aligned page, or unmapped range, of 2^page_shift bytes. */
	unsigned int page_shift;
	bool writable;
	bool executable; /* by the privilege level that owns this half of the address space */
	bool supervisor; /* on x86: CPL 3 has no access */
};

/* Read the aligned word at a guest-physical address. Returns false if there is none. */
typedef bool hvpmu_read_entry(void *opaque, u64 gpa, u64 *entry);

bool hvpmu_paging_is_valid(const struct hvpmu_paging *paging);

/* @paging and the tables may hold anything. It reads at most five entries. */
struct hvpmu_translation hvpmu_translate_address(
	const struct hvpmu_paging *paging, u64 address, hvpmu_read_entry *read,
	void *opaque);

#endif
