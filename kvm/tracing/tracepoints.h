/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The tracepoints. Their names and fields are stable, and docs/tracing.md has
 * them all. None may carry an address.
 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM hvpmu

#if !defined(HVPMU_TRACEPOINTS_H) || defined(TRACE_HEADER_MULTI_READ)
#define HVPMU_TRACEPOINTS_H

#include <linux/tracepoint.h>

#include "shared/events.h"

/* Called when a tracepoint that needs a session is enabled or disabled. */
int hvpmu_trace_switches_reg(void);
void hvpmu_trace_switches_unreg(void);
int hvpmu_trace_counters_reg(void);
void hvpmu_trace_counters_unreg(void);

/* clang-format off */

DECLARE_EVENT_CLASS(hvpmu_vcpu,
	TP_PROTO(pid_t vm, int vcpu),
	TP_ARGS(vm, vcpu),
	TP_STRUCT__entry(
		__field(int, vm)
		__field(int, vcpu)
	),
	TP_fast_assign(
		__entry->vm = vm;
		__entry->vcpu = vcpu;
	),
	TP_printk("vm=%d vcpu=%d", __entry->vm, __entry->vcpu)
);

DEFINE_EVENT(hvpmu_vcpu, hvpmu_detach,
	TP_PROTO(pid_t vm, int vcpu), TP_ARGS(vm, vcpu));
DEFINE_EVENT(hvpmu_vcpu, hvpmu_hardware_taken,
	TP_PROTO(pid_t vm, int vcpu), TP_ARGS(vm, vcpu));
DEFINE_EVENT(hvpmu_vcpu, hvpmu_hardware_returned,
	TP_PROTO(pid_t vm, int vcpu), TP_ARGS(vm, vcpu));
DEFINE_EVENT_FN(hvpmu_vcpu, hvpmu_vcpu_load,
	TP_PROTO(pid_t vm, int vcpu), TP_ARGS(vm, vcpu),
	hvpmu_trace_switches_reg, hvpmu_trace_switches_unreg);

TRACE_EVENT(hvpmu_attach,
	TP_PROTO(pid_t vm, int vcpu, const struct hvpmu_settings *settings),
	TP_ARGS(vm, vcpu, settings),
	TP_STRUCT__entry(
		__field(int, vm)
		__field(int, vcpu)
		__field(u32, face)
		__field(u32, depth)
		__field(u32, budget)
	),
	TP_fast_assign(
		__entry->vm = vm;
		__entry->vcpu = vcpu;
		__entry->face = settings->face;
		__entry->depth = settings->depth;
		__entry->budget = settings->budget;
	),
	TP_printk("vm=%d vcpu=%d face=%u depth=%u budget=%u", __entry->vm,
		  __entry->vcpu, __entry->face, __entry->depth, __entry->budget)
);

TRACE_EVENT_FN(hvpmu_vcpu_put,
	TP_PROTO(pid_t vm, int vcpu, u64 run_ns),
	TP_ARGS(vm, vcpu, run_ns),
	TP_STRUCT__entry(
		__field(int, vm)
		__field(int, vcpu)
		__field(u64, run_ns)
	),
	TP_fast_assign(
		__entry->vm = vm;
		__entry->vcpu = vcpu;
		__entry->run_ns = run_ns;
	),
	TP_printk("vm=%d vcpu=%d run_ns=%llu", __entry->vm, __entry->vcpu,
		  __entry->run_ns),
	hvpmu_trace_switches_reg, hvpmu_trace_switches_unreg
);

TRACE_EVENT_FN(hvpmu_vcpu_counters,
	TP_PROTO(pid_t vm, int vcpu, const struct hvpmu_delta *delta),
	TP_ARGS(vm, vcpu, delta),
	TP_STRUCT__entry(
		__field(int, vm)
		__field(int, vcpu)
		__field(u32, words)
		__dynamic_array(u64, pairs, delta->nr_words)
	),
	TP_fast_assign(
		__entry->vm = vm;
		__entry->vcpu = vcpu;
		__entry->words = delta->nr_words;
		memcpy(__get_dynamic_array(pairs), delta->word,
		       delta->nr_words * sizeof(u64));
	),
	TP_printk("vm=%d vcpu=%d pairs=%s", __entry->vm, __entry->vcpu,
		  __print_array(__get_dynamic_array(pairs), __entry->words, 8)),
	hvpmu_trace_counters_reg, hvpmu_trace_counters_unreg
);

DECLARE_EVENT_CLASS(hvpmu_records,
	TP_PROTO(pid_t vm, int vcpu, u32 records),
	TP_ARGS(vm, vcpu, records),
	TP_STRUCT__entry(
		__field(int, vm)
		__field(int, vcpu)
		__field(u32, records)
	),
	TP_fast_assign(
		__entry->vm = vm;
		__entry->vcpu = vcpu;
		__entry->records = records;
	),
	TP_printk("vm=%d vcpu=%d records=%u", __entry->vm, __entry->vcpu,
		  __entry->records)
);

DEFINE_EVENT(hvpmu_records, hvpmu_save,
	TP_PROTO(pid_t vm, int vcpu, u32 records), TP_ARGS(vm, vcpu, records));
DEFINE_EVENT(hvpmu_records, hvpmu_restore,
	TP_PROTO(pid_t vm, int vcpu, u32 records), TP_ARGS(vm, vcpu, records));

TRACE_EVENT(hvpmu_sample,
	TP_PROTO(pid_t vm, int vcpu, const char *recorder, u32 records,
		 u64 cost_ns),
	TP_ARGS(vm, vcpu, recorder, records, cost_ns),
	TP_STRUCT__entry(
		__field(int, vm)
		__field(int, vcpu)
		__array(char, recorder, 12)
		__field(u32, records)
		__field(u64, cost_ns)
	),
	TP_fast_assign(
		__entry->vm = vm;
		__entry->vcpu = vcpu;
		strscpy_pad(__entry->recorder, recorder, 12);
		__entry->records = records;
		__entry->cost_ns = cost_ns;
	),
	TP_printk("vm=%d vcpu=%d recorder=%s records=%u cost_ns=%llu",
		  __entry->vm, __entry->vcpu, __entry->recorder,
		  __entry->records, __entry->cost_ns)
);

TRACE_EVENT(hvpmu_drop,
	TP_PROTO(pid_t vm, int vcpu, const char *cause),
	TP_ARGS(vm, vcpu, cause),
	TP_STRUCT__entry(
		__field(int, vm)
		__field(int, vcpu)
		__array(char, cause, 16)
	),
	TP_fast_assign(
		__entry->vm = vm;
		__entry->vcpu = vcpu;
		strscpy_pad(__entry->cause, cause, 16);
	),
	TP_printk("vm=%d vcpu=%d cause=%s", __entry->vm, __entry->vcpu,
		  __entry->cause)
);

TRACE_EVENT(hvpmu_budget,
	TP_PROTO(pid_t vm, int vcpu, u64 debt_ns),
	TP_ARGS(vm, vcpu, debt_ns),
	TP_STRUCT__entry(
		__field(int, vm)
		__field(int, vcpu)
		__field(u64, debt_ns)
	),
	TP_fast_assign(
		__entry->vm = vm;
		__entry->vcpu = vcpu;
		__entry->debt_ns = debt_ns;
	),
	TP_printk("vm=%d vcpu=%d debt_ns=%llu", __entry->vm, __entry->vcpu,
		  __entry->debt_ns)
);

/* clang-format on */

#endif

/* clang-format off */
#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH kvm/tracing
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE tracepoints
#include <trace/define_trace.h>
