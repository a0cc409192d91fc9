/* SPDX-License-Identifier: GPL-2.0 */
/* What the patched Bochs calls in this directory. Its cpu/cpu.h includes this. */
#ifndef LAB_BOCHS_H
#define LAB_BOCHS_H

class BX_CPU_C;
struct cpuid_function_t;

/* A member of each CPU. */
struct lab_cpu {
	struct pmu *pmu;
	Bit64u retired; /* instructions not yet reported to the PMU */
	Bit64u turn_ends; /* the CPU's icount at which the next CPU runs */
	bool active; /* branches must be reported to the PMU */
	bool user; /* the privilege level at which those instructions ran */
};

/* A bus lock's bit in Bochs's pending debug traps, and in DR6. */
#define LAB_DEBUG_BUS_LOCK (1 << 11)

/* processor.cc */
void lab_init(BX_CPU_C *cpu);
void lab_cpuid(BX_CPU_C *cpu, Bit32u leaf, Bit32u subleaf,
	       cpuid_function_t *regs);
/* Returns 1 when done, 0 for #GP, and -1 for an unknown register. */
int lab_msr(BX_CPU_C *cpu, Bit32u msr, Bit64u *value, bool write);
bool lab_rdpmc(BX_CPU_C *cpu, Bit32u index, Bit64u *value);
void lab_report_conditional_branch(BX_CPU_C *cpu, bool taken);
void lab_report_near_branch(BX_CPU_C *cpu, unsigned int branch_type,
			    unsigned int length);
void lab_report_far_branch(BX_CPU_C *cpu, unsigned int branch_type);
void lab_interrupt(BX_CPU_C *cpu, Bit64u from, bool debug_exception);
/* Between two instructions: write the PEBS record that is pending, if any. */
void lab_pebs(BX_CPU_C *cpu);
void lab_halt(BX_CPU_C *cpu);
void lab_smi(BX_CPU_C *cpu);
void lab_rsm(BX_CPU_C *cpu, Bit64u from);
/* A read-modify-write access crosses a cache line. */
void lab_split_access(BX_CPU_C *cpu);
bool lab_has_arch_lbr(void);
/* That of XSAVE component 15, or 0 if there is none. */
unsigned int lab_lbr_state_size(void);
/* Report the instructions so far, before the PMU is read or changed. */
void lab_settle(BX_CPU_C *cpu);
/* After the PMU's controls or the privilege level may have changed. */
void lab_update_cached_state(BX_CPU_C *cpu);

/* vmx.cc */
bool lab_host_state_is_valid(BX_CPU_C *cpu);
bool lab_guest_state_is_valid(BX_CPU_C *cpu);
void lab_load_guest_state(BX_CPU_C *cpu);
void lab_finish_entry(BX_CPU_C *cpu);
void lab_save_guest_state(BX_CPU_C *cpu);
void lab_load_host_state(BX_CPU_C *cpu);

/* run.cc */
void lab_run_cpus(void);
/* Every CPU is halted: let time pass until the next timer. */
void lab_idle(void);

/* Bochs's own instrumentation points, which are otherwise empty. */
#undef BX_INSTR_AFTER_EXECUTION
#undef BX_INSTR_CNEAR_BRANCH_TAKEN
#undef BX_INSTR_CNEAR_BRANCH_NOT_TAKEN
#undef BX_INSTR_UCNEAR_BRANCH
#undef BX_INSTR_FAR_BRANCH
#undef BX_INSTR_HLT

#define LAB_IF_ACTIVE(call)                          \
	do {                                         \
		if (__builtin_expect(lab.active, 0)) \
			call;                        \
	} while (0)

#define BX_INSTR_AFTER_EXECUTION(id, i) lab.retired++
#define BX_INSTR_CNEAR_BRANCH_TAKEN(...) \
	LAB_IF_ACTIVE(lab_report_conditional_branch(this, true))
#define BX_INSTR_CNEAR_BRANCH_NOT_TAKEN(...) \
	LAB_IF_ACTIVE(lab_report_conditional_branch(this, false))
#define BX_INSTR_UCNEAR_BRANCH(id, branch_type, ...) \
	LAB_IF_ACTIVE(lab_report_near_branch(this, branch_type, i->ilen()))
#define BX_INSTR_FAR_BRANCH(id, branch_type, ...) \
	lab_report_far_branch(this, branch_type)
#define BX_INSTR_HLT(id) lab_halt(this)

#endif
