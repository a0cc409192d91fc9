// SPDX-License-Identifier: GPL-2.0
/* The library's copy of the memory slots. */
#include <errno.h>
#include <sys/mman.h>

#include "tests/unit/lib/suite.h"
#include "vmm/memory-slots.h"

void *__real_calloc(size_t nr, size_t size);
void *__wrap_calloc(size_t nr, size_t size);

static bool is_out_of_memory;

void *__wrap_calloc(size_t nr, size_t size)
{
	return is_out_of_memory ? NULL : __real_calloc(nr, size);
}

START_TEST(allocation_failure_affects_only_the_updated_slot)
{
	static u8 pages[2][HVPMU_PAGE];
	struct kvm_userspace_memory_region region[2];
	struct hvpmu_memory memory;
	u32 i;

	hvpmu_memory_init(&memory);
	for (i = 0; i < 2; i++) {
		region[i] = (struct kvm_userspace_memory_region){
			i, 0, i * HVPMU_PAGE, HVPMU_PAGE, (uintptr_t)pages[i]
		};
		ck_assert_int_eq(hvpmu_memory_set(&memory, &region[i]), 0);
	}
	is_out_of_memory = true;
	ck_assert_int_eq(hvpmu_memory_set(&memory, &region[0]), -ENOMEM);
	is_out_of_memory = false;
	ck_assert(!hvpmu_memory_get_page(&memory, 0));
	ck_assert(hvpmu_memory_get_page(&memory, HVPMU_PAGE) == pages[1]);
	hvpmu_memory_destroy(&memory);
}

/* process_vm_readv() refuses PROT_NONE as it does a BAR. */
START_TEST(each_page_of_a_slot_is_checked_for_ram)
{
	u8 *pages = mmap(NULL, 3 * HVPMU_PAGE, PROT_READ,
			 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct kvm_userspace_memory_region region = {
		.memory_size = 3 * HVPMU_PAGE,
		.userspace_addr = (uintptr_t)pages,
	};
	struct hvpmu_memory memory;

	ck_assert(!mprotect(pages + _i * HVPMU_PAGE, HVPMU_PAGE, PROT_NONE));
	hvpmu_memory_init(&memory);
	ck_assert_int_eq(hvpmu_memory_set(&memory, &region), 0);
	for (int i = 0; i < 3; i++)
		ck_assert(hvpmu_memory_get_page(&memory, i * HVPMU_PAGE) ==
			  (i == _i ? NULL : pages + i * HVPMU_PAGE));
	hvpmu_memory_destroy(&memory);
	munmap(pages, 3 * HVPMU_PAGE);
}

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, each_page_of_a_slot_is_checked_for_ram, 0,
			    3);
	tcase_add_test(tests, allocation_failure_affects_only_the_updated_slot);
}
