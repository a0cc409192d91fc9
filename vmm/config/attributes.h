/* SPDX-License-Identifier: GPL-2.0 */
/* Compare, change and describe domain configurations, by the table of attributes. */
#ifndef HVPMU_ATTRIBUTES_H
#define HVPMU_ATTRIBUTES_H

#include "vmm/config/attribute-table.h"
#include "vmm/config/error.h"

/*
 * The "NAME=VALUE" items of hvpmu_config_format(@config) whose value differs in @base,
 * separated by spaces. Free it with g_free().
 */
[[nodiscard]] char *config_format_difference(const struct hvpmu_config *config,
					     const struct hvpmu_config *base);

/* Whether @from and @to differ in an attribute that hvpmu_adjust() does not apply. */
[[nodiscard]] bool config_needs_restart(const struct hvpmu_config *from,
					const struct hvpmu_config *to);

/* Apply one "NAME=VALUE". After an error, @config is unchanged. */
[[nodiscard]] bool config_assign(struct hvpmu_config *config,
				 const char *assignment, GError **error);

/*
 * config_assign() for a running VM: state=off sets paused=yes, and state=on paused=no.
 * CONFIG_ERROR_NOT_LIVE: @assignment changes an attribute that cannot change live.
 */
[[nodiscard]] bool config_assign_live(struct hvpmu_config *config,
				      const char *assignment, GError **error);

/*
 * One line of help for each attribute: "* NAME=DEFAULT|VALUE|...  HELP\n", where the "*"
 * marks those that can change live. Free it with g_free().
 */
[[nodiscard]] char *config_format_help(void);

#endif
