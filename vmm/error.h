/* SPDX-License-Identifier: GPL-2.0 */
#ifndef HVPMU_ERROR_H
#define HVPMU_ERROR_H

#include <errno.h>

/* Set the text for hvpmu_error(), and return -@number. */
[[gnu::format(printf, 2, 3)]] int hvpmu_set_error(int number,
						  const char *format, ...);

#define HVPMU_NO_HOOK \
	"this kernel lacks a function that hvpmu hooks; see its log"

#endif
