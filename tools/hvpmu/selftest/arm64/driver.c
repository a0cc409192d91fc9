// SPDX-License-Identifier: GPL-2.0
/* arm64 has one vPMU model, which the built-in guest programs without a script. */
#include "shared/vpmu.h"
#include "tools/hvpmu/selftest/arm64/guest.h"
#include "tools/hvpmu/selftest/trial.h"

const enum hvpmu_face_id driver_vpmu_models[] = { HVPMU_FACE_BRBE, 0 };

const char *driver_create(struct machine *machine,
			  const struct hvpmu_config *config,
			  enum hvpmu_face_id vpmu_model, bool in_kernel)
{
	return machine_create(machine, config, nullptr, 0);
}

unsigned int driver_read_records(const struct machine *machine,
				 enum hvpmu_face_id vpmu_model,
				 struct branch *records)
{
	const u64 *result = (u64 *)(machine->memory + GUEST_RESULT);
	unsigned int depth = min_t(u64, *result, HVPMU_MAX_SLOTS);

	memcpy(records, result + 1, depth * sizeof(*records));
	return depth;
}
