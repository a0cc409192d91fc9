/* SPDX-License-Identifier: GPL-2.0 */
/* Converting between the stored struct hvpmu_state and a vPMU's registers. */
#ifndef HVPMU_STATE_FORMAT_H
#define HVPMU_STATE_FORMAT_H

#include "shared/base.h"
#include "vmm/hvpmu.h"

/* The size of a state in formats 1 to 3. */
constexpr size_t HVPMU_FIXED_STATE_BYTES = 256;

struct hvpmu_decoded_state {
	struct hvpmu_vpmu_state vpmu;
	u8 counter_policy; /* as in struct hvpmu_vcpu */
};

static inline bool hvpmu_state_has_magic(const struct hvpmu_state *state)
{
	return !memcmp(state->magic, HVPMU_STATE_MAGIC, sizeof(state->magic));
}

void hvpmu_state_encode(const struct hvpmu_decoded_state *decoded_state,
			struct hvpmu_state *state);

/* The size of @state without its trailing zero bytes. */
size_t hvpmu_state_get_size(const struct hvpmu_state *state);

/*
 * Read a state of any format, and check its syntax; the module checks the registers'
 * values. Sets the error text. EOPNOTSUPP: it needs a later release.
 */
[[nodiscard]] int hvpmu_state_decode(const struct hvpmu_state *state,
				     struct hvpmu_decoded_state *decoded_state);

/* EOPNOTSUPP, with the error text, unless this release reads format @version. */
[[nodiscard]] int hvpmu_state_check_version(unsigned int version);

/* The part of hvpmu_state_decode() for formats 1 to 3. @decoded_state must be zeroed. */
[[nodiscard]] int hvpmu_state_decode_fixed(
	const struct hvpmu_state *state,
	struct hvpmu_decoded_state *decoded_state);

#endif
