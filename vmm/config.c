// SPDX-License-Identifier: GPL-2.0
/* Parse and format the attributes of a domain configuration. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "vmm/config/attribute-table.h"
#include "vmm/error.h"

/* An error message quotes at most this many bytes of the input. */
static constexpr int MAX_QUOTED_BYTES = 40;
static constexpr size_t MAX_NUMBER_DIGITS = 2;

void hvpmu_config_init(struct hvpmu_config *config)
{
	*config = (struct hvpmu_config){};
	for_each_config_attribute(attribute)
		config_set_field(config, attribute, attribute->default_value);
}

/* Append an item to @list, after @separator unless it is the first. */
[[gnu::format(printf, 3, 4)]]
static void append_item(char list[HVPMU_CONFIG_TEXT], const char *separator,
			const char *format, ...)
{
	size_t length = strlen(list);
	va_list arguments;

	if (length)
		length += snprintf(list + length, HVPMU_CONFIG_TEXT - length,
				   "%s", separator);
	if (length >= HVPMU_CONFIG_TEXT)
		return;
	va_start(arguments, format);
	vsnprintf(list + length, HVPMU_CONFIG_TEXT - length, format, arguments);
	va_end(arguments);
}

static int set_unknown_name_error(const char *name)
{
	char accepted_values[HVPMU_CONFIG_TEXT] = "";

	for_each_config_attribute(attribute)
		append_item(accepted_values, ", ", "%s", attribute->name);
	return hvpmu_set_error(EINVAL, "unknown attribute '%.*s'; accepted: %s",
			       MAX_QUOTED_BYTES, name, accepted_values);
}

static int set_unknown_value_error(const struct config_attribute *attribute,
				   const char *text)
{
	char accepted_values[HVPMU_CONFIG_TEXT] = "";

	if (attribute->max_number)
		append_item(accepted_values, ", ", "1 to %u",
			    attribute->max_number);
	for_each_config_keyword(keyword, attribute)
		append_item(accepted_values, ", ", "%s", keyword->text);
	return hvpmu_set_error(EINVAL,
			       "unknown value '%.*s' for %s; accepted: %s",
			       MAX_QUOTED_BYTES, text, attribute->name,
			       accepted_values);
}

/* Returns the value of the attribute's field, or a negative errno. */
static int parse_value(const struct config_attribute *attribute,
		       const char *text)
{
	size_t digit_count = strspn(text, "0123456789");
	bool is_number = digit_count <= MAX_NUMBER_DIGITS && !text[digit_count];
	long number = is_number ? strtol(text, nullptr, 10) : 0;

	for_each_config_keyword(keyword, attribute)
		if (!strcmp(keyword->text, text))
			return keyword->value;
	if (number >= 1 && number <= attribute->max_number)
		return number;
	return set_unknown_value_error(attribute, text);
}

int hvpmu_config_set(struct hvpmu_config *config, const char *name,
		     const char *text)
{
	const struct config_attribute *attribute = config_find_attribute(name);
	int value;

	if (!attribute)
		return set_unknown_name_error(name);
	value = parse_value(attribute, text);
	if (value < 0)
		return value;
	config_set_field(config, attribute, value);
	return 0;
}

int hvpmu_config_parse(struct hvpmu_config *config, const char *text)
{
	struct hvpmu_config updated_config = *config;
	char copy[HVPMU_CONFIG_TEXT], *cursor = copy, *token;
	size_t length = strlen(text);

	if (length >= sizeof(copy))
		return hvpmu_set_error(
			E2BIG,
			"the attribute text has %zu bytes; the maximum is %zu",
			length, sizeof(copy) - 1);
	memcpy(copy, text, length + 1);
	while ((token = strtok_r(cursor, " \t\r\n", &cursor))) {
		const char *name = strsep(&token, "=");
		int err = hvpmu_config_set(&updated_config, name, token ?: "");

		if (err)
			return err;
	}
	*config = updated_config;
	return 0;
}

void hvpmu_config_format(const struct hvpmu_config *config,
			 char text[HVPMU_CONFIG_TEXT])
{
	*text = '\0';
	for_each_config_attribute(attribute) {
		u8 value = config_get_field(config, attribute);
		const char *keyword = config_find_keyword(attribute, value);

		if (!value && attribute->omit_if_zero)
			continue;
		if (keyword)
			append_item(text, " ", "%s=%s", attribute->name,
				    keyword);
		else
			append_item(text, " ", "%s=%u", attribute->name, value);
	}
}
