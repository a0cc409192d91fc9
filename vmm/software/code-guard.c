// SPDX-License-Identifier: GPL-2.0
/* See code-guard.h. */
#include "vmm/software/code-guard.h"

void hvpmu_code_guard_init(struct hvpmu_code_guard *guard,
			   const struct hvpmu_guest *guest)
{
	guard->activity = guest->activity;
	guard->pages.nr = 0;
}

static bool add_page(struct hvpmu_code_guard *guard, struct hvpmu_guest *guest,
		     u64 address)
{
	struct hvpmu_code_pages *pages = &guard->pages;

	address &= -HVPMU_PAGE;
	for (unsigned int i = pages->nr; i--;)
		if (guard->linear_address[i] == address)
			return true;
	if (pages->nr == ARRAY_SIZE(pages->gpa))
		return false;
	guard->linear_address[pages->nr] = address;
	pages->gpa[pages->nr++] = hvpmu_guest_get_page(guest, address)->gpa;
	return true;
}

bool hvpmu_code_guard_add_instruction(struct hvpmu_code_guard *guard,
				      struct hvpmu_guest *guest, u64 address,
				      unsigned int length)
{
	return add_page(guard, guest, address) &&
	       (address % HVPMU_PAGE + length <= HVPMU_PAGE ||
		add_page(guard, guest, address + length - 1));
}

void hvpmu_code_guard_arm(struct hvpmu_code_guard *guard,
			  const struct hvpmu_guest *guest)
{
	guard->pages.generation = guest->protect_code(guest, &guard->pages);
}

/* A copy-on-write fault moves an address to a page that is not protected. */
static bool is_remapped(const struct hvpmu_code_guard *guard,
			struct hvpmu_guest *guest)
{
	for (unsigned int i = 0; i < guard->pages.nr; i++)
		if (hvpmu_guest_get_page(guest, guard->linear_address[i])
			    ->gpa != guard->pages.gpa[i])
			return true;
	return false;
}

bool hvpmu_code_guard_is_unmodified(const struct hvpmu_code_guard *guard,
				    struct hvpmu_guest *guest)
{
	if (guard->activity && guest->activity == guard->activity)
		return true;
	return guard->pages.generation && !is_remapped(guard, guest) &&
	       guest->protect_code(guest, &guard->pages) ==
		       guard->pages.generation;
}
