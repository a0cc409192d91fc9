// SPDX-License-Identifier: GPL-2.0
/* Parsing hvpmu's command line, with each subcommand's real option table. */
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/lib/suite.h"
#include "tools/hvpmu/command-line.c"

static struct options parsed_options;
/* @parsed_options points into this. */
static char **arguments;

static const struct command *parse_line(const char *line)
{
	g_autofree char *full_line = g_strconcat("hvpmu ", line, nullptr);
	int count;

	g_clear_pointer(&parsed_options.events, g_free);
	g_clear_pointer(&arguments, g_strfreev);
	ck_assert(g_shell_parse_argv(full_line, &count, &arguments, nullptr));
	return parse_command_line(count, arguments, &parsed_options);
}

/* Parse @line in a child that must exit with @expected_status. Returns what it wrote to @fd. */
static char *capture_output(const char *line, int fd, int expected_status)
{
	int status, file = memfd_create("output", 0);
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file);
	pid_t child = fork();
	char *output;

	if (!child) {
		dup2(file, fd);
		parse_line(line);
		_exit(EXIT_FAILURE);
	}
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert(g_file_get_contents(path, &output, nullptr, nullptr));
	ck_assert_msg(WIFEXITED(status) &&
			      WEXITSTATUS(status) == expected_status,
		      "hvpmu %s: wait status %#x: %s", line, status, output);
	close(file);
	return output;
}

static const char *const global_option_lines[] = {
	"-j -c test:///default status web",
	"--json --connect test:///default status web",
	"status web -j --connect=test:///default",
	"-ctest:///default status --json web",
	"-j -c test:///default record web",
	"record web --json -c test:///default",
};

START_TEST(global_options_work_before_and_after_the_command)
{
	parse_line(global_option_lines[_i]);
	ck_assert(parsed_options.json);
	ck_assert_str_eq(parsed_options.uri, "test:///default");
	ck_assert_str_eq(parsed_options.domain, "web");
}

START_TEST(default_uri_comes_from_the_environment)
{
	unsetenv("LIBVIRT_DEFAULT_URI");
	parse_line("list");
	ck_assert_str_eq(parsed_options.uri, "qemu:///system");
	setenv("LIBVIRT_DEFAULT_URI", "test:///default", true);
	parse_line("list");
	ck_assert_str_eq(parsed_options.uri, "test:///default");
}

static const char *const timed_commands[] = { "record", "top", "stat",
					      "trace" };

START_TEST(each_duration_syntax_is_parsed)
{
	static const char *const duration_options[] = { "-t 1.5", "-t1.5",
							"--time 1.5",
							"--duration=1.5" };

	for (size_t i = 0; i < ARRAY_SIZE(duration_options); i++) {
		g_autofree char *line = g_strdup_printf(
			"%s web %s", timed_commands[_i], duration_options[i]);

		ck_assert_str_eq(parse_line(line)->name, timed_commands[_i]);
		ck_assert_double_eq(parsed_options.duration_s, 1.5);
	}
}

START_TEST(accounting_options_are_stored)
{
	parse_line("top -e cycles -I500 --events r00c0,rc2 -s drops");
	ck_assert_str_eq(parsed_options.events, "cycles,r00c0,rc2");
	ck_assert_uint_eq(parsed_options.interval_ms, 500);
	ck_assert_str_eq(parsed_options.sort_column, "drops");
	ck_assert_ptr_null(parsed_options.domain);
	parse_line("stat -x");
	ck_assert(parsed_options.csv && !parsed_options.json &&
		  !parsed_options.duration_s);
	parse_line("trace -T");
	ck_assert(parsed_options.timeline);
}

START_TEST(operands_and_options_can_interleave)
{
	ck_assert_ptr_eq(parse_line(
				 "set --live web budget=5 --config paused=no"),
			 &set_command);
	ck_assert(parsed_options.live && parsed_options.config);
	ck_assert_str_eq(parsed_options.domain, "web");
	ck_assert(g_strv_equal((const char *const *)parsed_options.assignments,
			       (const char *[]){ "budget=5", "paused=no",
						 nullptr }));
	parse_line("enable web");
	ck_assert_ptr_null(parsed_options.assignments[0]);
	parse_line("disable --all");
	ck_assert(parsed_options.all && !parsed_options.domain);
	parse_line("status -- -j");
	ck_assert_str_eq(parsed_options.domain, "-j");
	ck_assert_ptr_eq(parse_line("-c list status record"), &status_command);
	ck_assert_str_eq(parsed_options.domain, "record");
}

START_TEST(record_has_defaults)
{
	parse_line("record web");
	ck_assert_str_eq(parsed_options.output_path, "perf.data");
	ck_assert_uint_eq(parsed_options.frequency, 499);
	parse_line("record -o other.data -F10000 web");
	ck_assert_str_eq(parsed_options.output_path, "other.data");
	ck_assert_uint_eq(parsed_options.frequency, 10000);
}

static const struct {
	const char *line;
	unsigned int branch_plm, sample_plm;
} privilege_cases[] = {
	{ "record web", HVPMU_RING_USER, HVPMU_RINGS },
	{ "record web -j any", HVPMU_RINGS, HVPMU_RINGS },
	{ "record web -j k,any", HVPMU_RING_KERNEL, HVPMU_RINGS },
	{ "record web -j any,u,k", HVPMU_RINGS, HVPMU_RINGS },
	{ "record web --all-kernel", HVPMU_RING_KERNEL, HVPMU_RING_KERNEL },
	{ "record web --all-user -j any", HVPMU_RING_USER, HVPMU_RING_USER },
};

START_TEST(record_resolves_privilege_levels)
{
	parse_line(privilege_cases[_i].line);
	ck_assert_uint_eq(parsed_options.branch_plm,
			  privilege_cases[_i].branch_plm);
	ck_assert_uint_eq(parsed_options.sample_plm,
			  privilege_cases[_i].sample_plm);
	ck_assert(!parsed_options.json);
}

static const char *const usage_errors[][2] = {
	{ "enabel web", "unknown command 'enabel'; accepted: doctor," },
	{ "help enabel", "unknown command 'enabel'" },
	{ "status", "hvpmu status: needs a domain" },
	{ "status a b", "also got 'b'" },
	{ "list web", "takes no domain, but got 'web'" },
	{ "disable", "needs a domain" },
	{ "disable --all web", "--all takes no domain, but got 'web'" },
	{ "set web", "needs an ATTRIBUTE=VALUE" },
	{ "set web budget=5 --current --live", "--current excludes" },
	{ "status web --live", "--live" },
	{ "trace --interval 100", "--interval" },
	{ "top -I 9", "from 10 to 2147483647, and not '9'" },
	{ "top -t 0", "seconds, and not '0'" },
	{ "stat -t nan", "seconds, and not 'nan'" },
	{ "stat -t 1s", "seconds, and not '1s'" },
	{ "-j stat --csv", "--csv and --json exclude each other" },
	{ "-j metrics", "has no --json" },
	{ "record -j web", "not 'web'; for JSON, use --json" },
	{ "record web -c 100003", "not a sample period like '100003'" },
	{ "record web -F 10001", "from 1 to 10000, and not '10001'" },
	{ "record web -o -", "a file, and not '-'" },
	{ "record web -j any,k --all-user", "-j any,k asks for" },
	{ "record web --all-user --all-kernel", "exclude each other" },
};

START_TEST(usage_errors_report_their_cause)
{
	g_autofree char *output =
		capture_output(usage_errors[_i][0], STDERR_FILENO, EXIT_USAGE);

	ck_assert_msg(strstr(output, usage_errors[_i][1]), "%s", output);
}

START_TEST(no_command_lists_the_commands)
{
	g_autofree char *output = capture_output("", STDOUT_FILENO, EXIT_USAGE);
	g_autofree char *help = capture_output("help", STDOUT_FILENO, 0);

	ck_assert_str_eq(output, help);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		ck_assert(strstr(output, commands[i]->summary));
}

START_TEST(help_and_man_page_list_each_option)
{
	const struct command *tested_command = commands[_i];
	g_autofree char *line =
		g_strconcat(tested_command->name, " --help", nullptr);
	g_autofree char *help_line =
		g_strconcat("help ", tested_command->name, nullptr);
	g_autofree char *output = capture_output(line, STDOUT_FILENO, 0);
	g_autofree char *help_output =
		capture_output(help_line, STDOUT_FILENO, 0);
	g_autofree char *source = nullptr;
	g_autoptr(GString) man_page = nullptr;

	ck_assert_str_eq(output, help_output);
	ck_assert(g_file_get_contents(tested_command == &record_command ?
					      "dist/man/hvpmu-record.1" :
					      "dist/man/hvpmu.1",
				      &source, nullptr, nullptr));
	man_page = g_string_new(source);
	g_string_replace(man_page, "\\-", "-", 0);
	for (const struct argp_option *option = tested_command->option_table ?:
							global_option_table;
	     option->name; option++) {
		g_autofree char *name =
			g_strconcat("--", option->name, nullptr);

		ck_assert_msg(strstr(output, name), "the help lacks %s", name);
		ck_assert_msg(strstr(man_page->str, name),
			      "the man page lacks %s", name);
	}
}

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests,
			    global_options_work_before_and_after_the_command, 0,
			    ARRAY_SIZE(global_option_lines));
	tcase_add_test(tests, default_uri_comes_from_the_environment);
	tcase_add_loop_test(tests, each_duration_syntax_is_parsed, 0,
			    ARRAY_SIZE(timed_commands));
	tcase_add_test(tests, accounting_options_are_stored);
	tcase_add_test(tests, operands_and_options_can_interleave);
	tcase_add_test(tests, record_has_defaults);
	tcase_add_loop_test(tests, record_resolves_privilege_levels, 0,
			    ARRAY_SIZE(privilege_cases));
	tcase_add_loop_test(tests, usage_errors_report_their_cause, 0,
			    ARRAY_SIZE(usage_errors));
	tcase_add_test(tests, no_command_lists_the_commands);
	tcase_add_loop_test(tests, help_and_man_page_list_each_option, 0,
			    ARRAY_SIZE(commands));
}
