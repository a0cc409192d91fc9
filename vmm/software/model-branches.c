// SPDX-License-Identifier: GPL-2.0
/* Stepping the model by one instruction, and predicting where a branch leads. */
#include "shared/x86/registers.h"
#include "vmm/software/insn-model.h"

#define OPCODE_LOOPNE 0xe0
#define OPCODE_LOOPE 0xe1
#define OPCODE_JRCXZ 0xe3
#define SELECTOR_RING 3
/* The most entries that one instruction adds to the log. */
#define MAX_INSN_ACCESSES 4

void hvpmu_model_init(struct hvpmu_model *m, struct hvpmu_guest *guest,
		      struct hvpmu_log *log)
{
	*m = (struct hvpmu_model){
		.guest = guest,
		.at.rip = guest->rip,
		.at.flags = guest->rflags,
		.at.known_flags = X86_EFLAGS_CF | X86_EFLAGS_PF |
				  X86_EFLAGS_ZF | X86_EFLAGS_SF | X86_EFLAGS_OF,
		.at.cpl = guest->cpl,
		.log = log,
		.first = true,
	};
	memcpy(m->at.gpr, guest->gpr, sizeof(m->at.gpr));
	memset(m->at.trust, TRUST_SURE, sizeof(m->at.trust));
	log->nr = log->nr_pages = 0;
	log->lowest_rsp = guest->gpr[GPR_RSP];
}

static enum hvpmu_drop take(struct hvpmu_model *m, enum hvpmu_branch type,
			    struct hvpmu_value target)
{
	if (target.trust != TRUST_SURE)
		return m->first ? HVPMU_DROP_UNMAPPED : HVPMU_UNDECIDED;
	m->step.taken = true;
	m->step.type = type;
	m->step.ends_segment |= type == HVPMU_BRANCH_FAR;
	m->at.rip = target.bits;
	return HVPMU_DROP_NONE;
}

static struct hvpmu_value relative_target(const struct hvpmu_model *m)
{
	return KNOWN(
		hvpmu_model_wrap(m, m->at.rip + m->step.insn->operand->value));
}

/*
 * Whether a LOOP, LOOPcc or JRCXZ is taken. Only for a segment's first
 * instruction, where RCX and the flags are known.
 */
static bool rcx_branch_taken(struct hvpmu_model *m, u8 opcode)
{
	u64 mask = hvpmu_mask(m->step.insn->address_size);
	u64 count = m->at.gpr[GPR_RCX] & mask;
	bool zero = m->at.flags & X86_EFLAGS_ZF;

	if (opcode == OPCODE_JRCXZ)
		return !count;
	hvpmu_model_set(m, GPR_RCX,
			mask == U64_MAX ? KNOWN(count - 1) : UNKNOWN);
	return count != 1 && !(opcode == OPCODE_LOOPE && !zero) &&
	       !(opcode == OPCODE_LOOPNE && zero);
}

static enum hvpmu_drop conditional(struct hvpmu_model *m)
{
	const struct hvpmu_insn *insn = m->step.insn;
	struct hvpmu_value holds = hvpmu_model_condition(m, insn->opcode);

	if (insn->opcode >= OPCODE_LOOPNE) {
		if (!m->first)
			return HVPMU_UNDECIDED;
		holds = KNOWN(rcx_branch_taken(m, insn->opcode));
	}
	/*
	 * If the flags are unknown, guess that only a backward branch is taken.
	 */
	m->step.no_evidence = !holds.trust;
	if (!holds.trust)
		holds.bits = insn->operand->value < 0;
	if (holds.trust != TRUST_SURE) {
		m->step.other_target = holds.bits ? m->at.rip :
						    relative_target(m).bits;
		if (!insn->operand->value || !m->step.other_target)
			return HVPMU_UNDECIDED;
	}
	return holds.bits ? take(m, HVPMU_BRANCH_COND, relative_target(m)) :
			    HVPMU_DROP_NONE;
}

/*
 * The target of an indirect branch. If the vCPU may be disturbed, a branch
 * through memory has to be the first instruction of a segment; and if that
 * memory is writable, the only one.
 */
static struct hvpmu_value indirect_target(struct hvpmu_model *m,
					  unsigned int size)
{
	struct hvpmu_step *step = &m->step;
	const struct hvpmu_operand *operand = step->insn->operand;
	struct hvpmu_value address, target;

	if (operand->kind != OPERAND_MEMORY ||
	    (m->guest->activity && size == hvpmu_word_size(m->guest)))
		return hvpmu_model_read(m, operand);
	address = hvpmu_model_address(m, operand);
	target = hvpmu_model_load(m, address, size, &step->ends_segment);
	if (step->ends_segment)
		step->pointer = address.bits;
	return m->first ? target : UNKNOWN;
}

static enum hvpmu_drop near_transfer(struct hvpmu_model *m, bool call)
{
	bool direct = m->step.insn->operand->kind == OPERAND_IMMEDIATE;
	unsigned int word = hvpmu_word_size(m->guest);
	struct hvpmu_value target = direct ? relative_target(m) :
					     indirect_target(m, word);

	if (!call)
		return take(m,
			    direct ? HVPMU_BRANCH_JUMP : HVPMU_BRANCH_IND_JUMP,
			    target);
	hvpmu_model_push(m, KNOWN(m->at.rip), word);
	return take(m, direct ? HVPMU_BRANCH_CALL : HVPMU_BRANCH_IND_CALL,
		    target);
}

static struct hvpmu_value pop_target(struct hvpmu_model *m, unsigned int size)
{
	struct hvpmu_value target = hvpmu_model_pop(m, size);

	m->at.gpr[GPR_RSP] += m->step.insn->operand->value;
	return target;
}

/*
 * IRETQ. The trace ends if the frame sets TF, or sets RF, which would suppress
 * the breakpoint at the target.
 */
static enum hvpmu_drop interrupt_return(struct hvpmu_model *m)
{
	struct {
		u64 rip, cs, rflags, rsp;
	} frame;
	bool writable = false;

	if (hvpmu_guest_read(m->guest, m->at.gpr[GPR_RSP], &frame,
			     sizeof(frame), &writable) != sizeof(frame))
		return HVPMU_DROP_UNMAPPED;
	if (frame.rflags & (X86_EFLAGS_TF | X86_EFLAGS_RF))
		return HVPMU_DROP_DEBUG;
	m->at.gpr[GPR_RSP] = frame.rsp;
	m->at.cpl = frame.cs & SELECTOR_RING;
	return take(m, HVPMU_BRANCH_FAR, KNOWN(frame.rip));
}

/*
 * A far branch, which gets a segment of its own. Call gates, and far returns to
 * another ring, are not modelled: they fail the check at the stop.
 */
static enum hvpmu_drop far_transfer(struct hvpmu_model *m)
{
	const struct hvpmu_insn *insn = m->step.insn;
	unsigned int size = insn->size;
	struct hvpmu_value target;

	if (!m->first)
		return HVPMU_UNDECIDED;
	if (m->guest->compat)
		return HVPMU_DROP_MODE;
	m->at.known_flags = 0;
	switch (insn->mnemonic) {
	case ZYDIS_MNEMONIC_IRETQ:
		return interrupt_return(m);
	case ZYDIS_MNEMONIC_SYSCALL:
		hvpmu_model_set(m, GPR_RCX, KNOWN(m->at.rip));
		hvpmu_model_set(m, GPR_R11, UNKNOWN);
		m->at.cpl = 0;
		target.bits = m->guest->syscall_entry(m->guest);
		target.trust = target.bits ? TRUST_SURE : TRUST_NONE;
		break;
	case ZYDIS_MNEMONIC_SYSRET:
		if (!insn->wide)
			return HVPMU_DROP_MODE;
		m->at.cpl = 3;
		target = hvpmu_model_get(m, GPR_RCX);
		break;
	case ZYDIS_MNEMONIC_RET:
		target = pop_target(m, size);
		m->at.gpr[GPR_RSP] += size;
		break;
	default:
		/*
		 * A far CALL or JMP. The vendors disagree on what REX.W does to
		 * them.
		 */
		if (size != 4)
			return HVPMU_DROP_INSTRUCTION;
		target = indirect_target(m, size);
		m->step.pointer = 0;
		if (insn->mnemonic == ZYDIS_MNEMONIC_CALL)
			m->at.gpr[GPR_RSP] -= 2 * size;
	}
	return take(m, HVPMU_BRANCH_FAR, target);
}

static enum hvpmu_drop branch(struct hvpmu_model *m)
{
	/* Writable code may be rewritten before the guest gets there. */
	if (m->step.writable && !m->first)
		return HVPMU_UNDECIDED;
	if (m->step.insn->flow == FLOW_FAR)
		return far_transfer(m);
	switch (m->step.insn->mnemonic) {
	case ZYDIS_MNEMONIC_JMP:
		return near_transfer(m, false);
	case ZYDIS_MNEMONIC_CALL:
		return near_transfer(m, true);
	case ZYDIS_MNEMONIC_RET:
		return take(m, HVPMU_BRANCH_RETURN,
			    pop_target(m, hvpmu_word_size(m->guest)));
	default:
		return conditional(m);
	}
}

/*
 * If a segment's first instruction loads RSP, take the value as sure even if
 * the vCPU is disturbed. The next stop compares RSP, and so catches a wrong
 * one.
 */
static void trust_new_stack(struct hvpmu_model *m)
{
	if (m->first && m->at.trust[GPR_RSP] == TRUST_GUESS)
		m->at.trust[GPR_RSP] = TRUST_SURE;
}

/*
 * The PMI is delayed during a trace. End the trace before the guest reads or
 * writes its PMU, so that the PMI arrives first.
 */
static enum hvpmu_drop check_pmu_access(const struct hvpmu_model *m)
{
	u16 mnemonic = m->step.insn->mnemonic;
	bool write = mnemonic == ZYDIS_MNEMONIC_WRMSR;
	u32 msr = m->at.gpr[GPR_RCX];

	if (mnemonic == ZYDIS_MNEMONIC_RDPMC)
		/* stands for RDPMC: every face has this MSR */
		msr = IA32_DEBUGCTL;
	else if (mnemonic != ZYDIS_MNEMONIC_RDMSR && !write)
		return HVPMU_DROP_NONE;
	else if (m->at.trust[GPR_RCX] != TRUST_SURE)
		return HVPMU_UNDECIDED;
	return m->guest->ends_sw_trace &&
			       m->guest->ends_sw_trace(m->guest, msr, write) ?
		       HVPMU_DROP_PMU_ACCESS :
		       HVPMU_DROP_NONE;
}

enum hvpmu_drop hvpmu_model_step(struct hvpmu_model *m)
{
	struct hvpmu_step *step = &m->step;
	enum hvpmu_drop drop;

	if (m->log->nr > HVPMU_MAX_ACCESSES - MAX_INSN_ACCESSES)
		return HVPMU_UNDECIDED;
	*step = (struct hvpmu_step){};
	drop = hvpmu_decode(m->guest, m->at.rip, &step->insn, &step->writable);
	if (drop != HVPMU_DROP_NONE)
		return drop;
	if (step->insn->flow == FLOW_UNKNOWN)
		return HVPMU_DROP_INSTRUCTION;
	drop = check_pmu_access(m);
	if (drop != HVPMU_DROP_NONE)
		return drop;

	hvpmu_model_track_use(m, USE_FETCH, m->at.rip, step->insn->length);
	m->at.rip += step->insn->length;
	if (step->insn->flow == FLOW_NEXT)
		hvpmu_model_apply(m);
	else
		drop = branch(m);

	m->at.gpr[GPR_RSP] = hvpmu_model_wrap(m, m->at.gpr[GPR_RSP]);
	trust_new_stack(m);
	if (m->at.trust[GPR_RSP] != TRUST_SURE)
		drop = m->first ? HVPMU_DROP_INSTRUCTION : HVPMU_UNDECIDED;
	/*
	 * Stop before an instruction that would fault, since a fault discards
	 * the segment, and before one that conflicts with an earlier access.
	 * Stop too at a store to an unknown address if memory was trusted,
	 * since the logged loads could not be checked after it.
	 */
	if (((step->faults || step->conflicts) && !m->first) ||
	    (m->unknown_store && m->trusts_memory))
		drop = HVPMU_UNDECIDED;
	if (drop == HVPMU_DROP_NONE)
		m->log->lowest_rsp =
			min_t(u64, m->log->lowest_rsp, m->at.gpr[GPR_RSP]);
	m->first = false;
	return drop;
}
