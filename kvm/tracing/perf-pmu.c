// SPDX-License-Identifier: GPL-2.0
/*
 * The perf PMU "hvpmu". An event sums the accounts of its target's vCPUs when it is
 * read, so it is for the whole host, on whichever CPU it was opened.
 */
#include <linux/module.h>
#include <linux/perf_event.h>

#include "kvm/tracing/tracing.h"

/* perf cannot tell vcpu=0 from no vcpu. So a VM is vm=PID, and a vCPU vcpu=N,of=PID. */
PMU_FORMAT_ATTR(event, "config:0-7");
PMU_FORMAT_ATTR(vm, "config1:0-31");
PMU_FORMAT_ATTR(vcpu, "config2:0-30");
PMU_FORMAT_ATTR(of, "config2:32-63");

static struct attribute *format_attrs[] = {
	&format_attr_event.attr,
	&format_attr_vm.attr,
	&format_attr_vcpu.attr,
	&format_attr_of.attr,
	NULL,
};

static ssize_t total_event_show(struct device *device,
				struct device_attribute *attr, char *page)
{
	return sysfs_emit(
		page, "event=%llu\n",
		container_of(attr, struct perf_pmu_events_attr, attr)->id);
}

#define EVENT(id_, text)                       \
	(&((struct perf_pmu_events_attr[]){ {  \
		.attr.attr = { text, 0444 },   \
		.attr.show = total_event_show, \
		.id = HVPMU_TALLY_##id_,       \
	} })[0]                                \
		  .attr.attr),

static struct attribute *event_attrs[] = { HVPMU_TALLIES(EVENT) NULL };

/* perf stat -a then opens each event once. */
static ssize_t cpumask_show(struct device *device,
			    struct device_attribute *attr, char *page)
{
	return sysfs_emit(page, "%u\n", cpumask_first(cpu_online_mask));
}

static DEVICE_ATTR_RO(cpumask);
static struct attribute *cpumask_attrs[] = { &dev_attr_cpumask.attr, NULL };

static const struct attribute_group *attr_groups[] = {
	&(const struct attribute_group){ .name = "format",
					 .attrs = format_attrs },
	&(const struct attribute_group){ .name = "events",
					 .attrs = event_attrs },
	&(const struct attribute_group){ .attrs = cpumask_attrs },
	NULL,
};

static void event_destroy(struct perf_event *event)
{
	hvpmu_scope_put(event->pmu_private);
}

static int event_init(struct perf_event *event)
{
	const struct perf_event_attr *attr = &event->attr;
	u32 vcpu_vm_pid = upper_32_bits(attr->config2), vcpu = attr->config2;
	struct hvpmu_scope *scope;

	if (attr->type != event->pmu->type)
		return -ENOENT;
	if (!perfmon_capable())
		return -EACCES;
	if (is_sampling_event(event) || event->cpu < 0 ||
	    (event->attach_state & PERF_ATTACH_TASK) ||
	    attr->config >= HVPMU_NR_TALLIES ||
	    (attr->config1 | vcpu_vm_pid | vcpu) > INT_MAX ||
	    (vcpu_vm_pid ? attr->config1 : vcpu))
		return -EINVAL;
	scope = vcpu_vm_pid ? hvpmu_scope_get(vcpu_vm_pid, vcpu) :
			      hvpmu_scope_get(attr->config1, HVPMU_ALL_VCPUS);
	if (IS_ERR(scope))
		return PTR_ERR(scope);
	event->pmu_private = scope;
	event->destroy = event_destroy;
	return 0;
}

static u64 get_event_total(const struct perf_event *event)
{
	return hvpmu_scope_get_total(event->pmu_private, event->attr.config);
}

/* A group read can get here in an NMI, or while this CPU holds hvpmu_accounts_lock: keep the old count. */
static void event_read(struct perf_event *event)
{
	u64 total;

	if (!hvpmu_accounts_are_readable() || event->hw.state)
		return;
	total = get_event_total(event);
	local64_add(total - local64_xchg(&event->hw.prev_count, total),
		    &event->count);
}

static void event_start(struct perf_event *event, int flags)
{
	if (!hvpmu_accounts_are_readable())
		return;
	local64_set(&event->hw.prev_count, get_event_total(event));
	event->hw.state = 0;
}

static void event_stop(struct perf_event *event, int flags)
{
	if (!hvpmu_accounts_are_readable())
		return;
	event_read(event);
	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
}

static int event_add(struct perf_event *event, int flags)
{
	event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
	if (flags & PERF_EF_START)
		event_start(event, flags);
	return 0;
}

/* perf does not hold its context lock in the event_init() of a software PMU. */
static struct pmu pmu = {
	.module = THIS_MODULE,
	.attr_groups = attr_groups,
	.task_ctx_nr = perf_sw_context,
	.capabilities = PERF_PMU_CAP_NO_INTERRUPT,
	.event_init = event_init,
	.add = event_add,
	.del = event_stop,
	.start = event_start,
	.stop = event_stop,
	.read = event_read,
};

int __init hvpmu_pmu_init(void)
{
	return perf_pmu_register(&pmu, KBUILD_MODNAME, -1);
}

void hvpmu_pmu_exit(void)
{
	perf_pmu_unregister(&pmu);
}
