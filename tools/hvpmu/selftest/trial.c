// SPDX-License-Identifier: GPL-2.0
/* Run the built-in guest, and check its records against its known branches. */
#include <stdio.h>
#include <unistd.h>

#include "shared/base.h"
#include "tools/hvpmu/selftest/trial.h"

#define NR_SAMPLES 40
#define MAX_DEPTH 64

/*
 * Count the records, newest first, that match the guest's loop when guest_loop_branches
 * is read backwards from index @newest_index.
 */
static unsigned int count_matching_records(const struct branch *records,
					   unsigned int nr_records,
					   unsigned int newest_index)
{
	unsigned int i;

	for (i = 0; i < nr_records; i++) {
		const struct branch *expected =
			&guest_loop_branches[(newest_index - i) %
					     GUEST_NR_LOOP_BRANCHES];

		if (records[i].from != expected->from ||
		    records[i].to != expected->to)
			break;
	}
	return i;
}

static void validate_branch_stack(struct trial *trial,
				  const struct branch *records,
				  unsigned int depth)
{
	unsigned int i, nr_records = 0, max_matching = 0;

	while (nr_records < depth && records[nr_records].from)
		nr_records++;
	for (i = 0; i < GUEST_NR_LOOP_BRANCHES; i++)
		max_matching =
			max_t(unsigned int, max_matching,
			      count_matching_records(records, nr_records, i));
	trial->nr_stacks++;
	trial->nr_records += nr_records;
	if (max_matching < nr_records && !trial->nr_invalid_stacks++)
		snprintf(
			trial->error_message, sizeof(trial->error_message),
			"record %u of stack %u, %#lx to %#lx, is not the branch that ran",
			max_matching, trial->nr_stacks,
			records[max_matching].from, records[max_matching].to);
}

static void read_own_vcpu_status(struct hvpmu_vcpu_status *own_status)
{
	struct hvpmu_vcpu_status status = {};
	int device_fd = hvpmu_open();

	while (hvpmu_next_vcpu(device_fd, &status) > 0)
		if (status.pid == (u32)getpid())
			*own_status = status;
	close(device_fd);
}

void trial_run(struct trial *trial, const struct hvpmu_config *config,
	       enum hvpmu_face_id vpmu_model, bool in_kernel)
{
	struct machine machine;
	const char *error_message =
		driver_create(&machine, config, vpmu_model, in_kernel);

	*trial = (struct trial){};
	if (!error_message) {
		struct branch records[MAX_DEPTH];

		while (trial->nr_stacks < NR_SAMPLES &&
		       !(error_message = machine_run(&machine)))
			validate_branch_stack(trial, records,
					      driver_read_records(&machine,
								  vpmu_model,
								  records));
		read_own_vcpu_status(&trial->status);
	}
	if (!error_message &&
	    trial->status.stats.count[HVPMU_STAT_FULL] < NR_SAMPLES / 2)
		error_message =
			"fewer than half of the branch stacks are full; see the drop counts";
	if (error_message && !*trial->error_message)
		snprintf(trial->error_message, sizeof(trial->error_message),
			 "%s", error_message);
	machine_destroy(&machine);
}
