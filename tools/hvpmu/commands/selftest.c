// SPDX-License-Identifier: GPL-2.0
/* hvpmu selftest: each vPMU model on each recorder that the host has. */
#include <stdlib.h>

#include "shared/base.h"
#include "tools/hvpmu/command.h"
#include "tools/hvpmu/domain/vcpu-report.h"
#include "tools/hvpmu/host/host.h"
#include "tools/hvpmu/selftest/trial.h"

/* The LBR passthrough tests come last: in user mode, and in a kernel with frequent VM exits. */
enum test_kind {
	TEST_SOFTWARE,
	TEST_HARDWARE,
	TEST_PASSTHROUGH_USER,
	TEST_PASSTHROUGH_KERNEL,
};

/* Valid records do not test passthrough if the vCPU has fallen back to emulation. */
static void check_passthrough(struct trial *trial)
{
	const __u64 *count = trial->status.stats.count;
	const char *error = nullptr;

	if (trial->status.direct != HVPMU_DIRECT_YES)
		error = explain_access_mode(trial->status.direct);
	else if (!*trial->error_message &&
		 count[HVPMU_STAT_MSR_READS] > trial->nr_records / 2)
		error = "the guest's reads of the records have trapped";
	if (error)
		snprintf(trial->error_message, sizeof(trial->error_message),
			 "%s", error);
}

static bool add_test(json_object *results, enum test_kind kind,
		     enum hvpmu_face_id vpmu_model)
{
	enum hvpmu_recorder recorder = kind == TEST_SOFTWARE ?
					       HVPMU_RECORDER_SOFTWARE :
					       HVPMU_RECORDER_HARDWARE;
	json_object *item = append_object(results);
	struct hvpmu_config config;
	struct trial trial;

	hvpmu_config_init(&config);
	config.counters = HVPMU_COUNTERS_AUTO;
	config.recorder = recorder;
	config.budget = HVPMU_BUDGET_OFF;
	config.access = kind < TEST_PASSTHROUGH_USER ? HVPMU_ACCESS_EMULATED :
						       HVPMU_ACCESS_AUTO;
	trial_run(&trial, &config, vpmu_model, kind == TEST_PASSTHROUGH_KERNEL);
	if (kind >= TEST_PASSTHROUGH_USER && trial.status.id)
		check_passthrough(&trial);
	trial.status.settings.face = vpmu_model;
	trial.status.settings.recorder = recorder;
	describe_vcpu(item, &trial.status);
	add_string(item, "direct_trial",
		   kind == TEST_PASSTHROUGH_USER   ? "user mode" :
		   kind == TEST_PASSTHROUGH_KERNEL ? "kernel, across exits" :
						     nullptr);
	add_uint(item, "judged_records", trial.nr_records);
	add_uint(item, "false_stacks", trial.nr_invalid_stacks);
	add_bool(item, "passed", !*trial.error_message);
	add_string(item, "problem",
		   *trial.error_message ? trial.error_message : nullptr);
	return !*trial.error_message;
}

/* The kernel test counts instructions, which timer-based counters cannot. */
static bool add_passthrough_tests(json_object *results,
				  const struct hvpmu_info *info)
{
	enum hvpmu_face_id vpmu_model = info->unit == HVPMU_UNIT_ARCH_LBR ?
						HVPMU_FACE_ARCH_LBR :
						HVPMU_FACE_AMD_LBR_V2;
	size_t first = json_object_array_length(results);
	bool has_passed = add_test(results, TEST_PASSTHROUGH_USER, vpmu_model);

	if (!strcmp(get_string(json_object_array_get_idx(results, first),
			       "counters"),
		    "kvm"))
		has_passed &=
			add_test(results, TEST_PASSTHROUGH_KERNEL, vpmu_model);
	return has_passed;
}

static int run_selftest(const struct options *options, json_object *report)
{
	const enum hvpmu_face_id *vpmu_model;
	struct hvpmu_info info;
	json_object *results;
	bool has_passed;

	describe_host(report);
	add_string(report, "problem", query_module(&info));
	has_passed = !get_string(report, "problem");
	results = add_array(report, "trials");
	for (vpmu_model = driver_vpmu_models;
	     !get_string(report, "problem") && *vpmu_model; vpmu_model++) {
		if (*vpmu_model != HVPMU_FACE_BRBE)
			has_passed &=
				add_test(results, TEST_SOFTWARE, *vpmu_model);
		if (info.unit || *vpmu_model == HVPMU_FACE_BRBE)
			has_passed &=
				add_test(results, TEST_HARDWARE, *vpmu_model);
	}
	if (!get_string(report, "problem") && info.direct == HVPMU_DIRECT_YES)
		has_passed &= add_passthrough_tests(results, &info);
	add_bool(report, "passed", has_passed);
	return has_passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void print_selftest(json_object *report)
{
	json_object *trial;

	print_host(report);
	if (get_string(report, "problem"))
		printf("FAIL      %s\n", get_string(report, "problem"));
	for_each_item(trial, json_object_object_get(report, "trials")) {
		bool has_passed = get_bool(trial, "passed");

		printf("%-10s", has_passed ? "ok" : "FAIL");
		if (get_string(trial, "direct_trial"))
			printf("LBR passthrough (%s)",
			       get_string(trial, "direct_trial"));
		else
			printf("%s recorder", get_string(trial, "recorder"));
		printf(", %s vPMU, %s counters: ", get_string(trial, "face"),
		       get_string(trial, "counters"));
		if (has_passed) {
			printf("%s valid records\n",
			       get_string(trial, "judged_records"));
			continue;
		}
		puts(get_string(trial, "problem"));
		print_vcpu_counts(trial);
	}
	puts(get_bool(report, "passed") ?
		     "passed" :
		     "failed; attach all of this output to a bug report");
}

const struct command selftest_command = {
	.name = "selftest",
	.summary = "Run a built-in guest, and validate its records",
	.run = run_selftest,
	.print = print_selftest,
};
