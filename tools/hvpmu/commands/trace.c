// SPDX-License-Identifier: GPL-2.0
/* hvpmu trace: the tracepoints by domain name, from a tracefs instance of its own. */
#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <tracefs.h>
#include <unistd.h>

#include "shared/events.h"
#include "tools/hvpmu/accounting/dir-refcount.h"
#include "tools/hvpmu/accounting/session.h"
#include "tools/hvpmu/accounting/timer.h"
#include "tools/hvpmu/output/escape.h"
#include "tools/hvpmu/output/timeline.h"

#define SYSTEM "hvpmu"
#define BUFFER_KIB 4096
#define POLL_US 100000

struct tracer {
	const struct options *options;
	struct tracefs_instance *instance;
	struct vm_list vms;
	struct timer timer;
	unsigned int nr_events;
};

static json_object *parse_counters(const void *pairs, int size)
{
	json_object *counters = json_object_new_object();
	char text[HVPMU_EVENT_TEXT_SIZE];
	__u64 pair[2];
	int offset;

	for (offset = 0; offset + (int)sizeof(pair) <= size;
	     offset += sizeof(pair)) {
		memcpy(pair, (const char *)pairs + offset, sizeof(pair));
		add_uint(counters, hvpmu_event_get_name(pair[0], text),
			 pair[1]);
	}
	return counters;
}

static void add_fields(json_object *item, struct tep_event *event,
		       struct tep_record *record)
{
	struct tep_format_field *field;
	unsigned long long number;
	int size;

	for (field = event->format.fields; field; field = field->next) {
		const char *name = field->name;
		void *raw_value = tep_get_field_raw(nullptr, event, name,
						    record, &size, 0);

		if (!strcmp(name, "pairs"))
			json_object_object_add(item, "counters",
					       parse_counters(raw_value, size));
		else if (field->flags & TEP_FIELD_IS_STRING)
			add_string(item, name, raw_value);
		else if (strcmp(name, "words") &&
			 !tep_read_number_field(field, record->data, &number))
			json_object_object_add(item, name,
					       json_object_new_int64(
						       size == 4 ?
							       (int)number :
							       (gint64)number));
	}
}

static void print_fields(json_object *fields)
{
	static const char *const prefix_keys[] = { "time_ns", "cpu", "event",
						   "domain",  "vm",  "vcpu",
						   nullptr };

	json_object_object_foreach(fields, key, value) {
		if (json_object_is_type(value, json_type_object))
			print_fields(value);
		else if (!g_strv_contains(prefix_keys, key))
			printf(" %s=%s", key, json_object_get_string(value));
	}
}

static void print_event(json_object *item, __u64 ns)
{
	printf("%llu.%06llu [%s] ", ns / 1000000000, ns / 1000 % 1000000,
	       get_string(item, "cpu"));
	print_escaped(get_string(item, "domain") ?: "(host)");
	if (get_string(item, "domain"))
		printf("/%s", get_string(item, "vcpu"));
	printf(" %s", get_string(item, "event"));
	print_fields(item);
	putchar('\n');
}

/* Once the timer is done, stop tracing. Buffered events can still be read. */
static void stop_if_done(struct tracer *tracer, gint64 deadline_us)
{
	timer_wait(&tracer->timer, deadline_us, -1);
	if (tracer->timer.is_done)
		tracefs_trace_off(tracer->instance);
}

static int handle_event(struct tep_event *event, struct tep_record *record,
			int cpu, void *opaque)
{
	struct tracer *tracer = opaque;
	unsigned long long vm;
	json_object *item;

	if (!(++tracer->nr_events % 256))
		stop_if_done(tracer, 0);
	if (tep_get_field_val(nullptr, event, "vm", record, &vm, 0))
		return 0;
	item = json_object_new_object();
	add_uint(item, "time_ns", record->ts);
	add_uint(item, "cpu", cpu);
	add_string(item, "event", event->name + strlen(SYSTEM "_"));
	add_string(item, "domain",
		   vm ? vm_list_find(&tracer->vms, vm)->name : nullptr);
	add_fields(item, event, record);
	if (tracer->options->timeline)
		timeline_add(item);
	else if (tracer->options->json)
		print_json_line(item);
	else
		print_event(item, record->ts);
	json_object_put(item);
	return 0;
}

static void warn_about_overruns(struct tracefs_instance *instance)
{
	unsigned long long lost_count = 0;
	int cpu;

	for (cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); cpu++) {
		g_autofree char *file =
			g_strdup_printf("per_cpu/cpu%d/stats", cpu);
		g_autofree char *stats =
			tracefs_instance_file_read(instance, file, nullptr);
		const char *line = strstr(stats ?: "", "\noverrun:");

		lost_count +=
			line ? strtoull(strchr(line, ':') + 1, nullptr, 10) : 0;
	}
	if (lost_count)
		warnx("%llu events were lost: they came faster than they were read",
		      lost_count);
}

static bool write_instance_file(struct tracer *tracer, const char *file,
				const char *value)
{
	return tracefs_instance_file_write(tracer->instance, file, value) >= 0;
}

static int stream_events(struct tracer *tracer)
{
	const char *const systems[] = { SYSTEM, nullptr };
	struct tep_handle *tep = tracefs_local_events_system(nullptr, systems);
	g_autofree char *filter =
		g_strdup_printf("vm == 0 || vm == %d", tracer->vms.filter_pid);
	bool is_last;

	tracefs_instance_set_buffer_size(tracer->instance, BUFFER_KIB, -1);
	write_instance_file(tracer, "trace_clock", "mono");
	if (!tep ||
	    (tracer->vms.filter_pid &&
	     !write_instance_file(tracer, "events/" SYSTEM "/filter",
				  filter)) ||
	    !write_instance_file(tracer, "events/" SYSTEM "/enable", "1")) {
		warn("cannot enable the tracepoints");
		return EXIT_FAILURE;
	}
	timer_start(&tracer->timer, tracer->options->duration_s);
	if (tracer->options->timeline)
		timeline_begin();
	do {
		stop_if_done(tracer, g_get_monotonic_time() + POLL_US);
		is_last = tracer->timer.is_done;
		tracefs_iterate_raw_events(tep, tracer->instance, nullptr, 0,
					   handle_event, tracer);
	} while (!is_last);
	if (tracer->options->timeline)
		timeline_end();
	warn_about_overruns(tracer->instance);
	tep_free(tep);
	return EXIT_SUCCESS;
}

static int run_trace(const struct options *options, json_object *unused)
{
	g_autofree char *name = g_strdup_printf(DIR_REF_PREFIX "%d", getpid());
	g_autofree char *instances = nullptr;
	struct tracer tracer = { .options = options };
	struct accounting_session session;
	int ref_fd, status;

	timer_init(&tracer.timer);
	/*
	 * Open the session first, so that the host counters run before the first
	 * event.
	 */
	session_open(&session, options, SCOPE_ACCOUNTING);
	tracer.vms = session.vms;
	instances =
		g_build_filename(tracefs_tracing_dir() ?: "/sys/kernel/tracing",
				 "instances", nullptr);
	dir_remove_unreferenced(instances);
	ref_fd = dir_ref_get(instances, name);
	if (ref_fd < 0)
		errx(EXIT_FAILURE, "cannot create a trace buffer in %s: %s",
		     instances, g_strerror(-ref_fd));
	tracer.instance = tracefs_instance_alloc(nullptr, name);
	if (!tracer.instance)
		err(EXIT_FAILURE, "%s/%s", instances, name);
	status = stream_events(&tracer);
	tracefs_instance_free(tracer.instance);
	close(ref_fd);
	dir_remove_unreferenced(instances);
	session_close(&session);
	return status;
}

static const struct argp_option option_table[] = {
	{ "timeline", 'T', nullptr, 0, "print a timeline for Perfetto" },
	OPTION_EVENTS,
	OPTION_DURATION,
	OPTION_CONNECT,
	OPTION_JSON,
	{},
};

static error_t parse_option(int key, char *argument, struct argp_state *parser)
{
	struct options *options = parser->input;

	switch (key) {
	case 'T':
		options->timeline = true;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

const struct command trace_command = {
	.name = "trace",
	.summary = "Print each vCPU switch, sample and drop",
	.operands = OPERANDS_OPTIONAL_DOMAIN,
	.option_table = option_table,
	.parse_option = parse_option,
	.run = run_trace,
};
