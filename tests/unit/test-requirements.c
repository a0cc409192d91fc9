// SPDX-License-Identifier: GPL-2.0
/* A saved guest's requirements, on hosts and under configurations that the lab lacks. */
#include <errno.h>

#include "shared/x86/registers.h"
#include "tests/unit/lib/suite.h"
#include "vmm/requirements.h"

#define CPUID_DS BIT(21)

static struct hvpmu_vm vm = { .lock = PTHREAD_MUTEX_INITIALIZER };
static struct hvpmu_vcpu vcpu = { .vm = &vm };
static struct hvpmu_requirements requirements = {
	.version = HVPMU_STATE_VERSION,
	.face = HVPMU_FACE_ARCH_LBR,
	.depth = 16,
	.nr_general = 8,
	.nr_fixed = 3,
	.pebs = HVPMU_PEBS_EMULATED,
};

/* On a host without branch hardware, unless the test has given it some. */
static int apply_requirements(const char *attributes)
{
	static struct {
		u32 nent, padding;
		struct kvm_cpuid_entry2 features;
	} cpuid = { 1, .features = { LEAF_FEATURES, .edx = CPUID_DS } };

	hvpmu_config_init(&vm.config);
	ck_assert_int_eq(hvpmu_config_parse(&vm.config, attributes), 0);
	vcpu.arch.cpuid = (struct kvm_cpuid2 *)&cpuid;
	vcpu.settings = (struct hvpmu_settings){
		.face = HVPMU_FACE_ARCH_LBR,
		.counters = vm.config.counters ?: HVPMU_COUNTERS_KVM,
		.depth = 32,
		.budget = vm.config.budget,
	};
	return hvpmu_requirements_apply(&vcpu, &requirements, &vcpu.settings,
					&vcpu.counter_policy);
}

START_TEST(the_applied_settings_have_the_same_requirements)
{
	struct hvpmu_requirements result;

	requirements.counters = HVPMU_COUNTERS_KVM;
	requirements.features = HVPMU_FEATURE_MISPREDICT | HVPMU_FEATURE_CYCLES;
	ck_assert_int_eq(
		apply_requirements("counters=clock precise=off depth=8"), 0);
	ck_assert_int_eq(hvpmu_vcpu_get_requirements(&vcpu, &result), 0);
	ck_assert_mem_eq(&result, &requirements, sizeof(result));
}

START_TEST(state_without_counter_policy_accepts_timer_counters)
{
	ck_assert_int_eq(apply_requirements("counters=kvm"), 0);
	ck_assert_int_eq(vcpu.counter_policy, HVPMU_COUNTERS_AUTO);
}

START_TEST(call_stacks_need_the_hardware_and_override_the_recorder)
{
	requirements.features = HVPMU_FEATURE_CALL_STACK;
	ck_assert_int_eq(apply_requirements(""), -EOPNOTSUPP);
	ck_assert_ptr_nonnull(strstr(hvpmu_error(), "call stacks"));

	vm.info.unit = HVPMU_UNIT_ARCH_LBR;
	vm.info.unit_features = HVPMU_ALL_FEATURES;
	ck_assert_int_eq(apply_requirements("recorder=software"), 0);
	ck_assert_int_eq(vcpu.settings.recorder, HVPMU_RECORDER_AUTO);
}

START_TEST(kvm_pebs_needs_host_support_and_overrides_the_config)
{
	requirements.pebs = HVPMU_PEBS_KVM;
	ck_assert_int_eq(apply_requirements(""), -EOPNOTSUPP);
	ck_assert_ptr_nonnull(strstr(hvpmu_error(), "KVM's own PEBS"));

	vcpu.arch.capabilities = PERF_CAPABILITIES_PEBS;
	ck_assert_int_eq(apply_requirements("precise=off counters=clock"), 0);
	ck_assert_int_eq(vcpu.settings.pebs, HVPMU_PEBS_KVM);
	ck_assert_int_eq(vcpu.counter_policy, HVPMU_COUNTERS_KVM);
}

/* Each byte in turn gets a value that no release has written. */
START_TEST(malformed_requirements_are_refused)
{
	((u8 *)&requirements)[_i] = 0x77;
	ck_assert_int_lt(apply_requirements(""), 0);
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, the_applied_settings_have_the_same_requirements);
	tcase_add_test(tests,
		       state_without_counter_policy_accepts_timer_counters);
	tcase_add_test(tests,
		       call_stacks_need_the_hardware_and_override_the_recorder);
	tcase_add_test(tests,
		       kvm_pebs_needs_host_support_and_overrides_the_config);
	tcase_add_loop_test(tests, malformed_requirements_are_refused, 0,
			    sizeof(requirements));
}
