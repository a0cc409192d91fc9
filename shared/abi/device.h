/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* The device, its capabilities and the host-wide switch. The ioctls are on the device. */
#ifndef HVPMU_ABI_DEVICE_H
#define HVPMU_ABI_DEVICE_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define HVPMU_DEVICE "/dev/hvpmu"
/*
 * The same, for a VMM whose cgroup or mount namespace keeps it from /dev. It
 * opens only for a caller who may use KVM, or has CAP_PERFMON.
 */
#define HVPMU_PROC_FILE "/proc/hvpmu"
#define HVPMU_ABI_VERSION 3
#define HVPMU_IOCTL_TYPE 0xBB

/* The branch-recording hardware of the host's CPUs. */
enum hvpmu_unit_id {
	HVPMU_UNIT_NONE = 0,
	HVPMU_UNIT_ARCH_LBR = 1,
	HVPMU_UNIT_AMD_LBR_V2 = 2,
	HVPMU_UNIT_BRBE = 3,
	HVPMU_UNIT_LEGACY_LBR = 4,
};

/* Whether LBR passthrough is active, or else the cause. */
#define HVPMU_DIRECT_STATES(X)                \
	X(DIRECT_UNKNOWN, "unknown")          \
	X(DIRECT_YES, "direct")               \
	X(NO_DIRECT_UNIT, "no-unit")          \
	X(NO_DIRECT_PROCESSOR, "processor")   \
	X(NO_DIRECT_HYPERV, "hyper-v")        \
	X(NO_DIRECT_FLAG, "flag")             \
	X(NO_DIRECT_FACE, "face")             \
	X(NO_DIRECT_KERNEL, "kernel")         \
	X(NO_DIRECT_CHECK, "failed-check")    \
	X(NO_DIRECT_FILTER, "msr-filter")     \
	X(NO_DIRECT_CALL_STACK, "call-stack") \
	X(NO_DIRECT_HOST, "host")             \
	X(NO_DIRECT_OFF, "off")               \
	X(NO_DIRECT_LBRV, "lbrv")             \
	X(NO_DIRECT_FREEZE, "no-freeze")      \
	X(NO_DIRECT_SMI, "smi")

#define HVPMU_DIRECT_ENUM(id, name) HVPMU_##id,

enum hvpmu_direct_state {
	HVPMU_DIRECT_STATES(HVPMU_DIRECT_ENUM) HVPMU_NR_DIRECT_STATES
};

#define HVPMU_INFO_OFF (1U << 0) /* see HVPMU_SWITCH */
/* Why an arm64 host's BRBE is unusable. */
#define HVPMU_INFO_NO_VHE (1U << 1)
#define HVPMU_INFO_PROTECTED (1U << 2)

struct hvpmu_info {
	__u32 abi_version;
	__u32 faces; /* bit n: vPMU model n is supported */
	__u32 max_vcpus; /* attached at once by one user */
	__u8 unit; /* enum hvpmu_unit_id */
	__u8 unit_depth;
	__u8 unit_features; /* HVPMU_FEATURE_* */
	__u8 unit_saves; /* whether one instruction saves it, such as XSAVES */
	__u32 flags; /* HVPMU_INFO_* */
	__u32 monitors; /* these four are 0 without CAP_PERFMON */
	__u32 watchers;
	__u32 host_counters; /* active now */
	/* How many of the CPU's counters all watchers together may use. */
	__u32 max_hardware_counters;
	/* enum hvpmu_direct_state, for a guest with the host's kind of LBR. */
	__u32 direct;
	__u32 reserved[6];
};

#define HVPMU_GET_INFO _IOR(HVPMU_IOCTL_TYPE, 0x00, struct hvpmu_info)

/*
 * With the argument 0, stop all records and remove the hook that excludes a
 * livepatch, unless timer-based counters need it; guests and their counters keep running.
 * With 1, reinstall it. EPERM without CAP_SYS_ADMIN; EBUSY if something else redirects
 * that function by now.
 */
#define HVPMU_SWITCH _IO(HVPMU_IOCTL_TYPE, 0x03)

#endif
