/* SPDX-License-Identifier: GPL-2.0 */
/* The time limit of top, stat and trace, and the signals that end them cleanly. */
#ifndef HVPMU_TOOL_TIMER_H
#define HVPMU_TOOL_TIMER_H

#include <glib.h>

struct timer {
	gint64 start, end; /* as g_get_monotonic_time() */
	bool is_done;
};

void timer_init(struct timer *timer);
/* A @duration_s of 0 means no limit. */
void timer_start(struct timer *timer, double duration_s);
/*
 * Flush stdout, then sleep until @deadline_us or until the timer is done. Returns
 * false if woken early by input on @fd, which may be -1, or by another signal.
 */
bool timer_wait(struct timer *timer, gint64 deadline_us, int fd);

#endif
