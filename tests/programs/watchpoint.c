// SPDX-License-Identifier: GPL-2.0
/*
 * watchpoint ITERATIONS: in each iteration, preempt the running task and write to a watched
 * variable. Prints the number of writes, and the watchpoint's count of them.
 */
#include <err.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static volatile unsigned long write_count;

int main(int argc, char **argv)
{
	struct sched_param priority = { .sched_priority = 1 };
	struct perf_event_attr attr = {
		.type = PERF_TYPE_BREAKPOINT,
		.size = sizeof(attr),
		.bp_type = HW_BREAKPOINT_W,
		.bp_addr = (unsigned long)&write_count,
		.bp_len = sizeof(write_count),
		.exclude_kernel = 1,
	};
	unsigned long hit_count;
	int fd;

	if (argc != 2)
		errx(2, "usage: watchpoint ITERATIONS");
	if (sched_setscheduler(0, SCHED_FIFO, &priority))
		err(1, "SCHED_FIFO");
	fd = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
	if (fd < 0)
		err(1, "perf_event_open");
	for (int iteration = atoi(argv[1]); iteration > 0; iteration--) {
		usleep(2000);
		write_count++;
	}
	if (read(fd, &hit_count, sizeof(hit_count)) != sizeof(hit_count))
		err(1, "reading the watchpoint's count");
	printf("%lu %lu\n", write_count, hit_count);
	return 0;
}
