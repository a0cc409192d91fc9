/* SPDX-License-Identifier: GPL-2.0 */
/* The delivery for LBR passthrough. */
#ifndef HVPMU_X86_PASSTHROUGH_H
#define HVPMU_X86_PASSTHROUGH_H

#include "shared/sampler.h"

extern const struct hvpmu_delivery_ops hvpmu_passthrough_delivery;

/* Whether the LBR keeps the guest's records, and has missed no requested branch. */
static inline bool hvpmu_is_passthrough_active(const struct hvpmu_sampler *s)
{
	return s->next_delivery == &hvpmu_passthrough_delivery;
}

static inline void hvpmu_set_passthrough_active(struct hvpmu_sampler *s,
						bool is_active)
{
	s->next_delivery = is_active ? &hvpmu_passthrough_delivery :
				       &hvpmu_emulated_delivery;
}

#endif
