/* SPDX-License-Identifier: GPL-2.0 */
/* The built-in guest: a PMU driver that follows scripts, and a known loop. */
#include "tools/hvpmu/selftest/x86/guest.h"

#define AT(label) (GUEST_CODE + label - guest_code)

	.section .rodata
	.globl guest_code, guest_pmi, guest_loop_nop, guest_end, guest_loop_branches
	.globl guest_first_iret, guest_pmi_iret

guest_code:
	mov $GUEST_SETUP_SCRIPT, %esi
	call run_script
	mov $AT(leaf), %ebp
	mov $AT(loop), %edi
	cmpb $0, GUEST_KERNEL_MODE_FLAG
	je 1f
	jmp *%rdi
1:	push $GUEST_USER_SS
	push $GUEST_USER_STACK
	push $2
	push $GUEST_USER_CS
	push %rdi
guest_first_iret:
	iretq

/* The loop uses none of the registers that this changes. */
guest_pmi:
	mov $GUEST_PMI_SCRIPT, %esi
	call run_script
	out %al, $GUEST_PMI_PORT
guest_pmi_iret:
	iretq

run_script:
	mov 4(%rsi), %ecx
	mov 8(%rsi), %eax
	mov 12(%rsi), %edx
	cmpl $MSR_OP_READ, (%rsi)
	jb 3f
	ja 1f
	rdmsr
	mov %eax, 8(%rsi)
	mov %edx, 12(%rsi)
	jmp 2f
1:	wrmsr
2:	add $16, %rsi
	jmp run_script
3:	ret

/* The no-op also keeps the processor from fusing its two neighbours into one record. */
loop:
	xor $1, %ebx
guest_loop_nop:
	xchg %ax, %ax
loop_branch:
	jz indirect
direct:
	call leaf
after_direct:
	jmp loop_end
indirect:
	call *%rbp
loop_end:
	jmp loop
leaf:
	ret
guest_end:

#include "tools/hvpmu/selftest/loop-branches.inc"

	.section .note.GNU-stack, "", @progbits
