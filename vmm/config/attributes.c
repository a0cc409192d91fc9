// SPDX-License-Identifier: GPL-2.0
/* Compare, change and describe domain configurations, by the table of attributes. */
#include "vmm/config/attributes.h"

static constexpr int HELP_SYNTAX_WIDTH = 33;

static void append_value(GString *text,
			 const struct config_attribute *attribute, u8 value)
{
	const char *keyword = config_find_keyword(attribute, value);

	if (keyword)
		g_string_append(text, keyword);
	else
		g_string_append_printf(text, "%u", value);
}

char *config_format_difference(const struct hvpmu_config *config,
			       const struct hvpmu_config *base)
{
	GString *text = g_string_new(nullptr);

	for_each_config_attribute(attribute) {
		u8 value = config_get_field(config, attribute);

		if (value == config_get_field(base, attribute) ||
		    (!value && attribute->omit_if_zero))
			continue;
		g_string_append_printf(text, "%s%s=", text->len ? " " : "",
				       attribute->name);
		append_value(text, attribute, value);
	}
	return g_string_free(text, false);
}

bool config_needs_restart(const struct hvpmu_config *from,
			  const struct hvpmu_config *to)
{
	for_each_config_attribute(attribute)
		if (attribute->live_mode != CONFIG_LIVE &&
		    config_get_field(from, attribute) !=
			    config_get_field(to, attribute))
			return true;
	return false;
}

/* Returns the attribute that @assignment has set, or nullptr after an error. */
static const struct config_attribute *assign_attribute(
	struct hvpmu_config *config, const char *assignment, GError **error)
{
	g_autofree char *name = g_strdup(assignment);
	char *value = name;

	strsep(&value, "=");
	if (!hvpmu_config_set(config, name, value ?: ""))
		return config_find_attribute(name);
	g_set_error_literal(error, CONFIG_ERROR, CONFIG_ERROR_INVALID,
			    hvpmu_error());
	return nullptr;
}

bool config_assign(struct hvpmu_config *config, const char *assignment,
		   GError **error)
{
	return assign_attribute(config, assignment, error);
}

bool config_assign_live(struct hvpmu_config *config, const char *assignment,
			GError **error)
{
	struct hvpmu_config updated_config = *config;
	const struct config_attribute *attribute =
		assign_attribute(&updated_config, assignment, error);

	if (!attribute)
		return false;
	/* With state=off, a migration would restore the vPMU with recording enabled. */
	if (attribute->live_mode == CONFIG_LIVE_AS_PAUSED) {
		updated_config.paused = !updated_config.on;
		updated_config.on = true;
	}
	if (config_needs_restart(config, &updated_config))
		return config_set_error(
			error, CONFIG_ERROR_NOT_LIVE,
			"%s cannot change live, since %s", assignment,
			attribute->live_mode == CONFIG_START_ONLY ?
				"it is read only when the domain starts" :
				"the guest probed its vPMU at boot");
	*config = updated_config;
	return true;
}

static void append_help(GString *text, const struct config_attribute *attribute)
{
	g_autoptr(GString) syntax = g_string_new(attribute->name);
	bool is_live = attribute->live_mode == CONFIG_LIVE ||
		       attribute->live_mode == CONFIG_LIVE_AS_PAUSED;

	g_string_append_c(syntax, '=');
	if (attribute->max_number)
		g_string_append_printf(syntax, "%u|1..%u|",
				       attribute->default_value,
				       attribute->max_number);
	for_each_config_keyword(keyword, attribute)
		g_string_append_printf(syntax, "%s%s", keyword->text,
				       keyword[1].text ? "|" : "");
	g_string_append_printf(text, "%c %-*s %s\n", is_live ? '*' : ' ',
			       HELP_SYNTAX_WIDTH, syntax->str, attribute->help);
}

char *config_format_help(void)
{
	GString *text = g_string_new(nullptr);

	for_each_config_attribute(attribute)
		append_help(text, attribute);
	return g_string_free(text, false);
}
