// SPDX-License-Identifier: GPL-2.0
/* hvpmu record: profile a guest from the host, through the library's profile. */
#include <err.h>
#include <glib.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "shared/base.h"
#include "tools/hvpmu/command.h"
#include "tools/hvpmu/domain/domain.h"
#include "tools/hvpmu/record/summary.h"

#define DEFAULT_OUTPUT "perf.data"
#define DEFAULT_FREQUENCY 499
static constexpr int PROGRESS_MS = 250;

/* The connection is closed again, so that libvirt may be restarted meanwhile. */
static pid_t find_domain_pid(const struct options *options, json_object *report)
{
	virDomain *domain = open_domain(options->uri, options->domain, true);
	pid_t pid = get_domain_pid(domain);

	if (virDomainIsActive(domain) != 1)
		errx(EXIT_FAILURE, "domain '%s' is not running",
		     options->domain);
	if (!pid)
		errx(EXIT_FAILURE,
		     "cannot find the QEMU of domain '%s'; run this on the domain's own host",
		     options->domain);
	add_string(report, "domain", virDomainGetName(domain));
	virDomainFree(domain);
	return pid;
}

/* pid/PID is what hvpmu top calls a VM that libvirt does not know. */
static pid_t find_vmm_pid(const struct options *options, json_object *report)
{
	guint64 pid;

	if (!g_str_has_prefix(options->domain, "pid/") ||
	    !g_ascii_string_to_unsigned(options->domain + strlen("pid/"), 10, 1,
					G_MAXINT, &pid, nullptr))
		return find_domain_pid(options, report);
	add_string(report, "domain", options->domain);
	return pid;
}

/* Returns a descriptor that is readable once the recording is to stop. */
static int open_signal_fd(void)
{
	sigset_t set;
	int fd;

	/* A limit on the file's size then gives an error, as a full disk does. */
	signal(SIGXFSZ, SIG_IGN);
	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	/* Under nohup it is ignored, but a signal that is blocked arrives even so. */
	if (signal(SIGHUP, SIG_IGN) != SIG_IGN)
		sigaddset(&set, SIGHUP);
	sigprocmask(SIG_BLOCK, &set, nullptr);
	fd = signalfd(-1, &set, SFD_CLOEXEC);
	if (fd < 0)
		err(EXIT_FAILURE, "cannot wait for signals");
	return fd;
}

static void show_progress(const struct hvpmu_profile *profile, double seconds)
{
	struct hvpmu_profile_summary summary;

	if (hvpmu_profile_summarise(profile, &summary))
		return;
	fprintf(stderr,
		"\r%.0f s: %llu samples, %llu full stacks, %llu unknown; Ctrl-C stops\033[K",
		seconds, summary.user_samples + summary.kernel_samples,
		summary.module.stats.count[HVPMU_STAT_FULL],
		summary.unknown_user + summary.unknown_kernel);
}

/* Returns what hvpmu_profile_process() last did. */
static int poll_profile(struct hvpmu_profile *profile, double duration_s,
			int signal_fd)
{
	struct pollfd fds[] = { { signal_fd, POLLIN },
				{ hvpmu_profile_fd(profile), POLLIN } };
	g_autoptr(GTimer) timer = g_timer_new();
	bool on_terminal = isatty(STDERR_FILENO);
	double now = 0, end = duration_s ?: G_MAXDOUBLE, next_progress = 0;
	int result = 1;

	while (result > 0 && !fds[0].revents && now < end) {
		if (on_terminal && now >= next_progress) {
			show_progress(profile, now);
			next_progress = now + PROGRESS_MS / 1e3;
		}
		poll(fds, ARRAY_SIZE(fds),
		     MIN(end - now, PROGRESS_MS / 1e3) * 1e3 + 1);
		result = hvpmu_profile_process(profile);
		now = g_timer_elapsed(timer, nullptr);
	}
	if (on_terminal)
		fputs("\r\033[K", stderr);
	return result;
}

static const char *get_end_reason(int result, u32 end)
{
	if (result < 0)
		return "error";
	if (result > 0)
		return "stopped";
	return end == HVPMU_PROFILE_FORBIDDEN ? "forbidden" : "gone";
}

static int record_profile(struct hvpmu_profile *profile,
			  const struct options *options, int signal_fd,
			  json_object *report)
{
	struct hvpmu_profile_summary summary;
	int result = poll_profile(profile, options->duration_s, signal_fd);

	if (result > 0)
		result = hvpmu_profile_flush(profile) ?: 1;
	if (result < 0)
		warnx("%s", hvpmu_error());
	if (hvpmu_profile_summarise(profile, &summary))
		errx(EXIT_FAILURE, "%s", hvpmu_error());
	add_string(report, "file", options->output_path);
	add_string(report, "end", get_end_reason(result, summary.module.end));
	describe_recording(report, profile, &summary);
	if (hvpmu_profile_close(profile) && result >= 0)
		errx(EXIT_FAILURE, "%s", hvpmu_error());
	return result < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int run_record(const struct options *options, json_object *report)
{
	struct hvpmu_profile_request request = {
		.pid = find_vmm_pid(options, report),
		.frequency = options->frequency,
		.rings = options->branch_plm,
		.sample_rings = options->sample_plm,
	};
	int signal_fd = open_signal_fd(), device = hvpmu_open();
	struct hvpmu_profile *profile;

	if (device < 0 || hvpmu_profile_open(&profile, device, &request,
					     options->output_path))
		errx(EXIT_FAILURE, "%s", hvpmu_error());
	close(device);
	return record_profile(profile, options, signal_fd, report);
}

enum : int {
	KEY_ALL_USER = KEY_FIRST_PRIVATE,
	KEY_ALL_KERNEL,
};

/* -j is the branch filter, as in perf record, so --json has no short form. */
static const struct argp_option option_table[] = {
	{ "output", 'o', "FILE", 0,
	  "the file to write (default: " DEFAULT_OUTPUT ")" },
	{ "freq", 'F', "HZ", 0,
	  "samples per second of a vCPU's run time (default: " G_STRINGIFY(
		  DEFAULT_FREQUENCY) ")" },
	{ "branch-filter", 'j', "FILTER", 0,
	  "the branches to record: any,u for user mode (default), any,k for the kernel, or any for both" },
	{ "all-user", KEY_ALL_USER, nullptr, 0,
	  "take samples only in user mode" },
	{ "all-kernel", KEY_ALL_KERNEL, nullptr, 0,
	  "take samples only in the kernel" },
	{ "json", KEY_LONG_JSON, nullptr, 0, "print the summary as JSON" },
	OPTION_DURATION,
	OPTION_CONNECT,
	{},
};

static u32 parse_filter(struct argp_state *parser, const char *text)
{
	g_auto(GStrv) terms = g_strsplit(text, ",", -1);
	const char *const *set = (const char *const *)terms;
	bool user = g_strv_contains(set, "u"),
	     kernel = g_strv_contains(set, "k");

	if (!g_strv_contains(set, "any") ||
	    g_strv_length(terms) != 1U + user + kernel)
		argp_error(
			parser,
			"-j takes any,u or any,k or any, and not '%s'; for JSON, use --json",
			text);
	if (user == kernel)
		return HVPMU_RINGS;
	return user ? HVPMU_RING_USER : HVPMU_RING_KERNEL;
}

static u32 parse_frequency(struct argp_state *parser, const char *text)
{
	guint64 number = 0;

	if (!g_ascii_string_to_unsigned(text, 10, 1, HVPMU_MAX_FREQUENCY,
					&number, nullptr))
		argp_error(parser,
			   "-F takes a number from 1 to %d, and not '%s'",
			   HVPMU_MAX_FREQUENCY, text);
	return number;
}

/* Without -j, the branches are those of user mode, unless that gets no samples. */
static void resolve_privilege_levels(struct argp_state *parser,
				     struct options *options)
{
	if (options->all_user && options->all_kernel)
		argp_error(parser,
			   "--all-user and --all-kernel exclude each other");
	options->sample_plm = options->all_user	  ? HVPMU_RING_USER :
			      options->all_kernel ? HVPMU_RING_KERNEL :
						    HVPMU_RINGS;
	if (!options->branch_plm)
		options->branch_plm = options->all_kernel ? HVPMU_RING_KERNEL :
							    HVPMU_RING_USER;
	options->branch_plm &= options->sample_plm;
	if (!options->branch_plm)
		argp_error(
			parser,
			"-j %s asks for the branches of a mode that gets no samples with %s",
			options->all_user ? "any,k" : "any,u",
			options->all_user ? "--all-user" : "--all-kernel");
}

/* In perf record, -c is the sample period. No URI is a number. */
static void reject_sample_period(struct argp_state *parser, const char *text)
{
	if (g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT64, nullptr,
				       nullptr))
		argp_error(
			parser,
			"-c takes libvirt's URI, and not a sample period like '%s'; set the frequency with -F HZ",
			text);
}

static error_t parse_option(int key, char *argument, struct argp_state *parser)
{
	struct options *options = parser->input;

	switch (key) {
	case ARGP_KEY_INIT:
		options->output_path = DEFAULT_OUTPUT;
		options->frequency = DEFAULT_FREQUENCY;
		return 0;
	case 'o':
		if (!*argument || !strcmp(argument, "-"))
			argp_error(parser,
				   "-o takes the name of a file, and not '%s'",
				   argument);
		options->output_path = argument;
		return 0;
	case 'F':
		options->frequency = parse_frequency(parser, argument);
		return 0;
	case 'j':
		options->branch_plm = parse_filter(parser, argument);
		return 0;
	case KEY_ALL_USER:
		options->all_user = true;
		return 0;
	case KEY_ALL_KERNEL:
		options->all_kernel = true;
		return 0;
	case 'c':
		reject_sample_period(parser, argument);
		options->uri = argument;
		return 0;
	case ARGP_KEY_END:
		resolve_privilege_levels(parser, options);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

const struct command record_command = {
	.name = "record",
	.summary = "Profile a running guest from the host, into a perf.data",
	.operands = OPERANDS_DOMAIN,
	.option_table = option_table,
	.parse_option = parse_option,
	.run = run_record,
	.print = print_recording,
};
