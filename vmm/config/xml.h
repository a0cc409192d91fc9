/* SPDX-License-Identifier: GPL-2.0 */
/* The domain configuration in libvirt's XML, for the libvirt hook and the command. */
#ifndef HVPMU_CONFIG_XML_H
#define HVPMU_CONFIG_XML_H

#include <libxml/parser.h>

#include "vmm/config/error.h"
#include "vmm/config/launcher.h"
#include "vmm/hvpmu.h"

#define CONFIG_XML_NAMESPACE "urn:hvpmu:1"
#define CONFIG_XML_PREFIX "hvpmu"
#define CONFIG_XML_ELEMENT "branches"
#define CONFIG_XML_PARSE_OPTIONS \
	(XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING)

/*
 * xml_find_child() ignores children that have a namespace. All three accept a null
 * node and then return nullptr. The strings belong to the document.
 */
xmlNode *xml_find_child(const xmlNode *parent, const char *name);
const char *xml_get_text(const xmlNode *element);
const char *xml_get_attribute(const xmlNode *element, const char *name);

/* The first element of <metadata> in any version of hvpmu's namespace, or nullptr. */
xmlNode *config_find_element(const xmlNode *domain);

/* Fails if the element is malformed. Without an element, @config has state=off. */
[[nodiscard]] bool config_read_xml(const xmlNode *domain,
				   struct hvpmu_config *config, GError **error);

/*
 * Fails if @domain has no configuration element, but one whose namespace is probably
 * hvpmu's, misspelt. The policy file does not apply to such a domain.
 */
[[nodiscard]] bool config_check_namespace(const xmlNode *domain,
					  GError **error);

/* Fails unless the type of @domain is kvm and its <emulator> is the launcher. */
[[nodiscard]] bool config_check_emulator(const xmlNode *domain, GError **error);

#endif
