// SPDX-License-Identifier: GPL-2.0
/* From a guest's linear address to its bytes: page tables and memory slots. */
#include <sys/mman.h>

#include "tests/unit/lib/suite.h"
#include "vmm/software/stopped-guest.h"

#define PTE_PRESENT BIT_ULL(0)
#define PTE_RW BIT_ULL(1)
#define PTE_USER BIT_ULL(2)
#define PTE_PSE BIT_ULL(7)
#define PTE_PRESENT_RW_USER (PTE_PRESENT | PTE_RW | PTE_USER)
#define PTE_PAT_LARGE BIT_ULL(12)
#define PTE_NX BIT_ULL(63)

/* RAM starts on a 1 GiB boundary. Its page n is the table of level n. */
#define RAM_BASE BIT_ULL(32)
#define RAM_SIZE BIT_ULL(22)
#define PAGE_GPA(n) (RAM_BASE + HVPMU_PAGE * (n))
/* Its index differs at each level. */
#define TEST_ADDRESS 0x7f80c0207000ULL

static struct hvpmu_memory memory;
static struct hvpmu_guest guest;
static u8 *ram;

static void set_slot(u32 slot, u64 address, u64 size, const void *hva)
{
	struct kvm_userspace_memory_region region = { slot, 0, address, size,
						      (uintptr_t)hva };

	ck_assert_int_eq(hvpmu_memory_set(&memory, &region), 0);
}

static struct hvpmu_page find_page(const struct hvpmu_guest *state, u64 address)
{
	return hvpmu_walk(state, &memory, address);
}

static void setup_guest(void)
{
	ram = mmap(nullptr, RAM_SIZE, PROT_READ | PROT_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	hvpmu_memory_init(&memory);
	set_slot(0, RAM_BASE, RAM_SIZE, ram);
	guest = (struct hvpmu_guest){
		.cr3 = PAGE_GPA(4),
		.cpl = 3,
		.levels = 4,
		.find_page = find_page,
	};
}

static void teardown_guest(void)
{
	hvpmu_memory_destroy(&memory);
	munmap(ram, RAM_SIZE);
}

static u8 *get_host_page(unsigned int n)
{
	return ram + n * HVPMU_PAGE;
}

static u64 *get_pte(unsigned int level, u64 address)
{
	return (u64 *)get_host_page(level) + (address >> (3 + 9 * level) & 511);
}

static void map_page(u64 address, unsigned int page)
{
	unsigned int level;

	for (level = 5; level > 1; level--)
		*get_pte(level, address) = PAGE_GPA(level - 1) |
					   PTE_PRESENT_RW_USER;
	*get_pte(1, address) = PAGE_GPA(page) | PTE_PRESENT_RW_USER;
}

static const u8 *translate_gva(u64 address)
{
	return find_page(&guest, address).bytes;
}

START_TEST(both_canonical_halves_translate_with_4_and_5_levels)
{
	u64 high_address = -BIT_ULL(11 + 9 * _i),
	    low_address = ~high_address & -HVPMU_PAGE;

	guest.levels = _i;
	guest.cr3 = PAGE_GPA(_i) | 0x801; /* with a PCID */
	map_page(low_address, 8);
	map_page(high_address, 9);
	*get_pte(1, high_address) |= PTE_NX | PTE_PSE; /* at this level, PAT */
	ck_assert_ptr_eq(translate_gva(low_address), get_host_page(8));
	ck_assert_ptr_eq(translate_gva(high_address), get_host_page(9));
	ck_assert_ptr_null(translate_gva(low_address | BIT_ULL(63)));
	ck_assert_ptr_null(translate_gva(low_address + HVPMU_PAGE));

	guest.levels = 0;
	ck_assert_ptr_null(translate_gva(low_address));
}

START_TEST(large_pages_end_the_walk)
{
	map_page(TEST_ADDRESS, 8);
	*get_pte(2, TEST_ADDRESS) = RAM_BASE | PTE_PRESENT_RW_USER | PTE_PSE |
				    PTE_PAT_LARGE;
	ck_assert_ptr_eq(translate_gva(TEST_ADDRESS), get_host_page(7));
	ck_assert_ptr_eq(translate_gva(TEST_ADDRESS - HVPMU_PAGE),
			 get_host_page(6));
	*get_pte(3, TEST_ADDRESS) = *get_pte(2, TEST_ADDRESS);
	ck_assert_ptr_eq(translate_gva(TEST_ADDRESS), get_host_page(512 + 7));

	/* There are no larger ones. */
	map_page(RAM_BASE, 8);
	*get_pte(4, RAM_BASE) = PTE_PRESENT_RW_USER | PTE_PSE;
	ck_assert_ptr_null(translate_gva(RAM_BASE));
}

START_TEST(permissions_are_checked_at_each_level)
{
	u64 *pte = get_pte(_i, TEST_ADDRESS);

	map_page(TEST_ADDRESS, 8);
	ck_assert(find_page(&guest, TEST_ADDRESS).writable);
	*pte &= ~PTE_RW;
	ck_assert(translate_gva(TEST_ADDRESS) &&
		  !find_page(&guest, TEST_ADDRESS).writable);
	*pte &= ~PTE_USER;
	ck_assert_ptr_null(translate_gva(TEST_ADDRESS));
	guest.cpl = 0;
	ck_assert_ptr_eq(translate_gva(TEST_ADDRESS), get_host_page(8));
	*pte &= ~PTE_PRESENT;
	ck_assert_ptr_null(translate_gva(TEST_ADDRESS));
	*pte = (RAM_BASE + RAM_SIZE) | PTE_PRESENT_RW_USER;
	ck_assert_ptr_null(translate_gva(TEST_ADDRESS));
}

START_TEST(recursive_and_out_of_range_tables_are_handled)
{
	unsigned int i;

	for (i = 0; i < 512; i++)
		((u64 *)get_host_page(4))[i] = PAGE_GPA(4) |
					       PTE_PRESENT_RW_USER;
	ck_assert_ptr_eq(translate_gva(TEST_ADDRESS), get_host_page(4));
	guest.cr3 = PAGE_GPA(0) - HVPMU_PAGE;
	ck_assert_ptr_null(translate_gva(TEST_ADDRESS));
}

START_TEST(read_crosses_pages_until_an_unmapped_one)
{
	u64 second_page = TEST_ADDRESS + HVPMU_PAGE;
	bool is_writable = false;
	char text[8] = "";

	map_page(TEST_ADDRESS, 20);
	map_page(second_page, 10);
	*get_pte(1, second_page) &= ~PTE_RW;
	memcpy(get_host_page(21) - 2, "ab", 2);
	memcpy(get_host_page(10), "cd", 2);
	memcpy(get_host_page(11) - 1, "e", 1);

	ck_assert_uint_eq(hvpmu_guest_read(&guest, second_page + HVPMU_PAGE - 1,
					   text, 4, &is_writable),
			  1);
	ck_assert(!strcmp(text, "e") && !is_writable);
	ck_assert_uint_eq(hvpmu_guest_read(&guest, second_page - 2, text, 4,
					   &is_writable),
			  4);
	ck_assert(!strcmp(text, "abcd") && is_writable);
}

START_TEST(translation_cache_does_not_alias_pages)
{
	bool is_writable = false;
	unsigned int i;
	u8 byte;

	for (i = 10; i < 30; i++) {
		map_page(i * HVPMU_PAGE, i);
		*get_host_page(i) = i;
	}
	for (i = 0; i < 40; i++) {
		hvpmu_guest_read(&guest, (10 + i % 20) * HVPMU_PAGE, &byte, 1,
				 &is_writable);
		ck_assert_uint_eq(byte, 10 + i % 20);
	}
}

static const u8 *translate_gpa(u64 address)
{
	return hvpmu_memory_get_page(&memory, address);
}

START_TEST(slots_are_added_moved_and_removed)
{
	set_slot(7, 0, 2 * HVPMU_PAGE, get_host_page(8));
	ck_assert_ptr_eq(translate_gpa(2 * HVPMU_PAGE - 1), get_host_page(9));
	ck_assert_ptr_null(translate_gpa(2 * HVPMU_PAGE));

	set_slot(7, HVPMU_PAGE, 2 * HVPMU_PAGE, get_host_page(8));
	ck_assert_ptr_null(translate_gpa(HVPMU_PAGE - 1));
	ck_assert_ptr_eq(translate_gpa(HVPMU_PAGE), get_host_page(8));

	set_slot(7, HVPMU_PAGE, 0, get_host_page(8));
	ck_assert_ptr_null(translate_gpa(HVPMU_PAGE));
	ck_assert_ptr_eq(translate_gpa(RAM_BASE), ram);
	set_slot(0, 0, 0, nullptr);
	ck_assert_ptr_null(translate_gpa(RAM_BASE));
}

START_TEST(smm_and_unreadable_slots_are_not_mapped)
{
	set_slot(BIT(16), 0, HVPMU_PAGE, ram); /* SMM's */
	ck_assert_ptr_null(translate_gpa(0));
	ck_assert_ptr_eq(translate_gpa(RAM_BASE), ram);

	ck_assert_int_eq(mprotect(get_host_page(8), HVPMU_PAGE, PROT_NONE), 0);
	set_slot(1, 0, HVPMU_PAGE, get_host_page(8));
	ck_assert_ptr_null(translate_gpa(0));
}

static void *read_until_ram_is_removed(void *start_barrier)
{
	bool ram_is_mapped = true;

	pthread_barrier_wait(start_barrier);
	while (ram_is_mapped) {
		const volatile u8 *page;

		urcu_bp_read_lock();
		ram_is_mapped = translate_gpa(RAM_BASE);
		page = translate_gpa(0);
		require(!page || *page == 1,
			"a slot was read after its removal");
		urcu_bp_read_unlock();
	}
	return nullptr;
}

START_TEST(a_removed_slot_is_no_longer_read)
{
	pthread_barrier_t start_barrier;
	pthread_t reader_thread;
	unsigned int i;

	pthread_barrier_init(&start_barrier, nullptr, 2);
	ck_assert(!pthread_create(&reader_thread, nullptr,
				  read_until_ram_is_removed, &start_barrier));
	pthread_barrier_wait(&start_barrier);
	for (i = 0; i < 30; i++) {
		*ram = 1;
		set_slot(1, 0, HVPMU_PAGE, ram);
		set_slot(1, 0, 0, ram);
		*ram = 0;
	}
	set_slot(0, 0, 0, nullptr);
	pthread_join(reader_thread, nullptr);
}

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, setup_guest, teardown_guest);
	tcase_add_loop_test(tests,
			    both_canonical_halves_translate_with_4_and_5_levels,
			    4, 6);
	tcase_add_test(tests, large_pages_end_the_walk);
	tcase_add_loop_test(tests, permissions_are_checked_at_each_level, 1, 5);
	tcase_add_test(tests, recursive_and_out_of_range_tables_are_handled);
	tcase_add_test(tests, read_crosses_pages_until_an_unmapped_one);
	tcase_add_test(tests, translation_cache_does_not_alias_pages);
	tcase_add_test(tests, slots_are_added_moved_and_removed);
	tcase_add_test(tests, smm_and_unreadable_slots_are_not_mapped);
	tcase_add_test(tests, a_removed_slot_is_no_longer_read);
}
