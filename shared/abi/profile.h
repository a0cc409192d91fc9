/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* Sampling a VM from the host. */
#ifndef HVPMU_ABI_PROFILE_H
#define HVPMU_ABI_PROFILE_H

#include "device.h"
#include "records.h"
#include "stats.h"

#define HVPMU_MAX_FREQUENCY 10000
/* The capacity of a profile's ring buffer. */
#define HVPMU_PROFILE_SAMPLES 1024
#define HVPMU_PROFILE_DEPTH 64

/* read() gives struct hvpmu_timed_sample. */
#define HVPMU_PROFILE_TIMED_SAMPLES (1U << 0)

struct hvpmu_profile_request {
	__u32 pid; /* the VMM's */
	__u32 rings; /* HVPMU_RING_*: privilege levels whose samples get records */
	__u32 frequency; /* samples in a second of a vCPU's run time */
	__u32 sample_rings; /* privilege levels to sample; 0 means @rings */
	__u32 flags; /* HVPMU_PROFILE_TIMED_SAMPLES */
	__u32 reserved[3];
};

enum hvpmu_paging_format {
	HVPMU_PAGING_X86 = 1, /* with 32 address bits, PAE */
	HVPMU_PAGING_ARM64 = 2,
	HVPMU_PAGING_X86_32 = 3, /* with entries of 4 bytes */
};

/* A guest's page tables. All fields are guest-controlled. */
struct hvpmu_paging {
	__u64 root; /* guest-physical */
	__u8 format; /* enum hvpmu_paging_format */
	__u8 page_bits;
	__u8 address_bits;
	__u8 padding[5];
};

/* The records are of the branches after the sample's address, and not before it. */
#define HVPMU_SAMPLE_RECORDS_FOLLOW (1U << 0)
/* A record without HVPMU_RECORD_MISPREDICTED was predicted. */
#define HVPMU_SAMPLE_HAS_PREDICTIONS (1U << 1)
/* The sample is counted in the statistic full_stacks; in stretched. */
#define HVPMU_SAMPLE_FULL (1U << 2)
#define HVPMU_SAMPLE_STRETCHED (1U << 3)
#define HVPMU_NO_ADDRESS (~0ULL)

/* A sample that the host has taken of a guest. */
struct hvpmu_host_sample {
	__u64 time; /* CLOCK_MONOTONIC, in nanoseconds */
	__u64 address; /* of the guest's next instruction */
	/*
	 * GPA of @address at sample time, or HVPMU_NO_ADDRESS if it is unmapped. A
	 * reader compares it to detect page tables that another process has reused.
	 */
	__u64 physical;
	struct hvpmu_paging user; /* for addresses with bit 63 clear */
	struct hvpmu_paging kernel; /* and set */
	__u32 vcpu_id;
	__u32 ring; /* HVPMU_RING_* */
	__u32 flags; /* HVPMU_SAMPLE_* */
	__u32 nr_records;
	struct hvpmu_record record[HVPMU_PROFILE_DEPTH]; /* newest first */
};

struct hvpmu_timed_sample {
	struct hvpmu_host_sample sample;
	/* The vCPU's part of run_ns since its previous sample was scheduled, taken or not. */
	__u64 period_ns;
	__u64 reserved[3];
};

enum hvpmu_profile_end {
	HVPMU_PROFILE_RUNNING = 0,
	HVPMU_PROFILE_VM_GONE = 1, /* it has exited or migrated */
	HVPMU_PROFILE_FORBIDDEN = 2, /* by HVPMU_ADJUST */
};

struct hvpmu_profile_stats {
	/*
	 * The valid counts are samples, full_stacks, records, stretched, cost_ns,
	 * debug_stops, hardware_stacks and stacks: the number of samples that requested
	 * records or were dropped.
	 */
	struct hvpmu_stats stats;
	__u64 yielded; /* samples not taken, because the guest was recording itself */
	__u64 overruns; /* samples lost, because the ring buffer was full */
	/* Of all vCPUs, since the profile began. It includes all of cost_ns. */
	__u64 run_ns;
	__u32 end; /* enum hvpmu_profile_end */
	__u32 reserved[9];
};

/* The process that started a VM's running profile. */
struct hvpmu_profile_owner {
	__u32 vmm_pid; /* in */
	__u32 pid; /* or 0 outside the caller's namespace */
	__u32 uid; /* its real uid at that time */
	__u32 reserved[5];
};

struct hvpmu_read_guest {
	__u64 physical;
	__u64 buffer; /* the caller's address */
	__u32 size; /* it must not cross a boundary of 4 KiB */
	__u32 reserved[3];
};

/*
 * Get the owner of a VM's profile. ENOENT, none is running; ESRCH, that process has no
 * attached vCPU that HVPMU_NEXT_VCPU would show to the caller.
 */
#define HVPMU_GET_PROFILE_OWNER \
	_IOWR(HVPMU_IOCTL_TYPE, 0x07, struct hvpmu_profile_owner)

/*
 * Sample a VM from the host, until the returned descriptor is closed.
 *
 * read() on it gives whole struct hvpmu_host_sample, and never blocks: it fails with
 * EAGAIN if there is none, and gives 0 once the profile has ended. poll() works.
 *
 * The caller needs CAP_PERFMON and ptrace access to the VMM, which is checked through
 * the /proc of its pid namespace. read() and HVPMU_READ_GUEST check that again for any
 * other process, and after an exec or a change of credentials.
 *
 * EPERM without that access, or under lockdown=confidentiality;
 * ESRCH and EMEDIUMTYPE as for HVPMU_ADJUST; EINVAL, a bad request;
 * EACCES, its settings forbid it; EBUSY, it is being profiled already; ESHUTDOWN, the
 * module is switched off, or the VM's records are paused; EOPNOTSUPP, its recorder
 * supports none of those privilege levels.
 */
#define HVPMU_PROFILE _IOW(HVPMU_IOCTL_TYPE, 0x06, struct hvpmu_profile_request)

/* On that descriptor. */
#define HVPMU_GET_PROFILE_STATS \
	_IOR(HVPMU_IOCTL_TYPE, 0x11, struct hvpmu_profile_stats)
/*
 * Read the guest's memory. ENXIO, no RAM is there, or the host has no page behind it;
 * ESRCH, the profile has ended; EPERM and ESHUTDOWN, as above.
 */
#define HVPMU_READ_GUEST _IOW(HVPMU_IOCTL_TYPE, 0x12, struct hvpmu_read_guest)

#endif
