// SPDX-License-Identifier: GPL-2.0
#include <stdarg.h>
#include <stdio.h>

#include "vmm/error.h"
#include "vmm/hvpmu.h"

static thread_local char text[512];

const char *hvpmu_error(void)
{
	return text;
}

int hvpmu_set_error(int number, const char *format, ...)
{
	va_list arguments;
	char *c;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	/*
	 * The text may quote user input, and must stay one line of printable
	 * ASCII.
	 */
	for (c = text; *c; c++)
		if (*c < ' ' || *c > '~')
			*c = '?';
	return -number;
}
