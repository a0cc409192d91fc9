// SPDX-License-Identifier: GPL-2.0
/* Time the loops of top, stat and trace, and end them cleanly on a signal. */
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "shared/base.h"
#include "tools/hvpmu/accounting/timer.h"

static int signal_event_fd;

static void handle_signal(int number)
{
	eventfd_write(signal_event_fd, 1);
}

/* SA_RESETHAND lets a second signal kill the command, in case it is stuck. */
void timer_init(struct timer *timer)
{
	struct sigaction action = { .sa_handler = handle_signal,
				    .sa_flags = SA_RESETHAND | SA_RESTART };

	*timer = (struct timer){};
	signal_event_fd = eventfd(0, EFD_CLOEXEC);
	if (signal_event_fd < 0)
		err(EXIT_FAILURE, "eventfd");
	sigaction(SIGINT, &action, nullptr);
	sigaction(SIGTERM, &action, nullptr);
	sigaction(SIGHUP, &action, nullptr);
	signal(SIGPIPE, SIG_IGN);
}

void timer_start(struct timer *timer, double duration_s)
{
	timer->start = g_get_monotonic_time();
	timer->end = duration_s ? timer->start + (gint64)(duration_s *
							  G_USEC_PER_SEC) :
				  G_MAXINT64;
}

bool timer_wait(struct timer *timer, gint64 deadline_us, int fd)
{
	struct pollfd fds[] = { { signal_event_fd, POLLIN }, { fd, POLLIN } };
	gint64 remaining_us =
		MAX(MIN(deadline_us, timer->end) - g_get_monotonic_time(), 0);
	struct timespec timeout = { remaining_us / G_USEC_PER_SEC,
				    remaining_us % G_USEC_PER_SEC * 1000 };
	int nr_ready;

	if (fflush(stdout) || ferror(stdout)) {
		/* A pipe that its reader has closed is not an error. */
		if (errno == EPIPE && !freopen("/dev/null", "w", stdout))
			err(EXIT_FAILURE, "/dev/null");
		timer->is_done = true;
	}
	nr_ready = timer->is_done ?
			   0 :
			   ppoll(fds, ARRAY_SIZE(fds), &timeout, nullptr);
	timer->is_done |= fds[0].revents || (fds[1].revents & ~POLLIN) ||
			  g_get_monotonic_time() >= timer->end;
	return timer->is_done || !nr_ready;
}
