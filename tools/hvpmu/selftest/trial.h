/* SPDX-License-Identifier: GPL-2.0 */
/* A trial is one run of the built-in guest, with a check of its records. */
#ifndef HVPMU_SELFTEST_TRIAL_H
#define HVPMU_SELFTEST_TRIAL_H

#include "tools/hvpmu/selftest/machine.h"
#include "tools/hvpmu/selftest/loop-branches.h"

struct trial {
	struct hvpmu_vcpu_status status; /* at the end of the trial */
	unsigned int nr_stacks, nr_records, nr_invalid_stacks;
	char error_message[256]; /* the first error message, or empty */
};

/*
 * With @in_kernel, for the vPMU models that support LBR passthrough, the loop runs at
 * CPL 0 and exits to the VMM in each iteration. So every branch stack spans VM exits,
 * vcpu_put and vcpu_load.
 */
void trial_run(struct trial *trial, const struct hvpmu_config *config,
	       enum hvpmu_face_id vpmu_model, bool in_kernel);

/*
 * From the architecture's driver.c: the vPMU models that the guest supports, terminated
 * by 0.
 */
extern const enum hvpmu_face_id driver_vpmu_models[];

/* As machine_create(), with a guest that samples through @vpmu_model. */
const char *driver_create(struct machine *machine,
			  const struct hvpmu_config *config,
			  enum hvpmu_face_id vpmu_model, bool in_kernel);
/*
 * Copy the records that the guest's PMI handler last read, newest first. Returns their
 * count.
 */
unsigned int driver_read_records(const struct machine *machine,
				 enum hvpmu_face_id vpmu_model,
				 struct branch *records);

#endif
