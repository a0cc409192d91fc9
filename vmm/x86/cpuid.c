// SPDX-License-Identifier: GPL-2.0
/*
 * Chooses the vPMU model for a guest's CPU model, and edits its CPUID to
 * advertise that model.
 */
#include <stdlib.h>

#include "shared/counters.h"
#include "shared/x86/registers.h"
#include "vmm/error.h"
#include "vmm/x86/cpuid.h"

/* The most leaves that advertising a vPMU adds. */
constexpr unsigned int NEW_LEAVES = 5;

#define FEATURES_ECX_DTES64 BIT(2)
#define FEATURES_ECX_PDCM BIT(15)
#define FEATURES_EDX_DS BIT(21)
#define LEAF_7_EDX_HYBRID BIT(15)
#define LEAF_7_EDX_ARCH_LBR BIT(19)
#define LEAF_7_1_EAX_ARCH_PERFMON_EXT BIT(8)
#define HYBRID_EAX_PERFORMANCE_CORE (0x40 << 24)
#define EXTENDED_ECX_PERFCTR_CORE BIT(23)

constexpr unsigned int PERFMON_VERSION = 2;
#define PERFMON_NR_GP_COUNTERS(e) ((e)->eax >> 8 & 0xff)
#define PERFMON_NR_FIXED(e) ((e)->edx & 0x1f)
constexpr unsigned int PERFMON_NR_EVENTS = 7;
#define PERFMON_EVENTS_CYCLES (BIT(0) | BIT(2))
#define PERFMON_EVENT_INSTRUCTIONS BIT(1)
#define AMD_PERFMON_EAX_V2_LBR_FREEZE (BIT(0) | BIT(1) | BIT(2))

/* Family 6. For these, Linux drives the legacy LBR whatever CPUID says. */
static const u8 depth_32_models[] = {
	0x4e, 0x55, 0x5c, 0x5e, 0x5f, 0x6a, 0x6c, 0x7a, 0x7d, 0x7e,
	0x86, 0x8c, 0x8d, 0x8e, 0x96, 0x9c, 0x9e, 0xa5, 0xa6, 0xa7,
};
static const u8 depth_16_models[] = {
	0x1a, 0x1e, 0x25, 0x2a, 0x2c, 0x2d, 0x2e, 0x2f, 0x3a,
	0x3c, 0x3d, 0x3e, 0x3f, 0x45, 0x46, 0x47, 0x4f, 0x56,
};
/* Core, Core 2, the early Atoms and Xeon Phi: other registers, or other depths. */
static const u8 unsupported_models[] = {
	0x0e, 0x0f, 0x16, 0x17, 0x1c, 0x1d, 0x26, 0x27, 0x35,
	0x36, 0x37, 0x4a, 0x4c, 0x4d, 0x57, 0x5a, 0x75, 0x85,
};
/* From Meteor Lake on, Linux finds no PMU unless it is told the kind of core. */
static const u8 core_type_models[] = {
	0xaa, 0xac, 0xb5, 0xbd, 0xc5, 0xc6, 0xcc, 0xd5, 0xe5,
};
constexpr unsigned int FAMILY_NOVA_LAKE = 18;

static u32 get_family(u32 signature)
{
	u32 family = signature >> 8 & 0xf;

	return family == 0xf ? family + (signature >> 20 & 0xff) : family;
}

static u32 get_model(u32 signature)
{
	return (signature >> 4 & 0xf) | (signature >> 12 & 0xf0);
}

#define IS_MODEL_IN(signature, models) \
	(get_family(signature) == 6 && \
	 memchr(models, get_model(signature), sizeof(models)))

struct kvm_cpuid_entry2 *hvpmu_cpuid_find(const struct kvm_cpuid2 *cpuid,
					  u32 function, u32 index)
{
	const struct kvm_cpuid_entry2 *e = cpuid->entries;

	for (; e < cpuid->entries + cpuid->nent; e++)
		if (e->function == function &&
		    (e->index == index ||
		     !(e->flags & KVM_CPUID_FLAG_SIGNIFCANT_INDEX)))
			return (struct kvm_cpuid_entry2 *)e;
	return nullptr;
}

/* For a model that it does not know, Linux relies on CPUID. */
static int get_intel_vpmu_model(u32 signature)
{
	if (get_family(signature) < 6 ||
	    IS_MODEL_IN(signature, unsupported_models))
		return hvpmu_set_error(
			EOPNOTSUPP,
			"Intel's family %u, model %u has no branch records that hvpmu knows; give the guest Nehalem or later",
			get_family(signature), get_model(signature));
	if (IS_MODEL_IN(signature, depth_32_models))
		return HVPMU_FACE_LEGACY_32;
	if (IS_MODEL_IN(signature, depth_16_models))
		return HVPMU_FACE_LEGACY_16;
	return HVPMU_FACE_ARCH_LBR;
}

int hvpmu_cpuid_get_vpmu_model(const struct kvm_cpuid2 *cpuid)
{
	const struct kvm_cpuid_entry2 *first = hvpmu_cpuid_find(cpuid, 0, 0);
	const struct kvm_cpuid_entry2 *features =
		hvpmu_cpuid_find(cpuid, LEAF_FEATURES, 0);
	u32 vendor[3];

	if (!first || !features)
		return hvpmu_set_error(EOPNOTSUPP,
				       "the guest's CPUID lacks leaf %d",
				       first ? LEAF_FEATURES : 0);
	memcpy(vendor, (u32[]){ first->ebx, first->edx, first->ecx },
	       sizeof(vendor));
	if (!memcmp(vendor, "GenuineIntel", sizeof(vendor)))
		return get_intel_vpmu_model(features->eax);
	if (memcmp(vendor, "AuthenticAMD", sizeof(vendor)))
		return hvpmu_set_error(
			EOPNOTSUPP,
			"the guest's CPU vendor \"%.12s\" is neither Intel's nor AMD's",
			(const char *)vendor);
	if (!hvpmu_cpuid_find(cpuid, LEAF_EXTENDED, 0))
		return hvpmu_set_error(EOPNOTSUPP,
				       "the guest's CPUID lacks leaf %#x",
				       LEAF_EXTENDED);
	return HVPMU_FACE_AMD_LBR_V2;
}

void hvpmu_cpuid_count_counters(const struct kvm_cpuid2 *cpuid,
				struct hvpmu_settings *settings)
{
	const struct kvm_cpuid_entry2 *e =
		hvpmu_cpuid_find(cpuid, LEAF_PERFMON, 0);

	if (settings->face == HVPMU_FACE_AMD_LBR_V2) {
		settings->nr_general = AMD_NR_COUNTERS;
	} else if (e && (u8)e->eax >= PERFMON_VERSION &&
		   PERFMON_NR_GP_COUNTERS(e)) {
		settings->nr_general = min_t(u8, PERFMON_NR_GP_COUNTERS(e),
					     ARCH_MAX_GP_COUNTERS);
		settings->nr_fixed =
			min_t(u8, PERFMON_NR_FIXED(e), ARCH_NR_FIXED);
	}
}

bool hvpmu_cpuid_has_ds(const struct kvm_cpuid2 *cpuid)
{
	return hvpmu_cpuid_find(cpuid, LEAF_FEATURES, 0)->edx & FEATURES_EDX_DS;
}

/* Subleaf 0 of a leaf, which is added and brought into range if need be. */
static struct kvm_cpuid_entry2 *get_or_add_leaf(struct kvm_cpuid2 *cpuid,
						u32 function)
{
	struct kvm_cpuid_entry2 *range =
		hvpmu_cpuid_find(cpuid, function & LEAF_EXTENDED, 0);
	struct kvm_cpuid_entry2 *e = hvpmu_cpuid_find(cpuid, function, 0);

	range->eax = max_t(u32, range->eax, function);
	if (!e) {
		e = &cpuid->entries[cpuid->nent++];
		e->function = function;
		if (function == LEAF_7_FEATURES)
			e->flags = KVM_CPUID_FLAG_SIGNIFCANT_INDEX;
	}
	return e;
}

static void set_registers(struct kvm_cpuid_entry2 *e, u32 eax, u32 ebx, u32 ecx,
			  u32 edx)
{
	e->eax = eax;
	e->ebx = ebx;
	e->ecx = ecx;
	e->edx = edx;
}

/*
 * Limit leaf 0xA to the settings' counters. A restored guest thus keeps the
 * number that it booted with, even if this host has more.
 */
static void limit_perfmon(struct kvm_cpuid_entry2 *e,
			  const struct hvpmu_settings *settings)
{
	e->eax = (e->eax & ~0xffff) |
		 min_t(u8, PERFMON_NR_GP_COUNTERS(e), settings->nr_general)
			 << 8 |
		 min_t(u8, e->eax, PERFMON_VERSION);
	e->edx = (e->edx & ~0x1f) |
		 min_t(u8, PERFMON_NR_FIXED(e), settings->nr_fixed);
}

/*
 * Fill in leaf 0xA. With KVM's counters, keep KVM's list of events; and if KVM
 * offers no PMU of version 2, leave the leaf alone.
 *
 * Timer-based counters give only cycles, so the other events are declared missing. But the
 * first fixed counter counts instructions, and a KVM inside the guest warns of a
 * fixed counter whose event is missing. Nor can the fixed counters be left out:
 * newer Linux guests then compute a mask with all bits set. So a guest with VMX is
 * told that the event exists. Like any raw event, it counts nothing.
 */
static void advertise_perfmon(struct kvm_cpuid_entry2 *e,
			      const struct hvpmu_settings *settings,
			      bool has_vmx)
{
	bool from_kvm = settings->counters == HVPMU_COUNTERS_KVM;
	u32 nr_gp_counters = settings->nr_general ?: ARCH_NR_GP_COUNTERS;
	u32 nr_fixed = settings->nr_general ? settings->nr_fixed :
					      ARCH_NR_FIXED;
	u32 events = BIT(PERFMON_NR_EVENTS) - 1;
	u32 timer_events = PERFMON_EVENTS_CYCLES |
			   (has_vmx ? PERFMON_EVENT_INSTRUCTIONS : 0);

	if (from_kvm && (e->eax & 0xff) < PERFMON_VERSION)
		return;
	set_registers(e,
		      PERFMON_VERSION | nr_gp_counters << 8 |
			      HVPMU_COUNTER_BITS << 16 |
			      PERFMON_NR_EVENTS << 24,
		      events & (from_kvm ? e->ebx : ~timer_events), 0,
		      nr_fixed | HVPMU_COUNTER_BITS << 5);
}

static void advertise_arch_lbr(struct kvm_cpuid_entry2 *e, u32 depth,
			       u8 features)
{
	u32 depths = BIT(0) | BIT(depth / 8 - 1) | (depth > 16 ? BIT(1) : 0);

	set_registers(
		e, ALBR_EAX_LIP | depths, ALBR_EBX_FILTERS,
		ALBR_ECX_BR_TYPE | ALBR_ECX_MISPREDICT | ALBR_ECX_TIMED_LBR, 0);
	/*
	 * Advertise that deep idle clears the LBR: the guest's driver then
	 * checks whether its call stack was wiped.
	 */
	if (features & HVPMU_FEATURE_CALL_STACK) {
		e->eax |= ALBR_EAX_DEEP_C_RESET;
		e->ebx |= ALBR_EBX_CALL_STACK;
	}
}

/*
 * Advertise every vCPU as a big core, but only on models where Linux needs a
 * core type. On Alder and Raptor Lake the hybrid bit would make Linux add
 * counters that the vPMU lacks.
 */
static void advertise_core_type(struct kvm_cpuid2 *cpuid, u32 signature)
{
	struct kvm_cpuid_entry2 *e = get_or_add_leaf(cpuid, LEAF_7_FEATURES);

	e->edx &= ~LEAF_7_EDX_HYBRID;
	if (!IS_MODEL_IN(signature, core_type_models) &&
	    get_family(signature) != FAMILY_NOVA_LAKE)
		return;
	e->edx |= LEAF_7_EDX_HYBRID;
	set_registers(get_or_add_leaf(cpuid, LEAF_HYBRID),
		      HYBRID_EAX_PERFORMANCE_CORE, 0, 0, 0);
}

static void advertise_intel(struct kvm_cpuid2 *cpuid,
			    const struct hvpmu_settings *settings)
{
	struct kvm_cpuid_entry2 *e = get_or_add_leaf(cpuid, LEAF_FEATURES);

	if (hvpmu_keeps_perfmon(settings)) {
		limit_perfmon(get_or_add_leaf(cpuid, LEAF_PERFMON), settings);
	} else {
		e->ecx &= ~FEATURES_ECX_PDCM;
		advertise_perfmon(get_or_add_leaf(cpuid, LEAF_PERFMON),
				  settings, e->ecx & FEATURES_ECX_VMX);
	}
	if (settings->pebs) {
		e->ecx |= FEATURES_ECX_DTES64 | FEATURES_ECX_PDCM;
		e->edx |= FEATURES_EDX_DS;
	} else {
		e->ecx &= ~FEATURES_ECX_DTES64;
		e->edx &= ~FEATURES_EDX_DS;
	}
	/* A legacy LBR's format is advertised in IA32_PERF_CAPABILITIES. */
	if (settings->face != HVPMU_FACE_ARCH_LBR) {
		e->ecx |= FEATURES_ECX_PDCM;
		return;
	}
	get_or_add_leaf(cpuid, LEAF_7_FEATURES)->edx |= LEAF_7_EDX_ARCH_LBR;
	advertise_arch_lbr(get_or_add_leaf(cpuid, LEAF_ARCH_LBR),
			   settings->depth, settings->features);
	advertise_core_type(cpuid, e->eax);

	/* Leaf 0x23 would advertise other counters than leaf 0xA does. */
	e = hvpmu_cpuid_find(cpuid, LEAF_7_FEATURES, 1);
	if (e && e->index)
		e->eax &= ~LEAF_7_1_EAX_ARCH_PERFMON_EXT;

	/*
	 * XSAVES cannot be trapped, so hide the LBR's XSAVE component. The
	 * guest then uses the MSRs.
	 */
	e = hvpmu_cpuid_find(cpuid, LEAF_XSAVE, 1);
	if (e && e->index)
		e->ecx &= ~ALBR_XSTATE;
	e = hvpmu_cpuid_find(cpuid, LEAF_XSAVE, __builtin_ctzll(ALBR_XSTATE));
	if (e && e->index)
		set_registers(e, 0, 0, 0, 0);
}

static void advertise_amd(struct kvm_cpuid2 *cpuid, u32 depth)
{
	get_or_add_leaf(cpuid, LEAF_EXTENDED_FEATURES)->ecx |=
		EXTENDED_ECX_PERFCTR_CORE;
	set_registers(get_or_add_leaf(cpuid, LEAF_AMD_PERFMON),
		      AMD_PERFMON_EAX_V2_LBR_FREEZE,
		      AMD_NR_COUNTERS | depth << 4, 0, 0);
}

struct kvm_cpuid2 *hvpmu_cpuid_copy(const struct kvm_cpuid2 *cpuid)
{
	size_t size = sizeof(*cpuid) + cpuid->nent * sizeof(*cpuid->entries);
	void *copy = calloc(1, size + NEW_LEAVES * sizeof(*cpuid->entries));

	return copy ? memcpy(copy, cpuid, size) : nullptr;
}

struct kvm_cpuid2 *hvpmu_cpuid_advertise(const struct kvm_cpuid2 *cpuid,
					 const struct hvpmu_settings *settings)
{
	struct kvm_cpuid2 *copy = hvpmu_cpuid_copy(cpuid);

	if (copy && settings->face == HVPMU_FACE_AMD_LBR_V2)
		advertise_amd(copy, settings->depth);
	else if (copy)
		advertise_intel(copy, settings);
	return copy;
}
