// SPDX-License-Identifier: GPL-2.0
/*
 * A stored state that is decoded survives a round trip. If it is restored too, it is
 * saved the same again, and its vPMU runs.
 */
#include "tests/fuzz/pmu.h"
#include "vmm/state-format.h"

/* Input is XORed into a valid state, so that most of it passes the first checks. */
static void mutate_bytes(struct input *in, void *data, size_t size)
{
	for (u8 nr_changes = consume_integer(in, 1) % 32; nr_changes;
	     nr_changes--) {
		size_t index = consume_integer(in, 2) % size;

		((u8 *)data)[index] ^= consume_integer(in, 1);
	}
}

static void build_state(struct input *in, struct hvpmu_state *state)
{
	struct hvpmu_decoded_state decoded_state = {};
	u8 version = 1 + consume_integer(in, 1) % HVPMU_STATE_VERSION;

	hvpmu_state_save(&sampler, &decoded_state.vpmu);
	if (version == HVPMU_STATE_VERSION) {
		mutate_bytes(in, &decoded_state, sizeof(decoded_state));
		hvpmu_state_encode(&decoded_state, state);
	} else {
		*state = (struct hvpmu_state){
			.magic = HVPMU_STATE_MAGIC,
			.version = version,
			.data = { decoded_state.vpmu.face,
				  decoded_state.vpmu.depth,
				  decoded_state.vpmu.features, 0,
				  decoded_state.vpmu.depth },
		};
	}
	mutate_bytes(in, state,
		     consume_integer(in, 1) & 1 ? sizeof(*state) :
						  HVPMU_FIXED_STATE_BYTES);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct input in = { data, size };
	struct hvpmu_decoded_state first_state, second_state;
	struct hvpmu_state state;

	if (!init_vpmu(&in))
		return 0;
	build_state(&in, &state);
	if (hvpmu_state_decode(&state, &first_state))
		return 0;
	hvpmu_state_encode(&first_state, &state);
	assert(!hvpmu_state_decode(&state, &second_state));
	assert(!memcmp(&first_state, &second_state, sizeof(first_state)));
	if (hvpmu_state_restore(&sampler, now, &first_state.vpmu)) {
		hvpmu_state_save(&sampler, &first_state.vpmu);
		assert(hvpmu_state_restore(&sampler, now, &first_state.vpmu));
		hvpmu_state_save(&sampler, &second_state.vpmu);
		assert(!memcmp(&first_state, &second_state,
			       sizeof(first_state)));
	}
	while (in.size)
		run_random_operation(&in);
	return 0;
}
