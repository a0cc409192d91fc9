// SPDX-License-Identifier: GPL-2.0
/* See checks.h. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "tools/hvpmu/doctor/checks.h"
#include "tools/hvpmu/output/escape.h"

void add_check(json_object *checks, const char *name, const char *result,
	       const char *fix, const char *format, ...)
{
	json_object *check = append_object(checks);
	g_autofree char *detail = nullptr;
	va_list arguments;

	va_start(arguments, format);
	detail = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	add_string(check, "name", name);
	add_string(check, "result", result);
	add_string(check, "detail", detail);
	add_string(check, "fix", fix);
}

bool check_file(json_object *checks, const char *name, const char *path,
		int mode, const char *fix)
{
	bool is_ok = !access(path, mode);

	if (is_ok)
		add_check(checks, name, "ok", nullptr, "%s", path);
	else
		add_check(checks, name, "fail", fix, "%s: %s", path,
			  g_strerror(errno));
	return is_ok;
}

bool has_failed_check(json_object *checks)
{
	json_object *check;

	for_each_item(check, checks)
		if (!strcmp(get_string(check, "result"), "fail"))
			return true;
	return false;
}

void print_checks(json_object *checks)
{
	json_object *check;

	for_each_item(check, checks) {
		printf("%-5s %-14s", get_string(check, "result"),
		       get_string(check, "name"));
		print_escaped(get_string(check, "detail"));
		putchar('\n');
		if (get_string(check, "fix"))
			printf("%20sfix: %s\n", "", get_string(check, "fix"));
	}
}
