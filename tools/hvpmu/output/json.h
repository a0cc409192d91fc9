/* SPDX-License-Identifier: GPL-2.0 */
/* Build, read and print the JSON report of a subcommand. */
#ifndef HVPMU_TOOL_JSON_H
#define HVPMU_TOOL_JSON_H

#include <json-c/json.h>
#include <linux/types.h>

/* A null @text adds a JSON null. Invalid UTF-8 is replaced. */
void add_string(json_object *object, const char *key, const char *text);
void add_uint(json_object *object, const char *key, __u64 number);
void add_bool(json_object *object, const char *key, bool value);
/* These return the new member. */
json_object *add_array(json_object *object, const char *key);
json_object *append_object(json_object *array);

/* For a missing member or a null @object, these return nullptr, 0 and false. */
const char *get_string(json_object *object, const char *key);
__u64 get_uint(json_object *object, const char *key);
bool get_bool(json_object *object, const char *key);

#define for_each_item(item, array) \
	for (size_t item##_i = 0;  \
	     (item = json_object_array_get_idx(array, item##_i)); item##_i++)

void print_json_line(json_object *object);
void print_json_pretty(json_object *object);
/* Print @object as KEY=VALUE on one line, without "id", zeros or nested objects. */
void print_members(const char *title, json_object *object);

#endif
