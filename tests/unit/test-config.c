// SPDX-License-Identifier: GPL-2.0
/* Parsing and formatting of a domain configuration's attributes. */
#include <errno.h>

#include "tests/unit/lib/suite.h"
#include "vmm/hvpmu.h"

static const char *const invalid_texts[][2] = {
	{ "dept=8",
	  "unknown attribute 'dept'; accepted: state, recorder, counters, features, depth, budget, access, precise, paused, host-profile, required" },
	{ "depth=12", "unknown value '12' for depth; accepted: 8, 16, 32" },
	{ "state", "unknown value '' for state; accepted: on, off" },
	{ "required=YES",
	  "unknown value 'YES' for required; accepted: no, yes" },
	{ "budget=0", "unknown value '0' for budget; accepted: 1 to 99, off" },
	{ "budget=100",
	  "unknown value '100' for budget; accepted: 1 to 99, off" },
	{ "budget=5%",
	  "unknown value '5%' for budget; accepted: 1 to 99, off" },
	{ "depth=8 state=\033",
	  "unknown value '?' for state; accepted: on, off" },
};

START_TEST(defaults_are_formatted)
{
	char text[HVPMU_CONFIG_TEXT];
	struct hvpmu_config config;

	hvpmu_config_init(&config);
	hvpmu_config_format(&config, text);
	ck_assert_str_eq(
		text,
		"state=on recorder=auto counters=kvm features=portable budget=10 required=no");
}

START_TEST(parse_error_lists_accepted_values_and_keeps_config)
{
	struct hvpmu_config config, original_config;

	hvpmu_config_init(&config);
	original_config = config;
	ck_assert_int_eq(hvpmu_config_parse(&config, invalid_texts[_i][0]),
			 -EINVAL);
	ck_assert_str_eq(hvpmu_error(), invalid_texts[_i][1]);
	ck_assert_mem_eq(&config, &original_config, sizeof(config));
}

START_TEST(oversized_text_is_rejected)
{
	char text[HVPMU_CONFIG_TEXT + 1] = "";
	struct hvpmu_config config = {};

	memset(text, ' ', HVPMU_CONFIG_TEXT);
	ck_assert_int_eq(hvpmu_config_parse(&config, text), -E2BIG);
	ck_assert_int_eq(hvpmu_config_parse(&config, text + 1), 0);
}

START_TEST(format_and_parse_round_trip)
{
	u64 seed = 1;

	for (int i = 0; i < 1000; i++) {
		u64 random_bits = next_random(&seed);
		struct hvpmu_config parsed_config, config = {
			.on = random_bits & 1,
			.required = random_bits >> 1 & 1,
			.features = random_bits >> 2 & 1,
			.depth = (4 << (random_bits >> 3 & 3)) & ~4,
			.access = random_bits >> 7 & 1,
			.precise = (random_bits >> 40) % 3,
			.paused = random_bits >> 5 & 1,
			.no_host_profile = random_bits >> 6 & 1,
			.recorder = (random_bits >> 8) % 3,
			.counters = (random_bits >> 16) % 3,
			.budget = (random_bits >> 24) % HVPMU_BUDGET_OFF + 1,
		};
		char text[HVPMU_CONFIG_TEXT];

		hvpmu_config_init(&parsed_config);
		hvpmu_config_format(&config, text);
		ck_assert_int_eq(hvpmu_config_parse(&parsed_config, text), 0);
		ck_assert_mem_eq(&parsed_config, &config, sizeof(config));
	}
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, defaults_are_formatted);
	tcase_add_loop_test(tests,
			    parse_error_lists_accepted_values_and_keeps_config,
			    0, ARRAY_SIZE(invalid_texts));
	tcase_add_test(tests, oversized_text_is_rejected);
	tcase_add_test(tests, format_and_parse_round_trip);
}
