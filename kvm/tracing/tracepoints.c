// SPDX-License-Identifier: GPL-2.0
/*
 * The tracepoints' definitions and their permission check.
 *
 * The tracepoints for vcpu_load, vcpu_put and host counters fire only while accounting
 * is active, so enabling one must start a session. The registration callback cannot do
 * that: it holds the kernel's tracepoints_mutex, and starting a session takes ftrace's
 * and perf's locks, which nest outside that. So the callback only updates a count, and
 * a worker then notifies tracing.c.
 */
#include <linux/module.h>

#include "kvm/tracing/tracing.h"

#define CREATE_TRACE_POINTS
#include "kvm/tracing/tracepoints.h"

/*
 * The number of enabled tracepoints of each kind. Each holds a reference to the module.
 */
static atomic_t nr_switch_tracepoints, nr_counter_tracepoints;
/* NULL until the module is initialised. */
static hvpmu_tracepoints_changed_fn *change_callback;

static void report_change(struct work_struct *work)
{
	hvpmu_tracepoints_changed_fn *callback =
		smp_load_acquire(&change_callback);

	if (callback)
		callback(atomic_read(&nr_switch_tracepoints),
			 atomic_read(&nr_counter_tracepoints));
}

static DECLARE_WORK(change_work, report_change);

static int register_tracepoint(atomic_t *enabled_count)
{
	if (!try_module_get(THIS_MODULE))
		return -ENODEV;
	atomic_inc(enabled_count);
	schedule_work(&change_work);
	return 0;
}

static void unregister_tracepoint(atomic_t *enabled_count)
{
	atomic_dec(enabled_count);
	schedule_work(&change_work);
	module_put(THIS_MODULE);
}

int hvpmu_trace_switches_reg(void)
{
	return register_tracepoint(&nr_switch_tracepoints);
}

void hvpmu_trace_switches_unreg(void)
{
	unregister_tracepoint(&nr_switch_tracepoints);
}

int hvpmu_trace_counters_reg(void)
{
	return register_tracepoint(&nr_counter_tracepoints);
}

void hvpmu_trace_counters_unreg(void)
{
	unregister_tracepoint(&nr_counter_tracepoints);
}

/*
 * Require CAP_PERFMON regardless of perf_event_paranoid. An inherited event has been
 * checked already.
 */
static int check_perf_permission(struct trace_event_call *call,
				 struct perf_event *event)
{
	return event->parent || perfmon_capable() ? 0 : -EPERM;
}

void __init hvpmu_tracepoints_restrict(void)
{
	struct trace_event_call *const calls[] = {
		&event_hvpmu_attach,	     &event_hvpmu_detach,
		&event_hvpmu_vcpu_load,	     &event_hvpmu_vcpu_put,
		&event_hvpmu_vcpu_counters,  &event_hvpmu_save,
		&event_hvpmu_restore,	     &event_hvpmu_sample,
		&event_hvpmu_drop,	     &event_hvpmu_budget,
		&event_hvpmu_hardware_taken, &event_hvpmu_hardware_returned,
	};
	int i;

	for (i = 0; i < ARRAY_SIZE(calls); i++)
		calls[i]->perf_perm = check_perf_permission;
}

void __init hvpmu_tracepoints_init(hvpmu_tracepoints_changed_fn *callback)
{
	/* A tracepoint can be enabled as the module loads, before this. */
	smp_store_release(&change_callback, callback);
	schedule_work(&change_work);
}

/* The callback stops what it started, even if the load fails with some enabled. */
void hvpmu_tracepoints_exit(void)
{
	hvpmu_tracepoints_changed_fn *callback = xchg(&change_callback, NULL);

	cancel_work_sync(&change_work);
	if (callback)
		callback(false, false);
}
