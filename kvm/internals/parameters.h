/* SPDX-License-Identifier: GPL-2.0 */
/* The parameters of KVM's modules, whose variables are not exported. */
#ifndef HVPMU_PARAMETERS_H
#define HVPMU_PARAMETERS_H

/*
 * Whether an integer or boolean parameter is set: 0 or 1. -ENOENT if the module is not
 * loaded, or has no such parameter. The module may be built in. It sleeps.
 */
int hvpmu_get_parameter(const char *module, const char *name);

#endif
