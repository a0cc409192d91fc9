/* SPDX-License-Identifier: GPL-2.0 */
/* Add the configuration element to a domain's XML, change it, or remove it. */
#ifndef HVPMU_TOOL_EDIT_H
#define HVPMU_TOOL_EDIT_H

#include "vmm/config/xml.h"

/* @assignments are NAME=VALUE, null-terminated. After an error, discard the XML. */
[[nodiscard]] bool enable_in_xml(xmlNode *domain, char *const *assignments,
				 GError **error);

/* Returns whether the XML has changed. */
bool disable_in_xml(xmlNode *domain);

/*
 * The configuration element of @domain with the attributes of @config, to g_free(). It has
 * no namespace, as virDomainSetMetadata() requires.
 */
[[nodiscard]] char *format_config_metadata(const xmlNode *domain,
					   const struct hvpmu_config *config);

/* The name of the management stack that regenerates this domain's XML, or nullptr. */
const char *find_management_stack(const xmlNode *domain);

#endif
