// SPDX-License-Identifier: GPL-2.0
/* Parse QEMU's command line, by the syntax of its QemuOpts and of -cpu. */
#include <glib.h>

#include "vmm/config/qemu-options.h"

/* Options whose value may begin with a dash, and must not be parsed as an option. */
static const char *const text_options[] = {
	"append", "bios", "D",	    "dtb",     "initrd",    "kernel",
	"L",	  "name", "loadvm", "pidfile", "loadstate", nullptr,
};

/* -loadstate is Proxmox's. */
static const char *const load_options[] = { "incoming", "loadvm", "loadstate",
					    nullptr };

/* Consume a value up to a single comma. ",," is an escaped comma. */
static char *consume_value(const char **text)
{
	GString *value = g_string_new(nullptr);
	const char *c = *text;

	for (; *c && (*c != ',' || *++c == ','); c++)
		g_string_append_c(value, *c);
	*text = c;
	return g_string_free(value, false);
}

/*
 * The last value of @key in the list "KEY=VALUE,...", or nullptr; free it with g_free().
 * A first element without a key belongs to @implied_key, if that is not nullptr. Any
 * other such element is a key with the value "on".
 */
static char *get_last_value(const char *list, const char *key,
			    const char *implied_key)
{
	char *last_value = nullptr;

	for (; *list; implied_key = nullptr) {
		size_t length = strcspn(list, "=,");
		bool has_key = list[length] == '=' || !implied_key;
		g_autofree char *name = has_key ? g_strndup(list, length) :
						  g_strdup(implied_key);
		bool is_boolean = has_key && list[length] != '=';
		g_autofree char *value = nullptr;

		if (has_key)
			list += length + !!list[length];
		value = is_boolean ? g_strdup("on") : consume_value(&list);
		if (!strcmp(name, key)) {
			g_free(last_value);
			last_value = g_steal_pointer(&value);
		}
	}
	return last_value;
}

/* QEMU merges all -name options. */
static void parse_name(const char *list, struct qemu_options *options)
{
	char *name = get_last_value(list, "guest", "guest");

	if (name) {
		g_free(options->name);
		options->name = name;
	}
}

/* Proxmox gives the UUID only here. */
static void parse_smbios(const char *list, struct qemu_options *options)
{
	g_autofree char *uuid = get_last_value(list, "uuid", nullptr);

	if (uuid)
		options->has_uuid = !uuid_parse(uuid, options->uuid);
}

static enum qemu_pmu parse_pmu_value(const char *value)
{
	static const char *const true_values[] = { "on", "yes", "true", "y",
						   nullptr };

	return g_strv_contains(true_values, value) ? QEMU_PMU_ON : QEMU_PMU_OFF;
}

/* DRIVER.PROPERTY=VALUE, or driver=DRIVER,property=PROPERTY,value=VALUE. */
static void parse_global(const char *text, struct qemu_options *options)
{
	const char *short_form = strstr(text, "-cpu.pmu=");
	g_autofree char *property = get_last_value(text, "property", nullptr);
	g_autofree char *value = get_last_value(text, "value", nullptr);

	if (short_form)
		options->pmu = parse_pmu_value(strchr(short_form, '=') + 1);
	else if (value && !g_strcmp0(property, "pmu"))
		options->pmu = parse_pmu_value(value);
}

/* The properties of -cpu override -global, and +pmu and -pmu override the others. */
static void parse_cpu(const char *text, struct qemu_options *options)
{
	g_auto(GStrv) properties = g_strsplit(text, ",", 0);
	const char *const *property = (const char *const *)properties;

	if (!*property)
		return;
	if (options->pmu == QEMU_PMU_DEFAULT_OFF &&
	    (!strcmp(*property, "host") || !strcmp(*property, "max")))
		options->pmu = QEMU_PMU_ON;
	for (; *property; property++)
		if (!strcmp(*property, "pmu"))
			options->pmu = QEMU_PMU_ON;
		else if (g_str_has_prefix(*property, "pmu="))
			options->pmu =
				parse_pmu_value(*property + strlen("pmu="));
	if (g_strv_contains((const char *const *)properties, "+pmu"))
		options->pmu = QEMU_PMU_ON;
	if (g_strv_contains((const char *const *)properties, "-pmu"))
		options->pmu = QEMU_PMU_OFF;
}

static void parse_option(const char *name, char **value,
			 struct qemu_options *options)
{
	if (!strcmp(name, "name"))
		parse_name(*value, options);
	else if (!strcmp(name, "uuid"))
		options->has_uuid = !uuid_parse(*value, options->uuid);
	else if (!strcmp(name, "smbios"))
		parse_smbios(*value, options);
	else if (!strcmp(name, "global"))
		parse_global(*value, options);
	else if (!strcmp(name, "cpu"))
		options->cpu_argument = value;
	else if (g_strv_contains(load_options, name))
		options->is_incoming = true;
}

void qemu_options_parse(char **argv, struct qemu_options *options)
{
	*options = (struct qemu_options){ .pmu = QEMU_PMU_DEFAULT_OFF };
	for (argv++; argv[0] && argv[1]; argv++) {
		const char *name = *argv;

		if (*name++ != '-')
			continue;
		name += *name == '-';
		parse_option(name, argv + 1, options);
		if (g_strv_contains(text_options, name))
			argv++;
	}
	if (options->cpu_argument)
		parse_cpu(*options->cpu_argument, options);
}
