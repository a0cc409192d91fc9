// SPDX-License-Identifier: GPL-2.0
#include <errno.h>

#include "tests/unit/lib/suite.h"

/* This only catches a hang: no test measures time. */
#define TIMEOUT_SECONDS 120

u64 next_random(u64 *seed)
{
	u64 hash = *seed += 0x9e3779b97f4a7c15;

	hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
	hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
	return hash ^ hash >> 32;
}

int main(void)
{
	Suite *suite = suite_create(program_invocation_short_name);
	TCase *tests = tcase_create("all");
	SRunner *runner = srunner_create(suite);
	int nr_failed;

	tcase_set_timeout(tests, TIMEOUT_SECONDS);
	add_tests(tests);
	suite_add_tcase(suite, tests);
	srunner_run_all(runner, CK_ENV);
	nr_failed = srunner_ntests_failed(runner);
	srunner_free(runner);
	return nr_failed != 0;
}
