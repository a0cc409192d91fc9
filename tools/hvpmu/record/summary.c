// SPDX-License-Identifier: GPL-2.0
/* See summary.h. */
#include <glib.h>
#include <stdio.h>

#include "tools/hvpmu/output/escape.h"
#include "tools/hvpmu/output/names.h"
#include "tools/hvpmu/output/table.h"
#include "tools/hvpmu/record/notes.h"
#include "tools/hvpmu/record/summary.h"

/* A limit for the text output only. */
#define MAX_BINARIES_SHOWN 20

static double to_percent(u64 count, u64 total)
{
	return total ? 100.0 * count / total : 0;
}

static int compare_sample_counts(const void *a, const void *b)
{
	u64 first_count = get_uint(*(json_object *const *)a, "samples");
	u64 second_count = get_uint(*(json_object *const *)b, "samples");

	return (first_count < second_count) - (first_count > second_count);
}

static void describe_binaries(json_object *list,
			      const struct hvpmu_profile *profile)
{
	const struct hvpmu_binary *binary;
	unsigned int i;

	for (i = 0; (binary = hvpmu_profile_binary(profile, i)); i++) {
		json_object *item = append_object(list);

		add_string(item, "name", binary->name);
		add_string(item, "build_id", binary->build_id_text);
		add_string(item, "path", binary->path);
		add_bool(item, "kernel", binary->is_kernel);
		add_uint(item, "samples", binary->samples);
	}
	json_object_array_sort(list, compare_sample_counts);
}

void describe_recording(json_object *report,
			const struct hvpmu_profile *profile,
			const struct hvpmu_profile_summary *summary)
{
	static const enum hvpmu_stat reported_stats[] = {
		HVPMU_STAT_FULL,      HVPMU_STAT_HARDWARE, HVPMU_STAT_RECORDS,
		HVPMU_STAT_STRETCHED, HVPMU_STAT_STOPS,	   HVPMU_STAT_COST_NS,
	};
	const struct hvpmu_stats *stats = &summary->module.stats;
	g_autoptr(GPtrArray) notes = build_record_notes(summary);
	json_object *drops = json_object_new_object(), *list;
	size_t i;

	add_uint(report, "file_bytes", summary->file_bytes);
	add_uint(report, "written", summary->written);
	add_uint(report, "samples",
		 summary->user_samples + summary->kernel_samples);
	add_uint(report, "user_samples", summary->user_samples);
	add_uint(report, "kernel_samples", summary->kernel_samples);
	add_uint(report, "unknown_user", summary->unknown_user);
	add_uint(report, "unknown_kernel", summary->unknown_kernel);
	for (i = 0; i < ARRAY_SIZE(reported_stats); i++)
		add_uint(report, stat_names[reported_stats[i]],
			 stats->count[reported_stats[i]]);
	add_uint(report, "run_ns", summary->module.run_ns);
	add_uint(report, "yielded", summary->module.yielded);
	add_uint(report, "overruns", summary->module.overruns);
	for (i = 0; i < HVPMU_NR_DROPS; i++)
		add_uint(drops, drop_names[i], stats->drops[i]);
	json_object_object_add(report, "drops", drops);
	describe_binaries(add_array(report, "binaries"), profile);
	list = add_array(report, "notes");
	for (i = 0; i < notes->len; i++)
		json_object_array_add(list,
				      json_object_new_string(notes->pdata[i]));
}

/* @build_id may be null. */
static void add_binary_row(GPtrArray *table, u64 samples, u64 total,
			   const char *build_id, const char *name)
{
	GPtrArray *row = table_add_row(table);

	g_ptr_array_add(row, g_strdup_printf("%llu", samples));
	g_ptr_array_add(row,
			g_strdup_printf("%.1f%%", to_percent(samples, total)));
	row_add_cell(row, build_id);
	row_add_cell(row, name);
}

static void print_binaries(json_object *report)
{
	json_object *list = json_object_object_get(report, "binaries"), *binary;
	u64 total = get_uint(report, "samples"), other_samples = 0;
	u64 unknown_user = get_uint(report, "unknown_user");
	u64 unknown_kernel = get_uint(report, "unknown_kernel");
	g_autoptr(GPtrArray) table = table_new();

	table_add_cells(table, "samples", "share", "build-id", "name");
	for_each_item(binary, list) {
		if (binary_i < MAX_BINARIES_SHOWN)
			add_binary_row(table, get_uint(binary, "samples"),
				       total, get_string(binary, "build_id"),
				       get_string(binary, "name"));
		else
			other_samples += get_uint(binary, "samples");
	}
	if (json_object_array_length(list) > MAX_BINARIES_SHOWN)
		add_binary_row(table, other_samples, total, nullptr,
			       "(others; see --json)");
	if (unknown_user)
		add_binary_row(table, unknown_user, total, nullptr,
			       "(unknown user code)");
	if (unknown_kernel)
		add_binary_row(table, unknown_kernel, total, nullptr,
			       "(unknown kernel code)");
	putchar('\n');
	table_print(table, "rrl");
}

static void print_end_reason(json_object *report)
{
	const char *end = get_string(report, "end");

	if (!strcmp(end, "gone"))
		puts("end       the domain has stopped, or migrated to another host");
	if (!strcmp(end, "forbidden"))
		puts("end       the domain's flag now has host-profile=\"no\"");
}

void print_recording(json_object *report)
{
	u64 samples = get_uint(report, "samples");
	g_autofree char *size = g_format_size(get_uint(report, "file_bytes"));
	json_object *note;

	printf("file      ");
	print_escaped(get_string(report, "file"));
	printf(": %llu samples, %s\n", get_uint(report, "written"), size);
	print_end_reason(report);
	printf("samples   %llu: %llu in user mode, %llu in the kernel\n",
	       samples, get_uint(report, "user_samples"),
	       get_uint(report, "kernel_samples"));
	printf("stacks    %llu full, %llu from the hardware, %llu records\n",
	       get_uint(report, "full_stacks"),
	       get_uint(report, "hardware_stacks"),
	       get_uint(report, "records"));
	print_members("drops", json_object_object_get(report, "drops"));
	printf("cost      %.1f%% of the %.1f s that the vCPUs ran\n",
	       to_percent(get_uint(report, "cost_ns"),
			  get_uint(report, "run_ns")),
	       get_uint(report, "run_ns") / 1e9);
	for_each_item(note, json_object_object_get(report, "notes"))
		printf("note      %s\n", json_object_get_string(note));
	if (samples)
		print_binaries(report);
}
