// SPDX-License-Identifier: GPL-2.0
/* See host.h. */
#include <glib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "paths.h"
#include "tools/hvpmu/host/host.h"
#include "tools/hvpmu/output/names.h"

const char *query_module(struct hvpmu_info *info)
{
	int err, device = hvpmu_open();

	*info = (struct hvpmu_info){};
	if (device < 0)
		return hvpmu_error();
	err = hvpmu_get_info(device, info);
	close(device);
	return err ? hvpmu_error() : nullptr;
}

/* Add the first capture group of @pattern in the file @path, or JSON null. */
static void add_match(json_object *object, const char *key, const char *path,
		      const char *pattern)
{
	g_autoptr(GRegex)
		regex = g_regex_new(pattern, G_REGEX_MULTILINE, 0, nullptr);
	g_autoptr(GMatchInfo) match = nullptr;
	g_autofree char *text = nullptr;
	g_autofree char *matched_text = nullptr;

	if (g_file_get_contents(path, &text, nullptr, nullptr) &&
	    g_regex_match(regex, text, 0, &match))
		matched_text = g_match_info_fetch(match, 1);
	add_string(object, key, matched_text);
}

void describe_host(json_object *report)
{
	json_object *host = json_object_new_object();
	struct hvpmu_info info;
	struct utsname system;

	uname(&system);
	query_module(&info);
	json_object_object_add(report, "host", host);
	add_string(host, "version", HVPMU_VERSION);
	add_match(host, "module", "/sys/module/hvpmu/version", "(.+)");
	add_string(host, "kernel", system.release);
	add_match(host, "cpu", "/proc/cpuinfo",
		  "^(?:model name|CPU implementer)\\s*: (.*)");
	add_match(host, "family", "/proc/cpuinfo", "^cpu family\\s*: (.*)");
	add_match(host, "model", "/proc/cpuinfo",
		  "^(?:model|CPU part)\\s*: (.*)");
	add_match(host, "stepping", "/proc/cpuinfo",
		  "^(?:stepping|CPU revision)\\s*: (.*)");
	add_match(host, "microcode", "/proc/cpuinfo", "^microcode\\s*: (.*)");
	add_match(host, "virtualization", "/proc/cpuinfo",
		  "^flags.* (svm|vmx) ");
	add_string(host, "unit", get_branch_hw_name(info.unit));
	add_uint(host, "unit_depth", info.unit_depth);
	add_bool(host, "xsaves", info.unit_saves);
}

void print_host(json_object *report)
{
	print_members("host:", json_object_object_get(report, "host"));
}
