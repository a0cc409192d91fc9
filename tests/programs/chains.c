// SPDX-License-Identifier: GPL-2.0
/*
 * Known call chains, with no frame pointers to follow.
 *
 *   chains ITERATIONS [THREADS]
 *
 * Each leaf is reached by one chain only; tests/lab/chains.py lists them.
 * Threads start at different chains and yield the CPU inside every leaf, so a
 * call stack that is lost or swapped at a task switch is detected.
 */
#include <err.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>

#define MAX_THREADS 16
#define NR_CHAINS 4
#define RECURSION_DEPTH 8
#define SPIN_ITERATIONS 50000

/* Every call in the source stays a call, to a function of that name. */
#define CHAIN_FUNCTION \
	static __attribute__((noipa, optimize("no-optimize-sibling-calls")))

static unsigned long nr_iterations;
static pthread_barrier_t exit_barrier;

/* It makes no call, so the chain is the same all through a leaf. */
static inline __attribute__((always_inline)) void spin(void)
{
	for (int i = 0; i < SPIN_ITERATIONS; i++) {
		long syscall_number = SYS_sched_yield;

		if (i == SPIN_ITERATIONS / 2)
			asm volatile("syscall"
				     : "+a"(syscall_number)
				     :
				     : "rcx", "r11");
		asm volatile("");
	}
}

CHAIN_FUNCTION void direct_leaf(void)
{
	spin();
}

CHAIN_FUNCTION void left_leaf(void)
{
	spin();
}

CHAIN_FUNCTION void right_leaf(void)
{
	spin();
}

CHAIN_FUNCTION void deep_leaf(void)
{
	spin();
}

CHAIN_FUNCTION void direct(void)
{
	direct_leaf();
}

CHAIN_FUNCTION void junction(void (*leaf)(void))
{
	leaf();
}

CHAIN_FUNCTION void left(void)
{
	junction(left_leaf);
}

CHAIN_FUNCTION void right(void)
{
	junction(right_leaf);
}

CHAIN_FUNCTION void recurse(int levels)
{
	if (levels > 1)
		recurse(levels - 1);
	else
		deep_leaf();
}

CHAIN_FUNCTION void deep(void)
{
	recurse(RECURSION_DEPTH);
}

/* Called once per thread, so its call record must persist for the whole run. */
CHAIN_FUNCTION void walk(unsigned long first_chain)
{
	static void (*const chains[NR_CHAINS])(void) = { direct, left, right,
							 deep };

	for (unsigned long i = 0; i < nr_iterations * NR_CHAINS; i++)
		chains[(first_chain + i) % NR_CHAINS]();
}

/*
 * Linux saves no call stack for a thread that exits. It then assumes that the
 * previously saved one is still in the hardware, and does not restore it. So no thread
 * may exit while another is in walk().
 */
CHAIN_FUNCTION void *run(void *first_chain)
{
	walk((unsigned long)first_chain);
	pthread_barrier_wait(&exit_barrier);
	return NULL;
}

int main(int argc, char **argv)
{
	unsigned long nr_threads = argc > 2 ? atol(argv[2]) : 1;
	pthread_t thread_ids[MAX_THREADS];

	nr_iterations = argc > 1 ? atol(argv[1]) : 0;
	if (!nr_iterations || !nr_threads || nr_threads > MAX_THREADS)
		errx(2, "usage: chains ITERATIONS [THREADS]");

	pthread_barrier_init(&exit_barrier, NULL, nr_threads);
	for (unsigned long i = 1; i < nr_threads; i++)
		if (pthread_create(&thread_ids[i], NULL, run, (void *)i))
			errx(1, "pthread_create failed for thread %lu", i);
	run(NULL);
	while (--nr_threads)
		pthread_join(thread_ids[nr_threads], NULL);
	return 0;
}
