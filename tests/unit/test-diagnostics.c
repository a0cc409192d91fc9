// SPDX-License-Identifier: GPL-2.0
/* The diagnostics for a domain's state: their causes, order and messages. */
#include "tests/unit/lib/suite.h"
#include "tools/hvpmu/domain/cpu-model.c"
#include "tools/hvpmu/domain/diagnostic-list.c"
#include "tools/hvpmu/domain/diagnostics.c"
#include "tools/hvpmu/domain/drops.c"
#include "tools/hvpmu/domain/sampling-diagnostics.c"

#define COUNT(name) state.stats.count[HVPMU_STAT_##name]
#define DROPS(name) state.stats.drops[HVPMU_DROP_##name]

static struct domain_state state;
static GPtrArray *results;

static struct cpu_model parse_model(const char *name, const char *vendor)
{
	g_autofree char *text = g_strdup_printf(
		"<domain><cpu><model vendor_id='%s'>%s</model></cpu></domain>",
		vendor, name);
	xmlDoc *xml = xmlReadDoc(BAD_CAST text, nullptr, nullptr,
				 CONFIG_XML_PARSE_OPTIONS);
	struct cpu_model cpu = parse_cpu_model(xmlDocGetRootElement(xml));

	xmlFreeDoc(xml);
	/* Whatever the vendor of the processor that runs the test. */
	cpu.other_vendor = false;
	return cpu;
}

/* An enabled AMD guest on a 16-deep AMD host. */
static void define_guest(const char *attributes)
{
	state = (struct domain_state){
		.can_list_vcpus = true,
		.info = { .unit = HVPMU_UNIT_AMD_LBR_V2,
			  .unit_depth = 16,
			  .unit_features = HVPMU_FEATURE_MISPREDICT },
		.enable_command = "hvpmu enable web",
		.source = CONFIG_SOURCE_XML,
		.cpu = parse_model("EPYC", "AuthenticAMD"),
	};
	hvpmu_config_init(&state.next_config);
	ck_assert(!hvpmu_config_parse(&state.next_config, attributes));
}

static void start_guest(const char *attributes)
{
	define_guest(attributes);
	state.is_running = true;
	state.live_config = state.next_config;
	state.nr_vcpus = state.live_config.on;
	state.settings = (struct hvpmu_settings){
		.face = HVPMU_FACE_AMD_LBR_V2,
		.recorder = state.live_config.recorder,
		.depth = 16,
		.budget = state.live_config.budget,
		.paused = state.live_config.paused,
	};
}

/* @expected_causes lists every cause, in order. The first message contains @expected_text. */
static void assert_diagnostics(const char *expected_causes,
			       const char *expected_text)
{
	g_autoptr(GString) causes = g_string_new(nullptr);
	const struct diagnostic *diagnostic = nullptr;
	unsigned int i;

	g_clear_pointer(&results, g_ptr_array_unref);
	results = diagnose_domain(&state);
	for (i = 0; i < results->len; i++) {
		diagnostic = results->pdata[i];
		g_string_append_printf(causes, "%s%s", i ? " " : "",
				       diagnostic->cause);
		ck_assert_msg(strstr(diagnostic->message, "; "),
			      "no remedy: %s", diagnostic->message);
		ck_assert_msg(i || strstr(diagnostic->message, expected_text),
			      "%s", diagnostic->message);
	}
	ck_assert_str_eq(causes->str, expected_causes);
}

START_TEST(throttling_is_reported_above_the_threshold)
{
	start_guest("");
	COUNT(SAMPLES) = 861;
	COUNT(STRETCHED) = 86;
	assert_diagnostics("", nullptr);
	COUNT(STRETCHED) = 849;
	assert_diagnostics(
		"budget",
		"fewer than it requested (849 of 861 samples); sample less often");
	ck_assert(!strstr(((struct diagnostic *)results->pdata[0])
				  ->message_without_counts,
			  "849"));
	ck_assert(!get_blocking_message(results));

	COUNT(STRETCHED) = 0;
	DROPS(BUDGET) = 800;
	COUNT(STACKS) = COUNT(FULL) = 61;
	assert_diagnostics("budget", "without records (800 of 861 samples)");
	state.settings.budget = HVPMU_BUDGET_OFF;
	assert_diagnostics("", nullptr);
}

START_TEST(empty_kernel_stacks_differ_from_truncated_user_stacks)
{
	start_guest("recorder=hardware");
	COUNT(STACKS) = COUNT(HARDWARE) = DROPS(RING) = 47;
	assert_diagnostics("ring", "stacks ended at a system call");
	COUNT(HARDWARE) = 0;
	assert_diagnostics(
		"ring",
		"empty stacks (47 of 47 samples); run hvpmu set DOMAIN recorder=auto");
	state.settings.recorder = HVPMU_RECORDER_AUTO;
	assert_diagnostics("ring", "stacks ended at a system call");
}

START_TEST(unsupported_events_and_denied_counters_are_reported)
{
	start_guest("counters=clock");
	state.settings.estimates = true;
	state.missing_event = 0x4000c3;
	assert_diagnostics(
		"event",
		"selected (rc3); sample cycles or taken branches (rc4), or start it with counters=auto");
	start_guest("");
	COUNT(DENIED) = 2;
	assert_diagnostics("counters", "(2 times); stop those events");
}

START_TEST(each_drop_cause_is_reported_once_it_is_frequent)
{
	start_guest("");
	COUNT(SAMPLES) = COUNT(STACKS) = 1000;
	state.stats.drops[_i] = 20;
	assert_diagnostics("", nullptr);
	state.stats.drops[_i] = 1000;
	assert_diagnostics(explain_drop(_i).cause, "(1000 of 1000 samples); ");
	/* A sample that is lost is counted only as a drop. */
	COUNT(SAMPLES) = COUNT(STACKS) = 0;
	assert_diagnostics(explain_drop(_i).cause, "(1000 of 1000 samples); ");
}

START_TEST(each_drop_cause_has_its_own_key_and_description)
{
	struct drop_explanation explanation = explain_drop(_i);

	ck_assert(*explanation.cause && *explanation.description &&
		  *explanation.advice);
	for (int other_index = 0; other_index < _i; other_index++) {
		ck_assert_str_ne(explanation.cause,
				 explain_drop(other_index).cause);
		ck_assert_str_ne(explanation.description,
				 explain_drop(other_index).description);
	}
}

START_TEST(routine_drops_are_reported_by_their_sum)
{
	start_guest("");
	COUNT(SAMPLES) = COUNT(STACKS) = 1000;
	DROPS(FAULT) = 400;
	DROPS(TIMEOUT) = 10;
	assert_diagnostics("", nullptr);
	DROPS(DIVERGED) = DROPS(OTHER_CONTEXT) = 295;
	assert_diagnostics("fault diverged other_context",
			   "(400 of 1000 samples)");
}

START_TEST(pending_changes_are_reported)
{
	start_guest("state=off");
	assert_diagnostics("", nullptr);
	state.next_config.on = true;
	assert_diagnostics("pending",
			   "it was started without the flag; shut it down");
	ck_assert(get_blocking_message(results));
	strcpy(state.emulator_error, "no launcher");
	state.needs_diversion = true;
	assert_diagnostics("launcher", "run hvpmu divert");

	start_guest("");
	state.next_config.budget = 5;
	assert_diagnostics(
		"pending",
		"with budget=10 and its next start has budget=5; hvpmu set applies");
	state.next_config.depth = 8;
	assert_diagnostics("pending", "has depth=8 budget=5; shut it down");
	state.next_config.on = false;
	assert_diagnostics("pending", "removal is pending");
	ck_assert(!get_blocking_message(results) &&
		  is_recording_available(&state));

	state.live_config.paused = state.settings.paused = true;
	assert_diagnostics("paused", "run hvpmu set DOMAIN state=on");
	ck_assert(is_change_pending(&state) && !is_recording_available(&state));
}

START_TEST(missing_host_and_cpu_model_features_are_predicted)
{
	define_guest("depth=16");
	assert_diagnostics("", nullptr);
	define_guest("depth=32 features=hardware precise=emulated");
	assert_diagnostics("depth features precise",
			   "gives 16 records, the most that its CPU model has");
	state.cpu = parse_model("Skylake-Server", "GenuineIntel");
	assert_diagnostics("depth features",
			   "gives 16 records from this host's hardware");
	state.next_config.recorder = HVPMU_RECORDER_SOFTWARE;
	assert_diagnostics("features", "the software recorder has none");

	define_guest("depth=32");
	state.cpu = parse_model("Haswell-noTSX", "GenuineIntel");
	assert_diagnostics("depth",
			   "16 records, the most that its CPU model has");
	define_guest("counters=kvm");
	state.cpu.other_vendor = true;
	assert_diagnostics("cpu-model", "run hvpmu enable web counters=auto");

	define_guest("recorder=hardware");
	state.info.unit = HVPMU_UNIT_NONE;
	assert_diagnostics("no-hardware", "recorder=auto --config");
	define_guest("");
	state.cpu = parse_model("core2duo-v1", "GenuineIntel");
	assert_diagnostics("cpu-model", "Nehalem");
	state.cpu = parse_model("core2duo", "AuthenticAMD");
	assert_diagnostics("", nullptr);
}

START_TEST(missing_kvm_counters_give_the_exact_command)
{
	define_guest("");
	state.kvm_lacks_counters = true;
	assert_diagnostics("no-hardware", "run hvpmu enable web counters=auto");
	ck_assert(get_blocking_message(results));
	state.source = CONFIG_SOURCE_POLICY;
	assert_diagnostics("no-hardware", "add counters=auto to its rule");
	state.next_config.counters = HVPMU_COUNTERS_AUTO;
	assert_diagnostics("", nullptr);

	/* It was restored with timer-based counters. */
	start_guest("");
	state.kvm_lacks_counters = true;
	assert_diagnostics("no-hardware",
			   "its next start will have no records");
	ck_assert(!get_blocking_message(results));
	state.nr_vcpus = 0;
	strcpy(state.attach_error,
	       "KVM has no counters, which counters=kvm needs");
	assert_diagnostics("no-hardware", "run hvpmu enable web counters=auto");
}

START_TEST(diagnostics_are_sorted_by_severity)
{
	start_guest("depth=32");
	state.info.flags = HVPMU_INFO_OFF;
	strcpy(state.config_error, "unknown element");
	assert_diagnostics("switched-off depth malformed", "run hvpmu on");
}

START_TEST(missing_permission_is_not_an_attach_error)
{
	start_guest("");
	state.nr_vcpus = 0;
	assert_diagnostics("refused", "run hvpmu doctor");
	strcpy(state.attach_error, "the guest is encrypted");
	assert_diagnostics("refused",
			   "without records: the guest is encrypted; ");
	*state.attach_error = state.can_list_vcpus = 0;
	assert_diagnostics("permission", "run this as root");
}

START_TEST(kvm_lbr_guest_is_unaffected_by_hvpmu_off)
{
	start_guest("depth=32");
	state.settings.recorder = HVPMU_RECORDER_KVM;
	state.info.flags = HVPMU_INFO_OFF;
	assert_diagnostics("", nullptr);
	ck_assert(is_recording_available(&state));
	state.next_config.budget = 5;
	assert_diagnostics("pending", "budget=5; shut it down");
	state.next_config.on = false;
	assert_diagnostics("pending", "removal is pending");
	ck_assert(!strstr(((struct diagnostic *)results->pdata[0])->message,
			  "hvpmu set"));
}

START_TEST(invalid_policy_does_not_block_a_running_guest)
{
	start_guest("");
	strcpy(state.config_error, "policy:3: unknown word");
	state.is_policy_error = true;
	assert_diagnostics("malformed",
			   "its next start will have no records: policy:3");
	ck_assert(!get_blocking_message(results));
}

START_TEST(unreadable_policy_and_remote_domain_are_reported)
{
	define_guest("state=off");
	state.is_policy_denied = true;
	assert_diagnostics("permission", "run this as root");
	start_guest("depth=32");
	state.nr_vcpus = 0;
	state.is_remote = true;
	assert_diagnostics("remote", "run this there");
	state.live_config.on = state.next_config.on = false;
	assert_diagnostics("", nullptr);
}

START_TEST(partial_hardware_features_are_not_reported_live)
{
	define_guest("features=hardware");
	assert_diagnostics("features", "no call stacks or cycle counts");
	ck_assert(!strstr(((struct diagnostic *)results->pdata[0])->message,
			  "portable"));
	start_guest("features=hardware");
	assert_diagnostics("features", "features=portable");
	state.settings.features = HVPMU_FEATURE_MISPREDICT;
	assert_diagnostics("", nullptr);
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, throttling_is_reported_above_the_threshold);
	tcase_add_test(tests,
		       empty_kernel_stacks_differ_from_truncated_user_stacks);
	tcase_add_test(tests,
		       unsupported_events_and_denied_counters_are_reported);
	tcase_add_loop_test(tests,
			    each_drop_cause_is_reported_once_it_is_frequent, 0,
			    HVPMU_NR_DROPS);
	tcase_add_loop_test(tests,
			    each_drop_cause_has_its_own_key_and_description, 0,
			    HVPMU_NR_DROPS);
	tcase_add_test(tests, routine_drops_are_reported_by_their_sum);
	tcase_add_test(tests, pending_changes_are_reported);
	tcase_add_test(tests,
		       missing_host_and_cpu_model_features_are_predicted);
	tcase_add_test(tests, missing_kvm_counters_give_the_exact_command);
	tcase_add_test(tests, diagnostics_are_sorted_by_severity);
	tcase_add_test(tests, missing_permission_is_not_an_attach_error);
	tcase_add_test(tests, kvm_lbr_guest_is_unaffected_by_hvpmu_off);
	tcase_add_test(tests, invalid_policy_does_not_block_a_running_guest);
	tcase_add_test(tests, unreadable_policy_and_remote_domain_are_reported);
	tcase_add_test(tests, partial_hardware_features_are_not_reported_live);
}
