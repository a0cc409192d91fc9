/* SPDX-License-Identifier: GPL-2.0 */
/* A subcommand, and its parsed command line. */
#ifndef HVPMU_TOOL_COMMAND_H
#define HVPMU_TOOL_COMMAND_H

#include <argp.h>

#include "tools/hvpmu/output/json.h"

constexpr int EXIT_USAGE = 2;

/* A subcommand sees only the options that are in its table. The others are zero. */
struct options {
	const char *uri;
	bool json;

	const char *domain;
	char *const *assignments; /* ATTRIBUTE=VALUE, null-terminated */
	bool all;
	bool live, config, current;

	char *events;
	unsigned int interval_ms;
	double duration_s;
	const char *sort_column;
	bool csv;
	bool timeline;

	const char *output_path;
	unsigned int frequency;
	unsigned int branch_plm, sample_plm; /* masks of privilege levels */
	bool all_user, all_kernel;
};

enum operands : unsigned char {
	OPERANDS_NONE,
	OPERANDS_DOMAIN,
	OPERANDS_OPTIONAL_DOMAIN,
	OPERANDS_DOMAIN_OR_ALL,
	OPERANDS_OPTIONAL_ASSIGNMENTS,
	OPERANDS_ASSIGNMENTS,
};

struct command {
	const char *name;
	const char *summary;
	enum operands operands;
	/* If this is null, the options are --connect and --json. */
	const struct argp_option *option_table;
	/*
	 * Optional. It gets each key first, and returns ARGP_ERR_UNKNOWN for those of the
	 * OPTION_ macros below. The parser's input is the struct options.
	 */
	argp_parser_t parse_option;
	/* Fill @report, and return the exit status. */
	int (*run)(const struct options *options, json_object *report);
	/* Print @report as text. If this is null, run() prints all output itself. */
	void (*print)(json_object *report);
};

/* argp gives no short option to a key that is not a printable character. */
enum option_key : int {
	KEY_LONG_JSON = 256,
	KEY_FIRST_PRIVATE,
};

/* Rows of an option table, for the options that several subcommands have. */
#define OPTION_CONNECT \
	{ "connect", 'c', "URI", 0, "libvirt's URI (default: qemu:///system)" }
#define OPTION_JSON { "json", 'j', nullptr, 0, "print JSON" }
#define OPTION_EVENTS \
	{ "events", 'e', "EVENTS", 0, "host counters, such as cycles,r00c0" }
#define OPTION_INTERVAL \
	{ "interval", 'I', "MS", 0, "the time between reports, 10 or more" }
#define OPTION_DURATION                                  \
	{ "duration", 't', "SECONDS", 0,                 \
	  "stop after this time (default: at Ctrl-C)" }, \
	{                                                \
		"time", 0, nullptr, OPTION_ALIAS         \
	}

extern const struct command doctor_command, selftest_command, enable_command,
	disable_command, set_command, status_command, list_command,
	record_command, top_command, stat_command, trace_command,
	metrics_command, off_command, on_command, divert_command,
	undivert_command;

#endif
