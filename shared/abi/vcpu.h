/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* Attaching, listing and reconfiguring vCPUs. The ioctls are on the device. */
#ifndef HVPMU_ABI_VCPU_H
#define HVPMU_ABI_VCPU_H

#include "device.h"
#include "settings.h"
#include "stats.h"

/*
 * The guest booted with this vPMU earlier and cannot run without it, so attaching
 * succeeds even while the module is switched off.
 */
#define HVPMU_ATTACH_RESTORED (1U << 0)

struct hvpmu_attach {
	__s32 vcpu_fd;
	__u32 flags; /* HVPMU_ATTACH_* */
	struct hvpmu_settings settings;
	__u8 uuid[16]; /* a label for HVPMU_NEXT_VCPU, not verified */
	__u64 reserved[3];
};

struct hvpmu_vcpu_status {
	__u64 id; /* in: the last id seen, or 0; out: this vCPU's */
	__u32 pid; /* the VMM's, or 0 outside the caller's namespace */
	__u32 vcpu_id; /* KVM's */
	struct hvpmu_settings settings;
	__u8 uuid[16];
	__u32 state_size; /* bytes of kernel memory */
	__u32 area_size; /* of those, the save area's */
	__u32 direct; /* enum hvpmu_direct_state */
	/* The guest's last event that timer-based counters do not support, or 0. */
	__u32 missing_event;
	struct hvpmu_stats stats;
};

/* The settings that can change while a VM runs, as in struct hvpmu_settings. */
struct hvpmu_adjust {
	__u32 pid; /* the VMM's */
	__u8 budget;
	__u8 recorder;
	__u8 paused;
	__u8 no_host_profile;
	__u64 reserved[3];
};

/*
 * Attach a vCPU until the returned handle is closed. For KVM's counters, set the
 * vCPU's CPUID first.
 *
 * EBADF, not a KVM vCPU; EPERM, another process's; EEXIST, attached already;
 * EBUSY, it is running, or something else redirects a hooked function; EINVAL,
 * bad settings; EOPNOTSUPP, this host does not support them; ENXIO, no in-kernel
 * local APIC or no TSC rate; EACCES, an encrypted guest; ENOENT, a function to
 * hook is missing; ENOSPC, max_vcpus reached; ESHUTDOWN, switched off. On arm64
 * ENXIO is for a vCPU that has no PMUv3, or has EL2.
 *
 * Its number was 0x01 before version 3. A VMM built for that could not save the vCPU's
 * state, so it must fail here, before a guest depends on the vPMU.
 */
#define HVPMU_ATTACH _IOW(HVPMU_IOCTL_TYPE, 0x13, struct hvpmu_attach)

/*
 * The attached vCPU with the next higher id; ENOENT after the last. Without
 * CAP_PERFMON a caller sees only its own.
 */
#define HVPMU_NEXT_VCPU _IOWR(HVPMU_IOCTL_TYPE, 0x02, struct hvpmu_vcpu_status)

/*
 * Change a running VM's settings, and those of any vCPU that it gets later. They apply
 * from each vCPU's next entry on.
 *
 * EPERM without CAP_SYS_ADMIN; ESRCH, that process has no attached vCPU; EINVAL, bad
 * settings; EOPNOTSUPP, the host lacks that recorder, or that recorder lacks a feature
 * that is advertised to the guest; EMEDIUMTYPE, the VM has HVPMU_RECORDER_KVM.
 */
#define HVPMU_ADJUST _IOW(HVPMU_IOCTL_TYPE, 0x05, struct hvpmu_adjust)

#endif
