// SPDX-License-Identifier: GPL-2.0
/*
 * Convert samples of a mock guest to a perf.data, and validate that with the installed
 * perf.
 */
#include <gelf.h>
#include <glib.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/unit/lib/mock-guest.h"
#include "tests/unit/lib/suite.h"

#define PROGRAM_BASE 0x5555550000
#define LIBRARY_BASE 0x7000000000
#define STACK_TOP 0x7ffff00000
#define KERNEL_BASE 0xffffffff85000000
#define PAGE_BYTES 4096

/* gcc has no header for it. */
size_t __sanitizer_get_current_allocated_bytes(void);

static const struct hvpmu_profile_request request = { 1, HVPMU_RINGS, 1000 };
static struct mock_binary program = { 0x11, nullptr, 3 },
			  library = { 0x22, "libx.so.1", 3 };
static struct hvpmu_converter converter;
static struct hvpmu_paging root;
static char work_directory[] = "/tmp/hvpmu-test-XXXXXX";

static void setup(void)
{
	ck_assert(mkdtemp(work_directory) && !chdir(work_directory));
	mock_reset(HVPMU_PAGING_X86, 12, 48);
	root = mock_alloc_root();
	ck_assert(!hvpmu_converter_init(&converter, "perf.data", &request,
					mock_fetch, nullptr));
}

/* It fails if a test has left another file. */
static void teardown(void)
{
	ck_assert(!unlink("perf.data") && !rmdir(work_directory));
}

static void add_sample(struct hvpmu_host_sample sample)
{
	struct hvpmu_timed_sample timed_sample = { sample, 1000000 };

	hvpmu_converter_add(&converter, &timed_sample, 1);
}

static void add_sample_at(const struct hvpmu_paging *paging, u64 address)
{
	add_sample(mock_create_sample(paging, address));
}

static void add_call_sample(const struct hvpmu_paging *paging, u64 from, u64 to)
{
	struct hvpmu_host_sample sample = mock_create_sample(paging, to);

	sample.record[sample.nr_records++] =
		(struct hvpmu_record){ from, to, HVPMU_BRANCH_CALL };
	add_sample(sample);
}

static u64 start_program(const struct hvpmu_paging *paging, const char *path)
{
	mock_map_stack(paging, STACK_TOP, path);
	return mock_load_binary(paging, PROGRAM_BASE, &program);
}

/*
 * Spaces are squeezed, lines end with "|", and a path keeps two digits of its
 * build-id. perf's warning about missing kallsyms is removed.
 */
static void assert_perf_output(const char *arguments, const char *expected)
{
	g_autofree char *command = g_strdup_printf(
		"{ perf %s; } 2>&1 | sed -E '/^No kallsyms/d; s#/guest/([0-9]{2})[^/]*#\\1#g; s/ +/ /g; s/^ | $//g' | tr '\\n' '|'",
		arguments);
	FILE *pipe = popen(command, "r");
	char output[2048] = "";

	ck_assert(fgets(output, sizeof(output), pipe) && !pclose(pipe));
	ck_assert_str_eq(output, expected);
}

/* With --symfs, perf finds none of this machine's own binaries. */
static void assert_perf_script(const char *fields, const char *expected)
{
	g_autofree char *arguments = g_strconcat(
		"script --symfs . -i perf.data -F ", fields, nullptr);

	ck_assert(!hvpmu_perf_file_flush(&converter.file));
	assert_perf_output(arguments, expected);
}

static const u8 formats[][3] = {
	{ HVPMU_PAGING_X86, 12, 48 },	{ HVPMU_PAGING_X86, 12, 57 },
	{ HVPMU_PAGING_ARM64, 12, 39 }, { HVPMU_PAGING_ARM64, 12, 52 },
	{ HVPMU_PAGING_ARM64, 14, 47 }, { HVPMU_PAGING_ARM64, 16, 48 },
};

START_TEST(perf_resolves_names_and_offsets)
{
	u64 page = BIT_ULL(formats[_i][1]), from, to;
	g_autofree char *expected = g_strdup_printf(
		"app %llx (22/libx.so.1) 0x%llx(11/app)/0x%llx(22/libx.so.1)/-/-/-/0/CALL|",
		LIBRARY_BASE + 2 * page + 8, 2 * page + 4, 2 * page + 8);

	mock_reset(formats[_i][0], formats[_i][1], formats[_i][2]);
	root = mock_alloc_root();
	from = start_program(&root, "/usr/bin/app");
	to = mock_load_binary(&root, LIBRARY_BASE, &library);
	mock_map(&root, to - page, HVPMU_NO_ADDRESS, 0);
	add_call_sample(&root, from + 4, to + 8);
	assert_perf_script("comm,ip,dso,brstackoff", expected);
	assert_perf_output(
		"buildid-list -i perf.data",
		"2222222222222222222222222222222222222222 22/libx.so.1|"
		"1111111111111111111111111111111111111111 11/app|");
}

START_TEST(header_mapped_twice_gives_correct_offset)
{
	u64 code;

	library.is_unpadded = true;
	code = mock_load_binary(&root, LIBRARY_BASE, &library);
	add_call_sample(&root, code + PAGE_BYTES + 4, code);
	assert_perf_script("brstackoff", "0x2004/0x1000/-/-/-/0/CALL|");
}

/*
 * Map an ELF file as a loader would. Returns the address of its last executable
 * segment.
 */
static u64 load_file(const char *path, u64 *offset)
{
	g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, nullptr);
	size_t size = g_mapped_file_get_length(file), i;
	u64 gpa = mock_alloc_pages(size / PAGE_BYTES + 1), page_offset, bias,
	    code = 0;
	GElf_Ehdr header;
	GElf_Phdr phdr;
	Elf *elf;

	memcpy(mock_ram + gpa, g_mapped_file_get_contents(file), size);
	elf_version(EV_CURRENT);
	elf = elf_memory((char *)mock_ram + gpa, size);
	bias = gelf_getehdr(elf, &header)->e_type == ET_DYN ? LIBRARY_BASE : 0;
	for (i = 0; gelf_getphdr(elf, i, &phdr); i++) {
		bool is_code = phdr.p_flags & PF_X;

		for (page_offset = 0;
		     phdr.p_type == PT_LOAD &&
		     page_offset < phdr.p_offset % PAGE_BYTES + phdr.p_filesz;
		     page_offset += PAGE_BYTES)
			mock_map(&root, bias + phdr.p_vaddr + page_offset,
				 (gpa + phdr.p_offset + page_offset) &
					 -PAGE_BYTES,
				 is_code ? MOCK_CODE : MOCK_RODATA);
		if (phdr.p_type == PT_LOAD && is_code) {
			code = bias + phdr.p_vaddr;
			*offset = phdr.p_offset;
		}
	}
	elf_end(elf);
	return code;
}

static const char *const host_binaries[][2] = {
	{ "/lib/x86_64-linux-gnu/libc.so.6", "libc.so.6" },
	{ "/lib32/libc.so.6", "libc.so.6" },
	{ "/bin/sh", "app" },
	{ PROGRAMS "/narrow", "app" },
};

START_TEST(real_binaries_are_read_as_perf_reads_them)
{
	const struct hvpmu_binary *binary = converter.binaries.binary;
	u64 offset = 0, code = load_file(host_binaries[_i][0], &offset);
	g_autofree char *perf_arguments =
		g_strconcat("buildid-list -i ", host_binaries[_i][0], nullptr);
	char expected[64];

	mock_map_stack(&root, STACK_TOP, "app");
	add_call_sample(&root, code, code + 1);
	ck_assert_str_eq(binary->name, host_binaries[_i][1]);
	sprintf(expected, "%s|", binary->build_id_text);
	assert_perf_output(perf_arguments, expected);
	sprintf(expected, "0x%llx/0x%llx/-/-/-/0/CALL|", offset, offset + 1);
	assert_perf_script("brstackoff", expected);
}

START_TEST(host_path_is_used_only_if_build_id_matches)
{
	const struct hvpmu_binary *binary = converter.binaries.binary;
	u64 offset;

	library.soname = "libm.so.6";
	add_sample_at(&root, load_file(host_binaries[0][0], &offset));
	add_sample_at(&root, mock_load_binary(&root, PROGRAM_BASE, &library));
	ck_assert_str_eq(binary[0].path, "/usr/lib/x86_64-linux-gnu/libc.so.6");
	ck_assert(g_str_has_prefix(binary[1].path, "/guest/2222"));
}

/* For llvm-profgen: see begin_records(). */
START_TEST(the_first_records_follow_a_mapping)
{
	u64 code = start_program(&root, "app");

	add_sample_at(&root, code);
	add_call_sample(&root, code, code);
	add_sample_at(&root, code);
	add_call_sample(&root, code, code);
	assert_perf_script(
		"ip,brstack --show-mmap-events | grep -oE 'MMAP|CALL|^ *5+2000 *$'",
		"MMAP|MMAP|5555552000|MMAP|CALL|5555552000|CALL|");
}

START_TEST(the_first_records_of_unknown_code_follow_a_mapping)
{
	mock_map(&root, LIBRARY_BASE, mock_alloc_pages(1), MOCK_JIT);
	add_sample_at(&root, LIBRARY_BASE);
	add_call_sample(&root, LIBRARY_BASE, LIBRARY_BASE);
	assert_perf_script(
		"ip,brstack --show-mmap-events | grep -oE 'MMAP|CALL|^ *70+ *$'",
		"MMAP|7000000000|MMAP|CALL|");
}

/* llvm-profgen has one load address for a binary: that of its latest mapping event. */
START_TEST(records_follow_a_mapping_at_their_load_address)
{
	struct hvpmu_paging other_root = mock_alloc_root(),
			    forked_root = mock_alloc_root();
	u64 code = start_program(&root, "app"), other_code;

	start_program(&forked_root, "app");
	mock_map_stack(&other_root, STACK_TOP, "app");
	other_code = mock_load_binary(&other_root, LIBRARY_BASE, &program);
	add_call_sample(&root, code, code);
	add_call_sample(&forked_root, code, code);
	add_call_sample(&other_root, other_code, other_code);
	add_sample_at(&root, code);
	add_call_sample(&root, code, code);
	add_call_sample(&forked_root, code, code);
	add_call_sample(&other_root, other_code, other_code);
	assert_perf_script(
		"ip,brstack --show-mmap-events | grep -oE '\\[0x[57]|CALL' | tr -d '['",
		"0x5|CALL|0x5|CALL|0x7|CALL|0x5|CALL|CALL|0x7|CALL|");
}

/* create_gcov rejects a file in which less than 95% of the samples are in mappings. */
START_TEST(create_gcov_reads_a_file_of_mostly_unknown_code)
{
	g_autofree char *output = nullptr;
	int status;

	add_sample_at(&root, start_program(&root, "app"));
	mock_map_kernel(&root, KERNEL_BASE, 0x44);
	add_sample_at(&root, KERNEL_BASE);
	add_sample_at(&root, KERNEL_BASE - 2 * PAGE_BYTES);
	mock_map(&root, LIBRARY_BASE, mock_alloc_pages(1), MOCK_JIT);
	add_call_sample(&root, LIBRARY_BASE, LIBRARY_BASE);
	ck_assert(!hvpmu_perf_file_flush(&converter.file));
	ck_assert(g_spawn_command_line_sync(
		"create_gcov --logtostderr --binary=/bin/true --profile=perf.data --gcov=/dev/null",
		nullptr, &output, &status, nullptr));
	ck_assert_msg(!status && strstr(output, "4 SAMPLE events, 4 of these"),
		      "%s", output);
}

START_TEST(duplicate_names_get_build_id_suffix)
{
	struct mock_binary rebuilt_binary[] = { { 0x33, nullptr, 3 },
						{ 0x44, nullptr, 3 } };

	add_sample_at(&root, start_program(&root, "app"));
	ck_assert(!hvpmu_perf_file_flush(&converter.file));
	add_sample_at(&root, mock_load_binary(&root, PROGRAM_BASE,
					      &rebuilt_binary[0]));
	add_sample_at(&root, mock_load_binary(&root, PROGRAM_BASE,
					      &rebuilt_binary[1]));
	ck_assert(!hvpmu_perf_file_flush(&converter.file));
	ck_assert(!hvpmu_perf_file_update_paths(&converter.file));
	assert_perf_output("script -i perf.data -F ip,dso | grep -o '/app.*'",
			   "/app-1111111111111111111111111111111111111111)|"
			   "/app-3333333333333333333333333333333333333333)|"
			   "/app-4444444444444444444444444444444444444444)|");
	assert_perf_output("buildid-list -i perf.data | grep -c /app-", "3|");
}

START_TEST(only_host_library_keeps_path_on_name_collision)
{
	const struct hvpmu_binary *binary = converter.binaries.binary;
	struct hvpmu_paging other_root = mock_alloc_root();
	char expected[HVPMU_PATH_TEXT];
	u64 offset;

	library.soname = "libc.so.6";
	add_sample_at(&other_root,
		      mock_load_binary(&other_root, LIBRARY_BASE, &library));
	add_sample_at(&root, load_file(host_binaries[0][0], &offset));
	ck_assert(g_str_has_prefix(binary[0].name, "libc.so.6-2222"));
	ck_assert_str_eq(binary[1].path, "/usr/lib/x86_64-linux-gnu/libc.so.6");

	root = mock_alloc_root();
	mock_map_stack(&root, STACK_TOP, "dash");
	add_sample_at(&root, load_file("/usr/bin/dash", &offset));
	ck_assert_str_eq(binary[2].path, "/usr/bin/dash");
	add_sample_at(&other_root, start_program(&other_root, "dash"));
	ck_assert(!hvpmu_perf_file_flush(&converter.file));
	ck_assert(!hvpmu_perf_file_update_paths(&converter.file));
	sprintf(expected, "(/dash-%.7s)|", binary[2].build_id_text);
	assert_perf_output("script -i perf.data -F ip,dso | grep -o '(/dash.*'",
			   expected);
}

START_TEST(predicted_flag_requires_recorder_support)
{
	u64 code = start_program(&root, "app");
	struct hvpmu_host_sample sample = mock_create_sample(&root, code);

	sample.nr_records = 2;
	sample.record[0] = sample.record[1] =
		(struct hvpmu_record){ code, code, HVPMU_BRANCH_CALL };
	add_sample(sample);
	sample.flags = HVPMU_SAMPLE_HAS_PREDICTIONS;
	sample.record[1].flags = HVPMU_RECORD_MISPREDICTED;
	add_sample(sample);
	assert_perf_script("brstack | grep -oP '0x\\w+/0x\\w+/\\K.'",
			   "-|-|P|M|");
}

START_TEST(deferred_records_preserve_sample_address)
{
	struct hvpmu_host_sample sample =
		mock_create_sample(&root, start_program(&root, "app"));

	sample.flags = HVPMU_SAMPLE_RECORDS_FOLLOW;
	add_sample(sample);
	sample.record[sample.nr_records++] = (struct hvpmu_record){
		sample.address, mock_load_binary(&root, LIBRARY_BASE, &library)
	};
	/* The software trace has ended at the page fault. */
	mock_map(&root, sample.record[0].to, HVPMU_NO_ADDRESS, 0);
	add_sample(sample);
	assert_perf_script(
		"ip,dso,brstackoff",
		"5555552000 (11/app)|"
		"5555552000 (11/app) 0x2000(11/app)/0x2000(22/libx.so.1)/-/-/-/0/COND|");
}

START_TEST(code_without_a_binary_is_counted_as_unknown)
{
	u64 code = start_program(&root, "app");

	library.id = 0;
	add_sample_at(&root, mock_load_binary(&root, LIBRARY_BASE, &library));
	/* Just after the program's code, so its header is the nearest. */
	mock_map(&root, code + 2 * PAGE_BYTES, mock_alloc_pages(1), MOCK_CODE);
	add_sample_at(&root, code + 2 * PAGE_BYTES);
	mock_map(&root, code, mock_alloc_pages(1), MOCK_JIT);
	add_sample_at(&root, code);
	ck_assert_uint_eq(converter.unknown_user, 3);
	assert_perf_script(
		"comm,ip,dso",
		"app 7000002000 ([unknown])|app 5555554000 ([unknown])|"
		"app 5555552000 ([unknown])|");
}

START_TEST(reused_page_table_root_gets_new_pid)
{
	struct mock_binary rebuilt_binary = { 0x33, nullptr, 3 };
	u64 code = start_program(&root, "app");

	add_sample_at(&root, code);
	add_sample_at(&root, mock_load_binary(&root, LIBRARY_BASE, &library));
	/* The same name at the same addresses, with another build-id. */
	add_sample_at(&root,
		      mock_load_binary(&root, PROGRAM_BASE, &rebuilt_binary));
	add_sample_at(&root, LIBRARY_BASE + PAGE_BYTES);
	/* Only the library has moved. */
	mock_map(&root, LIBRARY_BASE, HVPMU_NO_ADDRESS, 0);
	mock_map(&root, LIBRARY_BASE + PAGE_BYTES, HVPMU_NO_ADDRESS, 0);
	add_sample_at(&root,
		      mock_load_binary(&root, LIBRARY_BASE + 64 * PAGE_BYTES,
				       &library));
	/* Only the name is new. */
	mock_map_stack(&root, STACK_TOP, "other");
	add_sample_at(&root, LIBRARY_BASE + 66 * PAGE_BYTES);
	assert_perf_script(
		"comm,pid,ip,dso",
		"app 5000001 5555552000 (11/app)|app 5000001 7000002000 (22/libx.so.1)|"
		"app 5000002 5555552000 (/guest/app-3333333333333333333333333333333333333333)|"
		"app 5000002 7000001000 (22/libx.so.1)|app 5000003 7000042000 (22/libx.so.1)|"
		"other 5000004 7000042000 (22/libx.so.1)|");
}

START_TEST(a_process_gets_its_name_after_its_exec)
{
	mock_map_kernel(&root, KERNEL_BASE, 0x44);
	add_sample_at(&root, KERNEL_BASE);
	start_program(&root, "app");
	/* As the vDSO may be. */
	mock_load_binary(&root, STACK_TOP + 16 * PAGE_BYTES, &library);
	add_sample_at(&root, KERNEL_BASE);
	assert_perf_script("comm", "unknown|app|");
}

START_TEST(exited_process_resolves_only_cached_pages)
{
	struct mock_binary next_binary = { 0x33, nullptr, 3 };
	u64 code = start_program(&root, "app");
	struct hvpmu_host_sample cached_sample =
					 mock_create_sample(&root, code + 8),
				 uncached_sample = mock_create_sample(
					 &root, code + PAGE_BYTES);

	add_sample_at(&root, code);
	mock_load_binary(&root, PROGRAM_BASE, &next_binary);
	add_sample(cached_sample);
	add_sample(uncached_sample);
	mock_ram[cached_sample.physical]++;
	add_sample(cached_sample);
	assert_perf_script(
		"pid,ip,dso",
		"5000001 5555552000 (11/app)|5000001 5555552008 (11/app)|"
		"5000000 5555553000 ([unknown])|5000000 5555552008 ([unknown])|");
}

/* As after a fork, it has only its variables, which are here the dynamic section. */
static u64 load_binary_without_header(const struct hvpmu_paging *paging)
{
	u64 code = mock_load_binary(paging, LIBRARY_BASE, &library),
	    copy = mock_alloc_pages(1);

	/* That lies behind the four program headers and the note. */
	memcpy(mock_ram + copy + 328, mock_ram + library.physical + 328, 48);
	mock_map(paging, LIBRARY_BASE, copy, MOCK_DATA);
	return code;
}

START_TEST(a_header_is_found_in_the_page_cache)
{
	u64 code = load_binary_without_header(&root);

	mock_add_to_page_cache(&root, &library, _i);
	add_call_sample(&root, code + 4, code);
	assert_perf_script(
		"ip,dso,brstackoff",
		"7000002000 (22/libx.so.1) 0x2004(22/libx.so.1)/0x2000(22/libx.so.1)/-/-/-/0/CALL|");
}

START_TEST(inconsistent_page_cache_resolves_nothing)
{
	u64 code = load_binary_without_header(&root);
	u64 *slots = (u64 *)(mock_ram +
			     mock_add_to_page_cache(&root, &library, false) +
			     40);

	if (_i == 0) /* it does not lead back to the page */
		slots[2] = slots[3];
	else if (_i == 1) /* the header has been evicted */
		slots[0] = 1;
	else /* the process has another binary's variables */
		mock_map(&root, LIBRARY_BASE, mock_alloc_pages(1), MOCK_DATA);
	add_sample_at(&root, code);
	ck_assert_uint_eq(converter.unknown_user, 1);
}

START_TEST(cached_page_resolves_without_elf_header)
{
	struct hvpmu_paging child = mock_alloc_root();
	u64 code = mock_load_binary(&child, LIBRARY_BASE, &library);

	mock_map(&child, LIBRARY_BASE, HVPMU_NO_ADDRESS, 0);
	add_sample_at(&root,
		      mock_load_binary(&root, LIBRARY_BASE + 64 * PAGE_BYTES,
				       &library));
	add_sample_at(&child, code);
	add_sample_at(&child, code + PAGE_BYTES);
	assert_perf_script(
		"pid,ip,dso",
		"5000001 7000042000 (22/libx.so.1)|5000002 7000002000 (22/libx.so.1)|"
		"5000002 7000003000 (22/libx.so.1)|");
}

START_TEST(names_are_sanitised)
{
	library.soname = "../..\033[2J$(x) \xc2\x9b";
	add_call_sample(&root, start_program(&root, "/bin/-rf;\n"),
			mock_load_binary(&root, LIBRARY_BASE, &library));
	assert_perf_script("comm,ip,dso",
			   "_rf__ 7000002000 (22/_.__2J__x____)|");
}

START_TEST(both_kpti_roots_map_to_one_pid)
{
	struct hvpmu_paging user = root;
	u64 *entry = (u64 *)(mock_ram + root.root), code;
	size_t i;

	mock_map_stack(&root, BIT_ULL(47) - PAGE_BYTES, "app");
	code = mock_load_binary(&root, PROGRAM_BASE, &program);
	mock_map_kernel(&root, KERNEL_BASE, 0x44);
	user.root += PAGE_BYTES;
	for (i = 0; i < 256; i++) {
		entry[512 + i] = entry[i];
		entry[i] |= BIT_ULL(63);
	}
	add_call_sample(&root, code, KERNEL_BASE);
	ck_assert_uint_eq(converter.binaries.nr, 2);
	add_sample_at(&user, code);
	assert_perf_script(
		"pid,ip,dso",
		"5000001 ffffffff85000000 ([kernel.kallsyms])|5000001 5555552000 (11/app)|");
}

static void boot_kernel(u64 start, u8 id)
{
	root = mock_alloc_root();
	mock_map_kernel(&root, start, id);
	add_sample_at(&root, start + PAGE_BYTES + 8);
}

START_TEST(kernel_is_tracked_across_reboots)
{
	boot_kernel(KERNEL_BASE, 0x44);
	/* A module, which lies before the kernel on arm64. */
	mock_map(&root, KERNEL_BASE - 2 * PAGE_BYTES, mock_alloc_pages(1),
		 MOCK_CODE);
	add_sample_at(&root, KERNEL_BASE - 2 * PAGE_BYTES);
	boot_kernel(KERNEL_BASE + 0x200000, 0x44);
	boot_kernel(KERNEL_BASE, 0x55);
	ck_assert_uint_eq(converter.unknown_kernel, 2);
	assert_perf_script(
		"ip",
		"ffffffff85001008|ffffffff84ffe000|ffffffff85001008|bfffffff85001008|");
	assert_perf_output(
		"script -i perf.data --show-mmap-events | grep -o '.0xffffffff8.*'",
		"[0xffffffff85000000(0x4000) @ 0xffffffff85000000 "
		"<4444444444444444444444444444444444444444>]: r-xp [kernel.kallsyms]_stext|");
}

START_TEST(module_is_not_identified_as_kernel)
{
	u64 module = KERNEL_BASE - 4 * PAGE_BYTES, page_offset;

	mock_map_kernel(&root, KERNEL_BASE, 0x44);
	mock_map(&root, module, mock_alloc_pages(1), MOCK_CODE);
	/* The second time it has constants too, with a build-id and no banner. */
	for (page_offset = PAGE_BYTES; _i && page_offset <= 2 * PAGE_BYTES;
	     page_offset += PAGE_BYTES)
		mock_map(&root, module + page_offset,
			 mock_create_sample(&root, KERNEL_BASE +
							   8 * PAGE_BYTES +
							   page_offset)
				 .physical,
			 MOCK_RODATA);
	add_sample_at(&root, module);
	ck_assert_uint_eq(converter.binaries.nr, 0);
	add_sample_at(&root, KERNEL_BASE);
	ck_assert_uint_eq(converter.binaries.binary[0].samples, 1);
}

/* Every address is mapped, to code, since each table's entries lead back to itself. */
START_TEST(recursive_tables_cost_bounded_reads)
{
	u64 *entry = (u64 *)(mock_ram + root.root), seed = 0;
	size_t i, j;

	for (i = 0; i < 512; i++)
		entry[i] = (mock_allocated_bytes + i * PAGE_BYTES) | 1;
	for (i = 0; i < 512; i++)
		memcpy(mock_ram + mock_alloc_pages(1), entry, PAGE_BYTES);
	for (i = 0; i < 1000; i++) {
		struct hvpmu_host_sample sample = mock_create_sample(
			&root, sign_extend64(next_random(&seed), 47));

		for (j = 0; j < 8; j++)
			sample.record[sample.nr_records++].from =
				next_random(&seed) >> 17;
		add_sample(sample);
	}
	ck_assert_uint_eq(converter.unknown_user + converter.unknown_kernel, i);
	/* The first allowance is worth 262144 of them, and each sample's 256. */
	ck_assert_uint_lt(mock_fetch_count, 262144 + i * 400);
}

/* Each of its samples is in another page of a long read-only range with no ELF header. */
START_TEST(jit_code_does_not_starve_other_lookups)
{
	struct hvpmu_paging jit = mock_alloc_root();
	u64 i, code = mock_alloc_pages(1);

	for (i = 0; i < 20000; i++)
		mock_map(&jit, LIBRARY_BASE + i * PAGE_BYTES, code, MOCK_CODE);
	for (i = 0; i < 400; i++)
		add_sample_at(&jit, LIBRARY_BASE + (19999 - i) * PAGE_BYTES);
	ck_assert_uint_gt(converter.reader.allowance, 1 << 20);
	add_sample_at(&root, start_program(&root, "/usr/bin/app"));
	ck_assert_uint_eq(converter.unknown_user, i);
}

START_TEST(zero_build_id_matches_no_host_file)
{
	struct hvpmu_binary zero_id_binary = { .name = "true",
					       .build_id_size = 8 };

	ck_assert(g_str_has_prefix(
		hvpmu_binaries_add(&converter.binaries, &zero_id_binary)->path,
		"/guest/"));
}

static void run_processes(size_t nr_processes)
{
	static struct hvpmu_paging roots[HVPMU_MAX_PROCESSES + 1];
	size_t i;

	for (i = 0; i < nr_processes; i++) {
		struct hvpmu_paging *paging = &roots[i % ARRAY_SIZE(roots)];

		if (!paging->root) {
			*paging = mock_alloc_root();
			memcpy(mock_ram + paging->root, mock_ram + root.root,
			       PAGE_BYTES);
		}
		add_sample_at(paging, PROGRAM_BASE + PAGE_BYTES);
	}
}

START_TEST(process_table_overflow_allocates_nothing)
{
	size_t allocated_bytes;

	start_program(&root, "app");
	run_processes(1000);
	allocated_bytes = __sanitizer_get_current_allocated_bytes();
	run_processes(10000);
	ck_assert_uint_eq(__sanitizer_get_current_allocated_bytes(),
			  allocated_bytes);
	ck_assert_uint_gt(converter.processes.nr_pids, 10000);
	assert_perf_script("ip,dso | uniq -c", "11000 5555551000 (11/app)|");
}

START_TEST(binary_table_overflow_gives_unknown)
{
	struct hvpmu_binary binary = { .build_id_size = 4 };
	u32 i;

	for (i = 0; i < HVPMU_MAX_BINARIES; i++) {
		memcpy(binary.build_id, &i, sizeof(i));
		require(hvpmu_binaries_add(&converter.binaries, &binary),
			"full");
	}
	add_sample_at(&root, start_program(&root, "app"));
	assert_perf_script("ip,dso", "5555552000 ([unknown])|");
	assert_perf_output("buildid-list -i perf.data | wc -l", "4096|");
}

/*
 * RLIMIT_FSIZE is reached within the new events, or within the feature sections after
 * them.
 */
START_TEST(write_error_preserves_last_flush)
{
	u64 code = start_program(&root, "app");
	struct rlimit saved_limit, limit;
	size_t i;

	add_sample_at(&root, code);
	ck_assert(!hvpmu_perf_file_flush(&converter.file));
	for (i = 0; i < 100; i++)
		add_call_sample(&root, code,
				mock_load_binary(&root, LIBRARY_BASE,
						 &library));
	signal(SIGXFSZ, SIG_IGN);
	getrlimit(RLIMIT_FSIZE, &saved_limit);
	limit = saved_limit;
	limit.rlim_cur = converter.file.size + (_i ? converter.file.used : 100);
	setrlimit(RLIMIT_FSIZE, &limit);
	i = -hvpmu_perf_file_flush(&converter.file);
	setrlimit(RLIMIT_FSIZE, &saved_limit);
	ck_assert_uint_eq(i, EFBIG);
	ck_assert_uint_eq(converter.file.nr_samples, 1);
	assert_perf_output("script -i perf.data -F ip,dso",
			   "5555552000 (11/app)|");
	assert_perf_output("report -i perf.data --header-only | grep 'arch :'",
			   "# arch : x86_64|");
}

START_TEST(the_file_is_private_and_no_link_is_followed)
{
	struct stat status;

	ck_assert(!symlink("target", "link"));
	ck_assert_int_eq(hvpmu_perf_file_create(&converter.file, "link",
						&request, &converter.binaries),
			 -EEXIST);
	ck_assert(!unlink("link") && !chmod("perf.data", 0666));
	umask(0);
	ck_assert(!hvpmu_perf_file_create(&converter.file, "perf.data",
					  &request, &converter.binaries));
	ck_assert(!stat("perf.data", &status));
	ck_assert_uint_eq(status.st_mode & 0777, 0600);
	ck_assert(!unlink("perf.data.old"));
}

static int create_file(void)
{
	return hvpmu_perf_file_create(&converter.file, "perf.data", &request,
				      &converter.binaries);
}

static void assert_file_contents(const char *path, const char *expected)
{
	g_autofree char *text = nullptr;

	ck_assert(g_file_get_contents(path, &text, nullptr, nullptr));
	ck_assert_str_eq(text, expected);
}

START_TEST(existing_file_is_renamed_to_old)
{
	ck_assert(g_file_set_contents("perf.data", "earlier", -1, nullptr));
	ck_assert(!mkdir("perf.data.old", 0700));
	ck_assert_int_eq(create_file(), -EISDIR);
	assert_file_contents("perf.data", "earlier");
	ck_assert(!rmdir("perf.data.old") && !create_file());
	assert_file_contents("perf.data.old", "earlier");
	/* An empty file does not replace perf.data.old. */
	ck_assert(!truncate("perf.data", 0) && !create_file());
	assert_file_contents("perf.data.old", "earlier");
	ck_assert(!unlink("perf.data.old"));
}

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, setup, teardown);
	tcase_add_loop_test(tests, perf_resolves_names_and_offsets, 0,
			    ARRAY_SIZE(formats));
	tcase_add_test(tests, header_mapped_twice_gives_correct_offset);
	tcase_add_loop_test(tests, real_binaries_are_read_as_perf_reads_them, 0,
			    ARRAY_SIZE(host_binaries));
	tcase_add_test(tests, host_path_is_used_only_if_build_id_matches);
	tcase_add_test(tests, the_first_records_follow_a_mapping);
	tcase_add_test(tests,
		       the_first_records_of_unknown_code_follow_a_mapping);
	tcase_add_test(tests, records_follow_a_mapping_at_their_load_address);
	tcase_add_test(tests, create_gcov_reads_a_file_of_mostly_unknown_code);
	tcase_add_test(tests, duplicate_names_get_build_id_suffix);
	tcase_add_test(tests, only_host_library_keeps_path_on_name_collision);
	tcase_add_test(tests, predicted_flag_requires_recorder_support);
	tcase_add_test(tests, deferred_records_preserve_sample_address);
	tcase_add_test(tests, existing_file_is_renamed_to_old);
	tcase_add_test(tests, code_without_a_binary_is_counted_as_unknown);
	tcase_add_test(tests, reused_page_table_root_gets_new_pid);
	tcase_add_test(tests, a_process_gets_its_name_after_its_exec);
	tcase_add_test(tests, exited_process_resolves_only_cached_pages);
	tcase_add_loop_test(tests, a_header_is_found_in_the_page_cache, 0, 2);
	tcase_add_loop_test(tests, inconsistent_page_cache_resolves_nothing, 0,
			    3);
	tcase_add_test(tests, cached_page_resolves_without_elf_header);
	tcase_add_test(tests, names_are_sanitised);
	tcase_add_test(tests, both_kpti_roots_map_to_one_pid);
	tcase_add_test(tests, kernel_is_tracked_across_reboots);
	tcase_add_loop_test(tests, module_is_not_identified_as_kernel, 0, 2);
	tcase_add_test(tests, jit_code_does_not_starve_other_lookups);
	tcase_add_test(tests, zero_build_id_matches_no_host_file);
	tcase_add_test(tests, recursive_tables_cost_bounded_reads);
	tcase_add_test(tests, process_table_overflow_allocates_nothing);
	tcase_add_test(tests, binary_table_overflow_gives_unknown);
	tcase_add_loop_test(tests, write_error_preserves_last_flush, 0, 2);
	tcase_add_test(tests, the_file_is_private_and_no_link_is_followed);
}
