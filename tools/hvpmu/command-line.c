// SPDX-License-Identifier: GPL-2.0
/*
 * The command line is parsed in two steps: the global options, up to the subcommand's name,
 * and then the rest by the subcommand's own table.
 *
 * argp is glibc's front end to getopt_long() that also formats --help. GOption is not used
 * because it rejects a value that is attached to its option, as in -F499.
 */
#include <glib.h>
#include <stdlib.h>

#include "paths.h"
#include "tools/hvpmu/command-line.h"
#include "tools/hvpmu/domain/domain.h"
#include "vmm/config/attributes.h"

static constexpr unsigned int MIN_INTERVAL_MS = 10;

[[gnu::visibility("default")]] const char *argp_program_version =
	"hvpmu " HVPMU_VERSION;

/* In the order of the help text. */
static const struct command *const commands[] = {
	&doctor_command, &selftest_command, &enable_command, &disable_command,
	&set_command,	 &status_command,   &list_command,   &record_command,
	&top_command,	 &stat_command,	    &trace_command,  &metrics_command,
	&off_command,	 &on_command,	    &divert_command, &undivert_command,
};

static const struct argp_option global_option_table[] = {
	OPTION_CONNECT,
	OPTION_JSON,
	{},
};

static const char *const operand_synopses[] = {
	[OPERANDS_NONE] = nullptr,
	[OPERANDS_DOMAIN] = "DOMAIN",
	[OPERANDS_OPTIONAL_DOMAIN] = "[DOMAIN]",
	[OPERANDS_DOMAIN_OR_ALL] = "DOMAIN|--all",
	[OPERANDS_OPTIONAL_ASSIGNMENTS] = "DOMAIN [ATTRIBUTE=VALUE]...",
	[OPERANDS_ASSIGNMENTS] = "DOMAIN ATTRIBUTE=VALUE...",
};

/* The subcommand that is being parsed. */
static const struct command *command;

static bool takes_assignments(void)
{
	return command->operands == OPERANDS_OPTIONAL_ASSIGNMENTS ||
	       command->operands == OPERANDS_ASSIGNMENTS;
}

static unsigned int parse_interval(struct argp_state *parser, const char *text)
{
	guint64 interval_ms = 0;

	if (!g_ascii_string_to_unsigned(text, 10, MIN_INTERVAL_MS, G_MAXINT,
					&interval_ms, nullptr))
		argp_error(
			parser,
			"--interval takes a number of milliseconds from %u to %d, and not '%s'",
			MIN_INTERVAL_MS, G_MAXINT, text);
	return interval_ms;
}

static double parse_duration(struct argp_state *parser, const char *text)
{
	char *end;
	double seconds = g_ascii_strtod(text, &end);

	if (*end || !(seconds > 0 && seconds <= G_MAXINT))
		argp_error(
			parser,
			"--duration takes a positive number of seconds, and not '%s'",
			text);
	return seconds;
}

static void append_events(struct options *options, const char *events)
{
	g_autofree char *previous_events = options->events;

	options->events = previous_events ? g_strjoin(",", previous_events,
						      events, nullptr) :
					    g_strdup(events);
}

/* The keys of command.h's OPTION_ macros. */
static error_t parse_shared_option(int key, char *argument,
				   struct argp_state *parser)
{
	struct options *options = parser->input;

	switch (key) {
	case 'c':
		options->uri = argument;
		return 0;
	case 'j':
	case KEY_LONG_JSON:
		options->json = true;
		return 0;
	case 'e':
		append_events(options, argument);
		return 0;
	case 'I':
		options->interval_ms = parse_interval(parser, argument);
		return 0;
	case 't':
		options->duration_s = parse_duration(parser, argument);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static void parse_operands(struct argp_state *parser)
{
	struct options *options = parser->input;
	char **operands = parser->argv + parser->next;
	int count = parser->argc - parser->next;

	if (options->all || command->operands == OPERANDS_NONE) {
		if (count)
			argp_error(parser, "%stakes no domain, but got '%s'",
				   options->all ? "--all " : "", operands[0]);
		return;
	}
	if (!count && command->operands != OPERANDS_OPTIONAL_DOMAIN)
		argp_error(parser, "needs a domain");
	if (count > 1 && !takes_assignments())
		argp_error(parser, "takes one domain, but also got '%s'",
			   operands[1]);
	if (count == 1 && command->operands == OPERANDS_ASSIGNMENTS)
		argp_error(parser, "needs an ATTRIBUTE=VALUE");
	options->domain = operands[0];
	options->assignments = count ? operands + 1 : operands;
}

static error_t parse_command_option(int key, char *argument,
				    struct argp_state *parser)
{
	if (key == ARGP_KEY_ARGS || key == ARGP_KEY_NO_ARGS) {
		parse_operands(parser);
		return 0;
	}
	if (command->parse_option &&
	    !command->parse_option(key, argument, parser))
		return 0;
	return parse_shared_option(key, argument, parser);
}

static char *format_command_help(void)
{
	g_autofree char *attributes = config_format_help();

	if (!takes_assignments())
		return g_strconcat(command->summary, ".", nullptr);
	return g_strdup_printf(
		"%s.\vAttributes, default first; those marked * can change live:\n%s",
		command->summary, g_strchomp(attributes));
}

/* @argv starts at the subcommand's name. */
static void parse_command(int argc, char **argv, struct options *options)
{
	g_autofree char *program =
		g_strconcat("hvpmu ", command->name, nullptr);
	g_autofree char *help = format_command_help();
	const struct argp argp = {
		.options = command->option_table ?: global_option_table,
		.parser = parse_command_option,
		.args_doc = operand_synopses[command->operands],
		.doc = help,
	};
	char *name = argv[0];

	/* argp starts its usage line and its errors with this. */
	argv[0] = program;
	argp_parse(&argp, argc, argv, 0, nullptr, options);
	argv[0] = name;
}

static const struct command *find_command(struct argp_state *parser,
					  const char *name)
{
	g_autoptr(GString) names = g_string_new(nullptr);

	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
		if (!strcmp(commands[i]->name, name))
			return commands[i];
		g_string_append_printf(names, "%s, ", commands[i]->name);
	}
	argp_error(parser, "unknown command '%s'; accepted: %shelp", name,
		   names->str);
	abort();
}

/* @topic may be null. Both branches exit. */
static void print_help(struct argp_state *parser, char *topic)
{
	char help_option[] = "--help";

	if (!topic || !strcmp(topic, "help")) {
		argp_state_help(parser, stdout, ARGP_HELP_STD_HELP);
	} else {
		command = find_command(parser, topic);
		parse_command(2, (char *[]){ topic, help_option, nullptr },
			      parser->input);
	}
}

static error_t parse_global_option(int key, char *argument,
				   struct argp_state *parser)
{
	char **remaining_args = parser->argv + parser->next;

	switch (key) {
	case ARGP_KEY_NO_ARGS:
		argp_state_help(parser, stdout,
				(ARGP_HELP_STD_HELP & ~ARGP_HELP_EXIT_OK) |
					ARGP_HELP_EXIT_ERR);
		return 0;
	case ARGP_KEY_ARGS:
		if (!strcmp(remaining_args[0], "help"))
			print_help(parser, remaining_args[1]);
		command = find_command(parser, remaining_args[0]);
		parse_command(parser->argc - parser->next, remaining_args,
			      parser->input);
		return 0;
	default:
		return parse_shared_option(key, argument, parser);
	}
}

static char *format_global_help(void)
{
	GString *help = g_string_new(
		"Give KVM guests branch records, for perf record -b.\vCommands:\n");

	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
		g_string_append_printf(help, "  %-10s%s\n", commands[i]->name,
				       commands[i]->summary);
	g_string_append(
		help,
		"  help      Print this text, or the arguments and options of a COMMAND\n"
		"\n"
		"A command's own options follow its name.\n"
		"A DOMAIN is a name, a UUID or an id, as virsh list shows them.\n"
		"The exit status is 0, 1 after an error or a failed check, or 2 after a usage error.");
	return g_string_free(help, false);
}

const struct command *parse_command_line(int argc, char **argv,
					 struct options *options)
{
	g_autofree char *help = format_global_help();
	const struct argp argp = {
		.options = global_option_table,
		.parser = parse_global_option,
		.args_doc = "COMMAND [ARGUMENT]...",
		.doc = help,
	};

	*options = (struct options){ .uri = get_default_uri() };
	argp_err_exit_status = EXIT_USAGE;
	argp_parse(&argp, argc, argv, ARGP_IN_ORDER, nullptr, options);
	return command;
}
