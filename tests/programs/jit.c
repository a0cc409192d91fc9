// SPDX-License-Identifier: GPL-2.0
/*
 * jit MODE: map one page twice, as a JIT does, and change a branch through the writable
 * alias. The branch has two targets, which leave the same values in the registers.
 *
 *   store   patch a jump to its second target, run it, and patch it back
 *   string  the same with STOSB, whose store address the software recorder does not model
 *   data    the same with a flag that is stored through one alias and tested through the other
 *   thread  another thread patches the jump all the time
 *
 * In the first three modes the first target never runs. In the last, each step calls the
 * element of jit_steps that has its number, and the output has a byte for each step: 1 if
 * it went to the second target.
 */
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define PAGE_BYTES 4096
#define EXECUTABLE_ADDRESS ((void *)0x20000000)
#define STEP_COUNT 65536
#define DURATION_SECONDS 2
#define SECOND_TARGET_OFFSET 14

char jit_log[STEP_COUNT];
extern const char jit_template[], jit_template_end[];
static void *executable_alias;
static volatile char *writable_alias;

typedef void patch_loop(void *executable, volatile char *writable, char *log);
patch_loop run_store, run_string, run_data, run_steps;

/* An emulator interrupts only at a branch, so one follows each store that restores. */
/* clang-format off */
asm(".text\n"
    "jit_template:\n"
    "	.byte 0xeb, 0\n" /* the jump, to offset 2 or 16 */
    "	movb $0, (%rdx); ret\n"
    "	.org jit_template + 16\n"
    "	movb $1, (%rdx); ret\n"
    "jit_template_end:\n"
    "run_store:\n"
    "	.rept 40\n"
    "	movb $14, 1(%rsi); call *%rdi; movb $0, 1(%rsi); jmp 1f; 1:\n"
    "	.endr; ret\n"
    "run_string: mov %rdi, %r8\n"
    "	.rept 40\n"
    "	lea 1(%rsi), %rdi; mov $14, %eax; stosb; call *%r8\n"
    "	lea 1(%rsi), %rdi; mov $0, %eax; stosb; jmp 1f; 1:\n"
    "	.endr; ret\n"
    "run_data:\n"
    "	.rept 40\n"
    "	movb $1, 2048(%rsi); cmpb $0, 2048(%rdi); jne 1f; call jit_never\n"
    "1:	movb $0, 2048(%rsi); xor %eax, %eax; jmp 2f; 2:\n"
    "	.endr; ret\n"
    "jit_never: ret\n"
    "jit_steps: .fill 65536, 1, 0xc3\n"
    "run_steps: mov $jit_steps, %esi\n"
    "1:	call *%rsi; call *%rdi; inc %rdx; inc %rsi\n"
    "	mov $200, %ecx; rep lodsb; sub $200, %rsi\n"
    "	cmp $run_steps, %rsi; jb 1b\n"
    "	ret\n");
/* clang-format on */

static void *flip_jump(void *unused)
{
	for (unsigned int i = 0;; i++) {
		writable_alias[1] = i % 2 * SECOND_TARGET_OFFSET;
		for (volatile int delay = 0; delay < 2000; delay++)
			;
	}
	return NULL;
}

static void map_aliases(void)
{
	int fd = memfd_create("jit", 0);

	if (fd < 0 || ftruncate(fd, PAGE_BYTES))
		err(1, "memfd");
	writable_alias = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE,
			      MAP_SHARED | MAP_POPULATE, fd, 0);
	executable_alias = mmap(EXECUTABLE_ADDRESS, PAGE_BYTES,
				PROT_READ | PROT_EXEC,
				MAP_SHARED | MAP_FIXED_NOREPLACE, fd, 0);
	if (writable_alias == MAP_FAILED || executable_alias == MAP_FAILED)
		err(1, "mmap");
	memcpy((void *)writable_alias, jit_template,
	       (size_t)jit_template_end - (size_t)jit_template);
}

static int run_with_thread(void)
{
	pthread_t thread;

	memset(jit_log, 2, sizeof(jit_log));
	if (pthread_create(&thread, NULL, flip_jump, NULL))
		return 1;
	run_steps(executable_alias, writable_alias, jit_log);
	return fwrite(jit_log, sizeof(jit_log), 1, stdout) != 1;
}

int main(int argc, char **argv)
{
	const char *mode = argc == 2 ? argv[1] : "";
	time_t deadline = time(NULL) + DURATION_SECONDS;
	patch_loop *loop = !strcmp(mode, "store")  ? run_store :
			   !strcmp(mode, "string") ? run_string :
			   !strcmp(mode, "data")   ? run_data :
						     NULL;

	map_aliases();
	if (!strcmp(mode, "thread"))
		return run_with_thread();
	if (!loop)
		errx(2, "usage: jit store|string|data|thread");
	while (time(NULL) < deadline)
		for (int i = 0; i < 20; i++)
			loop(executable_alias, writable_alias, jit_log);
	return 0;
}
