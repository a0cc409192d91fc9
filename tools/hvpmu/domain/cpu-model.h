/* SPDX-License-Identifier: GPL-2.0 */
/* What a domain's CPU model allows, as predicted from its XML. */
#ifndef HVPMU_TOOL_CPU_MODEL_H
#define HVPMU_TOOL_CPU_MODEL_H

#include "vmm/config/xml.h"

struct cpu_model {
	bool is_unsupported; /* no vPMU model supports it */
	bool is_intel;
	bool legacy_lbr; /* an Intel model that is known to be older than Arch LBR */
	bool other_vendor; /* than the host's */
	__u8 max_depth;
	__u8 features; /* HVPMU_FEATURE_* */
};

struct cpu_model parse_cpu_model(const xmlNode *domain);

#endif
