/* SPDX-License-Identifier: GPL-2.0 */
/* HVPMU_GET_STATE and HVPMU_SET_STATE. */
#ifndef HVPMU_STATE_H
#define HVPMU_STATE_H

#include "shared/sampler.h"

/*
 * A state's number of GP counters. AMD's model always has six counters; its setting only tells
 * whether they are KVM's, which may change in a migration.
 */
static inline u8 hvpmu_state_get_nr_gp_counters(
	const struct hvpmu_settings *settings)
{
	return settings->face == HVPMU_FACE_AMD_LBR_V2 ? 0 :
							 settings->nr_general;
}

/* It does not change the sampler, since a migration may fail. */
void hvpmu_state_save(const struct hvpmu_sampler *s,
		      struct hvpmu_vpmu_state *state);

/* Returns false if @state is malformed, or was saved with other settings. */
bool hvpmu_state_restore(struct hvpmu_sampler *s, struct hvpmu_time t,
			 const struct hvpmu_vpmu_state *state);

#endif
