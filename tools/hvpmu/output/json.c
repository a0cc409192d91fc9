// SPDX-License-Identifier: GPL-2.0
/* See json.h. */
#include <glib.h>
#include <stdio.h>

#include "shared/base.h"
#include "tools/hvpmu/output/json.h"

void add_string(json_object *object, const char *key, const char *text)
{
	g_autofree char *valid_utf8 = text ? g_utf8_make_valid(text, -1) :
					     nullptr;

	json_object_object_add(object, key,
			       valid_utf8 ? json_object_new_string(valid_utf8) :
					    nullptr);
}

void add_uint(json_object *object, const char *key, u64 number)
{
	json_object_object_add(object, key, json_object_new_uint64(number));
}

void add_bool(json_object *object, const char *key, bool value)
{
	json_object_object_add(object, key, json_object_new_boolean(value));
}

json_object *add_array(json_object *object, const char *key)
{
	json_object *array = json_object_new_array();

	json_object_object_add(object, key, array);
	return array;
}

json_object *append_object(json_object *array)
{
	json_object *item = json_object_new_object();

	json_object_array_add(array, item);
	return item;
}

const char *get_string(json_object *object, const char *key)
{
	return json_object_get_string(json_object_object_get(object, key));
}

u64 get_uint(json_object *object, const char *key)
{
	return json_object_get_uint64(json_object_object_get(object, key));
}

bool get_bool(json_object *object, const char *key)
{
	return json_object_get_boolean(json_object_object_get(object, key));
}

/* json-c leaves the C1 controls raw, and a terminal would obey those. */
static void print_json(json_object *object, int flags)
{
	const unsigned char *cursor =
		(const unsigned char *)json_object_to_json_string_ext(
			object, flags | JSON_C_TO_STRING_NOSLASHESCAPE);

	for (; *cursor; cursor++)
		if (cursor[0] == 0xc2 && cursor[1] >= 0x80 && cursor[1] < 0xa0)
			printf("\\u%04x", *++cursor);
		else
			putchar(*cursor);
	putchar('\n');
}

void print_json_line(json_object *object)
{
	print_json(object, JSON_C_TO_STRING_PLAIN);
}

void print_json_pretty(json_object *object)
{
	print_json(object, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED);
}

void print_members(const char *title, json_object *object)
{
	const char *separator = "";

	printf("%-10s", title);
	json_object_object_foreach(object, key, value) {
		if (!json_object_get_boolean(value) || !strcmp(key, "id"))
			continue;
		printf("%s%s=%s", separator, key,
		       json_object_get_string(value));
		separator = " ";
	}
	puts(*separator ? "" : "none");
}
