/* SPDX-License-Identifier: GPL-2.0 */
/* Functions that nothing calls, for the filters of removed hooks: see ftrace.c. */
#ifndef HVPMU_PLACEHOLDERS_H
#define HVPMU_PLACEHOLDERS_H

#include <linux/types.h>

typedef void hvpmu_placeholder(void);

/*
 * ftrace allows a function only one hook that redirects, so each such hook needs an
 * @is_exclusive one. Returns NULL if none is left. Its callers serialise.
 */
hvpmu_placeholder *hvpmu_allocate_placeholder(bool is_exclusive);

#endif
