/* SPDX-License-Identifier: GPL-2.0 */
/* As ../known.S, and every form of branch. They run in a kernel as well. */
	.text

/* void ratio(steps): ratio_branch is taken nine times in ten. */
ratio_often:
	add x3, x3, #3
	ret
ratio_seldom:
	add x3, x3, #5
	ret

	.globl ratio, ratio_branch, ratio_often, ratio_seldom
	.type ratio, %function
ratio:
	mov x9, x30
	mov w1, #1
	ldr w4, =1664525
	ldr w5, =1013904223
	ldr w6, =0xe6666666
1:	madd w1, w1, w4, w5
	cmp w1, w6
ratio_branch:
	b.lo 2f
	bl ratio_seldom
	b 3f
2:	bl ratio_often
3:	subs x0, x0, #1
	b.ne 1b
	ret x9
	.size ratio, . - ratio
	.ltorg

	.macro known_path name, delay
	.globl \name, \name\()_branch, \name\()_call, \name\()_leaves
	.balign 16
\name\()_leaves:
	.rept 16
	ret
	.balign 16
	.endr

	.type \name, %function
\name:
	mov x9, x30
	mov x1, #0
	adr x2, \name\()_leaves
1:	lsr x3, x1, #1
\name\()_branch:
	tbnz x1, #0, 2f
	nop
2:	add x3, x2, x3, lsl #4
\name\()_call:
	blr x3
	.rept \delay
	pacga x4, x4, x1
	.endr
	add x1, x1, #7
	subs x3, x1, #31
	csel x1, x1, x3, lo
	subs x0, x0, #1
	csel x0, xzr, x0, lo
	orr x3, x0, x1
	cbnz x3, 1b
	ret x9
	.size \name, . - \name
	.endm

	.arch_extension pauth
	known_path path, 0
/* The emulator takes long over a PACGA, so few of its steps fit in a time slice. */
	known_path slow, 4000

/* void forms(seed): its bits decide the conditional ones. */
	.globl forms
	.type forms, %function
forms:
	paciasp
	mov x9, x30
	tbz x0, #0, 1f
	bl ratio_often
1:	and x1, x0, #2
	cbz x1, 2f
	adr x16, 2f
	br x16
2:	adr x1, ratio_seldom
	paciza x1
	blraaz x1
	tst x0, #4
	b.eq 3f
	adr x16, 3f
	pacib x16, sp
	brab x16, sp
3:	mov x30, x9
	retaa
	.size forms, . - forms

	.section .note.GNU-stack, "", %progbits
