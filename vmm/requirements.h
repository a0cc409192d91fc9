/* SPDX-License-Identifier: GPL-2.0 */
/* What a saved guest requires of the host that restores it. */
#ifndef HVPMU_REQUIREMENTS_H
#define HVPMU_REQUIREMENTS_H

#include "vmm/state-format.h"
#include "vmm/vm.h"

struct hvpmu_requirements hvpmu_requirements_from_state(
	const struct hvpmu_decoded_state *decoded_state);

/*
 * Change @settings, which have the vCPU's vPMU model, to meet @requirements, and set
 * @counter_policy. If this host cannot meet them, it sets the error text. Only
 * HVPMU_ATTACH can tell whether KVM has the counters.
 */
[[nodiscard]] int hvpmu_requirements_apply(
	const struct hvpmu_vcpu *vcpu,
	const struct hvpmu_requirements *requirements,
	struct hvpmu_settings *settings, u8 *counter_policy);

#endif
