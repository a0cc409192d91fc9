/* SPDX-License-Identifier: GPL-2.0 */
/* The settings that can change while a VM runs. */
#ifndef HVPMU_ADJUST_H
#define HVPMU_ADJUST_H

#include "kvm/vcpu.h"

bool hvpmu_branch_hw_supports(const struct hvpmu_settings *settings);
long hvpmu_adjust(void __user *argument);
/* With hvpmu_vcpus_lock held: give @v those of @settings that can change. */
void hvpmu_vcpu_update_settings(struct hvpmu_vcpu *v,
				const struct hvpmu_settings *settings);

/* In a hook, if v->is_notified: make the vCPU's new settings the active ones. */
void hvpmu_apply_adjusted_settings(struct hvpmu_vcpu *v);

#endif
