// SPDX-License-Identifier: GPL-2.0
/* hvpmu stat: counts for each domain and vCPU, at the end or in intervals. */
#include <err.h>
#include <stdlib.h>

#include "shared/events.h"
#include "tools/hvpmu/accounting/session.h"
#include "tools/hvpmu/accounting/timer.h"
#include "tools/hvpmu/output/table.h"

/* A VM's counts vanish when it exits. Polling loses at most this much of them. */
#define POLL_US 1000000

static const char *const column_keys[] = {
	"recorder", "switches",	   "run_ns",	   "samples",
	"stacks",   "full_stacks", "records",	   "drops",
	"cost_ns",  "cache_bytes", "memory_bytes",
};

/* Add a row of @counts, or the heading if @counts is nullptr. */
static void add_row(GPtrArray *table, const struct accounting_session *session,
		    const char *domain, const char *vcpu, const char *time,
		    json_object *counts)
{
	json_object *counters = json_object_object_get(counts, "counters");
	GPtrArray *row = table_add_row(table);
	char text[HVPMU_EVENT_TEXT_SIZE];
	size_t i;

	row_add_cell(row, domain);
	row_add_cell(row, vcpu);
	row_add_cell(row, time);
	for (i = 0; i < ARRAY_SIZE(column_keys); i++)
		row_add_cell(row, counts ? get_string(counts, column_keys[i]) :
					   column_keys[i]);
	for (i = 0; i < session->session_params.nr_events; i++) {
		const char *name = hvpmu_event_get_name(
			session->session_params.event[i], text);

		row_add_cell(row, counts ? get_string(counters, name) : name);
	}
}

static GPtrArray *build_table(const struct accounting_session *session,
			      json_object *report)
{
	const char *time = get_string(report, "time_ms");
	GPtrArray *table = table_new();
	json_object *domain, *vcpu;

	add_row(table, session, "domain", "vcpu", "time_ms", nullptr);
	for_each_item(domain, json_object_object_get(report, "domains")) {
		const char *name = get_string(domain, "domain");

		add_row(table, session, name, "all", time, domain);
		for_each_item(vcpu, json_object_object_get(domain, "vcpus"))
			add_row(table, session, name, get_string(vcpu, "id"),
				time, vcpu);
	}
	return table;
}

static void print_snapshot(const struct options *options,
			   const struct accounting_session *session,
			   json_object *report, bool is_first)
{
	g_autoptr(GPtrArray) table = nullptr;

	if (options->json) {
		print_json_line(report);
		return;
	}
	table = build_table(session, report);
	if (options->csv)
		table_print_csv(table, is_first ? 0 : 1);
	else
		table_print(table, "lr");
	if (is_first && find_cache_error(report))
		warnx("no cache statistics: %s", find_cache_error(report));
}

static int run_stat(const struct options *options, json_object *unused)
{
	gint64 deadline_us, interval_us = options->interval_ms * 1000LL;
	struct accounting_session session;
	struct timer timer;
	bool is_first;

	timer_init(&timer);
	session_open(&session, options, SCOPE_ACCOUNTING_AND_CACHE);
	timer_start(&timer, options->duration_s);
	for (is_first = true, deadline_us = timer.start; !timer.is_done;
	     is_first = false) {
		json_object *report;

		deadline_us = interval_us ? MAX(deadline_us + interval_us,
						g_get_monotonic_time()) :
					    timer.end;
		do {
			timer_wait(&timer,
				   MIN(deadline_us,
				       g_get_monotonic_time() + POLL_US),
				   -1);
			timer.is_done |= !session_poll(&session);
		} while (!timer.is_done &&
			 g_get_monotonic_time() < deadline_us);
		report = session_take_snapshot(&session);
		print_snapshot(options, &session, report, is_first);
		json_object_put(report);
	}
	session_close(&session);
	return EXIT_SUCCESS;
}

static const struct argp_option option_table[] = {
	{ "csv", 'x', nullptr, 0, "print CSV" },
	OPTION_EVENTS,
	OPTION_INTERVAL,
	OPTION_DURATION,
	OPTION_CONNECT,
	OPTION_JSON,
	{},
};

static error_t parse_option(int key, char *argument, struct argp_state *parser)
{
	struct options *options = parser->input;

	switch (key) {
	case 'x':
		options->csv = true;
		return 0;
	case ARGP_KEY_END:
		if (options->csv && options->json)
			argp_error(parser,
				   "--csv and --json exclude each other");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

const struct command stat_command = {
	.name = "stat",
	.summary = "Count each vCPU's activity, in total or in intervals",
	.operands = OPERANDS_OPTIONAL_DOMAIN,
	.option_table = option_table,
	.parse_option = parse_option,
	.run = run_stat,
};
