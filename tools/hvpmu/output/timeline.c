// SPDX-License-Identifier: GPL-2.0
/*
 * Print hvpmu trace's events as a Perfetto timeline. Each host CPU has two
 * tracks: which vCPU ran, and who held the branch hardware.
 */
#include <glib.h>
#include <stdio.h>

#include "tools/hvpmu/output/json.h"
#include "tools/hvpmu/output/timeline.h"

struct track {
	int id;
	char *slice; /* the name of the open time slice, or nullptr */
	gint64 start_ns;
};

static GHashTable *tracks;
static gint64 last_ns;

static json_object *new_entry(const char *phase, const char *name, int track)
{
	json_object *item = json_object_new_object();

	add_string(item, "ph", phase);
	add_string(item, "name", name);
	add_uint(item, "pid", 1);
	add_uint(item, "tid", track);
	return item;
}

static void add_time(json_object *item, const char *key, gint64 ns)
{
	g_autofree char *micros = g_strdup_printf("%" G_GINT64_FORMAT ".%03d",
						  ns / 1000, (int)(ns % 1000));

	json_object_object_add(item, key,
			       json_object_new_double_s(ns / 1e3, micros));
}

static void print_entry(const char *prefix, json_object *item)
{
	fputs(prefix, stdout);
	print_json_line(item);
	json_object_put(item);
}

static json_object *new_name_entry(const char *metadata_name, int track,
				   const char *name)
{
	json_object *item = new_entry("M", metadata_name, track),
		    *args = json_object_new_object();

	add_string(args, "name", name);
	json_object_object_add(item, "args", args);
	return item;
}

static struct track *find_track(int cpu, bool hardware)
{
	int id = 2 + 2 * cpu + hardware;
	struct track *track = g_hash_table_lookup(tracks, GINT_TO_POINTER(id));
	g_autofree char *name = nullptr;

	if (track)
		return track;
	track = g_new0(struct track, 1);
	track->id = id;
	g_hash_table_insert(tracks, GINT_TO_POINTER(id), track);
	name = g_strdup_printf(hardware ? "CPU %d branch hardware" : "CPU %d",
			       cpu);
	print_entry(",", new_name_entry("thread_name", id, name));
	return track;
}

static void end_slice(void *id, void *pointer, void *unused)
{
	struct track *track = pointer;
	json_object *item;

	if (!track->slice)
		return;
	item = new_entry("X", track->slice, track->id);
	add_time(item, "ts", track->start_ns);
	add_time(item, "dur", MAX(last_ns - track->start_ns, 0));
	print_entry(",", item);
	g_clear_pointer(&track->slice, g_free);
}

static void begin_slice(struct track *track, json_object *event)
{
	end_slice(nullptr, track, nullptr);
	track->slice = get_string(event, "domain") ?
			       g_strdup_printf("%s vCPU %s",
					       get_string(event, "domain"),
					       get_string(event, "vcpu")) :
			       g_strdup("host perf");
	track->start_ns = last_ns;
}

void timeline_begin(void)
{
	tracks = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free);
	print_entry("[", new_name_entry("process_name", 1, "hvpmu"));
}

void timeline_add(json_object *event)
{
	const char *name = get_string(event, "event");
	struct track *track = find_track(
		json_object_get_int(json_object_object_get(event, "cpu")),
		g_str_has_prefix(name, "hardware_"));
	json_object *item;

	last_ns =
		json_object_get_int64(json_object_object_get(event, "time_ns"));
	if (!strcmp(name, "vcpu_load") || !strcmp(name, "hardware_taken")) {
		begin_slice(track, event);
	} else if (!strcmp(name, "vcpu_put") ||
		   !strcmp(name, "hardware_returned")) {
		end_slice(nullptr, track, nullptr);
	} else {
		item = new_entry("i", name, track->id);
		add_string(item, "s", "t");
		add_time(item, "ts", last_ns);
		json_object_object_add(item, "args", json_object_get(event));
		print_entry(",", item);
	}
}

void timeline_end(void)
{
	g_hash_table_foreach(tracks, end_slice, nullptr);
	g_hash_table_destroy(tracks);
	puts("]");
}
