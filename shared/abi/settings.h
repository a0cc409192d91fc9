/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* A vCPU's settings. */
#ifndef HVPMU_ABI_SETTINGS_H
#define HVPMU_ABI_SETTINGS_H

#include <linux/types.h>

/* The vPMU model: the virtual PMU that the guest sees. */
enum hvpmu_face_id {
	HVPMU_FACE_ARCH_LBR = 1,
	HVPMU_FACE_AMD_LBR_V2 = 2,
	HVPMU_FACE_LEGACY_16 = 3, /* the legacy models have a fixed depth */
	HVPMU_FACE_LEGACY_32 = 4,
	HVPMU_FACE_BRBE = 5, /* arm64's only one */
};

/* A recorder is a source of branch records. */
enum hvpmu_recorder {
	HVPMU_RECORDER_AUTO = 0,
	HVPMU_RECORDER_HARDWARE = 1,
	HVPMU_RECORDER_SOFTWARE = 2,
	/*
	 * KVM passes the legacy LBR through by itself. The vCPU has no vPMU
	 * and is only listed; its handle accepts no ioctl.
	 */
	HVPMU_RECORDER_KVM = 3,
};

/* The guest's counters: KVM's, or timer-based ones, derived from the vCPU's run time. */
enum hvpmu_counter_source {
	HVPMU_COUNTERS_AUTO = 0,
	HVPMU_COUNTERS_KVM = 1,
	HVPMU_COUNTERS_CLOCK = 2,
};

/* Whether LBR passthrough is allowed: the guest reads the host's LBR without exits. */
enum hvpmu_access_mode {
	HVPMU_ACCESS_AUTO = 0,
	HVPMU_ACCESS_EMULATED = 1,
};

/* Which component writes the PEBS records of an Intel vPMU. */
enum hvpmu_pebs {
	HVPMU_PEBS_NONE = 0,
	HVPMU_PEBS_EMULATED = 1, /* the module */
	HVPMU_PEBS_KVM = 2, /* the processor; requires KVM's counters */
};

/* Features that require the hardware recorder. */
#define HVPMU_FEATURE_CALL_STACK (1U << 0)
#define HVPMU_FEATURE_MISPREDICT (1U << 1)
#define HVPMU_FEATURE_CYCLES (1U << 2)
#define HVPMU_ALL_FEATURES 0x7U

#define HVPMU_BUDGET_OFF 100

/* Fixed for a vCPU's life, except for those in struct hvpmu_adjust. */
struct hvpmu_settings {
	__u8 face; /* enum hvpmu_face_id */
	__u8 recorder; /* enum hvpmu_recorder */
	__u8 counters; /* enum hvpmu_counter_source, but not AUTO */
	__u8 features; /* HVPMU_FEATURE_*, a subset of the model's */
	__u8 depth; /* 8, 16, 32 or 64, up to the model's maximum */
	__u8 budget; /* per cent of the vCPU's time, 1 to HVPMU_BUDGET_OFF */
	/*
	 * The numbers of general-purpose and fixed counters, as KVM gives them to a
	 * stock guest. Intel's models accept up to 8 and 3, and then have full-width
	 * writes; with zeros they have 4 and 3. AMD's accepts 6 and 0, and then
	 * supports a KVM without PerfMonV2.
	 */
	__u8 nr_general;
	__u8 nr_fixed;
	__u8 access; /* enum hvpmu_access_mode */
	__u8 pebs; /* enum hvpmu_pebs */
	__u8 estimates; /* 1 if the VMM answers HVPMU_WORK_ESTIMATE */
	__u8 paused; /* 1: the vPMU stays, but gets no records */
	__u8 no_host_profile; /* 1 forbids HVPMU_PROFILE */
	__u8 reserved[3];
};

#endif
