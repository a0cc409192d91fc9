/* SPDX-License-Identifier: GPL-2.0 */
/* Add the configuration to a domain's persistent XML, or remove it, and report the result. */
#ifndef HVPMU_TOOL_CONFIG_CHANGE_H
#define HVPMU_TOOL_CONFIG_CHANGE_H

#include <libvirt/libvirt.h>

#include "tools/hvpmu/command.h"

/*
 * Enable or disable @domain, append the result to @list, and free @domain. Returns the exit
 * status.
 */
int change_domain_config(virDomain *domain, const struct options *options,
			 bool enable, json_object *list);
/* Print the "domains" of @report, which change_domain_config() has filled. */
void print_config_changes(json_object *report);

#endif
