/* SPDX-License-Identifier: GPL-2.0 */
/* The interface between the bare-metal PMU guest and its VMM. */
#ifndef TESTS_PROTOCOL_H
#define TESTS_PROTOCOL_H

#include "shared/abi.h"
#include "shared/base.h"
#include "tools/hvpmu/selftest/x86/guest.h"

#define PMU_GUEST_IMAGE 0x100000
#define PMU_GUEST_STACK 0x90000
#define PMU_GUEST_MMIO 0x300000
#define PMU_GUEST_BAR 0x800000

/* The guest requests a service of the VMM by writing a byte to its port. */
enum guest_port {
	PORT_PRINT = 0xe0,
	PORT_STATS, /* copy the vCPU's statistics into the mailbox */
	PORT_REAL_MODE, /* run a loop in real mode */
	PORT_SWITCH, /* 1 enables hvpmu, and 0 disables it */
	PORT_FILTER, /* 1 denies access to a record's MSR, and 0 allows it */
	PORT_YIELD, /* call sched_yield() */
	PORT_EXIT,
};

/* The set of tests that the guest runs. */
enum guest_task {
	TASK_DEFAULT,
	TASK_WORST_CASE, /* cause the highest overhead, indefinitely */
	TASK_COUNTERS, /* the counter tests that also pass without hvpmu */
	TASK_COUNTERS_RECORDING, /* the same, while recording */
	TASK_COUNTERS_OFF, /* the same, with hvpmu switched off */
	TASK_UNSAMPLED, /* read the records without a PMI */
	TASK_DETACH, /* record at CPL 3, until the VMM detaches the vCPU */
	TASK_PASSTHROUGH, /* leave and re-enter LBR passthrough in various ways */
	TASK_LAST_BRANCH, /* stock KVM's one-entry LBR on AMD */
	TASK_ISOLATION, /* check that no other guest's records are visible */
	TASK_DS_AREA, /* take PEBS samples with invalid DS areas */
	NR_TASKS
};

struct mailbox {
	u32 vpmu_model;
	u32 task;
	u32 guest_index; /* for TASK_ISOLATION; starts at 1 */
	u32 switch_target_reached; /* the VMM has had SWITCHES involuntary context switches */
	u32 boot_count;
	u32 mmio_accesses;
	u32 has_bar; /* a memory slot at PMU_GUEST_BAR maps a PCI device's BAR */
	struct hvpmu_stats stats;
};

#define MAILBOX 0x9000

#endif
