/* SPDX-License-Identifier: GPL-2.0 */
/* LBR passthrough's part in the hooks on VM entry and exit. */
#ifndef HVPMU_X86_PASSTHROUGH_RECORDER_H
#define HVPMU_X86_PASSTHROUGH_RECORDER_H

#include "kvm/hardware/x86/passthrough-ops.h"

/* passthrough.c. Interrupts stay off from the first to the second. */
void hvpmu_passthrough_enter(struct hvpmu_vcpu *v);
void hvpmu_passthrough_exit(void);

/*
 * passthrough-check.c, for the LBR's owner. For an entry that needs it, the second and the
 * third take the place of start() and stop(), and replace the records in the LBR.
 */
bool hvpmu_needs_leak_check(const struct hvpmu_vcpu *v);
void hvpmu_begin_leak_check(struct hvpmu_vcpu *v,
			    const struct hvpmu_passthrough_ops *ops);
bool hvpmu_end_leak_check(struct hvpmu_vcpu *v,
			  const struct hvpmu_passthrough_ops *ops);
/* After stop(): copy the records to the vPMU, and see whether there are new ones. */
void hvpmu_check_progress(struct hvpmu_vcpu *v,
			  const struct hvpmu_passthrough_ops *ops);
/* A sample has come, in @plm, and hvpmu_check_progress() has yet to find a record. */
void hvpmu_count_empty_sample(struct hvpmu_vcpu *v, u32 plm);

#endif
