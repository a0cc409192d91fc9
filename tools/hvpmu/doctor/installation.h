/* SPDX-License-Identifier: GPL-2.0 */
/* For hvpmu doctor: check QEMU, the launcher, libvirt, AppArmor and the policy file. */
#ifndef HVPMU_TOOL_INSTALLATION_H
#define HVPMU_TOOL_INSTALLATION_H

#include "tools/hvpmu/output/json.h"

void check_installation(json_object *checks, const char *uri);

#endif
