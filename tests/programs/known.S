/* SPDX-License-Identifier: GPL-2.0 */
/* Loops whose branches are known. Each takes a number of steps. */
	.text

/* void ratio(steps): ratio_branch is taken nine times in ten. */
ratio_often:
	add $3, %rax
	ret
ratio_seldom:
	add $5, %rax
	ret

	.globl ratio, ratio_branch, ratio_often, ratio_seldom
	.type ratio, @function
ratio:
	mov $1, %esi
1:	imul $1664525, %esi, %esi
	add $1013904223, %esi
	cmp $0xe6666666, %esi
ratio_branch:
	jb 2f
	call ratio_seldom
	jmp 3f
2:	call ratio_often
3:	dec %rdi
	jnz 1b
	ret
	.size ratio, . - ratio

/*
 * void path(steps): step n has the number (7 * n) % 31. Its low bit decides
 * path_branch, and the rest picks one of 16 leaves, so each of the 31 steps
 * has a distinct branch sequence. It runs whole periods of 31 steps.
 */
	.macro known_path name, exits
	.globl \name, \name\()_branch, \name\()_call, \name\()_leaves
	.balign 16
\name\()_leaves:
	.rept 16
	ret
	.balign 16, 0xcc
	.endr

	.type \name, @function
\name:
	push %rbx
	xor %esi, %esi
1:	test $1, %esi
\name\()_branch:
	jnz 2f
	nop
2:	mov %esi, %eax
	shr %eax
	shl $4, %eax
	add $\name\()_leaves, %rax
\name\()_call:
	call *%rax
	.rept \exits
	xor %eax, %eax
	cpuid
	.endr
	add $7, %esi
	lea -31(%rsi), %eax
	cmp $31, %esi
	cmovae %eax, %esi
	sub $1, %rdi
	adc $0, %rdi
	mov %rdi, %rax
	or %rsi, %rax
	jnz 1b
	pop %rbx
	ret
	.size \name, . - \name
	.endm

	known_path path, 0
/* In a guest each CPUID is an exit, so few of its steps fit in a time slice. */
	known_path slow, 8

/*
 * void known_state(steps): 16 blocks of 32 bytes, each of which adds 1 to R8 at its
 * offsets 0 and 3, copies R8 to XMM0 at 6, and takes a branch. So an address in it tells
 * both registers modulo 32.
 */
	.globl known_state, known_blocks
known_state:
	xor %r8d, %r8d
	movq %r8, %xmm0
	jmp known_blocks
	.balign 32
known_blocks:
	.rept 15
	inc %r8
	inc %r8
	movq %r8, %xmm0
	jmp 1f
	.balign 32, 0xcc
1:
	.endr
	inc %r8
	inc %r8
	movq %r8, %xmm0
	dec %rdi
	jnz known_blocks
	ret

	.section .note.GNU-stack, "", @progbits
