/* SPDX-License-Identifier: GPL-2.0 */
/* Whether KVM has counters for guests, before any guest runs. */
#ifndef HVPMU_TOOL_KVM_COUNTERS_H
#define HVPMU_TOOL_KVM_COUNTERS_H

/*
 * Whether counters=kvm fails here even for a CPU model of the host's vendor. Returns
 * false if the caller may not ask KVM.
 */
bool kvm_lacks_counters(void);

#endif
