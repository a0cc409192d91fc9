// SPDX-License-Identifier: GPL-2.0
/* The hvpmu command: run a subcommand, and print its report. */
#include <err.h>
#include <errno.h>
#include <locale.h>
#include <stdlib.h>

#include "tools/hvpmu/command-line.h"

int main(int argc, char **argv)
{
	json_object *report = json_object_new_object();
	const struct command *command;
	struct options options;
	int status;

	setlocale(LC_CTYPE, "");
	command = parse_command_line(argc, argv, &options);
	status = command->run(&options, report);
	if (command->print && options.json)
		print_json_pretty(report);
	else if (command->print)
		command->print(report);
	json_object_put(report);
	if ((fflush(stdout) || ferror(stdout)) && errno != EPIPE)
		errx(EXIT_FAILURE, "cannot write all of the output");
	return status;
}
