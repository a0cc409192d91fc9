/* SPDX-License-Identifier: GPL-2.0 */
/* A domain's configuration and diagnostics, as JSON. */
#ifndef HVPMU_TOOL_DOMAIN_REPORT_H
#define HVPMU_TOOL_DOMAIN_REPORT_H

#include <glib.h>
#include <libvirt/libvirt.h>

#include "tools/hvpmu/output/json.h"
#include "vmm/hvpmu.h"

/* Add the attributes of @config as an object, or a JSON null for a null @config. */
void add_config(json_object *object, const char *key,
		const struct hvpmu_config *config);
/* Add the array "findings". It is empty if @diagnostics is null. */
void add_diagnostics(json_object *object, const GPtrArray *diagnostics);
/* Print each of @object's diagnostics on a line, after @title. */
void print_diagnostics(const char *title, json_object *object);

/*
 * Fill @report as hvpmu status --json shows it. Returns 0, -EINVAL if the configuration is
 * malformed, or -ENOENT with @report unchanged if @domain no longer exists.
 */
int describe_domain(json_object *report, virDomain *domain);
/* For a @report from describe_domain(). */
const char *format_run_state(json_object *report);

#endif
