// SPDX-License-Identifier: GPL-2.0
/*
 * hotspot [ITERATIONS]: alternate between a slow function that takes no branch and a short loop
 * of calls. With ITERATIONS it prints the first function's share of the time; else it never ends.
 * It is position-independent, and has debugging information for the optimisers.
 */
#include <stdio.h>
#include <stdlib.h>
#include <x86intrin.h>

static volatile unsigned long counter;

__attribute__((noipa)) static void run_divisions(void)
{
	unsigned long low = -1, high = 0;

	/* QEMU takes interrupts only between its basic blocks, so add jumps that are not taken. */
	asm volatile(
		".rept 20; .rept 15; div %2; .endr; test %2, %2; jz .+2; .endr"
		: "+a"(low), "+d"(high)
		: "r"(3UL));
}

__attribute__((noipa)) static void increment_counter(void)
{
	counter++;
}

__attribute__((noipa)) static void run_calls(void)
{
	for (int i = 0; i < 256; i++)
		increment_counter();
}

int main(int argc, char **argv)
{
	unsigned long long division_ticks = 0, start = __rdtsc();

	while (argc < 2) {
		run_divisions();
		run_calls();
	}
	for (int iteration = atoi(argv[1]); iteration > 0; iteration--) {
		division_ticks -= __rdtsc();
		run_divisions();
		division_ticks += __rdtsc();
		run_calls();
	}
	printf("%f\n", (double)division_ticks / (__rdtsc() - start));
}
