/* SPDX-License-Identifier: GPL-2.0 */
/* The built-in guest's memory layout, shared by its code and its VMM. */
#ifndef HVPMU_SELFTEST_GUEST_H
#define HVPMU_SELFTEST_GUEST_H

#define GUEST_CODE 0x10000
/* The PMI handler stores the depth here, followed by that many struct branch. */
#define GUEST_RESULT 0x20000
/* An MMIO address, which the guest writes after each PMI. */
#define GUEST_DOORBELL 0x200000

#ifndef __ASSEMBLER__
extern const char guest_code[], guest_end[];
#endif

#endif
