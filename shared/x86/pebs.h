/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Precise samples on Intel's vPMU models: adaptive PEBS, in record format 4.
 *
 * When a precise counter overflows, a record of that instant goes into the buffer that
 * the guest's DS area describes, the counter is reloaded from the DS area, and
 * a PMI is raised. The record can hold the branch records too, so that the guest's
 * handler reads no LBR register. docs/precise.md lists a record's guarantees.
 */
#ifndef HVPMU_X86_PEBS_H
#define HVPMU_X86_PEBS_H

#include "shared/x86/vpmu-models.h"

static inline bool hvpmu_emulates_pebs(const struct hvpmu_settings *settings)
{
	return settings->pebs == HVPMU_PEBS_EMULATED;
}

/* pebs-registers.c. Without the emulation, these leave the access to KVM. */
HVPMU_DEFINE_ACCESSOR(hvpmu_read_pebs_enable);
HVPMU_DEFINE_ACCESSOR(hvpmu_write_pebs_enable);
HVPMU_DEFINE_ACCESSOR(hvpmu_read_pebs_config);
HVPMU_DEFINE_ACCESSOR(hvpmu_write_pebs_config);
HVPMU_DEFINE_ACCESSOR(hvpmu_read_ds_area);
HVPMU_DEFINE_ACCESSOR(hvpmu_write_ds_area);
HVPMU_DEFINE_ACCESSOR(hvpmu_access_pebs_latency);
HVPMU_DEFINE_ACCESSOR(hvpmu_read_misc_enable);
HVPMU_DEFINE_ACCESSOR(hvpmu_write_misc_enable);
HVPMU_DEFINE_ACCESSOR(hvpmu_read_capabilities);
bool hvpmu_pebs_restore(struct hvpmu_vpmu *vpmu,
			const struct hvpmu_vpmu_state *state);

/* The groups of a record, in PEBS_DATA_CFG and in the record's first word. */
#define PEBS_MEMORY BIT_ULL(0)
#define PEBS_GPRS BIT_ULL(1)
#define PEBS_XMM BIT_ULL(2)
#define PEBS_BRANCHES BIT_ULL(3)
#define PEBS_ENTRIES_SHIFT 24 /* one less than the number of branch entries */

/* In pebs_config: a record has the general or the XMM registers. */
#define HVPMU_PEBS_REGISTERS (BIT_ULL(1) | BIT_ULL(2))

#define PEBS_NR_REGISTERS 16

/* The guest, stopped between two instructions. */
struct hvpmu_pebs_guest {
	u64 rflags, rip;
	u64 gpr[PEBS_NR_REGISTERS]; /* in the order of their encoding */
	u64 tsc;
	void (*read_xmm)(struct hvpmu_pebs_guest *guest,
			 u64 to[2 * PEBS_NR_REGISTERS]);
	/*
	 * Copy to or from linear memory, with the guest's kernel's right to write. Returns
	 * whether all of it could be.
	 */
	bool (*copy)(struct hvpmu_pebs_guest *guest, u64 address, void *buffer,
		     size_t size, bool write);
	/* Only for KVM's counters: do what hvpmu_counter_reload() does. */
	void (*reload)(struct hvpmu_pebs_guest *guest, unsigned int index,
		       u64 reset_value);
};

/* How long an overflow is postponed: for the guest's privilege level, and after a failed write. */
#define HVPMU_PEBS_PLM_DELAY_NS 250000ULL
#define HVPMU_PEBS_WRITE_DELAY_NS 10000000ULL

/* What the assist needs of the vCPU. It is loaded, and these must not sleep. */
struct hvpmu_pebs_ops {
	/* The guest's HVPMU_RING_* bit; 0 in a mode whose state must not go into a record. */
	u32 (*get_plm)(struct hvpmu_sampler *s);
	/* As hvpmu_pebs_write(). */
	enum hvpmu_drop (*write_record)(struct hvpmu_sampler *s,
					u64 deliverable_mask);
};

/* pebs-assist.c */
extern const struct hvpmu_assist_ops hvpmu_pebs_assist_ops;

#define HVPMU_NEAR_TYPES \
	(HVPMU_FILTER_TYPES & ~HVPMU_FILTER_TYPE(HVPMU_BRANCH_FAR))

/* Whether the newest record under @filter is that of the last near branch that was taken. */
static inline bool hvpmu_filter_has_last_branch(u32 filter)
{
	return (filter & (HVPMU_NEAR_TYPES | HVPMU_FILTER_CALL_STACK)) ==
	       HVPMU_NEAR_TYPES;
}

/*
 * pebs-record.c. Write one record for the @deliverable_mask counters, with the sample's branch
 * records, and reload them. Returns HVPMU_DROP_NONE, or why the buffer has no new record.
 */
enum hvpmu_drop hvpmu_pebs_write(struct hvpmu_sampler *s, u64 deliverable_mask,
				 struct hvpmu_pebs_guest *guest);

/* The guest's handler for a truncated record has ended: note whether it used the record. */
void hvpmu_pebs_check_truncated_record(struct hvpmu_vpmu *vpmu);

#endif
