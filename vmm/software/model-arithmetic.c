// SPDX-License-Identifier: GPL-2.0
/*
 * What instructions compute. The model knows the integer instructions that
 * compilers emit. For any other, whatever it writes becomes unknown.
 */
#include "vmm/software/insn-model.h"

#define OPCODE_SETCC 0x90
#define FLAGS_OF_VALUE (X86_EFLAGS_ZF | X86_EFLAGS_SF | X86_EFLAGS_PF)
#define FLAGS_OF_SUM (FLAGS_OF_VALUE | X86_EFLAGS_CF | X86_EFLAGS_OF)

struct hvpmu_value hvpmu_model_condition(const struct hvpmu_model *m, u8 code)
{
	static const u16 needs[] = {
		X86_EFLAGS_OF,
		X86_EFLAGS_CF,
		X86_EFLAGS_ZF,
		X86_EFLAGS_CF | X86_EFLAGS_ZF,
		X86_EFLAGS_SF,
		X86_EFLAGS_PF,
		X86_EFLAGS_SF | X86_EFLAGS_OF,
		X86_EFLAGS_SF | X86_EFLAGS_OF | X86_EFLAGS_ZF,
	};
	u16 need = needs[code >> 1 & 7], set = m->at.flags & need;
	bool less = !(set & X86_EFLAGS_SF) != !(set & X86_EFLAGS_OF);
	bool holds = (code & 0xc) == 0xc ? less || (set & X86_EFLAGS_ZF) : set;

	if (need & ~m->at.known_flags)
		return UNKNOWN;
	/* The low bit of a condition code negates it. */
	return (struct hvpmu_value){ holds != (code & 1), m->at.guessed_flags ?
								  TRUST_GUESS :
								  TRUST_SURE };
}

static u64 sign_of(const struct hvpmu_model *m, u64 bits)
{
	return bits >> (8 * m->step.insn->operand->size - 1) & 1;
}

/*
 * Set the flags in @which. hvpmu_model_apply() has already marked all that the
 * instruction writes as unknown.
 */
static void set_flags(struct hvpmu_model *m, u16 which,
		      struct hvpmu_value result, bool carry, bool overflow)
{
	u64 bits = result.bits & hvpmu_mask(m->step.insn->operand->size);
	u16 flags = carry * X86_EFLAGS_CF | overflow * X86_EFLAGS_OF |
		    !bits * X86_EFLAGS_ZF | sign_of(m, bits) * X86_EFLAGS_SF |
		    !__builtin_parity(bits & 0xff) * X86_EFLAGS_PF;

	if (!result.trust)
		return;
	m->at.guessed_flags = result.trust == TRUST_GUESS ||
			      (m->at.guessed_flags && m->at.known_flags);
	m->at.flags = (m->at.flags & ~which) | (flags & which);
	m->at.known_flags |= which;
}

/* a + b + carry, or a - b - carry. */
static struct hvpmu_value sum(struct hvpmu_model *m, struct hvpmu_value a,
			      struct hvpmu_value b, struct hvpmu_value carry,
			      bool subtract)
{
	u64 x = a.bits, y = subtract ? ~b.bits : b.bits;
	u64 bits = x + y + (carry.bits ^ subtract);
	struct hvpmu_value result =
		hvpmu_derive(bits, a, hvpmu_derive(0, b, carry));

	set_flags(m, m->step.insn->written_flags & FLAGS_OF_SUM, result,
		  sign_of(m, (x & y) | ((x | y) & ~bits)) ^ subtract,
		  sign_of(m, (x ^ bits) & (y ^ bits)));
	return result;
}

static struct hvpmu_value logic(struct hvpmu_model *m, u64 bits,
				struct hvpmu_value a, struct hvpmu_value b)
{
	set_flags(m, FLAGS_OF_SUM, hvpmu_derive(bits, a, b), false, false);
	return hvpmu_derive(bits, a, b);
}

static struct hvpmu_value shift(struct hvpmu_model *m, struct hvpmu_value a,
				struct hvpmu_value b)
{
	const struct hvpmu_insn *insn = m->step.insn;
	unsigned int width = 8 * insn->operand->size;
	unsigned int count = b.bits % (width == 64 ? 64 : 32);
	u64 bits, out = a.bits >> (count ? count - 1 : 0);

	if (!count)
		return hvpmu_derive(a.bits, a, b);
	if (count >= width)
		return UNKNOWN;
	switch (insn->mnemonic) {
	case ZYDIS_MNEMONIC_ROL:
		return hvpmu_derive(a.bits << count | a.bits >> (width - count),
				    a, b);
	case ZYDIS_MNEMONIC_ROR:
		return hvpmu_derive(a.bits >> count | a.bits << (width - count),
				    a, b);
	case ZYDIS_MNEMONIC_SHL:
		bits = a.bits << count;
		out = a.bits >> (width - count);
		break;
	case ZYDIS_MNEMONIC_SHR:
		bits = a.bits >> count;
		break;
	default:
		bits = sign_extend64(a.bits, width - 1) >> count;
	}
	set_flags(m, FLAGS_OF_VALUE | X86_EFLAGS_CF, hvpmu_derive(bits, a, b),
		  out & 1, false);
	return hvpmu_derive(bits, a, b);
}

/*
 * Whether it is like XOR EAX, EAX, whose result does not depend on the
 * register.
 */
static bool cancels(const struct hvpmu_insn *insn)
{
	return (insn->mnemonic == ZYDIS_MNEMONIC_XOR ||
		insn->mnemonic == ZYDIS_MNEMONIC_SUB ||
		insn->mnemonic == ZYDIS_MNEMONIC_SBB) &&
	       insn->operand[0].kind == OPERAND_GPR &&
	       !memcmp(&insn->operand[0], &insn->operand[1],
		       sizeof(*insn->operand));
}

/*
 * The result of an ALU instruction, from its last two operands or its only one.
 */
static struct hvpmu_value combine(struct hvpmu_model *m,
				  struct hvpmu_value carry)
{
	const struct hvpmu_insn *insn = m->step.insn;
	const struct hvpmu_operand *o = insn->operand +
					(insn->nr_operands == 3);
	struct hvpmu_value a = KNOWN(0), b = a;

	if (!cancels(insn)) {
		a = hvpmu_model_read(m, o);
		b = insn->nr_operands > 1 ? hvpmu_model_read(m, o + 1) :
					    KNOWN(1);
	}
	switch (insn->mnemonic) {
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_INC:
		return sum(m, a, b, KNOWN(0), false);
	case ZYDIS_MNEMONIC_SUB:
	case ZYDIS_MNEMONIC_CMP:
	case ZYDIS_MNEMONIC_DEC:
		return sum(m, a, b, KNOWN(0), true);
	case ZYDIS_MNEMONIC_ADC:
	case ZYDIS_MNEMONIC_SBB:
		return sum(m, a, b, carry,
			   insn->mnemonic == ZYDIS_MNEMONIC_SBB);
	case ZYDIS_MNEMONIC_NEG:
		return sum(m, KNOWN(0), a, KNOWN(0), true);
	case ZYDIS_MNEMONIC_AND:
	case ZYDIS_MNEMONIC_TEST:
		return logic(m, a.bits & b.bits, a, b);
	case ZYDIS_MNEMONIC_OR:
		return logic(m, a.bits | b.bits, a, b);
	case ZYDIS_MNEMONIC_XOR:
		return logic(m, a.bits ^ b.bits, a, b);
	case ZYDIS_MNEMONIC_NOT:
		return hvpmu_derive(~a.bits, a, a);
	case ZYDIS_MNEMONIC_IMUL:
		return hvpmu_derive(a.bits * b.bits, a, b);
	default:
		return shift(m, a, b);
	}
}

static struct hvpmu_value extended(struct hvpmu_value value, unsigned int size)
{
	return hvpmu_derive(sign_extend64(value.bits, 8 * size - 1), value,
			    value);
}

/* MUL, IMUL, DIV and IDIV on RDX:RAX. Returns false where that would fault. */
static bool long_arithmetic(struct hvpmu_model *m, bool is_signed, bool divides)
{
	const unsigned int size = m->step.insn->operand->size, width = 8 * size;
	struct hvpmu_value a = hvpmu_model_get(m, GPR_RAX),
			   d = hvpmu_model_get(m, GPR_RDX);
	struct hvpmu_value b = hvpmu_model_read(m, m->step.insn->operand);
	u64 mask = hvpmu_mask(size);
	__int128 x = is_signed ? (__int128)sign_extend64(a.bits, width - 1) :
				 (__int128)(a.bits & mask);
	__int128 y = is_signed ? (__int128)sign_extend64(b.bits, width - 1) :
				 (__int128)b.bits;
	unsigned __int128 product = (unsigned __int128)x * y;

	/* Division is modelled only if RDX is just the extension of RAX. */
	if (size < 4 || (divides && (y == 0 || y == -1 ||
				     (d.bits & mask) != (x < 0 ? mask : 0))))
		return false;
	a = hvpmu_derive(0, a, divides ? hvpmu_derive(0, b, d) : b);
	hvpmu_model_set(m, GPR_RAX,
			hvpmu_derive((divides ? (u64)(x / y) : (u64)product) &
					     mask,
				     a, a));
	hvpmu_model_set(m, GPR_RDX,
			hvpmu_derive((divides ? (u64)(x % y) :
						(u64)(product >> width)) &
					     mask,
				     a, a));
	return true;
}

/*
 * Mark all that the instruction writes as unknown. Memory comes first, because
 * its addresses depend on the registers' old values.
 */
static void clobber(struct hvpmu_model *m)
{
	const struct hvpmu_insn *insn = m->step.insn;
	unsigned int i;

	if (insn->store_range_unknown)
		hvpmu_model_store(m, UNKNOWN, 0, UNKNOWN);
	for (i = 0; i < insn->nr_operands; i++)
		if (insn->stored & BIT(i))
			hvpmu_model_write(m, &insn->operand[i], UNKNOWN);
	for (i = 0; i < NR_GPRS; i++)
		if (insn->written_gprs & BIT(i))
			hvpmu_model_set(m, i, UNKNOWN);
}

/* compute(), move() and use_stack() return whether they knew the instruction. */
static bool compute(struct hvpmu_model *m, struct hvpmu_value carry)
{
	const struct hvpmu_insn *insn = m->step.insn;
	struct hvpmu_value a, b;

	switch (insn->mnemonic) {
	case ZYDIS_MNEMONIC_MUL:
	case ZYDIS_MNEMONIC_DIV:
		return long_arithmetic(m, false,
				       insn->mnemonic == ZYDIS_MNEMONIC_DIV);
	case ZYDIS_MNEMONIC_IDIV:
		return long_arithmetic(m, true, true);
	case ZYDIS_MNEMONIC_IMUL:
		if (insn->nr_operands == 1)
			return long_arithmetic(m, true, false);
		break;
	case ZYDIS_MNEMONIC_CMP:
	case ZYDIS_MNEMONIC_TEST:
		combine(m, carry);
		return true;
	case ZYDIS_MNEMONIC_BT:
		if (insn->operand->kind != OPERAND_GPR)
			return false;
		a = hvpmu_model_read(m, &insn->operand[0]);
		b = hvpmu_model_read(m, &insn->operand[1]);
		set_flags(m, X86_EFLAGS_CF, hvpmu_derive(0, a, b),
			  a.bits >> b.bits % (8 * insn->operand->size) & 1,
			  false);
		return true;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_ADC:
	case ZYDIS_MNEMONIC_SUB:
	case ZYDIS_MNEMONIC_SBB:
	case ZYDIS_MNEMONIC_INC:
	case ZYDIS_MNEMONIC_DEC:
	case ZYDIS_MNEMONIC_NEG:
	case ZYDIS_MNEMONIC_AND:
	case ZYDIS_MNEMONIC_OR:
	case ZYDIS_MNEMONIC_XOR:
	case ZYDIS_MNEMONIC_NOT:
	case ZYDIS_MNEMONIC_SHL:
	case ZYDIS_MNEMONIC_SHR:
	case ZYDIS_MNEMONIC_SAR:
	case ZYDIS_MNEMONIC_ROL:
	case ZYDIS_MNEMONIC_ROR:
		break;
	default:
		return false;
	}
	hvpmu_model_write(m, insn->operand, combine(m, carry));
	return true;
}

static bool move(struct hvpmu_model *m)
{
	const struct hvpmu_insn *insn = m->step.insn;
	const struct hvpmu_operand *to = insn->operand, *from = to + 1;
	struct hvpmu_value value,
		condition = hvpmu_model_condition(m, insn->opcode);
	struct hvpmu_operand accumulator = { .kind = OPERAND_GPR,
					     .size = insn->size };

	switch (insn->mnemonic) {
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_MOVZX:
	case ZYDIS_MNEMONIC_LEA:
		value = hvpmu_model_read(m, from);
		break;
	case ZYDIS_MNEMONIC_MOVSX:
	case ZYDIS_MNEMONIC_MOVSXD:
		value = extended(hvpmu_model_read(m, from), from->size);
		break;
	case ZYDIS_MNEMONIC_CWDE:
	case ZYDIS_MNEMONIC_CDQE:
		value = extended(hvpmu_model_get(m, GPR_RAX), insn->size / 2);
		to = &accumulator;
		break;
	case ZYDIS_MNEMONIC_CDQ:
	case ZYDIS_MNEMONIC_CQO:
		value = extended(hvpmu_model_get(m, GPR_RAX), insn->size);
		value.bits = -(value.bits >> 63);
		accumulator.base = GPR_RDX;
		to = &accumulator;
		break;
	case ZYDIS_MNEMONIC_CMOVB ... ZYDIS_MNEMONIC_CMOVZ:
		value = hvpmu_model_read(m, condition.bits ? from : to);
		value = hvpmu_derive(value.bits, value, condition);
		break;
	case ZYDIS_MNEMONIC_SETB ... ZYDIS_MNEMONIC_SETZ:
		if ((insn->opcode & 0xf0) != OPCODE_SETCC)
			return false;
		value = condition;
		break;
	default:
		return false;
	}
	hvpmu_model_write(m, to, value);
	return true;
}

static bool use_stack(struct hvpmu_model *m)
{
	const struct hvpmu_operand *operand = m->step.insn->operand;
	unsigned int size = m->step.insn->size;
	struct hvpmu_value value;

	switch (m->step.insn->mnemonic) {
	case ZYDIS_MNEMONIC_PUSH:
	case ZYDIS_MNEMONIC_PUSHF:
	case ZYDIS_MNEMONIC_PUSHFD:
	case ZYDIS_MNEMONIC_PUSHFQ:
		hvpmu_model_push(m, hvpmu_model_read(m, operand), size);
		return true;
	case ZYDIS_MNEMONIC_POP:
	case ZYDIS_MNEMONIC_POPF:
	case ZYDIS_MNEMONIC_POPFD:
	case ZYDIS_MNEMONIC_POPFQ:
		hvpmu_model_write(m, operand, hvpmu_model_pop(m, size));
		return true;
	case ZYDIS_MNEMONIC_LEAVE:
		hvpmu_model_set(m, GPR_RSP, hvpmu_model_get(m, GPR_RBP));
		value = hvpmu_model_pop(m, size);
		hvpmu_model_set(m, GPR_RBP,
				size == hvpmu_word_size(m->guest) ? value :
								    UNKNOWN);
		return true;
	case ZYDIS_MNEMONIC_ENTER:
		hvpmu_model_push(m, hvpmu_model_get(m, GPR_RBP), size);
		hvpmu_model_set(m, GPR_RBP, hvpmu_model_get(m, GPR_RSP));
		m->at.gpr[GPR_RSP] -= operand[0].value;
		if (size != hvpmu_word_size(m->guest) || operand[1].value)
			hvpmu_model_set(m, GPR_RSP, UNKNOWN);
		return true;
	default:
		return false;
	}
}

void hvpmu_model_apply(struct hvpmu_model *m)
{
	const struct hvpmu_insn *insn = m->step.insn;
	struct hvpmu_value carry = hvpmu_model_condition(m, 2);

	m->at.known_flags &= ~insn->written_flags;
	m->gs_base_changed |= insn->mnemonic == ZYDIS_MNEMONIC_SWAPGS ||
			      insn->mnemonic == ZYDIS_MNEMONIC_WRGSBASE ||
			      insn->mnemonic == ZYDIS_MNEMONIC_WRMSR;
	if (!move(m) && !compute(m, carry) && !use_stack(m))
		clobber(m);
}
