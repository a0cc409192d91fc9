// SPDX-License-Identifier: GPL-2.0
/* shared/paging.c, on tables that are written out from the manuals. */
#include "shared/paging.h"
#include "tests/unit/lib/suite.h"

#define X86_PAGING(bits) { 0x1000, HVPMU_PAGING_X86, 12, bits }
#define ARM64_PAGING(page_bits, bits) \
	{ 0x10000, HVPMU_PAGING_ARM64, page_bits, bits }
#define UNMAPPED HVPMU_NO_ADDRESS
#define PTE_NX BIT_ULL(63)

static const struct walk_case {
	struct hvpmu_paging paging;
	u64 address;
	struct hvpmu_translation expected;
	u64 entry[5][2]; /* each address that is to be read, and its content */
} walk_cases[] = {
	{ X86_PAGING(48),
	  0x8080604567,
	  { 0x77567, 12, false, true },
	  { { 0x1008, 0x2003 },
	    { 0x2010, 0x3001 },
	    { 0x3018, 0x4003 },
	    { 0x4020, 0x77003 } } },
	/* A large page's PAT bit is no part of its address. */
	{ X86_PAGING(48),
	  0xffffffff81234567,
	  { 0x40034567, 21, true, false },
	  { { 0x1ff8, 0x2003 | PTE_NX },
	    { 0x2ff0, 0x3003 },
	    { 0x3048, 0x40001083 } } },
	{ X86_PAGING(57),
	  0x1000000000123,
	  { 0xc0000123, 30, true, true },
	  { { 0x1008, 0x2003 }, { 0x2000, 0x3003 }, { 0x3000, 0xc0000083 } } },
	{ X86_PAGING(48),
	  0x40000000,
	  { UNMAPPED, 30 },
	  { { 0x1000, 0x2003 }, { 0x2008, 0x3002 } } },
	{ X86_PAGING(48), 0x800000000000, { UNMAPPED, 47 } },
	{ X86_PAGING(39), 0, { UNMAPPED, 63 } },
	{ ARM64_PAGING(12, 39),
	  0x40403123,
	  { 0x55123, 12, false, true },
	  { { 0x10008, 0x2003 },
	    { 0x2010, 0x3003 },
	    { 0x3018, 0x55083 | BIT_ULL(53) } } },
	{ ARM64_PAGING(12, 48),
	  0xffff800080212345,
	  { 0x40412345, 21, true, false },
	  { { 0x10800, 0x2003 },
	    { 0x2010, 0x3003 },
	    { 0x3008, 0x40400001 | BIT_ULL(53) } } },
	{ ARM64_PAGING(14, 36),
	  0x200c123,
	  { 0x88123, 14, true, false },
	  { { 0x10008, 0x4003 }, { 0x4018, 0x88003 | BIT_ULL(54) } } },
	{ ARM64_PAGING(16, 48),
	  0x40000010123,
	  { 0x990123, 16, true, true },
	  { { 0x10008, 0x20003 },
	    { 0x20000, 0x30003 },
	    { 0x30008, 0x990003 } } },
	/* At the last level, the encoding of a block is reserved. */
	{ ARM64_PAGING(16, 29),
	  0x123,
	  { UNMAPPED, 16 },
	  { { 0x10000, 0x990001 } } },
	{ ARM64_PAGING(13, 48), 0, { UNMAPPED, 63 } },
};

static bool read_entry(void *opaque, u64 gpa, u64 *entry)
{
	const u64(**next_entry)[2] = opaque;

	ck_assert_uint_eq(gpa, (**next_entry)[0]);
	*entry = (*(*next_entry)++)[1];
	return true;
}

START_TEST(walk_reads_expected_entries)
{
	const struct walk_case *test_case = &walk_cases[_i];
	const u64(*next_entry)[2] = test_case->entry;
	struct hvpmu_translation actual =
		hvpmu_translate_address(&test_case->paging, test_case->address,
					read_entry, &next_entry);

	ck_assert_uint_eq((*next_entry)[0], 0);
	ck_assert_uint_eq(actual.physical, test_case->expected.physical);
	ck_assert_uint_eq(actual.page_shift, test_case->expected.page_shift);
	if (actual.physical != UNMAPPED) {
		ck_assert(actual.writable == test_case->expected.writable);
		ck_assert(actual.executable == test_case->expected.executable);
	}
}

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, walk_reads_expected_entries, 0,
			    ARRAY_SIZE(walk_cases));
}
