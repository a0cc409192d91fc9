/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * The module's requests to the VMM, and the VMM's replies. The ioctls are on a vCPU's
 * handle, for the process that attached it. They wait for KVM_RUN to return.
 */
#ifndef HVPMU_ABI_REQUESTS_H
#define HVPMU_ABI_REQUESTS_H

#include "device.h"

/*
 * The software trace has timed out: submit the records collected so far. A software
 * trace is one run of the VMM's software recorder, for one branch stack.
 */
#define HVPMU_WORK_OVERDUE (1U << 0)
/* The guest programmed missing_event, which timer-based counters do not support. */
#define HVPMU_WORK_MISSING_EVENT (1U << 1)
/*
 * A trace ends with HVPMU_DROP_PMU_ACCESS before the guest reads or writes a vPMU
 * register, so that the guest cannot observe the deferred PMI. With this flag no PMI
 * is deferred, and only a write ends the trace. It is set for records that the guest
 * reads without sampling, and for host samples.
 */
#define HVPMU_WORK_UNSAMPLED (1U << 2)
/* For a precise sample, the trace must end with no call or return after its newest record. */
#define HVPMU_WORK_END_IN_SAME_FRAME (1U << 3)
/* The precise sample includes registers: the trace must end at that record's target. */
#define HVPMU_WORK_END_AT_TARGET (1U << 4)
/* The guest samples taken branches on timer-based counters. Answer with HVPMU_ESTIMATE. */
#define HVPMU_WORK_ESTIMATE (1U << 5)

struct hvpmu_work {
	__u64 burst; /* the id of the requested software trace, or 0 */
	__u32 filter; /* its filter */
	__u32 depth; /* its maximum number of records */
	__u32 flags;
	__u32 missing_event; /* laid out as an event-select register */
	__u64 reserved[5];
};

struct hvpmu_submit {
	__u64 burst;
	__u64 records; /* address of struct hvpmu_record[nr], newest first */
	__u32 nr;
	__s32 drop; /* enum hvpmu_drop */
	__u32 stops; /* debug exits in this trace */
	__u32 reserved[3];
};

/* As in x86's debug registers. */
struct hvpmu_breakpoints {
	__u64 address[4];
	__u64 dr7; /* 0: the registers are the guest's again */
	__u64 reserved[3];
	/* Out: the guest's own registers, as KVM_GET_DEBUGREGS would give them. */
	__u64 guest_address[4];
	__u64 guest_dr6;
	__u64 guest_dr7;
};

#define HVPMU_MAX_CODE_PAGES 32

struct hvpmu_code_pages {
	__u64 generation; /* out; never 0 */
	__u32 nr;
	__u32 reserved;
	__u64 gpa[HVPMU_MAX_CODE_PAGES];
};

/* While a VMM request is pending, KVM_RUN fails with EINTR until this call. */
#define HVPMU_GET_WORK _IOR(HVPMU_IOCTL_TYPE, 0x08, struct hvpmu_work)

/* Complete a software trace. If it was cancelled, only its debug exits are counted. */
#define HVPMU_SUBMIT _IOW(HVPMU_IOCTL_TYPE, 0x09, struct hvpmu_submit)

/*
 * A number that changes whenever guest memory may have been written without this
 * vCPU's trace seeing it. If two calls give the same number, and not 0, then between them no
 * other vCPU of the VM has been loaded, and this one has taken no interrupt. The
 * number is even; HVPMU_ACTIVITY_PENDING is added while an interrupt may be
 * waiting for delivery. 0 means that the module cannot tell.
 */
#define HVPMU_ACTIVITY_PENDING 1ULL
#define HVPMU_GET_ACTIVITY _IOR(HVPMU_IOCTL_TYPE, 0x0d, __u64)

/*
 * Write-protect guest pages in KVM's MMU, until the guest next writes them. If two calls
 * with the same pages give the same generation, no vCPU has written to those addresses
 * between the calls, except in SMM or by an instruction that KVM emulates. Only on x86.
 */
#define HVPMU_PROTECT_CODE \
	_IOWR(HVPMU_IOCTL_TYPE, 0x14, struct hvpmu_code_pages)

/*
 * What KVM_SET_GUEST_DEBUG does for hardware breakpoints, but without its lock
 * on the whole VM. If dr7 has changed, pass the guest's own registers to
 * KVM_SET_DEBUGREGS, which makes KVM load the new value. EBUSY if the VMM debugs
 * the vCPU in any other way, or while the guest has direct access to the
 * registers. Only on x86.
 */
#define HVPMU_SET_BREAKPOINTS \
	_IOWR(HVPMU_IOCTL_TYPE, 0x0e, struct hvpmu_breakpoints)

/*
 * The argument is how many branches the guest's next instructions take for each
 * HVPMU_ESTIMATE_CYCLES cycles; EINVAL if it is more. Only on x86.
 */
#define HVPMU_ESTIMATE_CYCLES 4096
#define HVPMU_ESTIMATE _IO(HVPMU_IOCTL_TYPE, 0x0f)

#endif
