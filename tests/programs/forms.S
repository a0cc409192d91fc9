/* SPDX-License-Identifier: GPL-2.0 */
/*
 * void forms(unsigned long seed): every form of near branch, and the ways in
 * which code moves its stack pointer. The seed decides the conditions. GS must
 * point to a copy of forms_slot.
 */
	.section .tdata, "awT", @progbits
	.balign 8
thread_slot:
	.quad leaf

	.data
	.balign 8
	.globl forms_slot
forms_slot:
	.quad leaf
jump_slot:
	.quad after_memory_jump

	.section .rodata
	.balign 8
cases:
	.quad case0, case1, case2, case3

	.text
leaf:
	ret

pop_argument:
	ret $8

rep_return:
	rep ret

aligned_frame:
	push %rbp
	mov %rsp, %rbp
	and $-64, %rsp
	mov %edi, %eax
	and $0xf0, %eax
	sub %rax, %rsp
	call leaf
	leave
	ret

enter_frame:
	enter $24, $0
	lea -16(%rsp), %rsp
	pushw $1
	popw %ax
	pushf
	popf
	push %rbp
	pop %rsp
	pop %rbp
	ret

retpoline:
	call 1f
	int3
1:	mov %rax, (%rsp)
	ret

	.globl forms
	.type forms, @function
forms:
	push %rbx
	mov %rdi, %rbx

	.irp condition, o, no, b, ae, e, ne, be, a, s, ns, p, np, l, ge, le, g
	ror $3, %rbx
	mov %bl, %al
	and $0xc3, %al
	mov %bh, %cl
	and $0xc1, %cl
	cmp %cl, %al
	j\condition 1f
	nop
1:
	.endr

	/* Only the low half counts for the 32-bit forms. */
	mov %ebx, %ecx
	and $1, %ecx
	jrcxz 1f
	nop
1:	bts $40, %rcx
	jecxz 1f
	nop
1:	inc %rcx
2:	addr32 loop 2b
	mov $3, %ecx
2:	loop 2b
	mov $3, %ecx
2:	test $4, %bl
	loope 2b
	mov $3, %ecx
2:	test $8, %bl
	loopne 2b

	lea leaf(%rip), %rax
	call *%rax
	call retpoline
	call *forms_slot(%rip)
	call *%fs:thread_slot@tpoff
	call *%gs:0
	mov $forms_slot, %eax
	bts $40, %rax
	call *(%eax)
	push $leaf
	call *(%rsp)
	call pop_argument
	call rep_return
	.byte 0x66, 0x66, 0x48
	call leaf
	.byte 0xf2 /* bnd, which newer assemblers refuse without MPX */
	call leaf
	call 1f
1:	pop %rax
	mov %rbx, %rdi
	call aligned_frame
	call enter_frame

	mov %ebx, %eax
	and $3, %eax
	notrack jmp *cases(, %rax, 8)
case0:	nop
case1:	jmp 1f
case2:	nop
case3:	lea 1f(%rip), %rax
	jmp *%rax
1:	jmp *jump_slot(%rip)
after_memory_jump:
	jmp page_crossing_call

	/* A call and a conditional branch that each straddle two pages. */
	.balign 4096, 0xcc
	.skip 4096 - 2, 0xcc
page_crossing_call:
	call leaf
	jmp 1f
	.skip 4096 - 3 - 5 - 3 - 3, 0xcc
1:	test $16, %bl
	{disp32} jz 1f
	nop
1:	pop %rbx
	ret
	.size forms, . - forms

/* void far_forms(void): a far call, a far return, a far jump and IRET. */
far_leaf:
	lretl

	.globl far_forms
	.type far_forms, @function
far_forms:
	sub $16, %rsp
	movl $far_leaf, (%rsp)
	mov %cs, 4(%rsp)
	lcall *(%rsp)
	movl $1f, (%rsp)
	ljmp *(%rsp)
1:	mov %cs, %eax
	push %rax
	push $1f
	lretq
1:	lea 16(%rsp), %rdx
	mov %ss, %ecx
	push %rcx
	push %rdx
	pushf
	push %rax
	push $1f
	iretq
1:	ret
	.size far_forms, . - far_forms

/* The lab's emulator gives a 32-bit far call a 32-bit stack pointer. */
	.globl far_forms_on
	.type far_forms_on, @function
far_forms_on:
	push %rbp
	mov %rsp, %rbp
	mov %rdi, %rsp
	call far_forms
	leave
	ret
	.size far_forms_on, . - far_forms_on

	.section .note.GNU-stack, "", @progbits
