// SPDX-License-Identifier: GPL-2.0
/* See rate-table.h. */
#include <err.h>
#include <math.h>

#include "shared/events.h"
#include "tools/hvpmu/accounting/rate-table.h"
#include "tools/hvpmu/output/table.h"

enum unit : unsigned char {
	UNIT_TEXT,
	UNIT_PER_SECOND,
	UNIT_PERCENT,
	UNIT_BYTES
};

struct column {
	const char *title;
	enum unit unit;
	const char *key; /* nullptr: the host counter of that title */
	const char
		*divisor_key; /* the divisor's key; nullptr for the interval */
};

static const struct column fixed_columns[] = {
	{ "domain", UNIT_TEXT, "domain" },
	{ "vcpu", UNIT_TEXT, "id" },
	{ "cpu", UNIT_TEXT, "cpu" },
	{ "recorder", UNIT_TEXT, "recorder" },
	{ "run", UNIT_PERCENT, "run_ns" },
	{ "samples", UNIT_PER_SECOND, "samples" },
	{ "full", UNIT_PERCENT, "full_stacks", "stacks" },
	{ "drops", UNIT_PER_SECOND, "drops" },
	{ "overhead", UNIT_PERCENT, "cost_ns" },
	{ "cache", UNIT_BYTES, "cache_bytes" },
};

/* Global, because json-c's sort passes no context to its comparison function. */
static struct column
	columns[ARRAY_SIZE(fixed_columns) + HVPMU_MAX_HOST_COUNTERS];
static char event_names[HVPMU_MAX_HOST_COUNTERS][HVPMU_EVENT_TEXT_SIZE];
static unsigned int nr_columns, sort_index;
static bool is_reversed;
static double interval_ns;

bool rate_table_init(const struct hvpmu_watch *session_params,
		     const char *sort_title)
{
	g_autoptr(GString) titles = g_string_new(nullptr);

	memcpy(columns, fixed_columns, sizeof(fixed_columns));
	nr_columns = ARRAY_SIZE(fixed_columns);
	for (unsigned int i = 0; i < session_params->nr_events; i++)
		columns[nr_columns++] = (struct column){
			.title = hvpmu_event_get_name(session_params->event[i],
						      event_names[i]),
			.unit = UNIT_PER_SECOND,
		};
	for (sort_index = 0; sort_index < nr_columns; sort_index++) {
		if (!g_ascii_strcasecmp(columns[sort_index].title, sort_title))
			return true;
		g_string_append_printf(titles, " %s",
				       columns[sort_index].title);
	}
	warnx("no column '%s'; accepted:%s", sort_title, titles->str);
	return false;
}

void rate_table_move_sort_column(int offset)
{
	sort_index = (sort_index + nr_columns + offset) % nr_columns;
}

void rate_table_reverse_order(void)
{
	is_reversed = !is_reversed;
}

static double get_double(json_object *row, const char *key)
{
	json_object *value = json_object_object_get(row, key);

	return value ? json_object_get_double(value) : NAN;
}

static double get_column_value(json_object *row, const struct column *column)
{
	double value =
		column->key ?
			get_double(row, column->key) :
			get_double(json_object_object_get(row, "counters"),
				   column->title);

	if (column->unit == UNIT_PER_SECOND)
		return value * 1e9 / interval_ns;
	if (column->unit == UNIT_PERCENT)
		return 100 * value /
		       (column->divisor_key ?
				get_double(row, column->divisor_key) :
				interval_ns);
	return value;
}

/* By default text sorts in ascending order, and numbers in descending order. */
static int compare_rows(const void *left, const void *right)
{
	json_object *a = *(json_object *const *)left,
		    *b = *(json_object *const *)right;
	const struct column *column = &columns[sort_index];
	double x = fmax(get_column_value(a, column), -1),
	       y = fmax(get_column_value(b, column), -1);
	int order = column->unit == UNIT_TEXT ?
			    strverscmp(get_string(a, column->key) ?: "",
				       get_string(b, column->key) ?: "") :
			    (x < y) - (x > y);

	return (is_reversed ? -order : order) ?:
						strverscmp(
							get_string(a, "domain") ?: get_string(a, "id"),
							get_string(b, "domain") ?: get_string(b, "id"));
}

static char *format_cell(json_object *row, const struct column *column)
{
	double value = get_column_value(row, column),
	       step = column->unit == UNIT_BYTES ? 1024 : 1000;
	const char *prefix = " kMGTP";

	if (column->unit == UNIT_TEXT)
		return g_strdup(get_string(row, column->key));
	if (!isfinite(value))
		return nullptr;
	if (column->unit == UNIT_PERCENT)
		return g_strdup_printf("%.1f", value);
	for (; value >= 1000 && prefix[1]; prefix++)
		value /= step;
	return *prefix == ' ' ? g_strdup_printf("%.0f", value) :
				g_strdup_printf("%.1f%c", value, *prefix);
}

static GPtrArray *add_row(GPtrArray *table, json_object *counts)
{
	GPtrArray *row = table_add_row(table);
	unsigned int i;

	for (i = 0; i < nr_columns; i++)
		g_ptr_array_add(row, format_cell(counts, &columns[i]));
	return row;
}

GPtrArray *rate_table_build(json_object *snapshot)
{
	static const char *const suffix[] = { "", "/s", "%", "" };
	json_object *domain, *vcpu,
		*domains = json_object_object_get(snapshot, "domains");
	GPtrArray *table = table_new(), *header = table_add_row(table);
	unsigned int i;

	for (i = 0; i < nr_columns; i++)
		g_ptr_array_add(header,
				g_strconcat(i == sort_index ? "*" : "",
					    columns[i].title,
					    suffix[columns[i].unit], nullptr));
	interval_ns = get_double(snapshot, "interval_ns");
	json_object_array_sort(domains, compare_rows);
	for_each_item(domain, domains) {
		json_object *vcpus = json_object_object_get(domain, "vcpus");

		add_row(table, domain)->pdata[1] = g_strdup("all");
		json_object_array_sort(vcpus, compare_rows);
		for_each_item(vcpu, vcpus)
			add_row(table, vcpu)->pdata[0] = g_strdup("");
	}
	return table;
}
