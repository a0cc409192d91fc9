/* SPDX-License-Identifier: GPL-2.0 */
/* The built-in guest's memory layout, shared by its code and its VMM. */
#ifndef HVPMU_SELFTEST_GUEST_H
#define HVPMU_SELFTEST_GUEST_H

#define GUEST_MEMORY 0x200000
#define GUEST_PAGE_TABLES 0x1000
#define GUEST_GDT 0x4000
#define GUEST_IDT 0x5000
#define GUEST_TSS 0x6000
#define GUEST_KERNEL_MODE_FLAG 0x6f00 /* a byte */
#define GUEST_SETUP_SCRIPT 0x7000 /* a script, run once */
#define GUEST_PMI_SCRIPT 0x8000 /* a script, run at each PMI */
#define GUEST_CODE 0x10000
#define GUEST_KERNEL_STACK 0x20000
#define GUEST_USER_STACK 0x30000
/* CPL 0 code runs from this alias of the memory, where hvpmu expects a kernel. */
#define GUEST_KERNEL_BASE 0xffffff8000000000

#define GUEST_KERNEL_CS 0x08
#define GUEST_USER_SS 0x13
#define GUEST_USER_CS 0x1b

/* The guest writes to it after each PMI. */
#define GUEST_PMI_PORT 0xf4
/*
 * Written in each iteration of the loop, if the VMM patches an OUT over guest_loop_nop.
 */
#define GUEST_LOOP_PORT 0xf5

#define MSR_OP_END 0
#define MSR_OP_READ 1
#define MSR_OP_WRITE 2

#ifndef __ASSEMBLER__

#include "tools/hvpmu/selftest/loop-branches.h"

/* One operation of a script. MSR_OP_READ stores its result in @value. */
struct msr_op {
	uint32_t type;
	uint32_t msr;
	uint64_t value;
};

extern const char guest_code[], guest_pmi[], guest_loop_nop[], guest_end[];
extern const char guest_first_iret[], guest_pmi_iret[];

#endif

#endif
