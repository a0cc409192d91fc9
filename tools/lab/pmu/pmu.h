/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The performance counters and branch records of the lab's x86 processors.
 *
 * QEMU and Bochs both compile this directory. An emulator reports instructions,
 * branches and changes of mode, and forwards CPUID, RDPMC and the MSRs. There
 * is one struct pmu for each CPU, which only that CPU's thread touches.
 *
 * It shares no header with hvpmu, so that a wrong constant there is detected.
 */
#ifndef LAB_PMU_H
#define LAB_PMU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PMU_MAX_GP_COUNTERS 8
#define PMU_MAX_FIXED_COUNTERS 4
#define PMU_MAX_COUNTERS (PMU_MAX_GP_COUNTERS + PMU_MAX_FIXED_COUNTERS)
#define PMU_MAX_DEPTH 64
#define PMU_MAX_PLATFORM_MSRS 24

/* The registers that VM entry and exit load and save. */
#define PMU_MSR_DEBUGCTL 0x1d9
#define PMU_MSR_GLOBAL_CTRL 0x38f
#define PMU_MSR_LBR_CTL 0x14ce

#define PMU_DEBUGCTL_BUS_LOCK (1ULL << 2)

enum pmu_counter_kind {
	PMU_NO_COUNTERS,
	PMU_AMD_COUNTERS,
	PMU_INTEL_COUNTERS,
};

enum pmu_lbr_kind {
	PMU_NO_LBR,
	PMU_AMD_LBR,
	PMU_ARCH_LBR,
	PMU_LEGACY_LBR,
};

/* What a processor has. docs/lab-processors.md explains the switches. */
struct pmu_model {
	const char *name;
	enum pmu_counter_kind counters;
	uint8_t version; /* on AMD, 2 is PerfMonV2 */
	uint8_t nr_gp_counters;
	uint8_t nr_fixed_counters;
	enum pmu_lbr_kind lbr;
	uint8_t depth; /* the largest */
	uint8_t address_bits;
	bool intel; /* its other registers are Intel's, and not AMD's */
	bool xsaves; /* the LBR is XSAVE component 15 */
	bool xsaves_skips_init;
	bool idle_clears;
	bool corrupt;
	bool v_lbr; /* AMD's LBR virtualization */
	bool v_lbr_skips_stack; /* it switches only the older registers */
	bool pebs; /* adaptive, in format 4 */
	bool fused; /* a record's source is the compare before its branch */
	bool no_freeze; /* AMD's LBR cannot be frozen at a PMI */
	bool leaky; /* a VM exit adds a record with a host address */
	bool leaky_injection; /* an event at VM entry has a host address as source */
	bool leaky_control; /* AMD: DBG_EXTN_CFG's other bits are not switched */
	bool leaky_smm; /* the LBR records in SMM */
};

enum pmu_event {
	PMU_EVENT_NONE,
	PMU_EVENT_CYCLES,
	PMU_EVENT_INSTRUCTIONS,
	PMU_EVENT_BRANCHES,
	PMU_EVENT_TAKEN_BRANCHES,
	PMU_EVENT_MISPREDICTS,
	PMU_EVENT_SMIS,
	PMU_NR_EVENTS
};

struct pmu_counters {
	uint64_t value[PMU_MAX_COUNTERS]; /* general ones, then fixed ones */
	uint64_t select[PMU_MAX_GP_COUNTERS];
	uint64_t fixed_control;
	uint64_t global_control;
	uint64_t global_status;

	/* Decoded from the registers above. A mask has a bit for each counter. */
	uint8_t event[PMU_MAX_COUNTERS];
	uint16_t running[2][2]; /* by guest mode, then by user mode */
	uint16_t pmi_enabled_mask;
};

struct pmu;

struct pmu_pebs {
	uint64_t enable, config, store;
	uint64_t
		armed; /* counters that have overflowed, and have no record yet */
	uint64_t branch; /* the address of the newest branch */
	bool pending; /* an armed counter was running at that branch */
};

/* The processor, between two instructions. An access to its memory may not return. */
struct pmu_pebs_cpu {
	uint64_t flags, ip, gprs[16], xmm[32], tsc;
	uint64_t (*load)(struct pmu *pmu, uint64_t address);
	void (*store)(struct pmu *pmu, uint64_t address, uint64_t value);
};

/* In the format of the MSRs. */
struct pmu_record {
	uint64_t from, to, info;
};

struct pmu_lbr {
	uint64_t control; /* LBR_CTL, or AMD's DBG_EXTN_CFG */
	uint64_t select;
	unsigned int depth;
	unsigned int newest; /* the slot of the newest record */
	struct pmu_record slot[PMU_MAX_DEPTH];
	struct pmu_record last_event;
	uint64_t
		last_record_cycles; /* in cycles, or 0 if there is no reference */
	unsigned int records_since_corruption;
};

/* What AMD's LBR virtualization switches both ways, as in the VMCB from DEBUGCTL on. */
struct pmu_amd_registers {
	uint64_t debugctl;
	uint64_t
		last[4]; /* a branch's source and target, then an exception's */
	uint64_t control;
};

struct pmu_vmcb_lbr {
	struct pmu_amd_registers registers;
	struct {
		uint64_t entry[16][2];
		uint64_t select;
	} stack;
};

/* Counts for benchmarks, in the order of their MSRs. */
enum pmu_stat {
	PMU_STAT_XSAVES,
	PMU_STAT_XRSTORS,
	PMU_STAT_RECORD_READS,
	PMU_STAT_RECORD_WRITES,
	PMU_STAT_CONTROL_ACCESSES,
	PMU_STAT_VM_EXITS,
	PMU_NR_STATS
};

struct pmu {
	struct pmu_model model;
	void (*raise_pmi)(struct pmu *pmu);
	void *cpu; /* the emulator's */
	uint64_t stats[PMU_NR_STATS];

	/* A reset clears the rest. */
	bool guest_mode;
	bool at_entry; /* no instruction has run since the VM entry */
	uint64_t smi_count;
	uint64_t cycles;
	uint64_t debugctl;
	struct pmu_counters counters;
	struct pmu_pebs pebs;
	struct pmu_lbr lbr;
	uint64_t amd_last_branch[4];
	bool has_guest_lbr; /* VMRUN has loaded it, and put the host's below */
	struct pmu_amd_registers host;
	struct {
		uint64_t debugctl, global_control, lbr_control;
	} before_smi;
	uint64_t platform_flipped_bits
		[PMU_MAX_PLATFORM_MSRS]; /* the flipped bits */
	uint32_t last_target[1024]; /* the branch predictor */
};

/* The near kinds have the values of Arch LBR's branch type field. */
enum pmu_branch_kind {
	PMU_CONDITIONAL,
	PMU_INDIRECT_JUMP,
	PMU_RELATIVE_JUMP,
	PMU_INDIRECT_CALL,
	PMU_RELATIVE_CALL,
	PMU_RETURN,
	PMU_FAR, /* also system calls and interrupts */
	PMU_NO_BRANCH,
};

struct pmu_branch {
	uint64_t from, to;
	enum pmu_branch_kind kind;
	bool from_user, to_user;
	bool not_taken;
	bool to_next; /* its displacement is zero */
	uint8_t fusable_length; /* of a compare just before it, or 0 */

	/* Filled in by pmu_branch(). */
	bool predicted;
	bool mispredicted;
};

enum pmu_access {
	PMU_UNKNOWN, /* not a register of this PMU */
	PMU_DONE,
	PMU_FAULT,
};

/* XSAVE component 15. Only the first pmu_image_size() bytes exist. */
struct pmu_image {
	uint64_t control, depth;
	struct pmu_record last_event;
	struct pmu_record entry[PMU_MAX_DEPTH];
};

static inline unsigned int pmu_image_size(unsigned int depth)
{
	return offsetof(struct pmu_image, entry) +
	       depth * sizeof(struct pmu_record);
}

/* model.c */

/* The processor that LAB_PROCESSOR names, as NAME[,SWITCH]... Exits on an error. */
struct pmu_model pmu_chosen_model(void);
/* Edit CPUID's answer, which is in the order EAX, EBX, ECX, EDX. */
void pmu_cpuid(const struct pmu_model *model, uint32_t leaf, uint32_t subleaf,
	       uint32_t regs[4]);

/* pmu.c */

void pmu_reset(struct pmu *pmu);
/* While this is false, only changes of mode need to be reported. */
bool pmu_is_active(const struct pmu *pmu);

/* Call this before any function below except pmu_branch(). */
void pmu_retire(struct pmu *pmu, uint64_t instructions, bool user);
/* @instructions are those not yet reported, this branch included. */
void pmu_branch(struct pmu *pmu, uint64_t instructions,
		struct pmu_branch *branch);
/* An interrupt or exception has been delivered. */
void pmu_interrupt(struct pmu *pmu, const struct pmu_branch *branch,
		   bool debug_exception);
void pmu_set_guest_mode(struct pmu *pmu, bool guest_mode);
void pmu_smi(struct pmu *pmu);
void pmu_rsm(struct pmu *pmu, const struct pmu_branch *branch);

enum pmu_access pmu_msr(struct pmu *pmu, uint32_t msr, uint64_t *value,
			bool write);
/* The bits that may be set in one of the PMU_MSR_* registers. */
uint64_t pmu_get_valid_bits(const struct pmu *pmu, uint32_t msr);
/* Write one of those as VM entry or exit does: unchecked, and not counted in the statistics. */
void pmu_load_msr(struct pmu *pmu, uint32_t msr, uint64_t value);

/* counters.c. Returns false for #GP. */
bool pmu_rdpmc(const struct pmu *pmu, uint32_t index, uint64_t *value);

/* pebs.c. Call it before the next instruction, if pebs.due is set after a branch. */
void pmu_pebs_record(struct pmu *pmu, const struct pmu_pebs_cpu *cpu);

/* lbr.c */

/* The CPU halts. */
void pmu_idle(struct pmu *pmu);
/* XSAVES is asked for the component. Returns whether it is to write it. */
bool pmu_begin_save(struct pmu *pmu);
void pmu_save_image(struct pmu *pmu, struct pmu_image *image);
/* Returns false, with nothing changed, for #GP. */
bool pmu_restore_image(struct pmu *pmu, const struct pmu_image *image);

/* v-lbr.c: VMRUN and #VMEXIT with LBR virtualization on. */
void pmu_load_guest_lbr(struct pmu *pmu, const struct pmu_vmcb_lbr *vmcb);
void pmu_save_guest_lbr(struct pmu *pmu, struct pmu_vmcb_lbr *vmcb);

#ifdef __cplusplus
}
#endif

#endif
