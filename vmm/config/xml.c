// SPDX-License-Identifier: GPL-2.0
/* Find and validate the domain configuration in libvirt's XML. */
#include <stdlib.h>

#include "vmm/config/xml.h"

/* Any version of the namespace matches, so that a wrong one is an error, not ignored. */
#define NAMESPACE_PREFIX "urn:hvpmu"
#define ATTRIBUTE_HINT "settings are attributes, as in state=\"off\""

static const char *get_name(const xmlNode *element)
{
	return (const char *)element->name;
}

static const char *get_namespace(const xmlNode *element)
{
	return element->ns ? (const char *)element->ns->href : nullptr;
}

xmlNode *xml_find_child(const xmlNode *parent, const char *name)
{
	xmlNode *node = xmlFirstElementChild((xmlNode *)parent);

	while (node && (node->ns || strcmp(get_name(node), name)))
		node = xmlNextElementSibling(node);
	return node;
}

/* libvirt has serialised the XML, so a value is at most one text node. */
static const char *get_content(const xmlNode *text)
{
	return text && text->type == XML_TEXT_NODE ? (char *)text->content : "";
}

const char *xml_get_text(const xmlNode *element)
{
	return element ? get_content(element->children) : nullptr;
}

const char *xml_get_attribute(const xmlNode *element, const char *name)
{
	const xmlAttr *attribute = xmlHasProp(element, BAD_CAST name);

	return attribute ? get_content(attribute->children) : nullptr;
}

static xmlNode *get_first_metadata(const xmlNode *domain)
{
	return xmlFirstElementChild(xml_find_child(domain, "metadata"));
}

/* The first configuration element among @node and its later siblings, or nullptr. */
static xmlNode *find_next_element(xmlNode *node)
{
	while (node &&
	       !g_str_has_prefix(get_namespace(node) ?: "", NAMESPACE_PREFIX))
		node = xmlNextElementSibling(node);
	return node;
}

xmlNode *config_find_element(const xmlNode *domain)
{
	return find_next_element(get_first_metadata(domain));
}

static bool is_config_element_candidate(const xmlNode *node)
{
	return node->ns &&
	       (!xmlStrcasecmp(node->ns->prefix, BAD_CAST CONFIG_XML_PREFIX) ||
		(!xmlStrcasecmp(node->name, BAD_CAST CONFIG_XML_ELEMENT) &&
		 xmlStrcasestr(node->ns->href, BAD_CAST "pmu")));
}

/* XML values may contain newlines, and a message must be one line of a log. */
static bool set_value_error(GError **error, enum config_error code,
			    const char *prefix, const char *value,
			    const char *suffix)
{
	g_autofree char *escaped_value = g_strescape(value ?: "", nullptr);

	return config_set_error(error, code, "%s '%.200s'%s", prefix,
				escaped_value, suffix);
}

bool config_check_namespace(const xmlNode *domain, GError **error)
{
	xmlNode *node = get_first_metadata(domain);

	while (node && !is_config_element_candidate(node))
		node = xmlNextElementSibling(node);
	if (!node || config_find_element(domain))
		return true;
	return set_value_error(error, CONFIG_ERROR_INVALID, "the namespace",
			       get_namespace(node),
			       " is misspelt; accepted: " CONFIG_XML_NAMESPACE);
}

/*
 * A child element or text may be meant as a setting, and would have no effect. Only
 * <before>, and text that repeats the state, are valid.
 */
static bool check_content(xmlNode *element, bool is_on, GError **error)
{
	xmlChar *content;
	g_autofree char *text = nullptr;

	for (xmlNode *child = xmlFirstElementChild(element); child;
	     child = xmlNextElementSibling(child)) {
		const xmlNode *unexpected_element =
			strcmp(get_name(child), "before") ?
				child :
				xmlFirstElementChild(child);

		if (unexpected_element)
			return set_value_error(error, CONFIG_ERROR_INVALID,
					       "unexpected child element",
					       get_name(unexpected_element),
					       "; " ATTRIBUTE_HINT);
	}
	content = xmlNodeGetContent(element);
	text = g_strstrip(g_strdup((char *)content ?: ""));
	xmlFree(content);
	if (!*text || !strcmp(text, is_on ? "on" : "off"))
		return true;
	return set_value_error(error, CONFIG_ERROR_INVALID,
			       "unexpected text inside the element:", text,
			       "; " ATTRIBUTE_HINT);
}

bool config_read_xml(const xmlNode *domain, struct hvpmu_config *config,
		     GError **error)
{
	xmlNode *element = config_find_element(domain);

	hvpmu_config_init(config);
	config->on = element != nullptr;
	if (!element)
		return true;
	if (find_next_element(xmlNextElementSibling(element)))
		return config_set_error(
			error, CONFIG_ERROR_INVALID,
			"the domain has more than one configuration element");
	if (strcmp(get_namespace(element), CONFIG_XML_NAMESPACE))
		return set_value_error(error, CONFIG_ERROR_INVALID,
				       "unknown namespace",
				       get_namespace(element),
				       "; accepted: " CONFIG_XML_NAMESPACE);
	if (strcmp(get_name(element), CONFIG_XML_ELEMENT))
		return set_value_error(error, CONFIG_ERROR_INVALID,
				       "unknown element", get_name(element),
				       "; accepted: " CONFIG_XML_ELEMENT);
	for (const xmlAttr *attribute = element->properties; attribute;
	     attribute = attribute->next)
		if (hvpmu_config_set(config, (const char *)attribute->name,
				     get_content(attribute->children)))
			return config_set_error(error, CONFIG_ERROR_INVALID,
						"%s", hvpmu_error());
	return check_content(element, config->on, error);
}

bool config_check_emulator(const xmlNode *domain, GError **error)
{
	const char *type = xml_get_attribute(domain, "type");
	const char *emulator = xml_get_text(
		xml_find_child(xml_find_child(domain, "devices"), "emulator"));

	if (g_strcmp0(type, "kvm"))
		return set_value_error(error, CONFIG_ERROR_UNSUPPORTED,
				       "the domain's type is not kvm but", type,
				       "; change it with virsh edit");
	if (!g_strcmp0(emulator, HVPMU_LAUNCHER) ||
	    get_linked_emulator(emulator) ||
	    (emulator && resolves_to_launcher(emulator)))
		return true;
	return set_value_error(error, CONFIG_ERROR_UNSUPPORTED,
			       "the domain's <emulator> is not " HVPMU_LAUNCHER
			       " but",
			       emulator, "; run hvpmu enable");
}
