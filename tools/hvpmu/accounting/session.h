/* SPDX-License-Identifier: GPL-2.0 */
/* An accounting session: snapshots of each vCPU's run time, host counters and sampling statistics. */
#ifndef HVPMU_TOOL_SESSION_H
#define HVPMU_TOOL_SESSION_H

#include "tools/hvpmu/accounting/vm-list.h"
#include "tools/hvpmu/domain/domain-state.h"

struct counts {
	__u64 switches;
	__u64 run_ns;
	__u64 counter[HVPMU_MAX_HOST_COUNTERS];
	struct hvpmu_stats stats;
};

struct vcpu {
	pid_t pid;
	int id;
	int cpu; /* where it last ran, or -1 if it has no accounting */
	struct hvpmu_settings settings; /* zero if it is not attached */
	__u32 missing_event;
	struct counts counts;
};

struct accounting_session {
	struct vm_list vms;
	int device;
	int accounting_fd; /* from hvpmu_watch(), or -1 */
	struct hvpmu_watch session_params;
	GTree *vcpus; /* the last snapshot, by pid and id */
	GTree *polled_vcpus; /* the latest poll since that snapshot, or nullptr */
	gint64 start_us, snapshot_us;
	bool with_diagnostics; /* whether session_take_snapshot() is to diagnose each VM */
};

enum session_scope : unsigned char {
	SCOPE_SAMPLING_STATS,
	SCOPE_ACCOUNTING, /* also every vCPU's accounting */
	SCOPE_ACCOUNTING_AND_CACHE, /* also resctrl's values */
};

/* Take the first snapshot. Exits on failure. */
void session_open(struct accounting_session *session,
		  const struct options *options, enum session_scope scope);
void session_close(struct accounting_session *session);
/*
 * Read the counts now, because the module forgets them when their VM exits.
 * Returns false once the requested domain has ended.
 */
bool session_poll(struct accounting_session *session);
/* Take a snapshot. Returns the change since the last, as in hvpmu stat --json. */
json_object *session_take_snapshot(struct accounting_session *session);
/*
 * The state of @vm, with the counts of its vCPUs in the snapshot @now, less those in
 * @baseline. Either may be nullptr.
 */
void snapshot_read_domain_state(struct domain_state *state, const struct vm *vm,
				GTree *now, GTree *baseline);
/* The first "cache_problem" in a report from session_take_snapshot(), or nullptr. */
const char *find_cache_error(json_object *report);

#endif
