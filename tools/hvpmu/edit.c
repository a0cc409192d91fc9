// SPDX-License-Identifier: GPL-2.0
/*
 * Add the configuration element to a domain's XML, change it, or remove it.
 *
 * Enabling also points <emulator> at the launcher and turns <pmu> on. So that
 * disabling can undo this, its child <before> saves the original
 * <pmu> state, and the emulator if it was QEMU_ALIAS. Any other custom emulator
 * can be read back from the path of the launcher's link (HVPMU_LINKS).
 */
#include <glib.h>
#include <string.h>

#include "vmm/config/attributes.h"
#include "tools/hvpmu/edit.h"

static xmlNode *find_or_add_child(xmlNode *parent, const char *name)
{
	return xml_find_child(parent, name) ?:
		       xmlNewChild(parent, nullptr, BAD_CAST name, nullptr);
}

static void set_attribute(xmlNode *element, const char *name, const char *value)
{
	xmlSetProp(element, BAD_CAST name, BAD_CAST value);
}

static void set_text(xmlNode *element, const char *text)
{
	xmlNodeSetContent(element, nullptr);
	xmlNodeAddContent(element, BAD_CAST text);
}

/* Remove @element, and its parent too if that leaves the parent empty. */
static void remove_element(xmlNode *element)
{
	xmlNode *parent = element->parent;
	const xmlNode *cursor;

	xmlUnlinkNode(element);
	xmlFreeNode(element);
	for (cursor = parent->children; cursor; cursor = cursor->next)
		if (!xmlIsBlankNode(cursor))
			return;
	xmlUnlinkNode(parent);
	xmlFreeNode(parent);
}

static xmlNode *find_saved_originals(xmlNode *element)
{
	xmlNode *before_element = xmlFirstElementChild(element);

	return before_element && !g_strcmp0((char *)before_element->name,
					    "before") ?
		       before_element :
		       nullptr;
}

static void save_original(xmlNode *element, const char *name, const char *value)
{
	set_attribute(find_saved_originals(element) ?:
			      xmlNewChild(element, nullptr, BAD_CAST "before",
					  nullptr),
		      name, value);
}

static xmlNode *add_config_element(xmlNode *domain)
{
	xmlNode *element = xmlNewChild(find_or_add_child(domain, "metadata"),
				       nullptr, BAD_CAST CONFIG_XML_ELEMENT,
				       nullptr);

	xmlSetNs(element, xmlNewNs(element, BAD_CAST CONFIG_XML_NAMESPACE,
				   BAD_CAST CONFIG_XML_PREFIX));
	return element;
}

/* @assignment is a valid NAME=VALUE. */
static void write_assignment(xmlNode *element, const char *assignment)
{
	g_auto(GStrv) name_and_value = g_strsplit(assignment, "=", 2);

	set_attribute(element, name_and_value[0], name_and_value[1]);
}

/* Defaults are omitted, since a migration's destination may not know every attribute. */
char *format_config_metadata(const xmlNode *domain,
			     const struct hvpmu_config *config)
{
	xmlNode *element = xmlNewNode(nullptr, BAD_CAST CONFIG_XML_ELEMENT);
	const xmlNode *before_element =
		find_saved_originals(config_find_element(domain));
	xmlBuffer *buffer = xmlBufferCreate();
	g_autofree char *non_default_attributes = nullptr;
	struct hvpmu_config defaults;
	const xmlAttr *attribute;
	char *cursor, *assignment, *text;

	hvpmu_config_init(&defaults);
	defaults.on = !config->on;
	non_default_attributes = config_format_difference(config, &defaults);
	cursor = non_default_attributes;
	while ((assignment = strsep(&cursor, " ")))
		write_assignment(element, assignment);
	for (attribute = before_element ? before_element->properties : nullptr;
	     attribute; attribute = attribute->next)
		save_original(element, (char *)attribute->name,
			      xml_get_attribute(before_element,
						(char *)attribute->name));
	xmlNodeDump(buffer, nullptr, element, 0, 0);
	text = g_strdup((char *)xmlBufferContent(buffer));
	xmlBufferFree(buffer);
	xmlFreeNode(element);
	return text;
}

static bool is_launcher_or_link(const char *emulator)
{
	return !g_strcmp0(emulator, HVPMU_LAUNCHER) ||
	       get_linked_emulator(emulator);
}

/* The launcher, or the link to it, that replaces @emulator. Free with g_free(). */
static char *get_launcher_path(const char *emulator)
{
	if (is_launcher_or_link(emulator))
		return g_strdup(emulator);
	if (!*emulator || !g_strcmp0(emulator, HVPMU_QEMU) ||
	    !g_strcmp0(emulator, QEMU_ALIAS))
		return g_strdup(HVPMU_LAUNCHER);
	return g_strconcat(HVPMU_LINKS, emulator, nullptr);
}

/* Root creates a symlink at @path, so ".." must not lead it out of HVPMU_LINKS. */
static bool is_canonical_path(const char *path)
{
	g_autofree char *canonical_path = g_canonicalize_filename(path, "/");

	return !g_strcmp0(path, canonical_path);
}

bool enable_in_xml(xmlNode *domain, char *const *assignments, GError **error)
{
	xmlNode *emulator = find_or_add_child(
		find_or_add_child(domain, "devices"), "emulator");
	xmlNode *pmu =
		find_or_add_child(find_or_add_child(domain, "features"), "pmu");
	const char *old_emulator = xml_get_text(emulator);
	const char *old_pmu_state = xml_get_attribute(pmu, "state");
	xmlNode *element = config_find_element(domain) ?:
				   add_config_element(domain);
	g_autofree char *launcher = get_launcher_path(old_emulator);
	struct hvpmu_config config;

	if (!g_strcmp0(old_emulator, QEMU_ALIAS))
		save_original(element, "emulator", old_emulator);
	if ((*old_emulator && *old_emulator != '/') ||
	    !is_canonical_path(launcher))
		return config_set_error(
			error, CONFIG_ERROR_UNSUPPORTED,
			"the domain's <emulator> must be an absolute path, without . or .. or //, but is '%s'",
			old_emulator);
	if (old_pmu_state && !(is_launcher_or_link(old_emulator) &&
			       !g_strcmp0(old_pmu_state, "on")))
		save_original(element, "pmu", old_pmu_state);

	set_text(emulator, launcher);
	set_attribute(pmu, "state", "on");
	set_attribute(element, "state", "on");
	hvpmu_config_init(&config);
	for (; *assignments; assignments++) {
		if (!config_assign(&config, *assignments, error))
			return false;
		write_assignment(element, *assignments);
	}
	return config_read_xml(domain, &config, error) &&
	       config_check_emulator(domain, error);
}

bool disable_in_xml(xmlNode *domain)
{
	xmlNode *emulator =
		xml_find_child(xml_find_child(domain, "devices"), "emulator");
	xmlNode *pmu =
		xml_find_child(xml_find_child(domain, "features"), "pmu");
	g_autofree char *custom_emulator =
		g_strdup(get_linked_emulator(xml_get_text(emulator)));
	bool uses_launcher = is_launcher_or_link(xml_get_text(emulator));
	xmlNode *element = config_find_element(domain);
	const xmlNode *before_element = find_saved_originals(element);

	if (uses_launcher)
		set_text(
			emulator,
			custom_emulator					      ?:
				xml_get_attribute(before_element, "emulator") ?:
				HVPMU_QEMU);
	if (!element)
		return uses_launcher;
	if (uses_launcher &&
	    !g_strcmp0(xml_get_attribute(pmu, "state"), "on")) {
		if (xml_get_attribute(before_element, "pmu"))
			set_attribute(pmu, "state",
				      xml_get_attribute(before_element, "pmu"));
		else
			remove_element(pmu);
	}
	for (; element; element = config_find_element(domain))
		remove_element(element);
	return true;
}

const char *find_management_stack(const xmlNode *domain)
{
	static const struct {
		const char *namespace_part, *name;
	} managers[] = {
		{ "openstack.org", "OpenStack" },
		{ "ovirt.org", "oVirt" },
		{ "kubevirt.io", "KubeVirt" },
		{ "opennebula.org", "OpenNebula" },
		{ "cloudstack.apache.org", "CloudStack" },
	};
	xmlNode *node =
		xmlFirstElementChild(xml_find_child(domain, "metadata"));
	size_t i;

	for (; node; node = xmlNextElementSibling(node))
		for (i = 0; node->ns && i < ARRAY_SIZE(managers); i++)
			if (xmlStrstr(node->ns->href,
				      BAD_CAST managers[i].namespace_part))
				return managers[i].name;
	return nullptr;
}
