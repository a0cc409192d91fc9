// SPDX-License-Identifier: GPL-2.0
/*
 * race: one thread flips a flag and a pointer, and another branches on each.
 * Each step encodes its number in two indirect calls, so a branch stack identifies it.
 * The path taken is visible only in three bytes of race_path_log, which is the output.
 */
#include <pthread.h>
#include <stdio.h>

#define NR_STEPS (1 << 22)

volatile char race_flag;
extern const char race_long_way[], race_short_way[];
const char *volatile race_pointer = race_long_way;
char race_path_log[4 * NR_STEPS];

void race(void);

/* clang-format off */
asm(".text\n"
    "race_leaves: .fill 2048, 1, 0xc3\n"
    "race:	xor %esi, %esi\n"
    "1:		mov %esi, %eax\n"
    "		shr $11, %eax\n"
    "		add $race_leaves, %rax\n"
    "race_high:	call *%rax\n"
    "		mov %esi, %eax\n"
    "		and $2047, %eax\n"
    "		add $race_leaves, %rax\n"
    "race_low:	call *%rax\n"
    "		cmpb $0, race_flag\n"
    "race_test:	je 2f\n"
    "		movb $1, race_path_log(, %rsi, 4)\n"
    "2:\n"
    "race_jump:	jmp *race_pointer\n"
    "race_long_way:\n"
    "		movb $1, race_path_log + 1(, %rsi, 4)\n"
    "race_short_way:\n"
    "		xor %ecx, %ecx\n"
    "3:		cmpb $0, race_flag\n"
    "race_leave: je 4f\n"
    "		inc %ecx\n"
    "		cmp $4, %ecx\n"
    "race_lap:	jb 3b\n"
    "4:		mov %cl, race_path_log + 2(, %rsi, 4)\n"
    "		inc %esi\n"
    "		cmp $1 << 22, %esi\n"
    "race_again: jb 1b\n"
    "		ret\n");
/* clang-format on */

/*
 * The flag is set for one flip of the pointer in eight. If it flipped as often, the
 * checks at the next debug exit would reject nearly every wrong stack, and a recorder that
 * wrongly trusts memory would pass.
 */
static void *toggle_shared_variables(void *unused)
{
	for (unsigned int i = 0;; i++) {
		race_flag = i % 8 == 0;
		race_pointer = i & 1 ? race_long_way : race_short_way;
	}
	return NULL;
}

int main(void)
{
	pthread_t thread;

	for (int i = 0; i < 4 * NR_STEPS; i += 4096)
		*(volatile char *)&race_path_log[i] = 0;
	if (pthread_create(&thread, NULL, toggle_shared_variables, NULL))
		return 1;
	race();
	return fwrite(race_path_log, 4 * NR_STEPS, 1, stdout) != 1;
}
