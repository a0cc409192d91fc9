/* SPDX-License-Identifier: GPL-2.0 */
/* States as releases have stored them. Never change one: every later release must read it. */
#ifndef TESTS_SAVED_STATES_H
#define TESTS_SAVED_STATES_H

#include "vmm/state-format.h"

/* Guests that sample cycles on counter 0, by vPMU model. */
static const u64 format_1[][32] = {
	[HVPMU_FACE_ARCH_LBR] = { 0x000100756d707668, 0x0000002000002001, 1, 0,
				  0, 0, 0x800, 0x7f0007, 0, 0xfffffff0bdc0,
				  [16] = 0x53003c },
	[HVPMU_FACE_AMD_LBR_V2] = { 0x000100756d707668, 0x0000001000001002, 1,
				    0, 0, 0, 0x800, 0x40, 0, 0xfffffff0bdc0,
				    [16] = 0x530076 },
	[HVPMU_FACE_LEGACY_16] = { 0x000100756d707668, 0x0000031000001003, 1, 0,
				   0, 0, 0x801, 0, 0, 0xfffffff0bdc0,
				   [16] = 0x53003c },
	[HVPMU_FACE_LEGACY_32] = { 0x000100756d707668, 0x0000032000002004, 1, 0,
				   0, 0, 0x801, 0, 0, 0xfffffff0bdc0,
				   [16] = 0x53003c },
};

/* An arm64 guest whose buffer is paused. */
static const u64 format_1_brbe[32] = { 0x000100756d707668, 0x0000004000004005,
				       [7] = 0xc0013b, 0x7e0080 };

/* Eight counters and three fixed ones, of which the last of each is enabled. */
static const u64 format_2[32] = { 0x000200756d707668,
				  0x0000002000002001,
				  0x400000080,
				  0,
				  0,
				  0x300,
				  0x800,
				  0x7f0007,
				  [26] = 0xfffffff0bdc0,
				  [29] = 77,
				  0x53003c,
				  0x308 };

/*
 * Arch LBR, and a legacy LBR, which has LBR_SELECT in word 7. The first counter and the
 * second fixed one are precise, and their records have the registers and 32 branches.
 */
constexpr u64 SAVED_DS_AREA = 0xfffffe0000001000;
static const u64 format_3[][32] = {
	{ 0x000300756d707668, 0x0000002000002001, 0x200000001, 0, 0,
	  0x1000000030, 0x800, 0x7f0007, SAVED_DS_AREA, 0xfffffff0bdc0,
	  [14] = 77, [16] = 0x40043003c, [31] = 0x001f0a0201010000 },
	{ 0x000300756d707668, 0x0000032000002004, 0x200000001, 0, 0,
	  0x1000000030, 0x801, 4, SAVED_DS_AREA, 0xfffffff0bdc0, [14] = 77,
	  [16] = 0x40043003c, [31] = 0x001f0a0201010000 },
};

/* The same guest as format_1[HVPMU_FACE_AMD_LBR_V2]. Each line is one entry. */
static const struct hvpmu_state format_4 = {
	.magic = "hvpmu",
	.version = 4,
	.data = "\x01\0\1\0\x02"
		"\x02\0\1\0\x10"
		"\x09\0\1\0\x01"
		"\x0d\0\6\0\xc0\xbd\xf0\xff\xff\xff"
		"\x0e\0\3\0\x76\x00\x53"
		"\x0f\0\2\0\x00\x08"
		"\x10\0\1\0\x40"
		"\x12\0\1\0\x10"
		"\xff\xff\0\0",
};

/* A state in one of the formats 1 to 3, as a VMM loads it. */
static inline struct hvpmu_state load_fixed_state(const u64 words[32])
{
	struct hvpmu_state state = {};

	memcpy(&state, words, HVPMU_FIXED_STATE_BYTES);
	return state;
}

#endif
