/* SPDX-License-Identifier: GPL-2.0 */
/* The array of checks in the report of hvpmu doctor. */
#ifndef HVPMU_TOOL_CHECKS_H
#define HVPMU_TOOL_CHECKS_H

#include <glib.h>

#include "tools/hvpmu/output/json.h"

/*
 * @result is "ok" or "fail" for a requirement, and otherwise "note" or "warn". @fix may be
 * null.
 */
G_GNUC_PRINTF(5, 6)
void add_check(json_object *checks, const char *name, const char *result,
	       const char *fix, const char *format, ...);
/* Add a check that access(@path, @mode) succeeds. Returns whether it does. */
bool check_file(json_object *checks, const char *name, const char *path,
		int mode, const char *fix);
bool has_failed_check(json_object *checks);
void print_checks(json_object *checks);

#endif
