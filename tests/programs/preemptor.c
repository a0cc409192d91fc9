// SPDX-License-Identifier: GPL-2.0
/* preemptor MICROSECONDS: wake up with that period, and preempt the running task. */
#include <err.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct sched_param realtime_priority = { .sched_priority = 1 };

	if (argc != 2)
		errx(2, "usage: preemptor MICROSECONDS");
	if (sched_setscheduler(0, SCHED_FIFO, &realtime_priority))
		err(1, "SCHED_FIFO");
	for (;;)
		usleep(atoi(argv[1]));
}
