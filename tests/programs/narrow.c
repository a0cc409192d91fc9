// SPDX-License-Identifier: GPL-2.0
/*
 * narrow [ITERATIONS]: a 32-bit program that spends its time in the C library. With no
 * argument it stops for its tracer after one iteration, and then runs indefinitely.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int compare_strings(const void *a, const void *b)
{
	return strcmp(a, b);
}

static void run_iteration(void)
{
	static unsigned int seed;
	char strings[16][24];

	for (int i = 0; i < 16; i++)
		snprintf(strings[i], sizeof(strings[i]), "%x-%.2f",
			 rand_r(&seed) % 50, rand_r(&seed) / 7.0);
	qsort(strings, 16, sizeof(strings[0]), compare_strings);
}

int main(int argc, char **argv)
{
	run_iteration();
	if (argc < 2)
		asm volatile("int3");
	for (int nr_remaining = argc < 2 ? -1 : atoi(argv[1]); nr_remaining;
	     nr_remaining -= nr_remaining > 0)
		run_iteration();
	return 0;
}
