/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Loops and chains of branches that depend on memory. Each takes an index into
 * loop_data, below 64, and runs to the first zero there, or for a few
 * iterations.
 */
	.data
	.globl loop_data
loop_data:
	.rept 9
	.fill 12, 1, 1
	.byte 0
	.endr
loop_head_pointer:
	.quad loop_head

	.text
/* void countable_loops(index) */
	.globl countable_loops
countable_loops:
	/* A search with a bound: both tests share one exit. */
	mov %rdi, %rsi
	mov $9, %ecx
1:	cmpb $0, loop_data(%rsi)
	je 2f
	sub $1, %ecx
	je 2f
	lea 1(%rsi), %rsi
	jmp 1b

	/* Like strlen(). */
2:	mov %rdi, %rsi
1:	inc %rsi
	cmpb $0, loop_data(%rsi)
	jne 1b

	/* A wide stride, downwards, and an exit for each test. */
	lea (, %rdi, 8), %rsi
	neg %rsi
1:	mov %rsi, %rax
	neg %rax
	shr $3, %rax
	cmpb $0, loop_data + 2(%rax)
	je 2f
	add $-8, %rsi
	cmpb $0, loop_data(%rax)
	jne 1b
	nop

	/* The model does not know POPCNT. */
2:	mov %rdi, %rsi
	mov $7, %ecx
1:	movzbl loop_data(%rsi), %eax
	popcnt %eax, %eax
	jz 2f
	inc %rsi
	dec %ecx
	jnz 1b
	nop
2:	ret

test_one_byte:
	cmpb $0, loop_data(%rdi)
	je 1f
	inc %rdi
	ret
1:	ret

/* void uncountable_loops(index): none of these may be classified as countable. */
	.globl uncountable_loops
uncountable_loops:
	/* Two tests of memory that share one exit. */
	mov %rdi, %rsi
1:	inc %rsi
	cmpb $0, loop_data(%rsi)
	je 2f
	cmpb $0, loop_data + 3(%rsi)
	jne 1b

	/* Two paths through the body. */
2:	mov %rdi, %rsi
1:	cmpb $0, loop_data + 4(%rsi)
	je 2f
	nop
2:	inc %rsi
	cmpb $0, loop_data(%rsi)
	jne 1b

	/* Registers that only look like counters. */
	mov %rdi, %rsi
	xor %edx, %edx
1:	add $0x80, %al
	add $0x80000000, %ecx
	inc %rdx
	xor $3, %rdx
	lea 1(%rsi), %rsi
	cmpb $0, loop_data(%rsi)
	jne 1b

	/*
	 * Two branches back to loop_head, where the indirect jump starts a
	 * segment.
	 */
	mov %rdi, %rsi
	mov $9, %ecx
	jmp *loop_head_pointer
loop_head:	inc %rsi
	cmpb $0, loop_data(%rsi)
	je loop_head
	dec %ecx
	jnz loop_head

	/* The model cannot tell when it ends, and both tests share one exit. */
	mov $9, %ecx
	mov $6, %edx
1:	dec %ecx
	jz 3f
	dec %edx
	popcnt %edx, %eax
	jnz 2f
3:	jmp 3f
2:	jmp 1b
3:
	/* No loop, and no register shows how many tests ran. */
	.irp offset, 0, 1, 2, 3, 4
	cmpb $0, loop_data + \offset(%rdi)
	je 2f
	.endr
	nop

	/* One branch target, reached at two depths of the stack. */
2:	call test_one_byte
	push %rax
	call test_one_byte
	pop %rax
	ret

/*
 * void long_loop(void): too long for a segment, with an end that the model
 * cannot predict.
 */
	.globl long_loop
long_loop:
	mov $3000, %ecx
1:	popcnt %ecx, %eax
	jnz 2f
	ret
2:	dec %ecx
	jmp 1b

	.section .note.GNU-stack, "", @progbits
