/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/*
 * The interface of /dev/hvpmu. docs/dev/abi.md walks through it.
 *
 * A caller must zero reserved fields. Each release that changes the interface
 * raises HVPMU_ABI_VERSION.
 */
#ifndef HVPMU_ABI_H
#define HVPMU_ABI_H

#include "abi/accounting.h"
#include "abi/device.h"
#include "abi/profile.h"
#include "abi/records.h"
#include "abi/requests.h"
#include "abi/settings.h"
#include "abi/state.h"
#include "abi/stats.h"
#include "abi/vcpu.h"

#endif
