// SPDX-License-Identifier: GPL-2.0
/* The page-table walk for the DS area, in each of x86's paging modes. Layouts are as in Intel's manual. */
#include <stdlib.h>

#include "shared/paging.h"
#include "tests/unit/lib/suite.h"

#define TEST_ADDRESS 0xc0a03456
#define ROOT_GPA 0x1000

static union {
	u64 entries64[0x7000 / 8];
	u32 entries32[0x7000 / 4];
} memory;
static unsigned int nr_reads;

/* Each level's index for TEST_ADDRESS. Level n has its table at ROOT_GPA * (n + 1). */
static const struct mode {
	struct hvpmu_paging paging;
	unsigned int levels, index[5], large_page_shift;
} modes[] = {
	{ { ROOT_GPA, HVPMU_PAGING_X86_32, 12, 32 }, 2, { 0x302, 0x203 }, 22 },
	{ { ROOT_GPA, HVPMU_PAGING_X86, 12, 32 }, 3, { 3, 5, 3 }, 21 },
	{ { ROOT_GPA, HVPMU_PAGING_X86, 12, 48 }, 4, { 0, 3, 5, 3 }, 21 },
	{ { ROOT_GPA, HVPMU_PAGING_X86, 12, 57 }, 5, { 0, 0, 3, 5, 3 }, 21 },
};

static bool read_word(void *opaque, u64 gpa, u64 *entry)
{
	ck_assert_uint_eq(gpa % 8, 0);
	nr_reads++;
	if (gpa >= sizeof(memory))
		return false;
	*entry = memory.entries64[gpa / 8];
	return true;
}

static void set_entry(const struct mode *mode, unsigned int level, u64 entry)
{
	if (mode->paging.format == HVPMU_PAGING_X86_32)
		memory.entries32[ROOT_GPA * (level + 1) / 4 +
				 mode->index[level]] = entry;
	else
		memory.entries64[ROOT_GPA * (level + 1) / 8 +
				 mode->index[level]] = entry;
}

static const struct mode *map_address(int mode_index)
{
	const struct mode *mode = &modes[mode_index];
	unsigned int level;

	for (level = 0; level < mode->levels; level++)
		set_entry(mode, level,
			  ROOT_GPA * (level + 2) |
				  (mode->levels == 3 && !level ? 1 : 3));
	return mode;
}

static struct hvpmu_translation translate_address(const struct mode *mode)
{
	return hvpmu_translate_address(&mode->paging, TEST_ADDRESS, read_word,
				       nullptr);
}

START_TEST(small_and_large_pages_are_translated)
{
	const struct mode *mode = map_address(_i);

	ck_assert_uint_eq(translate_address(mode).physical,
			  ROOT_GPA * (mode->levels + 1) + 0x456);
	ck_assert(translate_address(mode).writable);
	set_entry(mode, mode->levels - 2, 0x40000083);
	ck_assert_uint_eq(translate_address(mode).physical,
			  0x40000000 +
				  TEST_ADDRESS % BIT(mode->large_page_shift));
}

START_TEST(read_only_and_invalid_entries_are_enforced)
{
	const struct mode *mode = map_address(_i);

	set_entry(mode, mode->levels - 2, ROOT_GPA * mode->levels | 1);
	ck_assert(!translate_address(mode).writable);
	set_entry(mode, mode->levels - 2, 0x40000003);
	ck_assert_uint_eq(translate_address(mode).physical, HVPMU_NO_ADDRESS);
	set_entry(mode, mode->levels - 2, ROOT_GPA * mode->levels | 2);
	ck_assert_uint_eq(translate_address(mode).physical, HVPMU_NO_ADDRESS);
}

START_TEST(walk_terminates_on_random_tables)
{
	const struct mode *mode = &modes[_i];
	unsigned int seed = _i, iteration, i;

	for (iteration = 0; iteration < 200; iteration++) {
		for (i = 0; i < ARRAY_SIZE(memory.entries64); i++)
			memory.entries64[i] = (rand_r(&seed) % 0x8000 | 1) *
					      (_i ? 1 : 0x100000001ULL);
		nr_reads = 0;
		ck_assert_uint_le(translate_address(mode).page_shift, 48);
		ck_assert_uint_le(nr_reads, mode->levels);
	}
}

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, small_and_large_pages_are_translated, 0,
			    ARRAY_SIZE(modes));
	tcase_add_loop_test(tests, read_only_and_invalid_entries_are_enforced,
			    0, ARRAY_SIZE(modes));
	tcase_add_loop_test(tests, walk_terminates_on_random_tables, 0,
			    ARRAY_SIZE(modes));
}
