// SPDX-License-Identifier: GPL-2.0
/*
 * counted EVENT STEPS: print the RDPMC delta over a loop with known event counts.
 *
 * EVENT is a raw event code, in hexadecimal. Two steps are 13 instructions, of
 * which 6 are branches and 5 are taken. A few more lie between the two RDPMCs,
 * so compare runs of different lengths.
 */
#include <err.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static uint32_t count_loop_events(uint32_t counter_index,
				  unsigned long nr_steps)
{
	uint32_t initial_value, final_value;
	char byte[2];

	asm volatile("	mov %[counter_index], %%ecx\n"
		     "	rdpmc\n"
		     "	mov %%eax, %[initial_value]\n"
		     "1:	test $1, %[nr_steps]\n"
		     "	jz 2f\n"
		     "	lea %[byte], %%rdi\n"
		     "	mov $2, %%ecx\n"
		     "	rep stosb\n"
		     "2:	jmp 3f\n"
		     "3:	dec %[nr_steps]\n"
		     "	jnz 1b\n"
		     "	mov %[counter_index], %%ecx\n"
		     "	rdpmc\n"
		     : [initial_value] "=&r"(initial_value), "=&a"(final_value),
		       [nr_steps] "+&r"(nr_steps), [byte] "=m"(byte)
		     : [counter_index] "r"(counter_index)
		     : "rcx", "rdx", "rdi");
	return final_value - initial_value;
}

int main(int argc, char **argv)
{
	struct perf_event_attr event = {
		.type = PERF_TYPE_RAW,
		.size = sizeof(event),
		.exclude_kernel = 1,
	};
	volatile struct perf_event_mmap_page *page;
	uint32_t sequence, event_count;

	if (argc != 3 || atol(argv[2]) < 1)
		errx(2, "usage: counted EVENT STEPS");
	event.config = strtoul(argv[1], NULL, 16);
	page = mmap(NULL, getpagesize(), PROT_READ, MAP_SHARED,
		    syscall(SYS_perf_event_open, &event, 0, -1, -1, 0), 0);
	if (page == MAP_FAILED || !page->cap_user_rdpmc || !page->index)
		errx(1, "no counter that RDPMC may read");

	/* After a task switch the counter has another value. */
	do {
		sequence = page->lock;
		event_count = count_loop_events(page->index - 1, atol(argv[2]));
	} while (page->lock != sequence);
	printf("%u\n", event_count);
	return 0;
}
