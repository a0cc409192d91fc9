/* SPDX-License-Identifier: GPL-2.0 */
/* For hvpmu doctor: the counters, access mode, rate and recorder that a guest gets. */
#ifndef HVPMU_TOOL_CAPABILITIES_H
#define HVPMU_TOOL_CAPABILITIES_H

#include "tools/hvpmu/command.h"
#include "tools/hvpmu/selftest/trial.h"

/*
 * Each adds notes to @checks, and sets "counters", "access", "rate_hz" and "recorder"
 * in @report.
 */

/* For a CPU model like the host's. @trial has passed, with @config. */
void report_host_capabilities(json_object *checks, json_object *report,
			      const struct hvpmu_info *info,
			      const struct hvpmu_config *config,
			      const struct trial *trial);
/* For the requested domain, which gets records now or at its next start. */
void report_domain_capabilities(json_object *checks, json_object *report,
				const struct options *options);

#endif
