/* SPDX-License-Identifier: GPL-2.0 */
/* x86's widen_state and clear_records of struct hvpmu_arch_ops. */
#ifndef HVPMU_STATE_FIXUPS_H
#define HVPMU_STATE_FIXUPS_H

#include "vmm/vm.h"

void hvpmu_x86_widen_state(const struct hvpmu_vcpu *vcpu,
			   struct hvpmu_vpmu_state *state);
void hvpmu_x86_clear_records(struct hvpmu_vpmu_state *state);

#endif
