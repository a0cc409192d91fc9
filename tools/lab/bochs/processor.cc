// SPDX-License-Identifier: GPL-2.0
/*
 * Makes one of the lab's processors of Bochs's Sapphire Rapids: connects it to
 * the PMU in tools/lab/pmu/, and takes out of CPUID what Bochs advertises but
 * does not emulate, since an unknown MSR faults here.
 */
#include "bochs.h"
#include "cpu/cpu.h"
#include "cpu/apic.h"
#include "cpu/cpuid.h"
#include "lab/pmu/pmu.h"
#include "param_names.h"
#include "gui/siminterface.h"

#define SAPPHIRE_RAPIDS 0x806f8
#define ICE_LAKE_SERVER 0x606a6
#define HASWELL_SERVER 0x306f2

#define LVT_MASKED (1 << 16)
#define PREFIX_LOCK 0xf0

static const struct pmu_model model = pmu_chosen_model();

static void raise_pmi(struct pmu *pmu)
{
	bx_local_apic_c *apic = ((BX_CPU_C *)pmu->cpu)->lapic;
	Bit32u entry = apic->read_aligned(BX_LAPIC_LVT_PERFMON);

	if (entry & LVT_MASKED)
		return;
	apic->deliver(entry & 0xff, entry >> 8 & 7, APIC_EDGE_TRIGGERED);
	apic->set_lvt_entry(BX_LAPIC_LVT_PERFMON, entry | LVT_MASKED);
}

void lab_init(BX_CPU_C *cpu)
{
	cpu->lab = {};
	cpu->lab.pmu = new pmu{ model, raise_pmi, cpu };
	pmu_reset(cpu->lab.pmu);
}

static bool in_user_mode(BX_CPU_C *cpu)
{
	return cpu->sregs[BX_SEG_REG_CS].selector.rpl;
}

void lab_settle(BX_CPU_C *cpu)
{
	pmu_retire(cpu->lab.pmu, cpu->lab.retired, cpu->lab.user);
	cpu->lab.retired = 0;
}

void lab_update_cached_state(BX_CPU_C *cpu)
{
	cpu->lab.active = pmu_is_active(cpu->lab.pmu);
	cpu->lab.user = in_user_mode(cpu);
}

static struct pmu_branch make_branch(BX_CPU_C *cpu, Bit64u from,
				     enum pmu_branch_kind kind)
{
	return { from, cpu->get_rip(), kind, cpu->lab.user, in_user_mode(cpu) };
}

/* Bochs commits a branch after this, which brings the count back to zero. */
static void report_branch(BX_CPU_C *cpu, struct pmu_branch *branch)
{
	pmu_branch(cpu->lab.pmu, cpu->lab.retired + 1, branch);
	cpu->lab.retired = -1;
	if (cpu->lab.pmu->pebs.pending)
		cpu->async_event = 1;
}

static uint64_t load_word(struct pmu *pmu, uint64_t address)
{
	return ((BX_CPU_C *)pmu->cpu)->system_read_qword(address);
}

static void store_word(struct pmu *pmu, uint64_t address, uint64_t value)
{
	((BX_CPU_C *)pmu->cpu)->system_write_qword(address, value);
}

void lab_pebs(BX_CPU_C *cpu)
{
	if (!cpu->lab.pmu->pebs.pending)
		return;

	struct pmu_pebs_cpu state = { cpu->read_eflags(), cpu->get_rip() };

	for (unsigned int i = 0; i < 16; i++) {
		state.gprs[i] = cpu->gen_reg[i].rrx;
		memcpy(&state.xmm[2 * i], &cpu->vmm[i], 16);
	}
	state.tsc = cpu->get_Virtual_TSC();
	state.load = load_word;
	state.store = store_word;
	pmu_pebs_record(cpu->lab.pmu, &state);
	lab_update_cached_state(cpu);
}

void lab_report_conditional_branch(BX_CPU_C *cpu, bool taken)
{
	struct pmu_branch branch =
		make_branch(cpu, cpu->prev_rip, PMU_CONDITIONAL);

	branch.not_taken = !taken;
	report_branch(cpu, &branch);
}

void lab_report_near_branch(BX_CPU_C *cpu, unsigned int branch_type,
			    unsigned int length)
{
	/* In the order of Bochs's BX_INSTR_IS_JMP and those after it. */
	static const enum pmu_branch_kind kinds[] = {
		PMU_RELATIVE_JUMP, PMU_INDIRECT_JUMP, PMU_RELATIVE_CALL,
		PMU_INDIRECT_CALL, PMU_RETURN,
	};
	struct pmu_branch branch = make_branch(
		cpu, cpu->prev_rip, kinds[branch_type - BX_INSTR_IS_JMP]);

	branch.to_next = branch.to == branch.from + length;
	report_branch(cpu, &branch);
}

void lab_report_far_branch(BX_CPU_C *cpu, unsigned int branch_type)
{
	struct pmu_branch branch = make_branch(cpu, cpu->prev_rip, PMU_FAR);

	/* lab_interrupt() has seen an INT already. */
	if (cpu->lab.active && branch_type != BX_INSTR_IS_INT)
		report_branch(cpu, &branch);
	cpu->lab.user = branch.to_user;
}

void lab_interrupt(BX_CPU_C *cpu, Bit64u from, bool debug_exception)
{
	struct pmu_branch branch = make_branch(cpu, from, PMU_FAR);

	lab_settle(cpu);
	pmu_interrupt(cpu->lab.pmu, &branch, debug_exception);
	lab_update_cached_state(cpu);
}

void lab_halt(BX_CPU_C *cpu)
{
	pmu_idle(cpu->lab.pmu);
}

void lab_smi(BX_CPU_C *cpu)
{
	lab_settle(cpu);
	pmu_smi(cpu->lab.pmu);
	lab_update_cached_state(cpu);
	cpu->lab.user = false;
}

void lab_rsm(BX_CPU_C *cpu, Bit64u from)
{
	struct pmu_branch branch = make_branch(cpu, from, PMU_FAR);

	lab_settle(cpu);
	pmu_rsm(cpu->lab.pmu, &branch);
	lab_update_cached_state(cpu);
}

/* Only a LOCK in the instruction's first byte is noticed. */
void lab_split_access(BX_CPU_C *cpu)
{
	bx_address offset = cpu->prev_rip + cpu->eipPageBias;

	if ((cpu->lab.pmu->debugctl & PMU_DEBUGCTL_BUS_LOCK) &&
	    in_user_mode(cpu) && offset < cpu->eipPageWindowSize &&
	    cpu->eipFetchPtr[offset] == PREFIX_LOCK) {
		cpu->debug_trap |= LAB_DEBUG_BUS_LOCK | BX_DEBUG_TRAP_HIT;
		cpu->async_event = 1;
	}
}

int lab_msr(BX_CPU_C *cpu, Bit32u msr, Bit64u *value, bool write)
{
	uint64_t data = write ? *value : 0;
	enum pmu_access result;

	lab_settle(cpu);
	result = pmu_msr(cpu->lab.pmu, msr, &data, write);
	lab_update_cached_state(cpu);
	*value = data;
	return result == PMU_UNKNOWN ? -1 : result == PMU_DONE;
}

bool lab_rdpmc(BX_CPU_C *cpu, Bit32u index, Bit64u *value)
{
	uint64_t data = 0;
	bool exists;

	lab_settle(cpu);
	exists = pmu_rdpmc(cpu->lab.pmu, index, &data);
	*value = data;
	return exists;
}

bool lab_has_arch_lbr(void)
{
	return model.lbr == PMU_ARCH_LBR;
}

unsigned int lab_lbr_state_size(void)
{
	return model.xsaves ? pmu_image_size(model.depth) : 0;
}

bool BX_CPU_C::xsave_lbr_state_xinuse(void)
{
	return pmu_begin_save(lab.pmu);
}

void BX_CPU_C::xsave_lbr_state(bxInstruction_c *i, bx_address offset)
{
	struct pmu_image image;
	const uint64_t *word = &image.control;

	pmu_save_image(lab.pmu, &image);
	for (unsigned int image_offset = 0;
	     image_offset < pmu_image_size(image.depth); image_offset += 8)
		write_virtual_qword(i->seg(), offset + image_offset, *word++);
}

static void restore_image(BX_CPU_C *cpu, const struct pmu_image *image)
{
	lab_settle(cpu);
	if (!pmu_restore_image(cpu->lab.pmu, image))
		cpu->exception(BX_GP_EXCEPTION, 0);
	lab_update_cached_state(cpu);
}

void BX_CPU_C::xrstor_lbr_state(bxInstruction_c *i, bx_address offset)
{
	struct pmu_image image;
	uint64_t *word = &image.control;

	for (unsigned int image_offset = 0; image_offset < lab_lbr_state_size();
	     image_offset += 8)
		*word++ = read_virtual_qword(i->seg(), offset + image_offset);
	restore_image(this, &image);
}

void BX_CPU_C::xrstor_init_lbr_state(void)
{
	static const struct pmu_image initial = {};

	restore_image(this, &initial);
}

static void set_cpuid_leaf_1(cpuid_function_t *leaf)
{
	bool legacy = model.lbr == PMU_LEGACY_LBR;

	leaf->eax = !legacy	      ? SAPPHIRE_RAPIDS :
		    model.depth == 32 ? ICE_LAKE_SERVER :
					HASWELL_SERVER;
	leaf->ecx &= ~(BX_CPUID_STD1_ECX_DTES64 | BX_CPUID_STD1_ECX_DS_CPL |
		       BX_CPUID_STD1_ECX_EST | BX_CPUID_STD1_ECX_xTPR |
		       BX_CPUID_STD1_ECX_THERMAL_MONITOR2 |
		       BX_CPUID_STD1_ECX_MONITOR_MWAIT |
		       BX_CPUID_STD1_ECX_PDCM | BX_CPUID_STD1_ECX_DCA);
	leaf->edx &= ~(BX_CPUID_STD1_EDX_DEBUG_STORE | BX_CPUID_STD1_EDX_ACPI |
		       BX_CPUID_STD1_EDX_THERMAL_MONITOR);
	/* With no PMU it stands for a cloud VM, which has a hypervisor. */
	if (!model.counters)
		leaf->ecx |= 1U << 31;
}

void lab_cpuid(BX_CPU_C *cpu, Bit32u leaf, Bit32u subleaf,
	       cpuid_function_t *regs)
{
	Bit32u hz = SIM->get_param_num(BXPN_IPS)->get();

	switch (leaf) {
	case 1:
		set_cpuid_leaf_1(regs);
		break;
	case 6:
		*regs = { 4 }; /* the APIC timer always runs */
		break;
	case 7:
		regs->edx &= ~BX_CPUID_STD7_SUBLEAF0_EDX_CORE_CAPABILITIES_MSR;
		if (!subleaf && model.lbr != PMU_LEGACY_LBR)
			regs->ecx |= 1 << 24; /* bus lock detection */
		break;
	case 0xa:
		*regs = {};
		break;
	case 0x15:
		*regs = { 1, 1, hz }; /* the TSC ticks with the instructions */
		break;
	case 0x16:
		*regs = { hz / 1000000, hz / 1000000, 100 };
		break;
	}

	uint32_t words[] = { regs->eax, regs->ebx, regs->ecx, regs->edx };

	pmu_cpuid(&model, leaf, subleaf, words);
	*regs = { words[0], words[1], words[2], words[3] };
}
