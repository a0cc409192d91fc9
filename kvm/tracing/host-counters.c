// SPDX-License-Identifier: GPL-2.0
/*
 * Host counters. Each is one pinned perf event on every CPU, shared by all sessions
 * that ask for that event. A CPU reads its own at a vCPU's load and put, and the
 * difference is charged to the vCPU.
 *
 * With KVM's mediated PMU the hardware counters are the guest's while it runs, and
 * KVM_CREATE_VCPU fails while any hardware event includes guest mode. So there are then
 * only software host counters.
 */
#include <linux/cpuhotplug.h>
#include <linux/perf_event.h>

#include "kvm/tracing/tracing.h"

/*
 * Hardware counters reserved on each CPU: one for a guest's perf, one for its watchdog.
 */
#define NR_GUEST_RESERVED_COUNTERS 2

struct cpu_counter {
	struct list_head node;
	struct perf_event *event; /* NULL while it is on no list */
	u64 event_id; /* copied from its struct host_counter */
	u64 count_at_load;
	u8 slot;
	bool is_started; /* it existed at the last load, so count_at_load is valid */
};

struct host_counter {
	u64 event_id; /* a perf type and config in one word: see HVPMU_EVENT_TYPE() */
	unsigned int refcount;
	struct cpu_counter __percpu *counters;
};

/*
 * Protects the variables below, and nests outside perf's locks. A CPU reads its list of
 * counters and uses its buffer in deltas under RCU.
 */
static DEFINE_MUTEX(host_counters_lock);
static struct host_counter slots[HVPMU_MAX_HOST_COUNTERS];
static unsigned int nr_active, nr_hardware;
static struct hvpmu_events default_events;
static bool pmu_is_mediated;
static DEFINE_PER_CPU(struct list_head, counters);
/* Allocated while any host counter is active. */
static struct hvpmu_delta __percpu *deltas;

static enum cpuhp_state hotplug_state;
static void (*clear_totals)(unsigned int slot) __ro_after_init;

/* perf exports no way to read a counter in a hook, so this calls its PMU directly. */
static u64 read_counter(const struct cpu_counter *counter)
{
	if (READ_ONCE(counter->event->state) == PERF_EVENT_STATE_ACTIVE)
		counter->event->pmu->read(counter->event);
	return local64_read(&counter->event->count);
}

static struct list_head *get_local_counters(void)
{
	return this_cpu_ptr(&counters);
}

void hvpmu_host_counters_start(void)
{
	struct cpu_counter *counter;

	list_for_each_entry_rcu(counter, get_local_counters(), node) {
		counter->count_at_load = read_counter(counter);
		counter->is_started = true;
	}
}

void hvpmu_host_counters_read(u64 *totals)
{
	const struct cpu_counter *counter;

	list_for_each_entry_rcu(counter, get_local_counters(), node)
		if (counter->is_started)
			totals[counter->slot] += read_counter(counter) -
						 counter->count_at_load;
}

/* Returns the deltas of the counters that changed, or NULL if none did. */
const struct hvpmu_delta *hvpmu_host_counters_stop(u64 *totals)
{
	struct hvpmu_delta *delta = NULL;
	const struct cpu_counter *counter;

	list_for_each_entry_rcu(counter, get_local_counters(), node) {
		if (!counter->is_started)
			continue;
		if (!delta) {
			delta = this_cpu_ptr(deltas);
			delta->nr_words = 0;
		}
		WRITE_ONCE(totals[counter->slot],
			   totals[counter->slot] +
				   hvpmu_delta_add(delta, counter->event_id,
						   counter->count_at_load,
						   read_counter(counter)));
	}
	return delta && delta->nr_words ? delta : NULL;
}

static bool is_hardware_event(u64 event_id)
{
	return HVPMU_EVENT_TYPE(event_id) != PERF_TYPE_SOFTWARE;
}

static unsigned int get_max_hardware_counters(void)
{
	return max_t(
		int,
		hvpmu_arch_get_counter_count() - NR_GUEST_RESERVED_COUNTERS, 0);
}

static int open_counter(struct host_counter *host_counter, int cpu)
{
	struct perf_event_attr attr = {
		.type = HVPMU_EVENT_TYPE(host_counter->event_id),
		.size = sizeof(attr),
		.config = HVPMU_EVENT_CONFIG(host_counter->event_id),
		.pinned = true,
	};
	struct cpu_counter *counter = per_cpu_ptr(host_counter->counters, cpu);
	struct perf_event *event;

	event = perf_event_create_kernel_counter(&attr, cpu, NULL, NULL, NULL);
	if (event == ERR_PTR(-ENODEV) && !cpu_active(cpu))
		return 0;
	if (IS_ERR(event))
		return event == ERR_PTR(-ENOMEM) ? -ENOMEM : -ENOENT;
	if (READ_ONCE(event->state) == PERF_EVENT_STATE_ERROR) {
		perf_event_release_kernel(event);
		return -EBUSY;
	}
	*counter = (struct cpu_counter){
		.event = event,
		.event_id = host_counter->event_id,
		.slot = host_counter - slots,
	};
	list_add_tail_rcu(&counter->node, per_cpu_ptr(&counters, cpu));
	return 0;
}

static void close_counters(struct host_counter *host_counter,
			   const struct cpumask *cpus)
{
	struct cpu_counter *counter;
	int cpu;

	for_each_cpu(cpu, cpus) {
		counter = per_cpu_ptr(host_counter->counters, cpu);
		if (counter->event)
			list_del_rcu(&counter->node);
	}
	synchronize_rcu();
	for_each_cpu(cpu, cpus) {
		counter = per_cpu_ptr(host_counter->counters, cpu);
		if (counter->event)
			perf_event_release_kernel(counter->event);
		counter->event = NULL;
	}
}

static void put_host_counter(struct host_counter *host_counter)
{
	if (--host_counter->refcount)
		return;
	if (host_counter->counters)
		close_counters(host_counter, cpu_possible_mask);
	free_percpu(host_counter->counters);
	nr_hardware -= is_hardware_event(host_counter->event_id);
	if (!--nr_active)
		free_percpu(deltas);
}

static int create_host_counter(struct host_counter *host_counter, u64 event_id)
{
	int cpu, err;

	*host_counter =
		(struct host_counter){ event_id, 1,
				       alloc_percpu(struct cpu_counter) };
	nr_hardware += is_hardware_event(event_id);
	if (!nr_active++)
		deltas = alloc_percpu(struct hvpmu_delta);
	err = host_counter->counters && deltas ? 0 : -ENOMEM;
	clear_totals(host_counter - slots);
	for_each_online_cpu(cpu)
		err = err ?: open_counter(host_counter, cpu);
	if (err)
		put_host_counter(host_counter);
	return err;
}

/* Returns the slot index of @event_id, or a negative errno. */
static int get_host_counter(u64 event_id)
{
	struct host_counter *host_counter, *free_slot = NULL;

	if (pmu_is_mediated && is_hardware_event(event_id))
		return -EOPNOTSUPP;
	for (host_counter = slots; host_counter < slots + ARRAY_SIZE(slots);
	     host_counter++) {
		if (!host_counter->refcount) {
			free_slot = host_counter;
		} else if (host_counter->event_id == event_id) {
			host_counter->refcount++;
			return host_counter - slots;
		}
	}
	if (!free_slot || (is_hardware_event(event_id) &&
			   nr_hardware >= get_max_hardware_counters()))
		return -E2BIG;
	return create_host_counter(free_slot, event_id) ?: free_slot - slots;
}

static void put_counter_set(struct hvpmu_counter_set *set, unsigned int nr)
{
	while (nr--)
		put_host_counter(&slots[set->slot[nr]]);
}

static int get_counter_set(struct hvpmu_counter_set *set, int *failed_index)
{
	int i, slot;

	for (i = 0; i < set->events.nr; i++) {
		slot = get_host_counter(set->events.number[i]);
		if (slot < 0) {
			put_counter_set(set, i);
			*failed_index = i;
			return slot;
		}
		set->slot[i] = slot;
	}
	return 0;
}

static int get_default_set(struct hvpmu_counter_set *set, int *failed_index)
{
	int err;

	set->events = default_events;
	if (set->events.nr)
		return get_counter_set(set, failed_index);
	hvpmu_events_add(&set->events, HVPMU_CYCLES);
	err = get_counter_set(set, failed_index);
	if (!err || err == -ENOMEM)
		return err;
	set->events.number[0] = HVPMU_CPU_CLOCK;
	return get_counter_set(set, failed_index);
}

int hvpmu_host_counters_get(struct hvpmu_counter_set *set, int *failed_index)
{
	int err;

	mutex_lock(&host_counters_lock);
	err = set->events.nr ? get_counter_set(set, failed_index) :
			       get_default_set(set, failed_index);
	mutex_unlock(&host_counters_lock);
	if (!err) {
		*failed_index = -1;
		hvpmu_reload_vcpus();
	}
	return err;
}

void hvpmu_host_counters_put(struct hvpmu_counter_set *set)
{
	mutex_lock(&host_counters_lock);
	put_counter_set(set, set->events.nr);
	mutex_unlock(&host_counters_lock);
	set->events.nr = 0;
}

void hvpmu_host_counters_set_default(const struct hvpmu_events *events)
{
	mutex_lock(&host_counters_lock);
	default_events = *events;
	mutex_unlock(&host_counters_lock);
}

bool hvpmu_host_counters_replace_unavailable(struct hvpmu_events *events)
{
	struct hvpmu_events requested_events = *events;
	bool was_replaced = false;
	int i;

	*events = (struct hvpmu_events){};
	for (i = 0; i < requested_events.nr; i++) {
		bool is_unavailable =
			READ_ONCE(pmu_is_mediated) &&
			is_hardware_event(requested_events.number[i]);

		hvpmu_events_add(events, is_unavailable ?
						 HVPMU_CPU_CLOCK :
						 requested_events.number[i]);
		was_replaced |= is_unavailable;
	}
	return was_replaced;
}

void hvpmu_host_counters_get_info(struct hvpmu_info *info)
{
	info->host_counters = READ_ONCE(nr_active);
	info->max_hardware_counters =
		READ_ONCE(pmu_is_mediated) ? 0 : get_max_hardware_counters();
}

static void reopen_counter(struct host_counter *host_counter, int cpu)
{
	const struct perf_event *event =
		per_cpu_ptr(host_counter->counters, cpu)->event;
	bool is_available = !pmu_is_mediated ||
			    !is_hardware_event(host_counter->event_id);
	char text[HVPMU_EVENT_TEXT_SIZE];
	int err;

	if (is_available && event &&
	    READ_ONCE(event->state) == PERF_EVENT_STATE_ACTIVE)
		return;
	close_counters(host_counter, cpumask_of(cpu));
	err = is_available ? open_counter(host_counter, cpu) : -EOPNOTSUPP;
	if (err)
		pr_warn_ratelimited("CPU %d does not count %s: error %d\n", cpu,
				    hvpmu_event_get_name(host_counter->event_id,
							 text),
				    err);
}

/* perf drops a CPU's events when it goes offline. */
static void reopen_all_counters(struct work_struct *work)
{
	struct host_counter *host_counter;
	int cpu;

	mutex_lock(&host_counters_lock);
	for (host_counter = slots; host_counter < slots + ARRAY_SIZE(slots);
	     host_counter++)
		for_each_online_cpu(cpu)
			if (host_counter->refcount)
				reopen_counter(host_counter, cpu);
	mutex_unlock(&host_counters_lock);
	hvpmu_reload_vcpus();
}

static DECLARE_WORK(reopen_work, reopen_all_counters);

void hvpmu_host_counters_set_mediated(bool is_mediated)
{
	mutex_lock(&host_counters_lock);
	WRITE_ONCE(pmu_is_mediated, is_mediated);
	mutex_unlock(&host_counters_lock);
	reopen_all_counters(NULL);
}

/*
 * Defer to a worker: creating a software event takes the hotplug lock, which is held
 * here.
 */
static int handle_cpu_online(unsigned int cpu)
{
	schedule_work(&reopen_work);
	return 0;
}

int __init hvpmu_host_counters_init(void (*clear_slot)(unsigned int slot))
{
	int cpu;

	clear_totals = clear_slot;
	for_each_possible_cpu(cpu)
		INIT_LIST_HEAD(per_cpu_ptr(&counters, cpu));
	hotplug_state = cpuhp_setup_state_nocalls(
		CPUHP_AP_ONLINE_DYN, "hvpmu:online", handle_cpu_online, NULL);
	return min_t(int, hotplug_state, 0);
}

void hvpmu_host_counters_exit(void)
{
	cpuhp_remove_state_nocalls(hotplug_state);
	cancel_work_sync(&reopen_work);
}
