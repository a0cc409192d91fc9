// SPDX-License-Identifier: GPL-2.0
/*
 * transparency ITERATIONS [TEST_CASE]: run operations that the hypervisor's use of debug
 * registers could affect, and print a checksum for each that must not depend on
 * profiling.
 */
#include <err.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGE_BYTES 4096
#define X86_EFLAGS_TF 0x100UL
#define X86_EFLAGS_RF 0x10000UL

/* The target of gdb's watchpoint. */
volatile unsigned long watched;

static volatile unsigned long signal_state;
static sigjmp_buf fault_jump_buffer;

static unsigned long hash_value(unsigned long value)
{
	for (int i = 0; i < 2000; i++) {
		value = value * 6364136223846793005 + 1;
		if (value >> 62)
			asm volatile("");
		else
			value ^= value >> 7;
	}
	return value;
}

static void *map_page(int protection)
{
	void *page = mmap(NULL, PAGE_BYTES, protection,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED)
		err(1, "mmap");
	return page;
}

static void count_signal(int signal_number)
{
	signal_state++;
}

static void hash_in_handler(int signal_number)
{
	signal_state = hash_value(signal_state);
}

static void jump_out_of_handler(int signal_number)
{
	siglongjmp(fault_jump_buffer, 1);
}

static unsigned long test_signals(unsigned long checksum)
{
	signal(SIGUSR1, hash_in_handler);
	raise(SIGUSR1);
	return checksum + signal_state;
}

static unsigned long test_faults(unsigned long checksum)
{
	volatile unsigned long *page = map_page(PROT_READ | PROT_WRITE);

	*page = checksum + 1;
	mprotect((void *)page, PAGE_BYTES, PROT_READ);
	signal(SIGSEGV, jump_out_of_handler);
	if (!sigsetjmp(fault_jump_buffer, 1))
		*page = 0;
	checksum = *page;
	munmap((void *)page, PAGE_BYTES);
	return checksum;
}

static unsigned long test_flags(unsigned long checksum)
{
	for (int i = 0; i < 2000; i++) {
		unsigned long rflags = __builtin_ia32_readeflags_u64();

		checksum += rflags & (X86_EFLAGS_TF | X86_EFLAGS_RF);
		__builtin_ia32_writeeflags_u64(rflags);
	}
	return checksum;
}

static unsigned long test_breakpoints(unsigned long checksum)
{
	signal(SIGTRAP, count_signal);
	asm volatile("int3");
	return checksum + signal_state;
}

static void execute_int1_and_jump(int signal_number)
{
	asm volatile("int1; .byte 0x66; int1");
	jump_out_of_handler(signal_number);
}

/*
 * VMX exits before an INT1, and SVM after it. These run in a fault handler, so that the
 * software recorder cannot predict them.
 */
static unsigned long test_int1(unsigned long checksum)
{
	signal(SIGTRAP, count_signal);
	signal(SIGSEGV, execute_int1_and_jump);
	for (volatile int i = 0; i < 3; i++)
		if (!sigsetjmp(fault_jump_buffer, 1))
			*(volatile char *)PAGE_BYTES = 0;
	return checksum + signal_state;
}

/* A bus-lock trap, where the processor has one, must reach only the guest's kernel. */
static unsigned long test_bus_locks(unsigned long checksum)
{
	static char cache_lines[128] __attribute__((aligned(64)));

	signal(SIGTRAP, count_signal);
	for (int i = 0; i < 10; i++)
		asm volatile("lock incl %0"
			     : "+m"(cache_lines[62])
			     :
			     : "memory");
	return checksum + signal_state;
}

/* Single-step this process's own code. Every trap must be delivered to it. */
static unsigned long test_single_step(unsigned long checksum)
{
	signal(SIGTRAP, count_signal);
	asm volatile(
		"lea -128(%%rsp), %%rsp; pushf; pushf; orl %0, (%%rsp); popf;"
		"jmp 1f; 1: nop; popf; lea 128(%%rsp), %%rsp"
		:
		: "i"(X86_EFLAGS_TF)
		: "memory");
	return checksum + signal_state;
}

static unsigned long test_self_modifying_code(unsigned long checksum)
{
	/* mov %edi, %eax; mov %dil, 1f+1; 1: jmp +0 or +2; inc %eax; ret */
	static const unsigned char code[] = { 0x89, 0xf8, 0x40, 0x88, 0x3d,
					      0x01, 0x00, 0x00, 0x00, 0xeb,
					      0x00, 0xff, 0xc0, 0xc3 };
	static unsigned int (*function)(unsigned int skip);

	if (!function)
		function = memcpy(map_page(PROT_READ | PROT_WRITE | PROT_EXEC),
				  code, sizeof(code));
	for (int i = 0; i < 20; i++)
		checksum = checksum * 3 + function(checksum & 2);
	return checksum;
}

static unsigned long test_fork(unsigned long checksum)
{
	pid_t child;
	int status;

	if (checksum % 16)
		return checksum;
	child = fork();
	if (!child)
		_exit(hash_value(checksum) >> 56);
	if (waitpid(child, &status, 0) != child)
		err(1, "fork");
	return checksum + status;
}

static unsigned long test_watchpoint(unsigned long checksum)
{
	for (int i = 0; i < 50; i++)
		checksum = hash_value(checksum);
	watched++;
	return checksum;
}

static const struct {
	const char *name;
	unsigned long (*run_iteration)(unsigned long checksum);
} test_cases[] = {
	{ "signals", test_signals },
	{ "faults", test_faults },
	{ "flags", test_flags },
	{ "breakpoints", test_breakpoints },
	{ "steps", test_single_step },
	{ "rewriting", test_self_modifying_code },
	{ "int1", test_int1 },
	{ "bus-locks", test_bus_locks },
	{ "forks", test_fork },
	{ "watching", test_watchpoint },
};

int main(int argc, char **argv)
{
	if (argc < 2)
		errx(2, "usage: transparency ITERATIONS [TEST_CASE]");
	for (size_t i = 0; i < sizeof(test_cases) / sizeof(*test_cases); i++) {
		unsigned long checksum = i;

		if (argc > 2 && strcmp(argv[2], test_cases[i].name))
			continue;
		for (int iteration = atoi(argv[1]); iteration > 0; iteration--)
			checksum = test_cases[i].run_iteration(
				hash_value(checksum));
		printf("%s %lx\n", test_cases[i].name, checksum);
	}
	return 0;
}
