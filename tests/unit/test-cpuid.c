// SPDX-License-Identifier: GPL-2.0
/* Leaves and bits are written as numbers, as the vendors' manuals give them. */
#include <errno.h>
#include <stdlib.h>

#include "tests/unit/lib/suite.h"
#include "vmm/x86/cpuid.h"

#define INTEL "GenuineIntel"
#define AMD "AuthenticAMD"
#define SAPPHIRE_RAPIDS 0x806f8
#define MILAN 0xa00f11
#define EXTENDED_LEAF_BASE 0x80000000
#define MAX_LEAVES 16

static struct kvm_cpuid2 *input, *advertised_cpuid;

static struct kvm_cpuid_entry2 *add_leaf(u32 function, u32 index,
					 u32 register_value)
{
	struct kvm_cpuid_entry2 *e = &input->entries[input->nent++];
	bool is_indexed = function == 7 || function == 0xd;

	*e = (struct kvm_cpuid_entry2){
		function,
		index,
		is_indexed ? KVM_CPUID_FLAG_SIGNIFCANT_INDEX : 0,
		register_value,
		register_value,
		register_value,
		register_value
	};
	return e;
}

/* The fewest leaves that a processor can have. */
static void create_cpuid(const char *vendor, u32 signature)
{
	struct kvm_cpuid_entry2 *e;

	input = calloc(1, sizeof(*input) + MAX_LEAVES * sizeof(*e));
	e = add_leaf(0, 0, 1);
	memcpy(&e->ebx, vendor, 4);
	memcpy(&e->edx, vendor + 4, 4);
	memcpy(&e->ecx, vendor + 8, 4);
	add_leaf(1, 0, ~0U)->eax = signature;
	add_leaf(EXTENDED_LEAF_BASE, 0, EXTENDED_LEAF_BASE);
}

static void advertise_vpmu(u8 depth)
{
	struct hvpmu_settings settings = {
		.face = hvpmu_cpuid_get_vpmu_model(input),
		.counters = HVPMU_COUNTERS_CLOCK,
		.depth = depth,
	};

	advertised_cpuid = hvpmu_cpuid_advertise(input, &settings);
	ck_assert_ptr_nonnull(advertised_cpuid);
}

static void free_cpuids(void)
{
	free(input);
	free(advertised_cpuid);
	input = advertised_cpuid = nullptr;
}

/* As the guest sees it: the leaf must be in range, and there only once. */
static struct kvm_cpuid_entry2 get_leaf(u32 function, u32 index)
{
	struct kvm_cpuid_entry2 *e = advertised_cpuid->entries,
				found_entry = { 0 };
	unsigned int nr = 0;

	for (; e < advertised_cpuid->entries + advertised_cpuid->nent; e++) {
		if (e->function == (function & EXTENDED_LEAF_BASE))
			ck_assert_uint_ge(e->eax, function);
		if (e->function == function && e->index == index) {
			found_entry = *e;
			nr++;
		}
	}
	ck_assert_uint_eq(nr, 1);
	return found_entry;
}

static const struct {
	const char *vendor;
	u32 signature;
	int vpmu_model;
	const char *error;
} models[] = {
	{ INTEL, SAPPHIRE_RAPIDS, HVPMU_FACE_ARCH_LBR },
	{ INTEL, 0x90672, HVPMU_FACE_ARCH_LBR }, /* Alder Lake */
	{ INTEL, 0x400f10, HVPMU_FACE_ARCH_LBR }, /* family 19 */
	{ INTEL, 0x50654, HVPMU_FACE_LEGACY_32 }, /* Skylake */
	{ INTEL, 0x606a6, HVPMU_FACE_LEGACY_32 }, /* Ice Lake */
	{ INTEL, 0x306c4, HVPMU_FACE_LEGACY_16 }, /* Haswell */
	{ INTEL, 0x10673, -EOPNOTSUPP, "family 6, model 23" }, /* Penryn */
	{ INTEL, MILAN, HVPMU_FACE_ARCH_LBR },
	{ INTEL, 0x60fb1, HVPMU_FACE_ARCH_LBR }, /* qemu64 */
	{ AMD, MILAN, HVPMU_FACE_AMD_LBR_V2 },
	{ AMD, 0x50654, HVPMU_FACE_AMD_LBR_V2 },
	{ "CentaurHauls", SAPPHIRE_RAPIDS, -EOPNOTSUPP, "neither" },
};

START_TEST(vpmu_model_follows_vendor_and_cpu_model)
{
	create_cpuid(models[_i].vendor, models[_i].signature);
	ck_assert_int_eq(hvpmu_cpuid_get_vpmu_model(input),
			 models[_i].vpmu_model);
	if (models[_i].error)
		ck_assert_ptr_nonnull(strstr(hvpmu_error(), models[_i].error));
}

START_TEST(missing_leaves_are_refused)
{
	create_cpuid(AMD, MILAN);
	while (input->nent--)
		ck_assert_int_eq(hvpmu_cpuid_get_vpmu_model(input),
				 -EOPNOTSUPP);
}

START_TEST(intel_leaves_advertise_arch_lbr)
{
	static const u8 depths[] = { 0x1, 0x3, 0xb };

	create_cpuid(INTEL, SAPPHIRE_RAPIDS);
	advertise_vpmu(8 << _i);
	ck_assert_uint_eq(get_leaf(7, 0).edx, BIT(19));
	ck_assert(get_leaf(7, 0).flags & KVM_CPUID_FLAG_SIGNIFCANT_INDEX);
	/* Version 2, with 4 counters of 48 bits, and cycles alone. */
	ck_assert_uint_eq(get_leaf(0xa, 0).eax, 0x07300402);
	ck_assert_uint_eq(get_leaf(0xa, 0).ebx, 0x78);
	ck_assert_uint_eq(get_leaf(0xa, 0).edx, 48 << 5 | 3);
	/* Filters, types, mispredicts and cycle counts; no call stacks. */
	ck_assert_uint_eq(get_leaf(0x1c, 0).eax, BIT(31) | depths[_i]);
	ck_assert_uint_eq(get_leaf(0x1c, 0).ebx, 0x3);
	ck_assert_uint_eq(get_leaf(0x1c, 0).ecx, 0x7);
	/* No debug store, and no PERF_CAPABILITIES. */
	ck_assert_uint_eq(~get_leaf(1, 0).ecx, BIT(2) | BIT(15));
	ck_assert_uint_eq(~get_leaf(1, 0).edx, BIT(21));
}

START_TEST(timer_counters_advertise_instructions_only_with_vmx)
{
	create_cpuid(INTEL, SAPPHIRE_RAPIDS);
	if (!_i)
		input->entries[1].ecx &= ~BIT(5);
	advertise_vpmu(32);
	ck_assert_uint_eq(get_leaf(0xa, 0).ebx, _i ? 0x78 : 0x7a);
	ck_assert_uint_eq(get_leaf(0xa, 0).edx, 48 << 5 | 3);
}

START_TEST(kvm_counters_keep_their_events_and_fixed_counters)
{
	struct hvpmu_settings settings = { HVPMU_FACE_ARCH_LBR, .depth = 32,
					   .counters = HVPMU_COUNTERS_KVM };

	create_cpuid(INTEL, SAPPHIRE_RAPIDS);
	add_leaf(0xa, 0, 0x84);
	advertised_cpuid = hvpmu_cpuid_advertise(input, &settings);
	ck_assert_uint_eq(get_leaf(0xa, 0).ebx, 0x4);
	ck_assert_uint_eq(get_leaf(0xa, 0).edx, 48 << 5 | 3);
}

#define DTES64 BIT(2)
#define PDCM BIT(15)
#define DS BIT(21)

static const struct {
	u8 vpmu_model, counters, pebs;
	u32 ecx_set, ecx_cleared;
} pebs_modes[] = {
	{ HVPMU_FACE_ARCH_LBR, HVPMU_COUNTERS_CLOCK, HVPMU_PEBS_NONE, 0,
	  DTES64 | PDCM },
	{ HVPMU_FACE_ARCH_LBR, HVPMU_COUNTERS_KVM, HVPMU_PEBS_NONE, 0, DTES64 },
	{ HVPMU_FACE_LEGACY_32, HVPMU_COUNTERS_CLOCK, HVPMU_PEBS_NONE, PDCM,
	  DTES64 },
	{ HVPMU_FACE_ARCH_LBR, HVPMU_COUNTERS_CLOCK, HVPMU_PEBS_EMULATED,
	  DTES64 | PDCM },
	{ HVPMU_FACE_ARCH_LBR, HVPMU_COUNTERS_KVM, HVPMU_PEBS_EMULATED,
	  DTES64 | PDCM },
	{ HVPMU_FACE_LEGACY_32, HVPMU_COUNTERS_CLOCK, HVPMU_PEBS_EMULATED,
	  DTES64 | PDCM },
	{ HVPMU_FACE_ARCH_LBR, HVPMU_COUNTERS_KVM, HVPMU_PEBS_KVM,
	  DTES64 | PDCM },
};

/* Whether the VMM has set none of leaf 1's bits, or all of them. */
START_TEST(ds_area_is_advertised_only_with_pebs)
{
	const typeof(*pebs_modes) *mode = &pebs_modes[_i / 2];
	struct hvpmu_settings settings = {
		mode->vpmu_model, .counters = mode->counters,
		.depth = 32,	  .nr_general = 8,
		.nr_fixed = 3,	  .pebs = mode->pebs
	};
	u32 bits = _i % 2 ? ~0U : 0;

	create_cpuid(INTEL, SAPPHIRE_RAPIDS);
	input->entries[1].ecx = input->entries[1].edx = bits;
	advertised_cpuid = hvpmu_cpuid_advertise(input, &settings);
	ck_assert_uint_eq(get_leaf(1, 0).ecx,
			  (bits | mode->ecx_set) & ~mode->ecx_cleared);
	ck_assert_uint_eq(get_leaf(1, 0).edx,
			  mode->pebs ? bits | DS : bits & ~DS);
}

static const struct {
	u32 signature;
	bool is_core_type_advertised;
} hybrid_cases[] = {
	{ SAPPHIRE_RAPIDS, false }, { 0x90672, false }, /* Alder Lake */
	{ 0xb0671, false }, /* Raptor Lake */
	{ 0xa06a4, true }, /* Meteor Lake */
	{ 0xb06d1, true }, /* Lunar Lake */
	{ 0xc0662, true }, /* Arrow Lake */
	{ 0x300f10, true }, /* Nova Lake */
};

/* Whether or not the VMM has advertised the host's own. */
START_TEST(core_type_is_advertised_only_if_linux_needs_it)
{
	bool is_core_type_advertised =
		hybrid_cases[_i / 2].is_core_type_advertised;

	create_cpuid(INTEL, hybrid_cases[_i / 2].signature);
	add_leaf(7, 0, _i % 2 ? ~0U : 0);
	add_leaf(7, 1, ~0U);
	advertise_vpmu(32);
	ck_assert_uint_eq(get_leaf(7, 0).edx & BIT(15),
			  is_core_type_advertised << 15);
	ck_assert_uint_eq(~get_leaf(7, 1).eax, BIT(8));
	if (is_core_type_advertised)
		ck_assert_uint_eq(get_leaf(0x1a, 0).eax, 0x40000000);
}

START_TEST(only_the_lbr_xsave_component_is_hidden)
{
	create_cpuid(INTEL, SAPPHIRE_RAPIDS);
	input->entries->eax = 0x24;
	add_leaf(7, 1, 0x11);
	add_leaf(7, 0, 0x22);
	add_leaf(0xd, 0, ~0U);
	add_leaf(0xd, 1, ~0U);
	add_leaf(0xd, 15, 808);
	add_leaf(0x1c, 0, ~0U);
	advertise_vpmu(32);
	ck_assert_uint_eq(get_leaf(0, 0).eax, 0x24);
	ck_assert_uint_eq(get_leaf(7, 0).edx, BIT(19) | 0x22);
	ck_assert_uint_eq(get_leaf(7, 1).edx, 0x11);
	ck_assert_uint_eq(~get_leaf(0xd, 0).ecx, 0);
	ck_assert_uint_eq(~get_leaf(0xd, 1).ecx, BIT(15));
	ck_assert_uint_eq(get_leaf(0xd, 15).eax, 0);
	ck_assert_uint_eq(get_leaf(0x1c, 0).ebx, 0x3);
}

START_TEST(a_legacy_model_gets_capabilities_and_no_new_range)
{
	create_cpuid(INTEL, 0x50654);
	input->entries[1].ecx = 0;
	advertise_vpmu(32);
	ck_assert_uint_eq(get_leaf(1, 0).ecx, BIT(15));
	ck_assert_uint_eq(get_leaf(0xa, 0).eax, 0x07300402);
	ck_assert(get_leaf(0, 0).eax == 0xa &&
		  advertised_cpuid->nent == input->nent + 1);
}

START_TEST(amd_leaves_advertise_lbr_v2)
{
	create_cpuid(AMD, MILAN);
	add_leaf(EXTENDED_LEAF_BASE + 1, 0, 1);
	advertise_vpmu(8 << _i);
	ck_assert_uint_eq(get_leaf(0, 0).eax, 1);
	ck_assert_uint_eq(get_leaf(EXTENDED_LEAF_BASE + 1, 0).ecx, BIT(23) | 1);
	ck_assert_uint_eq(get_leaf(EXTENDED_LEAF_BASE + 0x22, 0).eax, 0x7);
	ck_assert_uint_eq(get_leaf(EXTENDED_LEAF_BASE + 0x22, 0).ebx,
			  8 << _i << 4 | 6);
}

/* A VMM may read the leaves back from KVM, and set them again. */
START_TEST(advertising_is_idempotent)
{
	create_cpuid(_i ? AMD : INTEL, SAPPHIRE_RAPIDS);
	advertise_vpmu(16);
	ck_assert(input->nent == 3 && input->entries->eax == 1);
	free(input);
	input = advertised_cpuid;
	advertise_vpmu(16);
	ck_assert_mem_eq(advertised_cpuid, input,
			 sizeof(*input) +
				 input->nent * sizeof(*input->entries));
}

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, nullptr, free_cpuids);
	tcase_add_loop_test(tests, vpmu_model_follows_vendor_and_cpu_model, 0,
			    ARRAY_SIZE(models));
	tcase_add_test(tests, missing_leaves_are_refused);
	tcase_add_loop_test(tests,
			    timer_counters_advertise_instructions_only_with_vmx,
			    0, 2);
	tcase_add_loop_test(tests, intel_leaves_advertise_arch_lbr, 0, 3);
	tcase_add_test(tests,
		       kvm_counters_keep_their_events_and_fixed_counters);
	tcase_add_loop_test(tests, ds_area_is_advertised_only_with_pebs, 0,
			    2 * ARRAY_SIZE(pebs_modes));
	tcase_add_loop_test(tests,
			    core_type_is_advertised_only_if_linux_needs_it, 0,
			    2 * ARRAY_SIZE(hybrid_cases));
	tcase_add_test(tests, only_the_lbr_xsave_component_is_hidden);
	tcase_add_test(tests,
		       a_legacy_model_gets_capabilities_and_no_new_range);
	tcase_add_loop_test(tests, amd_leaves_advertise_lbr_v2, 0, 2);
	tcase_add_loop_test(tests, advertising_is_idempotent, 0, 2);
}
