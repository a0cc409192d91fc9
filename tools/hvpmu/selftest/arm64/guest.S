/* SPDX-License-Identifier: GPL-2.0 */
/* The built-in guest: a BRBE driver, and a known loop at EL0. Its MMU is off. */
#include "tools/hvpmu/selftest/arm64/guest.h"

#define AT(label) (GUEST_CODE + label - guest_code)

#define BRBCR s2_1_c9_c0_0
#define BRBFCR s2_1_c9_c0_1
#define BRBIDR0 s2_1_c9_c2_0
#define BRB_IALL sys #1, c7, c2, #4

#define BRBCR_E0BRE_FZP 0x101
#define BRBFCR_ALL_TYPES 0x7e0000
#define BRBFCR_PAUSED 0x80
#define BRBFCR_BANK_1 0x10000000
#define CYCLES_AT_EL0 0x80000011
#define PERIOD 0x100000

	.macro set register, value
	mov x0, #(\value) & 0xffff
	movk x0, #(\value) >> 16 & 0xffff, lsl #16
	msr \register, x0
	.endm

	.macro read_record n, source, target
	mrs x0, s2_1_c8_c\n\()_\source
	mrs x1, s2_1_c8_c\n\()_\target
	stp x0, x1, [x3], #16
	subs x2, x2, #1
	b.eq done
	.endm

	.macro read_16_records source, target
	.irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
	read_record \n, \source, \target
	.endr
	.endm

	.section .rodata
	.globl guest_code, guest_end, guest_loop_branches
	.balign 4

guest_code:
	set vbar_el1, GUEST_CODE
	set pmevtyper0_el0, CYCLES_AT_EL0
	set pmintenclr_el1, -1
	set pmcntenclr_el0, -1
	set pmintenset_el1, 1
	set pmcntenset_el0, 1
	set BRBCR, BRBCR_E0BRE_FZP
	set spsr_el1, 0
	adr x0, loop
	msr elr_el1, x0
	adr x20, leaf
rearm:
	set pmovsclr_el0, -1
	set pmevcntr0_el0, -PERIOD
	BRB_IALL
	set BRBFCR, BRBFCR_ALL_TYPES
	set pmcr_el0, 1
	eret

loop:
	eor x19, x19, #1
loop_branch:
	cbz x19, indirect
direct:
	bl leaf
after_direct:
	b loop_end
indirect:
	blr x20
loop_end:
	b loop
leaf:
	ret

/* An interrupt from EL0. The loop uses none of the registers that this changes. */
	.org guest_code + 0x480
	set pmcr_el0, 0
	mrs x2, BRBIDR0
	and x2, x2, #0xff
	mov x3, #GUEST_RESULT
	str x2, [x3], #8
read_bank:
	read_16_records 1, 2
	read_16_records 5, 6
	set BRBFCR, BRBFCR_PAUSED | BRBFCR_BANK_1
	isb
	b read_bank
done:
	mov x0, #GUEST_DOORBELL
	str xzr, [x0]
	b rearm
guest_end:

#include "tools/hvpmu/selftest/loop-branches.inc"

	.section .note.GNU-stack, "", %progbits
