/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A CPU's branch-recording hardware: an LBR of some kind, or BRBE. Its
 * operations only touch registers. Each acts on this CPU, with interrupts off, and
 * gets a filter that has only the hardware's own privilege levels.
 *
 * An image is memory that the hardware is saved to by one instruction: an XSAVE area.
 * Given NULL for it, an operation goes through the registers one by one.
 */
#ifndef HVPMU_BRANCH_HW_H
#define HVPMU_BRANCH_HW_H

#include "shared/branch-stack.h"

#define HVPMU_IMAGE_ALIGN 64
#define HVPMU_IN_NESTED_GUEST U64_MAX

struct hvpmu_vcpu;
struct kvm_vcpu;

enum hvpmu_read_result {
	HVPMU_READ_ALL, /* it read up to the sentinel, or the hardware's last entry */
	HVPMU_READ_SHORT, /* it came to an empty entry first */
	HVPMU_READ_INVALID, /* the controls are not as they were set: no records */
};

struct hvpmu_branch_hw {
	enum hvpmu_unit_id id;
	u8 depth;
	u8 features;
	u32 plm_mask; /* those in which it can record a guest and not the host */
	u32 image_size; /* or 0 */
	/* The functions of host perf's driver that take the hardware and return it. */
	const char *host_add_function, *host_del_function;
	/* True: both are called once per event. False: one return frees the hardware. */
	bool host_calls_per_event;

	bool (*is_recording)(void);
	/* Optional: whether another feature that the host uses has stopped it. */
	bool (*is_blocked)(void);
	/* Whether the controls are as set_control(@filter) would set them. */
	bool (*control_matches_filter)(u32 filter);
	/* Record through @filter, or with 0 stop. The records stay. */
	void (*set_control)(u32 filter);
	void (*clear_records)(void);

	/* Read the records, if the controls are still set to @filter. */
	enum hvpmu_read_result (*read)(struct hvpmu_branch_stack *live_stack,
				       void *image, u32 filter);
	/* Replace all records with the call stack @call_stack, and start recording. */
	void (*write)(const struct hvpmu_branch_stack *call_stack, void *image,
		      u32 filter);
	/*
	 * Resume after a read() that gave @saved_stack and filled @image. A call stack is
	 * restored whole. Otherwise the newest record must become the sentinel.
	 */
	void (*restore)(const struct hvpmu_branch_stack *saved_stack,
			void *image, u32 filter);

	/*
	 * Optional, if a record's source may not be its branch: correct @live_stack's user records
	 * from the guest's code. Returns why it has cut the stack, if it has.
	 */
	enum hvpmu_drop (*correct_sources)(
		struct kvm_vcpu *vcpu, struct hvpmu_branch_stack *live_stack);

	/* Optional, if VM entry loads the enable bit: set that, and clear it again. */
	void (*on_vm_entry)(void);
	void (*on_vm_exit)(void);
	/*
	 * Optional, if it records a guest's nested guests too: how often @vcpu has
	 * entered one, or HVPMU_IN_NESTED_GUEST while it is in one.
	 */
	u64 (*get_nested_run_count)(struct kvm_vcpu *vcpu);
};

/* A vCPU's use of the hardware. recorders/hardware.c has the diagram. */
struct hvpmu_hardware_state {
	/* Allocated for the guest's records or the host's; freed at a load, once long unused. */
	struct hvpmu_area *area;
	u32 requested_filter; /* what the hardware was to record, at the last update */
	u32 record_write_count; /* vpmu.record_write_count, at the last update */
	u32 valid_filter; /* what its records were made with, or 0 if it has none */
	u16 generation; /* hvpmu_vcpu_get_generation(), when those records began */
	u64 nested_run_count; /* the hardware's get_nested_run_count(), likewise */
	unsigned long last_use_jiffies, retry_jiffies; /* for the area */
	int last_cpu; /* the last whose hardware it claimed, or -1 */
	bool is_revoked; /* set by the detaching thread: it may claim none again */
	bool is_running; /* it owns the hardware, which is recording its branches */
	bool has_sentinel;
	bool needs_area;
	bool reserved_for_passthrough; /* the hardware is for LBR passthrough, and not this recorder */
	bool is_for_host; /* the records are for a profile by the host */
	/* Why some were lost since its last sample. */
	enum hvpmu_drop host_drop;
	/*
	 * Set while LBR passthrough owns the hardware, and called just before it loses that.
	 * Unless @is_intact, the host may have added records of its own.
	 */
	void (*on_eviction)(struct hvpmu_vcpu *v, bool is_intact);
};

/* Fixed when the module loads. NULL if the CPUs have none that hvpmu can share. */
extern const struct hvpmu_branch_hw *hvpmu_branch_hw;

const struct hvpmu_branch_hw *hvpmu_arch_probe_branch_hw(void);
/* HVPMU_DIRECT_YES, or what rules LBR passthrough out on this host now. It sleeps. */
enum hvpmu_direct_state hvpmu_arch_get_passthrough_state(void);

#endif
