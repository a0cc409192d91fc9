// SPDX-License-Identifier: GPL-2.0
/* Whatever a guest has done, its state can be saved and restored. */
#include "tests/fuzz/pmu.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct input in = { data, size };
	struct hvpmu_vpmu_state state;

	if (!init_vpmu(&in))
		return 0;
	while (in.size)
		run_random_operation(&in);
	hvpmu_state_save(&sampler, &state);
	assert(hvpmu_state_restore(&sampler, now, &state));
	return 0;
}
