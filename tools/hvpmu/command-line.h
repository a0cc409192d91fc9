/* SPDX-License-Identifier: GPL-2.0 */
/* Parse hvpmu's command line. */
#ifndef HVPMU_TOOL_COMMAND_LINE_H
#define HVPMU_TOOL_COMMAND_LINE_H

#include "tools/hvpmu/command.h"

/*
 * Fill @options, and return the subcommand. This permutes @argv. It exits after --help,
 * --version or a usage error.
 */
[[nodiscard]] const struct command *parse_command_line(int argc, char **argv,
						       struct options *options);

#endif
