// SPDX-License-Identifier: GPL-2.0
/* Initialising the recorders, and selecting those of a vCPU. */
#include "kvm/recorders/dispatch.h"

static_assert(ARRAY_SIZE(hvpmu_recorders) <= HVPMU_MAX_SOURCES);

void hvpmu_recorders_attach(struct hvpmu_vcpu *v)
{
	const struct hvpmu_branch_source **source = v->requests.sources;
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(hvpmu_recorders); i++) {
		if (!hvpmu_recorders[i]->attach(v))
			continue;
		v->recorder_mask |= BIT(i);
		*source++ = &hvpmu_recorders[i]->source;
	}
}

static void exit_recorders(unsigned int count)
{
	while (count--)
		if (hvpmu_recorders[count]->exit)
			hvpmu_recorders[count]->exit();
}

int __init hvpmu_recorders_init(void)
{
	unsigned int i;
	int err;

	for (i = 0; i < ARRAY_SIZE(hvpmu_recorders); i++) {
		err = hvpmu_recorders[i]->init ? hvpmu_recorders[i]->init() : 0;
		if (err) {
			exit_recorders(i);
			return err;
		}
	}
	return 0;
}

void hvpmu_recorders_exit(void)
{
	exit_recorders(ARRAY_SIZE(hvpmu_recorders));
}
