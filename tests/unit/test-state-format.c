// SPDX-License-Identifier: GPL-2.0
/* Encoding and decoding the stored formats. test-state.c restores the results. */
#include <errno.h>

#include "tests/unit/lib/suite.h"
#include "tests/unit/saved-states.h"

static struct hvpmu_decoded_state decoded_state;

static void assert_decode_fails(const struct hvpmu_state *state,
				int expected_errno, const char *expected_text)
{
	ck_assert_int_eq(hvpmu_state_decode(state, &decoded_state),
			 -expected_errno);
	ck_assert_msg(strstr(hvpmu_error(), expected_text), "%s",
		      hvpmu_error());
}

/* Bytes are zero with a probability of @zero_eighths in 8, which varies the lengths. */
static void randomise_state(struct hvpmu_decoded_state *state, u64 *seed,
			    unsigned int zero_eighths)
{
	u8 *bytes = (u8 *)&state->vpmu;

	memset(state, 0, sizeof(*state));
	for (size_t i = 0; i < offsetof(struct hvpmu_vpmu_state, reserved);
	     i++) {
		u64 random_bits = next_random(seed);

		bytes[i] = random_bits % 8 < zero_eighths ? 0 :
							    random_bits >> 8;
	}
	memset(state->vpmu.padding, 0, sizeof(state->vpmu.padding));
	state->counter_policy = next_random(seed);
}

START_TEST(every_field_round_trips)
{
	struct hvpmu_decoded_state original_state;
	struct hvpmu_state state;
	u64 seed = _i;

	for (unsigned int i = 0; i < 500; i++) {
		randomise_state(&original_state, &seed, i % 9);
		hvpmu_state_encode(&original_state, &state);
		require(!hvpmu_state_decode(&state, &decoded_state),
			"iteration %u: %s", i, hvpmu_error());
		require(!memcmp(&decoded_state, &original_state,
				sizeof(decoded_state)),
			"iteration %u", i);
	}
}

/* Tag n has the value n in each of its elements. */
START_TEST(tags_keep_their_numbers)
{
	struct hvpmu_decoded_state expected = {
		.vpmu = { .face = 1,
			  .depth = 2,
			  .features = 3,
			  .nr_general = 4,
			  .nr_fixed = 5,
			  .pebs = 6,
			  .flags = 8,
			  .control = 9,
			  .status = 10,
			  .pending = 11,
			  .fixed_control = 12,
			  .value = { 13 },
			  .select = { 14 },
			  .debugctl = 15,
			  .lbr_control = 16,
			  .lbr_select = 17,
			  .lbr_depth = 18,
			  .lbr_top = 19,
			  .slot_index = 20,
			  .slot = { 21 },
			  .debug_store = 22,
			  .pebs_enable = 23,
			  .pebs_config = 24 },
		.counter_policy = 7,
	};
	struct hvpmu_state state;

	hvpmu_state_encode(&expected, &state);
	for (u8 tag = 1; tag <= 24; tag++)
		ck_assert_mem_eq(&state.data[5 * (tag - 1)],
				 ((u8[]){ tag, 0, 1, 0, tag }), 5);
}

START_TEST(format_1_is_converted_to_format_4)
{
	struct hvpmu_state state =
		load_fixed_state(format_1[HVPMU_FACE_AMD_LBR_V2]);

	ck_assert_int_eq(hvpmu_state_decode(&state, &decoded_state), 0);
	hvpmu_state_encode(&decoded_state, &state);
	ck_assert_mem_eq(&state, &format_4, sizeof(state));
}

START_TEST(format_1_of_brbe_is_decoded)
{
	static const struct hvpmu_decoded_state expected = {
		.vpmu = { .face = HVPMU_FACE_BRBE,
			  .depth = 64,
			  .lbr_depth = 64,
			  .lbr_control = 0xc0013b,
			  .lbr_select = 0x7e0080 },
	};
	struct hvpmu_state state = load_fixed_state(format_1_brbe);

	ck_assert_int_eq(hvpmu_state_decode(&state, &decoded_state), 0);
	ck_assert_mem_eq(&decoded_state, &expected, sizeof(decoded_state));
}

#define STATE_WITH_ENTRIES(text) \
	{ .magic = "hvpmu", .version = 4, .data = text }
#define END "\xff\xff\0\0"

START_TEST(optional_tags_and_trailing_zeros_are_skipped)
{
	static const struct hvpmu_state state =
		STATE_WITH_ENTRIES("\x02\0\3\0\x20\0\0"
				   "\x00\x80\2\0\xff\xff"
				   "\x63\x80\0\0" END);
	static const struct hvpmu_decoded_state expected = { .vpmu.depth = 32 };

	ck_assert_int_eq(hvpmu_state_decode(&state, &decoded_state), 0);
	ck_assert_mem_eq(&decoded_state, &expected, sizeof(decoded_state));
}

static const struct {
	struct hvpmu_state state;
	int expected_errno;
	const char *expected_text;
} invalid_states[] = {
	{ {}, EINVAL, "is missing" },
	{ { "hvpmu", 0 }, EOPNOTSUPP, "saved in format 0" },
	{ { "hvpmu", 5 }, EOPNOTSUPP, "saved in format 5" },
	{ STATE_WITH_ENTRIES("\x63\0\1\0\x01" END), EOPNOTSUPP,
	  "required tag 99" },
	{ STATE_WITH_ENTRIES("\x02\0\2\0\x00\x01" END), EOPNOTSUPP,
	  "2 bytes in tag 2" },
	{ STATE_WITH_ENTRIES("\x02\0\0\0\x02\0\0\0" END), EINVAL,
	  "tag 2 follows tag 2" },
	{ STATE_WITH_ENTRIES("\x02\0\0\0\x01\0\0\0" END), EINVAL,
	  "tag 1 follows tag 2" },
	{ STATE_WITH_ENTRIES("\x02\0\1\0\x20"), EINVAL, "tag 0 follows tag 2" },
	{ STATE_WITH_ENTRIES("\x02\0\xf5\x03"), EINVAL,
	  "length 1013, and 1012 bytes" },
	{ STATE_WITH_ENTRIES("\x02\0\xf4\x03"), EINVAL,
	  "no end tag follows tag 2" },
	{ { "hvpmu", 1, { [7] = 1 } }, EINVAL, "byte 15 of format 1" },
	{ { "hvpmu", 1, { [200] = 1 } }, EINVAL, "byte 208 of format 1" },
	{ { "hvpmu", 2, { [240] = 8, [242] = 1 } },
	  EINVAL,
	  "byte 250 of format 2" },
	{ { "hvpmu", 3, { [242] = 1, [247] = 1 } },
	  EINVAL,
	  "byte 255 of format 3" },
	{ { "hvpmu", 2 }, EINVAL, "format 2 has nr_general=0" },
	{ { "hvpmu", 3 }, EINVAL, "pebs=0" },
};

START_TEST(invalid_state_is_refused_with_its_cause)
{
	assert_decode_fails(&invalid_states[_i].state,
			    invalid_states[_i].expected_errno,
			    invalid_states[_i].expected_text);
}

/* A VMM's buffer may have stale bytes there. */
START_TEST(fixed_format_ends_after_256_bytes)
{
	struct hvpmu_state state;

	memset(&state, 0xff, sizeof(state));
	memcpy(&state, format_2, sizeof(format_2));
	ck_assert_int_eq(hvpmu_state_decode(&state, &decoded_state), 0);
	ck_assert_uint_eq(decoded_state.vpmu.value[10], 77);
	ck_assert_uint_eq(decoded_state.vpmu.value[11], 0);
}

/* arm64's adapter for QEMU has registers for that many bytes. */
START_TEST(largest_brbe_state_fits_in_256_bytes)
{
	struct hvpmu_state state;

	decoded_state = (struct hvpmu_decoded_state){
		.vpmu = { .face = HVPMU_FACE_BRBE,
			  .depth = 64,
			  .features = HVPMU_ALL_FEATURES,
			  .flags = HVPMU_STATE_IN_SAMPLE,
			  .lbr_depth = 64,
			  .slot_index = 63,
			  .control = U64_MAX,
			  .status = U64_MAX,
			  .pending = U64_MAX,
			  .lbr_control = U64_MAX,
			  .lbr_select = U64_MAX,
			  .value = { U64_MAX },
			  .select = { U64_MAX },
			  .slot = { U64_MAX, U64_MAX, U64_MAX } },
		.counter_policy = HVPMU_COUNTERS_KVM,
	};
	hvpmu_state_encode(&decoded_state, &state);
	ck_assert_uint_le(hvpmu_state_get_size(&state),
			  HVPMU_FIXED_STATE_BYTES);
	ck_assert_uint_gt(hvpmu_state_get_size(&state), 100);
}

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, every_field_round_trips, 0, 4);
	tcase_add_test(tests, tags_keep_their_numbers);
	tcase_add_test(tests, format_1_of_brbe_is_decoded);
	tcase_add_test(tests, format_1_is_converted_to_format_4);
	tcase_add_test(tests, optional_tags_and_trailing_zeros_are_skipped);
	tcase_add_loop_test(tests, invalid_state_is_refused_with_its_cause, 0,
			    ARRAY_SIZE(invalid_states));
	tcase_add_test(tests, fixed_format_ends_after_256_bytes);
	tcase_add_test(tests, largest_brbe_state_fits_in_256_bytes);
}
