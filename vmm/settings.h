/* SPDX-License-Identifier: GPL-2.0 */
#ifndef HVPMU_VMM_SETTINGS_H
#define HVPMU_VMM_SETTINGS_H

#include "vmm/vm.h"

/*
 * Set the settings and the counter policy of a new vCPU of vPMU @model: those of the VM's
 * restored vCPUs if it has any, or else from its configuration.
 */
void hvpmu_choose_settings(struct hvpmu_vcpu *vcpu, enum hvpmu_face_id model);

#endif
