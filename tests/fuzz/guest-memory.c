// SPDX-License-Identifier: GPL-2.0
/*
 * For any guest page tables, page cache, ELF headers and samples, the host profile
 * counts each sample, reads a bounded amount, and produces only sanitised names.
 *
 * Random bytes would never form a valid header, so the input corrupts a valid guest.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "tests/unit/lib/mock-guest.h"

#define MAX_FETCHES 20000
#define NR_REGIONS 4

static const u64 region_base[NR_REGIONS] = { 0x550000, 0x7000000, 0x7ffe0000,
					     0xffffffff81000000 };
static struct hvpmu_converter *converter;
static struct hvpmu_paging roots[2];
static struct mock_binary binaries[2];

static void create_guest(u8 selector)
{
	size_t i, copy_gpa;

	if (selector & 1)
		mock_reset(HVPMU_PAGING_ARM64, 12, 39);
	else
		mock_reset(HVPMU_PAGING_X86, 12, selector & 2 ? 57 : 48);
	binaries[0] = (struct mock_binary){ 1, nullptr, 3 };
	binaries[1] = (struct mock_binary){ 2, "libx.so", 3, !!(selector & 4) };
	for (i = 0; i < ARRAY_SIZE(roots); i++) {
		roots[i] = mock_alloc_root();
		mock_load_binary(&roots[i], region_base[0], &binaries[0]);
		mock_load_binary(&roots[i], region_base[1], &binaries[1]);
		mock_map_stack(&roots[i], region_base[2], "/bin/app");
		mock_map_kernel(&roots[i], region_base[3], 3 + i);
	}
	/* The second process has a copy of the library's first page, and no header. */
	mock_add_to_page_cache(&roots[1], &binaries[1], selector & 8);
	copy_gpa = mock_alloc_pages(1);
	memcpy(mock_ram + copy_gpa, mock_ram + binaries[1].physical,
	       HVPMU_BLOCK);
	mock_map(&roots[1], region_base[1], copy_gpa, MOCK_DATA);
}

/* Returns an address that is usually near a mapped region. */
static u64 consume_address(struct input *in)
{
	u8 selector = consume_integer(in, 1);

	return selector > 240 ? consume_integer(in, 8) :
				region_base[selector % NR_REGIONS] +
					consume_integer(in, 2) % 0x6000;
}

static void add_fuzzed_sample(struct input *in)
{
	u8 selector = consume_integer(in, 1);
	struct hvpmu_host_sample sample =
		mock_create_sample(&roots[selector & 1], consume_address(in));
	u64 initial_sample_count = converter->user_samples +
				   converter->kernel_samples;
	size_t i;

	sample.flags = selector >> 1 & HVPMU_SAMPLE_RECORDS_FOLLOW;
	sample.nr_records = consume_integer(in, 1);
	for (i = 0; i < sample.nr_records % 4; i++)
		sample.record[i] =
			(struct hvpmu_record){ consume_address(in),
					       consume_address(in),
					       consume_integer(in, 1) };
	if (selector & 4)
		consume_bytes(in, selector & 8 ? &sample.user : &sample.kernel,
			      offsetof(struct hvpmu_paging, padding));
	if (selector & 16)
		sample.physical = consume_integer(in, 3);
	converter->reader.allowance = MAX_FETCHES;
	mock_fetch_count = 0;
	hvpmu_converter_add(converter, &(struct hvpmu_timed_sample){ sample },
			    1);
	assert(mock_fetch_count < MAX_FETCHES);
	assert(converter->user_samples + converter->kernel_samples ==
	       initial_sample_count + 1);
}

static void run_fuzzed_operation(struct input *in)
{
	u8 selector = consume_integer(in, 1);
	u64 gpa;

	switch (selector % 4) {
	case 0:
		add_fuzzed_sample(in);
		break;
	case 1: /* the headers */
		gpa = binaries[selector >> 7].physical +
		      consume_integer(in, 2) % 448;
		consume_bytes(in, mock_ram + gpa, 1 + (selector >> 2) % 8);
		break;
	case 2: /* the next word that is in use, most of which are entries of tables */
		gpa = consume_integer(in, 3) % mock_allocated_bytes & ~7;
		while (gpa < mock_allocated_bytes - 8 &&
		       !*(u64 *)(mock_ram + gpa))
			gpa += 8;
		*(u64 *)(mock_ram + gpa) ^= consume_integer(in, 2)
					    << (selector >> 2);
		break;
	case 3:
		gpa = mock_create_sample(roots, consume_address(in)).physical;
		consume_bytes(in, mock_ram + gpa % (mock_allocated_bytes - 64),
			      selector >> 2);
	}
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	static const struct hvpmu_profile_request request = { 1, HVPMU_RINGS,
							      1 };
	struct input in = { data, size };
	char path[64];
	size_t i;

	create_guest(consume_integer(&in, 1));
	converter = calloc(1, sizeof(*converter));
	sprintf(path, "/dev/shm/hvpmu-fuzz-%d", getpid());
	if (!converter || hvpmu_converter_init(converter, path, &request,
					       mock_fetch, nullptr))
		abort();
	unlink(path);
	while (in.size)
		run_fuzzed_operation(&in);
	for (i = 0; i < converter->binaries.nr; i++) {
		const char *name = converter->binaries.binary[i].name;

		assert(*name && !strchr(".-", *name));
		for (; *name; name++)
			assert(*name > ' ' && *name <= 'z' &&
			       !strchr("/$;`\\\"'", *name));
	}
	if (hvpmu_perf_file_flush(&converter->file) ||
	    hvpmu_perf_file_update_paths(&converter->file))
		abort();
	close(converter->file.fd);
	free(converter);
	return 0;
}
