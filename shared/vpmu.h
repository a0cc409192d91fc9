/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A vPMU is the virtual PMU that a guest sees: its counters, its branch records
 * and their controls, behind a table of registers. There is one for each kind of
 * branch hardware. It knows no time, and has no lock or I/O; its caller serialises.
 */
#ifndef HVPMU_VPMU_H
#define HVPMU_VPMU_H

#include "shared/counters.h"

/* A unit test defines HVPMU_BRBE_DEPTH, to run BRBE's vPMU on any machine. */
#if defined(__aarch64__) || defined(HVPMU_BRBE_DEPTH)
#define HVPMU_MAX_SLOTS 64
#else
#define HVPMU_MAX_SLOTS HVPMU_MAX_DEPTH
#endif

enum hvpmu_access {
	HVPMU_ACCESS_DONE, /* the vPMU has served it, and KVM must not */
	HVPMU_ACCESS_FAULT, /* the guest gets #GP, or UNDEFINED */
	HVPMU_ACCESS_PASS, /* KVM handles it, with the value as the vPMU left it */
};

struct hvpmu_vpmu;

/* Reads or writes register number @index of a row in the table. */
#define HVPMU_DEFINE_ACCESSOR(name) \
	enum hvpmu_access name(struct hvpmu_vpmu *vpmu, u32 index, u64 *value)

typedef HVPMU_DEFINE_ACCESSOR(hvpmu_accessor);

enum hvpmu_register_kind {
	HVPMU_REGISTER_RECORD, /* part of the stack: reading it affects no counter or recorder */
	HVPMU_REGISTER_CONTROL, /* of the records */
	HVPMU_REGISTER_COUNTER, /* KVM has it too, if the counters are its own */
};

#define HVPMU_MAX_REGISTER_SPAN 256

/*
 * A row of the table: @count registers of one kind, within HVPMU_MAX_REGISTER_SPAN register
 * numbers. An access for which it has no accessor faults.
 */
struct hvpmu_register {
	u32 first;
	u8 count;
	u8 shift; /* they lie 1 << shift apart */
	u8 kind; /* enum hvpmu_register_kind */
	hvpmu_accessor *read;
	hvpmu_accessor *write;
};

/* One record, as the vPMU's registers show it. */
struct hvpmu_slot {
	u64 from;
	u64 to;
	u64 info;
};

struct hvpmu_pebs_ops;
struct hvpmu_sampler;

/*
 * An assist is what a model does at the overflow of certain counters, just before the PMI, as
 * Intel's do for PEBS. @deliverable_mask is a nonempty mask of such counters. None of these may
 * sleep.
 */
struct hvpmu_assist_ops {
	/* Postpone those of @deliverable_mask whose assist cannot run in the guest's current state. */
	void (*postpone_overflows)(struct hvpmu_sampler *s,
				   u64 deliverable_mask);
	/* Returns false, with @deliverable_mask postponed, if it has failed. */
	bool (*run_assist)(struct hvpmu_sampler *s, u64 deliverable_mask);
	/* HVPMU_WORK_*: where the software trace of the deferred counters' sample must end. */
	u32 (*get_trace_flags)(const struct hvpmu_vpmu *vpmu);
};

struct hvpmu_vpmu_ops {
	/* One or two tables, each ended by an empty row. Searched in order. */
	const struct hvpmu_register *registers[2];
	u8 min_depth;
	u8 max_depth;
	u8 features; /* HVPMU_FEATURE_* that it can show */
	bool has_pebs;
	u8 lbr_format; /* in IA32_PERF_CAPABILITIES; 0 if CPUID describes the records */
	u8 min_gp_counters, max_gp_counters,
		max_fixed_counters; /* counters that settings may ask for */
	u64 counters; /* the default ones, as bits of the global control */
	u64 reset_enable_mask;
	u64 ignored_control_bits; /* other bits that the global control accepts */
	/* The counter that RDPMC names, or -1. */
	int (*get_counter_index)(const struct hvpmu_vpmu *vpmu, u32 selector);
	/* What the guest has set it to record (shared/abi.h), or 0 for nothing. */
	u32 (*get_filter)(const struct hvpmu_vpmu *vpmu);
	/* A PMI is being raised: stop recording, if the guest has asked for that. */
	void (*freeze)(struct hvpmu_vpmu *vpmu);
	/* Write the controls as a guest would. Returns whether all are valid. */
	bool (*restore)(struct hvpmu_vpmu *vpmu,
			const struct hvpmu_vpmu_state *state);
	struct hvpmu_slot (*encode)(const struct hvpmu_record *record);
	/* Only with HVPMU_FEATURE_CALL_STACK or has_pebs. */
	struct hvpmu_record (*decode)(const struct hvpmu_slot *slot);
	/* Only if it can have assisted counters. */
	const struct hvpmu_assist_ops *assist;
};

struct hvpmu_vpmu {
	const struct hvpmu_vpmu_ops *ops;
	struct hvpmu_settings settings;
	struct hvpmu_counters counters;
	u8 nr_gp_counters; /* of those; the rest are fixed */
	/* These three are KVM's, and the caller keeps them up to date. */
	bool is_mediated;
	u64 kvm_capabilities;
	u64 kvm_misc_enable;
	u64 fixed_control;
	u64 ds_area;
	u64 pebs_config;
	/* Set by the caller, if it emulates PEBS. */
	const struct hvpmu_pebs_ops *pebs_ops;
	/* For truncated PEBS records; x86/pebs-record.c explains them. */
	u64 truncated_counters; /* of the record that the guest's handler is to read */
	u8 truncated_nr_records;
	bool truncated_is_full;
	bool guest_rejects_truncated_records;
	u64 debugctl;
	u64 lbr_control;
	u64 lbr_select;
	u32 depth;
	u8 top; /* legacy LBR_TOS; vpmu-legacy.c says how it maps to slots */
	u8 cursor; /* the slot that the guest touched last */
	bool was_read; /* the guest has read a slot since they were loaded */
	bool was_just_disabled; /* the guest has just turned recording off */
	bool is_call_stack_paused; /* the guest has turned call-stack recording off */
	/*
	 * Rises when the administrator switches records off or on, or changes the recorder. An
	 * older call stack is stale.
	 */
	u16 generation;
	u32 record_write_count; /* rises whenever the guest resets or writes records */
	/* Arch LBR's LER registers; only stored. */
	struct hvpmu_slot last_exception_record;
	struct hvpmu_slot slot[HVPMU_MAX_SLOTS];
};

/* The counters whose overflow needs ops->assist. */
static inline u64 hvpmu_vpmu_get_assisted_counters(
	const struct hvpmu_vpmu *vpmu)
{
	return vpmu->counters.pebs_counters;
}

/* Those of them that have overflowed, and whose assist has yet to run. */
static inline u64 hvpmu_vpmu_get_pending_assists(const struct hvpmu_vpmu *vpmu)
{
	u64 assisted_mask = hvpmu_vpmu_get_assisted_counters(vpmu);

	return assisted_mask ? assisted_mask & hvpmu_counters_get_pending_mask(
						       &vpmu->counters) :
			       0;
}

/* Whether the model must see the guest's handler to learn if it accepts the last assist. */
static inline bool hvpmu_vpmu_is_assist_unconfirmed(
	const struct hvpmu_vpmu *vpmu)
{
	return vpmu->truncated_counters;
}

/* The slot of a record. The newest is 0. */
static inline unsigned int hvpmu_vpmu_get_slot_index(
	const struct hvpmu_vpmu *vpmu, unsigned int record)
{
	return (record - vpmu->top) & (vpmu->depth - 1);
}

/* NULL if there is no such vPMU. */
const struct hvpmu_vpmu_ops *hvpmu_get_vpmu_ops(enum hvpmu_face_id id);

/*
 * Those of @features that a recorder must have, because CPUID has advertised them. A
 * record may lack a mispredict bit or a cycle count, and a legacy LBR advertises nothing.
 */
static inline u8 hvpmu_get_required_features(enum hvpmu_face_id model_id,
					     u8 features)
{
	return model_id == HVPMU_FACE_ARCH_LBR ?
		       features & HVPMU_FEATURE_CALL_STACK :
		       0;
}

bool hvpmu_settings_are_valid(const struct hvpmu_settings *settings);

/* To the power-on state. @settings must be valid, and may be the vPMU's own. */
void hvpmu_vpmu_reset(struct hvpmu_vpmu *vpmu,
		      const struct hvpmu_settings *settings);

/* The same for a vPMU that is in use. It keeps what a guest does not program again. */
void hvpmu_vpmu_warm_reset(struct hvpmu_vpmu *vpmu);

static inline const struct hvpmu_register *hvpmu_find_register(
	const struct hvpmu_register *reg, u32 register_id, u32 *index)
{
	for (; reg->count; reg++) {
		u32 offset = register_id - reg->first;

		/* Most rows are far off, and this spares them the shifts. */
		if (offset >= HVPMU_MAX_REGISTER_SPAN)
			continue;
		*index = offset >> reg->shift;
		if (*index < reg->count && *index << reg->shift == offset)
			return reg;
	}
	return NULL;
}

/* NULL if the register is not the vPMU's. Inline, as each read of a record needs it. */
static inline const struct hvpmu_register *hvpmu_vpmu_find_register(
	const struct hvpmu_vpmu *vpmu, u32 register_id, u32 *index)
{
	const struct hvpmu_register *const *tables = vpmu->ops->registers;
	const struct hvpmu_register *reg =
		hvpmu_find_register(tables[0], register_id, index);

	return reg || !tables[1] ?
		       reg :
		       hvpmu_find_register(tables[1], register_id, index);
}

/* Write one of its registers. Returns false where a guest would get #GP. */
bool hvpmu_vpmu_write_register(struct hvpmu_vpmu *vpmu, u32 register_id,
			       u64 value);

/* Store @new_value, in a register or in the result of a read, and end the access. */
static inline enum hvpmu_access hvpmu_store_register(u64 *value, u64 new_value)
{
	*value = new_value;
	return HVPMU_ACCESS_DONE;
}

HVPMU_DEFINE_ACCESSOR(hvpmu_read_lbr_control);
HVPMU_DEFINE_ACCESSOR(hvpmu_read_lbr_select);
HVPMU_DEFINE_ACCESSOR(hvpmu_read_zero);
HVPMU_DEFINE_ACCESSOR(hvpmu_read_counter);

/* End an access to the counters, which KVM must handle too if they are its own. */
static inline enum hvpmu_access hvpmu_end_counter_access(
	const struct hvpmu_vpmu *vpmu)
{
	return hvpmu_counters_are_in_kvm(&vpmu->counters) ? HVPMU_ACCESS_PASS :
							    HVPMU_ACCESS_DONE;
}

/* End a read of the counters' controls. KVM answers it if it has the true value. */
static inline enum hvpmu_access hvpmu_end_control_read(
	const struct hvpmu_vpmu *vpmu, u64 *value, u64 new_value)
{
	*value = new_value;
	return vpmu->counters.emulates_global_registers ?
		       HVPMU_ACCESS_DONE :
		       hvpmu_end_counter_access(vpmu);
}

enum hvpmu_access hvpmu_write_counter(struct hvpmu_vpmu *vpmu, u32 index,
				      u64 value);

/* Replace the stack with as many of @records as fit. */
void hvpmu_vpmu_load_records(struct hvpmu_vpmu *vpmu,
			     const struct hvpmu_record *records,
			     unsigned int nr);

/* Empty the stack. It is cheap if that is empty already. */
void hvpmu_vpmu_clear_records(struct hvpmu_vpmu *vpmu);

/* Copy out the stack, up to an empty slot or branch-stack.h's HVPMU_SENTINEL; returns how many. */
unsigned int hvpmu_vpmu_get_records(
	const struct hvpmu_vpmu *vpmu,
	struct hvpmu_record records[HVPMU_MAX_SLOTS]);

#endif
