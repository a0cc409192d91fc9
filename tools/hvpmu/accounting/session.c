// SPDX-License-Identifier: GPL-2.0
/*
 * Take snapshots of every vCPU's counts, and report the change between two.
 *
 * The module has two sources, merged here by pid and vCPU id: the accounting of any
 * vCPU (run time, switches, host counters), and the sampling statistics
 * of a vCPU that is attached to hvpmu.
 */
#include <err.h>
#include <stdlib.h>
#include <unistd.h>

#include "shared/events.h"
#include "tools/hvpmu/accounting/resctrl.h"
#include "tools/hvpmu/accounting/session.h"
#include "tools/hvpmu/domain/diagnostics.h"
#include "tools/hvpmu/domain/domain-report.h"
#include "tools/hvpmu/domain/profile-owner.h"

#define NR_COUNTS (sizeof(struct counts) / sizeof(__u64))

static int compare_vcpus(const void *left, const void *right, void *unused)
{
	const struct vcpu *a = left, *previous = right;

	return a->pid - previous->pid ?: a->id - previous->id;
}

static struct vcpu *add_vcpu(GTree *vcpus, pid_t pid, int id)
{
	struct vcpu key = { pid, id, -1 }, *vcpu = g_tree_lookup(vcpus, &key);

	if (!vcpu) {
		vcpu = g_memdup2(&key, sizeof(key));
		g_tree_insert(vcpus, vcpu, vcpu);
	}
	return vcpu;
}

/*
 * Add @now minus @baseline, which may be nullptr, to @sum. A count that has fallen
 * belongs to a new vCPU with the same id, so it is counted from zero.
 */
static void add_delta(struct counts *sum, const struct counts *now,
		      const struct counts *baseline)
{
	__u64 sums[NR_COUNTS], current_counts[NR_COUNTS],
		previous[NR_COUNTS] = {};
	size_t i;

	memcpy(sums, sum, sizeof(sums));
	memcpy(current_counts, now, sizeof(current_counts));
	if (baseline)
		memcpy(previous, baseline, sizeof(previous));
	for (i = 0; i < NR_COUNTS; i++)
		sums[i] += current_counts[i] >= previous[i] ?
				   current_counts[i] - previous[i] :
				   current_counts[i];
	memcpy(sum, sums, sizeof(sums));
}

static GTree *read_vcpus(const struct accounting_session *session)
{
	GTree *vcpus = g_tree_new_full(compare_vcpus, nullptr, g_free, nullptr);
	struct hvpmu_usage accounting = {};
	struct hvpmu_vcpu_status status = {};
	struct vcpu *vcpu;

	while (session->accounting_fd >= 0 &&
	       hvpmu_next_usage(session->accounting_fd, &accounting) > 0) {
		struct counts counts = { accounting.switches,
					 accounting.run_ns };

		memcpy(counts.counter, accounting.counter,
		       sizeof(counts.counter));
		vcpu = add_vcpu(vcpus, accounting.pid, accounting.vcpu_id);
		vcpu->cpu = accounting.cpu;
		add_delta(&vcpu->counts, &counts, nullptr);
	}
	while (hvpmu_next_vcpu(session->device, &status) > 0) {
		struct counts counts = { .stats = status.stats };

		if (session->vms.filter_pid &&
		    session->vms.filter_pid != (pid_t)status.pid)
			continue;
		vcpu = add_vcpu(vcpus, status.pid, status.vcpu_id);
		vcpu->settings = status.settings;
		vcpu->missing_event = status.missing_event;
		add_delta(&vcpu->counts, &counts, nullptr);
	}
	return vcpus;
}

/*
 * Carry over what the module no longer reports, so that an exiting VM's counts
 * reach the next snapshot. A vCPU is detached before its accounting ends, so
 * its statistics can be missing while its run time is still reported.
 */
static gboolean carry_over_counts(void *key, void *value, void *tree)
{
	const struct vcpu *old_vcpu = value;
	struct vcpu *now = add_vcpu(tree, old_vcpu->pid, old_vcpu->id);

	if (now->cpu < 0 && !now->settings.face)
		*now = *old_vcpu;
	if (old_vcpu->settings.face && !now->settings.face) {
		now->settings = old_vcpu->settings;
		now->counts.stats = old_vcpu->counts.stats;
	}
	return false;
}

bool session_poll(struct accounting_session *session)
{
	GTree *now = read_vcpus(session);
	GTreeNode *node;

	if (session->polled_vcpus) {
		g_tree_foreach(session->polled_vcpus, carry_over_counts, now);
		g_tree_destroy(session->polled_vcpus);
	}
	session->polled_vcpus = now;
	for (node = g_tree_node_first(now); node; node = g_tree_node_next(node))
		vm_list_find(&session->vms,
			     ((struct vcpu *)g_tree_node_key(node))->pid);
	return !session->vms.filter_pid ||
	       !has_process_exited(session->vms.filter_pid);
}

void session_open(struct accounting_session *session,
		  const struct options *options, enum session_scope scope)
{
	GHashTableIter iterator;
	void *vm;

	*session = (struct accounting_session){ .device = hvpmu_open(),
						.accounting_fd = -1 };
	if (session->device < 0)
		errx(EXIT_FAILURE, "%s", hvpmu_error());
	vm_list_init(&session->vms, options);
	if (scope >= SCOPE_ACCOUNTING) {
		session->accounting_fd =
			hvpmu_watch(session->device, session->vms.filter_pid,
				    HVPMU_ALL_VCPUS, options->events,
				    &session->session_params);
		if (session->accounting_fd < 0)
			errx(EXIT_FAILURE, "%s", hvpmu_error());
	}
	remove_unused_cache_groups();
	g_hash_table_iter_init(&iterator, session->vms.by_pid);
	while (scope == SCOPE_ACCOUNTING_AND_CACHE &&
	       g_hash_table_iter_next(&iterator, nullptr, &vm))
		read_cache_usage(vm, true);
	session->vcpus = read_vcpus(session);
	session->start_us = session->snapshot_us = g_get_monotonic_time();
}

void session_close(struct accounting_session *session)
{
	g_tree_destroy(session->vcpus);
	vm_list_free(&session->vms);
	if (session->accounting_fd >= 0)
		close(session->accounting_fd);
	close(session->device);
}

/* Name the recorder that produced the stacks counted in @stats. */
static const char *get_active_recorder(const struct hvpmu_stats *stats,
				       bool is_attached)
{
	__u64 hardware = stats->count[HVPMU_STAT_HARDWARE];

	if (!stats->count[HVPMU_STAT_STACKS])
		return is_attached ? "idle" : nullptr;
	if (hardware && stats->count[HVPMU_STAT_BURSTS])
		return "both";
	return hardware ? "hardware" : "software";
}

static void add_counts(json_object *row,
		       const struct accounting_session *session,
		       const struct counts *counts, bool is_attached)
{
	json_object *counters = json_object_new_object();
	const __u64 *count = counts->stats.count;
	char text[HVPMU_EVENT_TEXT_SIZE];
	__u64 drops = 0;
	size_t i;

	for (i = 0; i < ARRAY_SIZE(counts->stats.drops); i++)
		drops += counts->stats.drops[i];
	add_string(row, "recorder",
		   get_active_recorder(&counts->stats, is_attached));
	add_uint(row, "switches", counts->switches);
	add_uint(row, "run_ns", counts->run_ns);
	add_uint(row, "samples", count[HVPMU_STAT_SAMPLES]);
	add_uint(row, "stacks", count[HVPMU_STAT_STACKS]);
	add_uint(row, "full_stacks", count[HVPMU_STAT_FULL]);
	add_uint(row, "records", count[HVPMU_STAT_RECORDS]);
	add_uint(row, "stretched", count[HVPMU_STAT_STRETCHED]);
	add_uint(row, "drops", drops);
	add_uint(row, "cost_ns", count[HVPMU_STAT_COST_NS]);
	for (i = 0; i < session->session_params.nr_events; i++)
		add_uint(counters,
			 hvpmu_event_get_name(session->session_params.event[i],
					      text),
			 counts->counter[i]);
	json_object_object_add(row, "counters", counters);
}

static void add_optional_int(json_object *row, const char *key, gint64 number)
{
	json_object_object_add(
		row, key, number < 0 ? nullptr : json_object_new_int64(number));
}

void snapshot_read_domain_state(struct domain_state *state, const struct vm *vm,
				GTree *now, GTree *baseline)
{
	const struct vcpu first = { vm->pid };
	GTreeNode *node = now ? g_tree_lower_bound(now, &first) : nullptr;

	domain_state_init(state);
	for (; node; node = g_tree_node_next(node)) {
		const struct vcpu *vcpu = g_tree_node_key(node);
		const struct vcpu *old_vcpu =
			baseline ? g_tree_lookup(baseline, vcpu) : nullptr;
		struct counts delta = {};

		if (vcpu->pid != vm->pid)
			break;
		add_delta(&delta, &vcpu->counts,
			  old_vcpu ? &old_vcpu->counts : nullptr);
		if (vcpu->settings.face)
			domain_state_add_vcpu(state, &vcpu->settings,
					      vcpu->missing_event,
					      &delta.stats);
	}
	/* If the domain has just ended, this fails, and @state has only its vCPUs. */
	if (vm->domain)
		domain_state_add_domain(state, vm->domain);
}

static void diagnose_vm(json_object *domain,
			const struct accounting_session *session,
			const struct vm *vm)
{
	g_autoptr(GPtrArray) diagnostics = nullptr;
	struct domain_state state;

	snapshot_read_domain_state(&state, vm, session->polled_vcpus,
				   session->vcpus);
	diagnostics = diagnose_domain(&state);
	add_diagnostics(domain, diagnostics);
}

static void describe_vm(json_object *domain,
			const struct accounting_session *session, struct vm *vm,
			GTree *now)
{
	const struct vcpu first = { vm->pid };
	struct cache_usage cache = read_cache_usage(vm, true);
	json_object *vcpus = json_object_new_array();
	GTreeNode *node = g_tree_lower_bound(now, &first);
	struct counts sum = {};
	bool is_attached = false;

	for (; node; node = g_tree_node_next(node)) {
		const struct vcpu *vcpu = g_tree_node_key(node);
		const struct vcpu *baseline =
			g_tree_lookup(session->vcpus, vcpu);
		struct counts delta = {};
		json_object *row;

		if (vcpu->pid != vm->pid)
			break;
		add_delta(&delta, &vcpu->counts,
			  baseline ? &baseline->counts : nullptr);
		add_delta(&sum, &delta, nullptr);
		is_attached |= vcpu->settings.face;
		row = append_object(vcpus);
		add_uint(row, "id", vcpu->id);
		add_optional_int(row, "cpu", vcpu->cpu);
		add_counts(row, session, &delta, vcpu->settings.face);
	}
	add_string(domain, "domain", vm->name);
	add_uint(domain, "pid", vm->pid);
	add_counts(domain, session, &sum, is_attached);
	add_optional_int(domain, "cache_bytes", cache.occupancy);
	add_optional_int(domain, "memory_bytes", cache.traffic);
	add_string(domain, "cache_problem", cache.error);
	if (session->with_diagnostics) {
		diagnose_vm(domain, session, vm);
		add_profile_owner(domain, vm->pid);
	}
	json_object_object_add(domain, "vcpus", vcpus);
}

static int compare_vm_names(const void *a, const void *previous)
{
	return strcmp(((const struct vm *)a)->name,
		      ((const struct vm *)previous)->name);
}

json_object *session_take_snapshot(struct accounting_session *session)
{
	json_object *domains, *report = json_object_new_object();
	gint64 now_us = g_get_monotonic_time();
	g_autoptr(GList) vms = nullptr;
	const GList *vm;

	session_poll(session);
	vm_list_add_new(&session->vms);
	add_uint(report, "time_ms", (now_us - session->start_us) / 1000);
	add_uint(report, "interval_ns", (now_us - session->snapshot_us) * 1000);
	domains = add_array(report, "domains");
	vms = g_list_sort(g_hash_table_get_values(session->vms.by_pid),
			  compare_vm_names);
	for (vm = vms; vm; vm = vm->next)
		describe_vm(append_object(domains), session, vm->data,
			    session->polled_vcpus);
	g_tree_destroy(session->vcpus);
	session->vcpus = g_steal_pointer(&session->polled_vcpus);
	vm_list_remove_exited(&session->vms);
	session->snapshot_us = now_us;
	return report;
}

const char *find_cache_error(json_object *report)
{
	json_object *domain;

	for_each_item(domain, json_object_object_get(report, "domains"))
		if (get_string(domain, "cache_problem"))
			return get_string(domain, "cache_problem");
	return nullptr;
}
