/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * Resetting, saving and restoring a vPMU. The ioctls are on a vCPU's handle, for the
 * process that attached it. They wait for KVM_RUN to return.
 */
#ifndef HVPMU_ABI_STATE_H
#define HVPMU_ABI_STATE_H

#include "device.h"

#define HVPMU_STATE_MAGIC "hvpmu"
/* The format that libhvpmu writes. It also reads every earlier one. */
#define HVPMU_STATE_VERSION 4

/*
 * A vPMU as a VMM stores it, from hvpmu_vcpu_save(). Formats 1 to 3 have 256 bytes:
 * load those into the start of this structure. docs/dev/state-format.md has the formats.
 */
struct hvpmu_state {
	char magic[6];
	__u16 version;
	__u8 data[1016];
};

/* A sample was in progress, and its records were not saved. */
#define HVPMU_STATE_IN_SAMPLE (1U << 0)
/* The guest has disabled call-stack recording, and may be saving its call stack. */
#define HVPMU_STATE_CALLS_PAUSED (1U << 1)

#define HVPMU_STATE_MAX_COUNTERS 16

/* A vPMU's registers, as the module exchanges them with libhvpmu. It is never stored. */
struct hvpmu_vpmu_state {
	/* The guest's settings at boot, as in struct hvpmu_settings. */
	__u8 face;
	__u8 depth;
	__u8 features;
	__u8 nr_general; /* 0 for a model that has only one number of counters */
	__u8 nr_fixed;
	__u8 pebs;

	__u8 flags; /* HVPMU_STATE_* */
	__u8 lbr_depth;
	__u8 lbr_top; /* LBR_TOS */
	__u8 slot_index; /* the index of the record in @slot */
	__u8 padding[6];
	__u64 control; /* PERF_GLOBAL_CTRL */
	__u64 status; /* PERF_GLOBAL_STATUS */
	__u64 pending; /* bits of @status whose PMI is not delivered yet */
	__u64 fixed_control;
	__u64 debugctl;
	__u64 lbr_control;
	__u64 lbr_select;
	__u64 debug_store; /* DS_AREA */
	__u64 pebs_enable;
	__u64 pebs_config; /* PEBS_DATA_CFG */
	/* Counters are in the order of their bits in @control. */
	__u64 value[HVPMU_STATE_MAX_COUNTERS];
	__u64 select[HVPMU_STATE_MAX_COUNTERS];
	__u64 slot[3]; /* the record that the guest may have partly read */
	__u64 reserved[17];
};

/* Put the vPMU in its power-on state. */
#define HVPMU_RESET _IO(HVPMU_IOCTL_TYPE, 0x0a)

/* The values of KVM's counters are not included: read them from KVM. */
#define HVPMU_GET_STATE _IOR(HVPMU_IOCTL_TYPE, 0x0b, struct hvpmu_vpmu_state)

/*
 * The vCPU must be attached with the state's settings. EINVAL if not, or if a register
 * has a value that no guest could have written; the vPMU is then in its power-on state.
 */
#define HVPMU_SET_STATE _IOW(HVPMU_IOCTL_TYPE, 0x0c, struct hvpmu_vpmu_state)

#endif
