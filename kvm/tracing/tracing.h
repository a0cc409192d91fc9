/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Accounting and tracing of every KVM guest, attached to hvpmu or not. See
 * docs/tracing.md.
 *
 * A session is one consumer of accounting data: an enabled tracepoint, an event of the
 * perf PMU, a descriptor from HVPMU_WATCH, or the module's "counters" parameter.
 * Sessions with the same target (the host, a VM or a vCPU) share a scope. While any
 * scope exists, the hooks keep an account for each vCPU, and charge host counters to
 * it: perf events of the host, such as cycles. A total is a count that hvpmu keeps
 * itself, such as samples, and that its perf PMU exports as an event. struct hvpmu_info
 * reports sessions as "watchers" and scopes as "monitors".
 *
 *   session.c, perf-pmu.c --> scope.c --> hooks --> accounting.c --> host-counters.c
 */
#ifndef HVPMU_TRACING_H
#define HVPMU_TRACING_H

#include "kvm/vcpu.h"
#include "shared/events.h"

struct hvpmu_target {
	struct pid *vm; /* NULL: the whole host */
	int vcpu_id; /* or HVPMU_ALL_VCPUS */
};

/* One session's host counters. A counter has the same slot in every vCPU's account. */
struct hvpmu_counter_set {
	struct hvpmu_events events;
	u8 slot[HVPMU_MAX_HOST_COUNTERS];
};

struct hvpmu_scope {
	struct list_head node;
	struct hvpmu_target target;
	unsigned int refcount;
	/* The totals of the target's destroyed vCPUs. */
	u64 destroyed_totals[HVPMU_NR_TALLIES];
};

struct hvpmu_session {
	struct hvpmu_scope *scope; /* NULL while the session is stopped */
	struct hvpmu_counter_set counters;
};

/* tracing.c */
int hvpmu_tracing_init(void);
void hvpmu_tracing_exit(void);

/* counters-param.c */
int hvpmu_counters_param_init(void);
void hvpmu_counters_param_exit(void);
void hvpmu_counters_param_set_mediated(bool is_mediated);

/* session.c */
int hvpmu_session_start_host_wide(struct hvpmu_session *session);
void hvpmu_session_stop(struct hvpmu_session *session);
long hvpmu_watch(struct hvpmu_watch __user *argument);

/* perf-pmu.c */
int hvpmu_pmu_init(void);
void hvpmu_pmu_exit(void);

/* scope.c. @pid is in the caller's namespace, or 0 for the host. These may sleep. */
struct hvpmu_scope *hvpmu_scope_get(pid_t pid, int vcpu_id);
void hvpmu_scope_put(struct hvpmu_scope *scope);
void hvpmu_scopes_get_info(struct hvpmu_info *info);

/* accounting.c */

/* Written under scopes_lock. Hooks read it under RCU. */
extern bool hvpmu_accounting_active;

/* For scope.c, under scopes_lock. */
int hvpmu_accounting_start(void);
void hvpmu_accounting_stop(void);
struct hvpmu_scope *hvpmu_accounting_find_scope(
	const struct hvpmu_target *target);
void hvpmu_accounting_add_scope(struct hvpmu_scope *scope);
void hvpmu_accounting_remove_scope(struct hvpmu_scope *scope);

/* For the hooks, while hvpmu_accounting_active is set. @v is NULL unless the vCPU is attached. */
void hvpmu_accounting_vcpu_load(struct kvm_vcpu *vcpu, struct hvpmu_vcpu *v);
void hvpmu_accounting_vcpu_put(void);
void hvpmu_accounting_vcpu_destroy(struct kvm_vcpu *vcpu);

void hvpmu_accounting_vcpu_detach(const struct hvpmu_vcpu *v);

/* account-query.c */
void hvpmu_accounts_clear_slot(unsigned int slot);
int hvpmu_accounts_read_next(const struct hvpmu_target *target,
			     const struct hvpmu_counter_set *set,
			     struct hvpmu_usage *accounting);
/* hvpmu_scope_get_total() may be called in any context in which this returns true. */
bool hvpmu_accounts_are_readable(void);
u64 hvpmu_scope_get_total(const struct hvpmu_scope *scope,
			  enum hvpmu_tally total_id);

/* host-counters.c */

/* @clear_slot must zero every vCPU's total, when a slot is used for a new event. */
int hvpmu_host_counters_init(void (*clear_slot)(unsigned int slot));
void hvpmu_host_counters_exit(void);
void hvpmu_host_counters_get_info(struct hvpmu_info *info);
/*
 * Activate all of set->events or none. An empty set gets the default events. After
 * an error, @failed_index is the index of the event that failed.
 */
int hvpmu_host_counters_get(struct hvpmu_counter_set *set, int *failed_index);
void hvpmu_host_counters_put(struct hvpmu_counter_set *set);
void hvpmu_host_counters_set_default(const struct hvpmu_events *events);
/* With the mediated PMU, hardware counters are closed, and new ones get -EOPNOTSUPP. */
void hvpmu_host_counters_set_mediated(bool is_mediated);
/* Replace such counters in @events with cpu-clock. Returns whether there was any. */
bool hvpmu_host_counters_replace_unavailable(struct hvpmu_events *events);
/* On this CPU, with interrupts off. _peek() and _stop() add to @totals, by slot. */
void hvpmu_host_counters_start(void);
void hvpmu_host_counters_read(u64 *totals);
const struct hvpmu_delta *hvpmu_host_counters_stop(u64 *totals);

/*
 * mediation.c. @callback receives whether KVM's PMU is mediated: during this call, and
 * at each load of KVM's vendor module. It may sleep.
 */
void hvpmu_mediation_init(void (*callback)(bool is_mediated));
void hvpmu_mediation_exit(void);

/* vcpu-reload.c */
void hvpmu_vcpu_reload_init(void);
void hvpmu_vcpu_reload_exit(void);
void hvpmu_reload_vcpus(void);

/*
 * tracepoints.c. Calls of the callback are serialised. Its parameters say whether any
 * tracepoint is enabled for vcpu_load and vcpu_put, and for host counters.
 */
typedef void hvpmu_tracepoints_changed_fn(bool trace_switches,
					  bool trace_counters);
void hvpmu_tracepoints_restrict(void);
void hvpmu_tracepoints_init(hvpmu_tracepoints_changed_fn *callback);
void hvpmu_tracepoints_exit(void);

#endif
