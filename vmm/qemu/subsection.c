// SPDX-License-Identifier: GPL-2.0
/*
 * QEMU has no interface for a new subsection, so this edits a section's
 * VMStateDescription in memory. The layout of that type differs between versions. So a
 * new subsection is a copy of QEMU's own "configuration/uuid", the template, whose one
 * field is an array of 16 bytes. Members are recognised by what they point to:
 *
 *   configuration:       name, ..., pre_load, post_load, pre_save, ..., subsections
 *   configuration/uuid:  name, ..., post_load, needed, ..., fields
 */
#include <glib.h>
#include <string.h>

#include "vmm/qemu/qemu-memory.h"
#include "vmm/qemu/subsection.h"

#define TEMPLATE_NAME "configuration/uuid"
#define TEMPLATE_FIELD_NAME "uuid.data"
constexpr uint32_t TEMPLATE_ARRAY_LENGTH = 16;
/* A VMStateField has its array's length within this many words after its offset. */
constexpr size_t MAX_LENGTH_DISTANCE = 6;

/*
 * pre_load or post_load. Their parameters and their value for success differ between
 * versions, so the wrappers pass both through.
 */
typedef uintptr_t load_callback(void *object, uintptr_t arg2, uintptr_t arg3);

/* This QEMU's layout: indices of words in a VMStateDescription, and in a VMStateField. */
static struct {
	const uintptr_t *configuration;
	const uintptr_t *template;
	size_t pre_load, post_load, template_post_load, needed, fields;
	size_t subsections;
	size_t field_offset, field_length;
} layout;

struct installed_subsection {
	const struct subsection *subsection; /* NULL before the first attempt */
	bool is_installed;
	uintptr_t description[QEMU_STRUCT_WORDS];
	uintptr_t fields[QEMU_STRUCT_WORDS]; /* the field and the terminator */
};

static struct installed_subsection in_configuration, in_cpu;

static load_callback *qemu_pre_load, *qemu_post_load;
static void (*begin_load)(void), (*end_load)(void);
/* The value with which a pre_load reports success: what QEMU's own last returned. */
static uintptr_t pre_load_success;

/* QEMU adds the field's offset to @object. It saves or loads one section at a time. */
static void set_buffer(struct installed_subsection *installation, void *object,
		       void *buffer)
{
	installation->fields[layout.field_offset] = (uintptr_t)buffer -
						    (uintptr_t)object;
}

static bool prepare_save(struct installed_subsection *installation,
			 void *object)
{
	void *buffer = installation->subsection->prepare_save(object);

	set_buffer(installation, object, buffer);
	return buffer;
}

static uintptr_t prepare_load(struct installed_subsection *installation,
			      void *object)
{
	set_buffer(installation, object,
		   installation->subsection->prepare_load(object));
	return pre_load_success;
}

/* QEMU's callbacks do not say which description they are called for. */
static bool prepare_configuration_save(void *object)
{
	return prepare_save(&in_configuration, object);
}

static uintptr_t prepare_configuration_load(void *object, uintptr_t, uintptr_t)
{
	return prepare_load(&in_configuration, object);
}

static bool prepare_cpu_save(void *object)
{
	return prepare_save(&in_cpu, object);
}

static uintptr_t prepare_cpu_load(void *object, uintptr_t, uintptr_t)
{
	return prepare_load(&in_cpu, object);
}

static uintptr_t run_pre_load(void *object, uintptr_t arg2, uintptr_t arg3)
{
	begin_load();
	pre_load_success = qemu_pre_load(object, arg2, arg3);
	return pre_load_success;
}

static uintptr_t run_post_load(void *object, uintptr_t arg2, uintptr_t arg3)
{
	end_load();
	return qemu_post_load(object, arg2, arg3);
}

/* The description @name, if @address is a NULL-terminated list of them that has it. */
static const uintptr_t *find_in_list(uintptr_t address, const char *name)
{
	const uintptr_t *list, *found_struct = nullptr;

	for (; (list = qemu_get_struct(address)); address += sizeof(*list)) {
		if (!*list)
			return found_struct;
		if (!qemu_get_struct(*list))
			break;
		found_struct = found_struct ?:
					      qemu_get_named_struct(*list, name);
	}
	return nullptr;
}

/* These three return 0 if there is no such member. */
static size_t find_subsections_index(const uintptr_t *section, const char *name)
{
	for (size_t i = 1; i < QEMU_STRUCT_WORDS; i++)
		if (find_in_list(section[i], name))
			return i;
	return 0;
}

static size_t find_fields_index(const uintptr_t *template)
{
	for (size_t i = 1; i < QEMU_STRUCT_WORDS; i++)
		if (qemu_get_named_struct(template[i], TEMPLATE_FIELD_NAME))
			return i;
	return 0;
}

static size_t find_length_index(const uintptr_t *field, size_t offset_index)
{
	for (size_t i = 1; i <= MAX_LENGTH_DISTANCE; i++)
		if ((uint32_t)field[offset_index + i] == TEMPLATE_ARRAY_LENGTH)
			return offset_index + i;
	return 0;
}

static bool has_template(const uintptr_t *section, const void *)
{
	return find_subsections_index(section, TEMPLATE_NAME);
}

static bool has_subsection(const uintptr_t *section, const void *name)
{
	return find_in_list(section[layout.subsections], name);
}

/* Store the indices of the function pointers in @description, and return their number. */
static size_t find_callbacks(const uintptr_t *description,
			     size_t indices[QEMU_STRUCT_WORDS])
{
	size_t nr = 0;

	for (size_t i = 1; i < layout.fields; i++)
		if (qemu_is_code(description[i]))
			indices[nr++] = i;
	return nr;
}

static bool find_layout(void)
{
	size_t own_callback_indices[QEMU_STRUCT_WORDS],
		template_callback_indices[QEMU_STRUCT_WORDS];
	const uintptr_t *section, *field;

	section = qemu_find_struct("configuration", has_template, nullptr);
	if (!section)
		return false;
	layout.configuration = section;
	layout.subsections = find_subsections_index(section, TEMPLATE_NAME);
	layout.template =
		find_in_list(section[layout.subsections], TEMPLATE_NAME);
	layout.fields = find_fields_index(layout.template);
	/* Each callback has one or two members, for its two prototypes. */
	if (layout.subsections != layout.fields + 1 ||
	    find_callbacks(layout.template, template_callback_indices) != 2 ||
	    find_callbacks(section, own_callback_indices) < 3 ||
	    own_callback_indices[1] + 1 < template_callback_indices[0] ||
	    own_callback_indices[1] > template_callback_indices[0] + 1)
		return false;
	layout.pre_load = own_callback_indices[0];
	layout.post_load = own_callback_indices[1];
	layout.template_post_load = template_callback_indices[0];
	layout.needed = template_callback_indices[1];
	field = (const uintptr_t *)layout.template[layout.fields];
	layout.field_offset = qemu_get_offset_index(field);
	layout.field_length = find_length_index(field, layout.field_offset);
	return layout.field_length;
}

static void copy_template(struct installed_subsection *installation,
			  bool (*needed)(void *), load_callback *pre_load)
{
	uintptr_t *description = installation->description;
	uintptr_t *fields = installation->fields;
	uint32_t length = installation->subsection->size;

	memcpy(fields, (void *)layout.template[layout.fields],
	       sizeof(installation->fields));
	fields[0] = (uintptr_t)"data";
	memcpy(&fields[layout.field_length], &length, sizeof(length));

	memcpy(description, layout.template,
	       layout.fields * sizeof(*description));
	description[0] = (uintptr_t)installation->subsection->name;
	description[layout.pre_load] = (uintptr_t)pre_load;
	description[layout.template_post_load] = 0;
	description[layout.needed] = (uintptr_t)needed;
	description[layout.fields] = (uintptr_t)fields;
}

/* The new list is in use until QEMU exits. */
static bool append_to_section(const uintptr_t *section,
			      const struct installed_subsection *installation)
{
	const uintptr_t *list = (const uintptr_t *)section[layout.subsections];
	uintptr_t *new_list;
	size_t nr = 0;

	while (list[nr])
		nr++;
	new_list = g_new0(uintptr_t, nr + 2);
	memcpy(new_list, list, nr * sizeof(*list));
	new_list[nr] = (uintptr_t)installation->description;
	return qemu_write_word(&section[layout.subsections],
			       (uintptr_t)new_list);
}

static bool wrap_load_callbacks(const uintptr_t *section)
{
	qemu_pre_load = (load_callback *)section[layout.pre_load];
	qemu_post_load = (load_callback *)section[layout.post_load];
	return qemu_write_word(&section[layout.pre_load],
			       (uintptr_t)run_pre_load) &&
	       qemu_write_word(&section[layout.post_load],
			       (uintptr_t)run_post_load);
}

bool subsection_add_to_configuration(const struct subsection *subsection,
				     void (*begin)(void), void (*end)(void))
{
	if (in_configuration.subsection)
		return in_configuration.is_installed;
	in_configuration.subsection = subsection;
	begin_load = begin;
	end_load = end;
	if (!find_layout())
		return false;
	copy_template(&in_configuration, prepare_configuration_save,
		      prepare_configuration_load);
	in_configuration.is_installed =
		wrap_load_callbacks(layout.configuration) &&
		append_to_section(layout.configuration, &in_configuration);
	return in_configuration.is_installed;
}

bool subsection_add_to_cpu(const struct subsection *subsection,
			   const char *sibling_name)
{
	const uintptr_t *section;

	if (in_cpu.subsection || !in_configuration.is_installed)
		return in_cpu.is_installed;
	in_cpu.subsection = subsection;
	section = qemu_find_struct("cpu", has_subsection, sibling_name);
	if (!section)
		return false;
	copy_template(&in_cpu, prepare_cpu_save, prepare_cpu_load);
	in_cpu.is_installed = append_to_section(section, &in_cpu);
	return in_cpu.is_installed;
}
