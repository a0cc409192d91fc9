// SPDX-License-Identifier: GPL-2.0
/* hvpmu metrics: the totals so far, in Prometheus's text format. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "shared/events.h"
#include "tools/hvpmu/accounting/resctrl.h"
#include "tools/hvpmu/accounting/session.h"
#include "tools/hvpmu/domain/diagnostics.h"
#include "tools/hvpmu/domain/profile-owner.h"
#include "tools/hvpmu/host/host.h"
#include "tools/hvpmu/output/escape.h"
#include "tools/hvpmu/output/names.h"

#define COUNTERS_PARAMETER "/sys/module/hvpmu/parameters/counters"

static const char *const stat_help[] = {
	[HVPMU_STAT_SAMPLES] =
		"Sampling interrupts that were raised in the guest.",
	[HVPMU_STAT_STACKS] =
		"Samples for which a recorder was asked; not those that the budget emptied.",
	[HVPMU_STAT_FULL] = "Stacks that had as many records as they can hold.",
	[HVPMU_STAT_RECORDS] = "Branch records that were given to the guest.",
	[HVPMU_STAT_STRETCHED] = "Samples that the budget delayed.",
	[HVPMU_STAT_MSR_READS] =
		"Trapped reads of the guest's PMU registers; each is a VM exit.",
	[HVPMU_STAT_MSR_WRITES] =
		"Trapped writes to the guest's PMU registers; each is a VM exit.",
	[HVPMU_STAT_RDPMCS] = "Trapped RDPMC instructions; each is a VM exit.",
	[HVPMU_STAT_TIMERS] =
		"Timers that were started on the host for the vCPU.",
	[HVPMU_STAT_BURSTS] =
		"Runs of the software recorder, each for one stack.",
	[HVPMU_STAT_STOPS] =
		"Breakpoints that the software recorder hit; each is a VM exit.",
	[HVPMU_STAT_SWITCHES] =
		"Times that the vCPU was loaded onto a CPU, including returns from the VMM.",
	[HVPMU_STAT_HARDWARE] =
		"Stacks that came from the host's branch hardware.",
	[HVPMU_STAT_SAVES] =
		"Times that the hardware's records were saved as the vCPU left a CPU.",
	[HVPMU_STAT_RESTORES] =
		"Times that the hardware's records were restored as the vCPU came back.",
	[HVPMU_STAT_SLOW_READS] =
		"Stacks that were read from the hardware register by register.",
	[HVPMU_STAT_YIELDS] =
		"Times that perf on the host took the branch hardware from the vCPU.",
	[HVPMU_STAT_NO_MEMORY] =
		"Failures to allocate memory for saving or reading the records.",
	[HVPMU_STAT_DIRECT] =
		"Stacks that the guest read from the hardware itself, with LBR passthrough.",
	[HVPMU_STAT_PRECISE] =
		"Precise samples that hvpmu wrote to the guest's PEBS buffer.",
	[HVPMU_STAT_ESTIMATES] =
		"Times that the rate of taken branches was estimated, for timer-based counters.",
	[HVPMU_STAT_DENIED] =
		"Times that a counter of the guest got no hardware counter, since the host had pinned them all.",
};
static_assert(ARRAY_SIZE(stat_help) == HVPMU_NR_STATS,
	      "a new statistic needs its help text");

/* A metric's lines must be contiguous, so they are grouped by its name. */
static GTree *metrics;

G_GNUC_PRINTF(3, 4)
static void add_metric(const char *name, const char *help, const char *format,
		       ...)
{
	GString *text = g_tree_lookup(metrics, name);
	va_list arguments;

	if (!text) {
		text = g_string_new(nullptr);
		g_string_printf(
			text, "# HELP hvpmu_%s %s\n# TYPE hvpmu_%s %s\n", name,
			help, name,
			g_str_has_suffix(name, "_total") ? "counter" : "gauge");
		g_tree_insert(metrics, g_strdup(name), text);
	}
	g_string_append_printf(text, "hvpmu_%s", name);
	va_start(arguments, format);
	g_string_append_vprintf(text, format, arguments);
	va_end(arguments);
	g_string_append_c(text, '\n');
}

static char *format_label(const char *name, const char *text)
{
	g_autofree char *escaped_text = escape_text(text);
	g_autoptr(GString) value = g_string_new(escaped_text);

	g_string_replace(value, "\\", "\\\\", 0);
	g_string_replace(value, "\"", "\\\"", 0);
	return g_strdup_printf("%s=\"%s\"", name, value->str);
}

static char *format_domain_label(const struct vm *vm)
{
	return format_label("domain", vm->name);
}

static void add_stats(const char *labels, const struct vcpu *vcpu)
{
	const struct hvpmu_stats *stats = &vcpu->counts.stats;
	size_t i;

	add_metric("vcpu_info", "A vCPU that has branch records.",
		   "{%s,face=\"%s\"} 1", labels,
		   get_vpmu_model_name(vcpu->settings.face));
	add_metric("cost_seconds_total", "Time charged to the budget.",
		   "{%s} %.9f", labels, stats->count[HVPMU_STAT_COST_NS] / 1e9);
	for (i = 0; i < HVPMU_NR_STATS; i++) {
		g_autofree char *name =
			g_strconcat(stat_names[i], "_total", nullptr);

		if (i != HVPMU_STAT_COST_NS)
			add_metric(name, stat_help[i], "{%s} %llu", labels,
				   stats->count[i]);
	}
	for (i = 0; i < HVPMU_NR_DROPS; i++)
		add_metric("drops_total",
			   "Stacks that were truncated or discarded.",
			   "{%s,cause=\"%s\"} %llu", labels, drop_names[i],
			   stats->drops[i]);
}

static void add_accounting(const char *labels, const struct counts *counts,
			   const struct hvpmu_watch *session_params)
{
	char text[HVPMU_EVENT_TEXT_SIZE];
	size_t i;

	add_metric("loads_total", "Times that the vCPU was loaded onto a CPU.",
		   "{%s} %llu", labels, counts->switches);
	add_metric("run_seconds_total", "Time that the vCPU was loaded.",
		   "{%s} %.9f", labels, counts->run_ns / 1e9);
	for (i = 0; i < session_params->nr_events; i++)
		add_metric("host_events_total",
			   "Host counters, charged to the vCPU.",
			   "{%s,event=\"%s\"} %llu", labels,
			   hvpmu_event_get_name(session_params->event[i], text),
			   counts->counter[i]);
}

static gboolean add_vcpu(void *key, void *value, void *opaque)
{
	const struct vcpu *vcpu = value;
	struct accounting_session *session = opaque;
	g_autofree char *domain =
		format_domain_label(vm_list_find(&session->vms, vcpu->pid));
	g_autofree char *labels =
		g_strdup_printf("%s,vcpu=\"%d\"", domain, vcpu->id);

	if (vcpu->settings.face)
		add_stats(labels, vcpu);
	if (vcpu->cpu >= 0)
		add_accounting(labels, &vcpu->counts, &session->session_params);
	return false;
}

/*
 * Create no resctrl group here: a new one counts from zero, and would be
 * removed again as soon as this command exits.
 */
static void add_cache_metrics(void *pid, void *vm, void *unused)
{
	struct cache_usage usage = read_cache_usage(vm, false);
	g_autofree char *label = format_domain_label(vm);

	if (usage.occupancy >= 0)
		add_metric("cache_occupancy_bytes",
			   "L3 cache that the vCPUs hold.",
			   "{%s} %" G_GINT64_FORMAT, label, usage.occupancy);
	if (usage.total_traffic >= 0)
		add_metric("memory_traffic_bytes_total",
			   "Traffic between L3 and memory.",
			   "{%s} %" G_GINT64_FORMAT, label,
			   usage.total_traffic);
}

/* @vcpus is the snapshot, or nullptr without the module. */
static void add_diagnostic_metrics(void *pid, void *vm, void *vcpus)
{
	g_autofree char *domain = format_domain_label(vm);
	g_autoptr(GPtrArray) diagnostics = nullptr;
	struct domain_state state;
	unsigned int i;

	snapshot_read_domain_state(&state, vm, vcpus, nullptr);
	diagnostics = diagnose_domain(&state);
	if (state.can_list_vcpus && !state.is_module_outdated &&
	    (state.next_config.on || state.live_config.on || state.nr_vcpus))
		add_metric(
			"domain_has_records",
			"Whether a running domain that has the flag gets branch records.",
			"{%s} %d", domain, is_recording_available(&state));
	for (i = 0; i < diagnostics->len; i++) {
		const struct diagnostic *diagnostic = diagnostics->pdata[i];
		g_autofree char *text = format_label(
			"text", diagnostic->message_without_counts);

		add_metric(
			"domain_problem",
			"A reason why a domain gets less than it requested. The text has the remedy.",
			"{%s,cause=\"%s\",%s} 1", domain, diagnostic->cause,
			text);
	}
}

static void add_recording(void *pid, void *vm, void *unused)
{
	json_object *report = json_object_new_object();
	json_object *owner = add_profile_owner(report, ((struct vm *)vm)->pid);
	g_autofree char *domain = format_domain_label(vm);
	g_autofree char *user =
		format_label("user", get_string(owner, "user") ?: "");

	if (owner)
		add_metric("domain_recording",
			   "A running hvpmu record, with its owner.",
			   "{%s,%s,uid=\"%s\",pid=\"%s\"} 1", domain, user,
			   get_string(owner, "uid"), get_string(owner, "pid"));
	json_object_put(report);
}

static gboolean print_metric(void *name, void *text, void *unused)
{
	fputs(((GString *)text)->str, stdout);
	g_free(name);
	g_string_free(text, true);
	return false;
}

static void add_host(const struct options *options,
		     const struct hvpmu_info *info)
{
	g_autofree char *parameter = nullptr;
	struct accounting_session session;

	add_metric("switched_on", "0 after hvpmu off.", " %d",
		   !(info->flags & HVPMU_INFO_OFF));
	add_metric("monitors", "Accounting scopes that are active.", " %u",
		   info->monitors);
	add_metric("watchers", "Accounting sessions that are open.", " %u",
		   info->watchers);
	add_metric("host_counters", "Host counters that are active.", " %u",
		   info->host_counters);

	/*
	 * The module accounts a vCPU only while a session is open. Totals
	 * therefore make sense only if the "counters" parameter keeps a
	 * permanent session.
	 */
	g_file_get_contents(COUNTERS_PARAMETER, &parameter, nullptr, nullptr);
	session_open(&session, options,
		     parameter && *g_strchomp(parameter) ?
			     SCOPE_ACCOUNTING :
			     SCOPE_SAMPLING_STATS);
	g_tree_foreach(session.vcpus, add_vcpu, &session);
	g_hash_table_foreach(session.vms.by_pid, add_cache_metrics, nullptr);
	g_hash_table_foreach(session.vms.by_pid, add_recording, nullptr);
	g_hash_table_foreach(session.vms.by_pid, add_diagnostic_metrics,
			     session.vcpus);
	session_close(&session);
}

static void add_host_without_module(const struct options *options)
{
	struct vm_list vms;

	vm_list_init(&vms, options);
	g_hash_table_foreach(vms.by_pid, add_diagnostic_metrics, nullptr);
	vm_list_free(&vms);
}

static int run_metrics(const struct options *options, json_object *unused)
{
	struct hvpmu_info info;
	bool is_module_loaded = !query_module(&info);

	metrics = g_tree_new((GCompareFunc)strcmp);
	add_metric("module_loaded", "Whether the module answers.", " %d",
		   is_module_loaded);
	if (is_module_loaded)
		add_host(options, &info);
	else
		add_host_without_module(options);
	g_tree_foreach(metrics, print_metric, nullptr);
	g_tree_destroy(metrics);
	return EXIT_SUCCESS;
}

static const struct argp_option option_table[] = {
	OPTION_CONNECT,
	{},
};

/* --json can still come before the subcommand. */
static error_t parse_option(int key, char *argument, struct argp_state *parser)
{
	struct options *options = parser->input;

	switch (key) {
	case ARGP_KEY_END:
		if (options->json)
			argp_error(
				parser,
				"prints Prometheus's format, and has no --json");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

const struct command metrics_command = {
	.name = "metrics",
	.summary = "Print the totals in Prometheus's text format",
	.option_table = option_table,
	.parse_option = parse_option,
	.run = run_metrics,
};
