// SPDX-License-Identifier: GPL-2.0
/*
 * Workloads to profile.
 *
 *   branches WORKLOAD [-s SECONDS | -n ITERATIONS] [-t THREADS] [-m]
 *
 * It is linked statically at a fixed address, so that records can be validated against
 * the file's disassembly. With -n it prints the elapsed seconds. With -m it maps the
 * other branches-N binaries, so that the kernel can decode a record that has leaked
 * from one of them.
 */
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "tests/programs/forms.h"

#ifdef __x86_64__
#include <asm/prctl.h>
#endif

#define MAX_THREADS 16
#define NR_BINARIES 5

void ratio(unsigned long nr_steps);
void path(unsigned long nr_steps);
void slow(unsigned long nr_steps);

static volatile sig_atomic_t stop_requested;
static __thread unsigned long thread_index;
static unsigned long nr_iterations = ULONG_MAX;
static void (*selected_workload)(unsigned int *seed);

static void run_ratio(unsigned int *seed)
{
	ratio(100000);
}

static void run_path(unsigned int *seed)
{
	path(100000);
}

static void run_slow(unsigned int *seed)
{
	slow(1000);
}

#ifdef __x86_64__
void known_state(unsigned long nr_steps);

static void run_state(unsigned int *seed)
{
	known_state(100000);
}
#endif

static void run_forms(unsigned int *seed)
{
	for (int i = 0; i < 1000; i++) {
		forms((unsigned long)rand_r(seed) << 33 ^ rand_r(seed));
#ifdef __x86_64__
		static char stacks[MAX_THREADS][16384]
			__attribute__((aligned(16)));

		far_forms_on(stacks[thread_index] + sizeof(*stacks));
#endif
	}
}

static int compare_strings(const void *a, const void *b)
{
	return strcmp(a, b);
}

/* Ordinary compiled code, most of it the C library's. */
static void run_mixed(unsigned int *seed)
{
	char strings[64][24];

	for (int i = 0; i < 64; i++)
		snprintf(strings[i], sizeof(strings[i]), "%x-%d",
			 rand_r(seed) % 50, rand_r(seed));
	qsort(strings, 64, sizeof(strings[0]), compare_strings);
	for (int i = 0; i < 64; i++)
		forms(strtoul(strings[i], NULL, 16) * 0x9e3779b97f4a7c15);
}

static void run_kernel(unsigned int *seed)
{
	char text[512];
	struct stat status;
	int fd = open("/proc/self/stat", O_RDONLY);

	if (read(fd, text, sizeof(text)) < 0 || stat("/usr/bin/sh", &status))
		err(1, "/proc/self/stat");
	close(fd);
}

static void run_syscalls(unsigned int *seed)
{
	ratio(rand_r(seed) % 64 + 1);
	syscall(SYS_getppid);
}

static const struct {
	const char *name;
	void (*run_workload)(unsigned int *seed);
} workloads[] = {
	{ "ratio", run_ratio },	  { "path", run_path },
	{ "forms", run_forms },	  { "mixed", run_mixed },
	{ "kernel", run_kernel }, { "syscalls", run_syscalls },
	{ "slow", run_slow },
#ifdef __x86_64__
	{ "state", run_state },
#endif
};

static void *run_thread(void *argument)
{
	unsigned int seed = (unsigned long)argument;

	thread_index = seed;
#ifdef __x86_64__
	syscall(SYS_arch_prctl, ARCH_SET_GS, &forms_slot);
#endif
	for (unsigned long i = 0; i < nr_iterations && !stop_requested; i++)
		selected_workload(&seed);
	return NULL;
}

static void handle_stop_signal(int signal_number)
{
	stop_requested = 1;
}

static void map_other_binaries(void)
{
	for (unsigned long n = 1; n <= NR_BINARIES; n++) {
		char name[32];
		int fd;

		if (n == (unsigned long)map_other_binaries >> 28)
			continue;
		snprintf(name, sizeof(name), "/in/branches-%lu", n);
		fd = open(name, O_RDONLY);
		if (mmap((void *)(n << 28), lseek(fd, 0, SEEK_END), PROT_READ,
			 MAP_PRIVATE | MAP_FIXED_NOREPLACE | MAP_POPULATE, fd,
			 0) == MAP_FAILED)
			err(1, "%s", name);
		close(fd);
	}
}

static double get_monotonic_seconds(void)
{
	struct timespec time;

	/* The vDSO is not in the disassembly. */
	syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
	pthread_t thread_ids[MAX_THREADS];
	unsigned long nr_threads = 1;
	double start_seconds;
	int option;

	signal(SIGALRM, handle_stop_signal);
	signal(SIGTERM, handle_stop_signal);
	while ((option = getopt(argc, argv, "s:n:t:m")) != -1) {
		if (option == 's')
			alarm(atoi(optarg));
		else if (option == 'n')
			nr_iterations = atol(optarg);
		else if (option == 't')
			nr_threads = atol(optarg);
		else if (option == 'm')
			map_other_binaries();
		else
			return 2;
	}
	for (size_t i = 0;
	     optind < argc && i < sizeof(workloads) / sizeof(*workloads); i++)
		if (!strcmp(argv[optind], workloads[i].name))
			selected_workload = workloads[i].run_workload;
	if (!selected_workload || nr_threads > MAX_THREADS)
		errx(2,
		     "usage: branches WORKLOAD [-s SECONDS | -n ITERATIONS] [-t THREADS] [-m]");

	start_seconds = get_monotonic_seconds();
	for (unsigned long i = 1; i < nr_threads; i++)
		if (pthread_create(&thread_ids[i], NULL, run_thread, (void *)i))
			errx(1, "pthread_create failed for thread %lu", i);
	run_thread(NULL);
	for (unsigned long i = 1; i < nr_threads; i++)
		pthread_join(thread_ids[i], NULL);
	if (nr_iterations != ULONG_MAX)
		printf("%.3f\n", get_monotonic_seconds() - start_seconds);
	return 0;
}
