// SPDX-License-Identifier: GPL-2.0
/* See fusion.h. The encodings are those of the AMD64 manual's volume 3, appendix A. */
#include "shared/x86/fusion.h"

#define MAX_PREFIXES 14

struct decoder {
	hvpmu_read_code *read;
	void *opaque;
	u64 address; /* of the next byte */
	unsigned int immediate_size; /* of a full-width operand */
};

static u8 fetch_byte(struct decoder *d)
{
	return d->read(d->opaque, d->address++);
}

/* Segment overrides, which are also branch hints; operand and address size; REP and BND. */
static bool is_legacy_prefix(u8 byte)
{
	return (byte & 0xe7) == 0x26 || (byte & 0xfc) == 0x64 ||
	       (byte & 0xfe) == 0xf2;
}

/* In 32-bit code these are INC and DEC, and no compiler puts one before a 64-bit Jcc. */
static bool is_rex(u8 byte)
{
	return (byte & 0xf0) == 0x40;
}

static u8 fetch_opcode(struct decoder *d)
{
	u8 byte = fetch_byte(d);
	unsigned int i;

	d->immediate_size = 4;
	for (i = 0; i < MAX_PREFIXES && is_legacy_prefix(byte); i++) {
		if (byte == 0x66)
			d->immediate_size = 2;
		byte = fetch_byte(d);
	}
	return byte;
}

/* Returns the ModRM byte's reg field, and skips the SIB byte and the displacement. */
static unsigned int fetch_modrm(struct decoder *d)
{
	u8 modrm = fetch_byte(d), mod = modrm >> 6, base = modrm & 7;

	if (mod != 3 && base == 4)
		base = fetch_byte(d) & 7;
	if (mod == 1)
		d->address += 1;
	else if (mod == 2 || (mod == 0 && base == 5))
		d->address += 4;
	return modrm >> 3 & 7;
}

/* Whether @opcode is CMP, TEST, INC, DEC or of ADD's group. If so, skip its operands. */
static bool skip_arithmetic(struct decoder *d, u8 opcode)
{
	unsigned int immediate = opcode & 1 ? d->immediate_size : 1;

	if ((opcode < 0x40 && (opcode & 7) < 4) || (opcode & 0xfe) == 0x84) {
		fetch_modrm(d);
		return true;
	}
	if ((opcode & 0xfe) == 0xfe)
		return fetch_modrm(d) < 2;
	if ((opcode & 0xfc) == 0x80) {
		fetch_modrm(d);
		if (opcode == 0x83)
			immediate = 1;
	} else if ((opcode & 0xfe) == 0xf6) {
		if (fetch_modrm(d))
			return false;
	} else if ((opcode & 0xc6) != 0x04 && (opcode & 0xfe) != 0xa8) {
		return false;
	}
	d->address += immediate;
	return true;
}

/* Whether a conditional jump to @target is next. */
static bool is_jump_to(struct decoder d, u64 target)
{
	u8 opcode = fetch_opcode(&d);
	unsigned int i, size = 1;
	u64 displacement = 0;

	if (opcode == 0x0f && (fetch_byte(&d) & 0xf0) == 0x80)
		size = 4;
	else if ((opcode & 0xf0) != 0x70)
		return false;
	for (i = 0; i < size; i++)
		displacement |= (u64)fetch_byte(&d) << 8 * i;
	return d.address + sign_extend64(displacement, 8 * size - 1) == target;
}

bool hvpmu_find_fused_branch(struct hvpmu_record *record, hvpmu_read_code *read,
			     void *opaque)
{
	struct decoder d = { read, opaque, record->from };
	u8 opcode = fetch_opcode(&d);

	if (is_rex(opcode)) {
		if (!(record->from >> 32) && is_jump_to(d, record->to)) {
			record->from = d.address;
			return true;
		}
		if (opcode & BIT(3))
			d.immediate_size = 4;
		opcode = fetch_byte(&d);
	}
	if (!skip_arithmetic(&d, opcode))
		return true;
	record->from = d.address;
	return is_jump_to(d, record->to);
}
