// SPDX-License-Identifier: GPL-2.0
/*
 * Tracks what pmu=on gives the guest, and adds that where it is missing: see vmm-pmu.h.
 * QEMU makes these calls one at a time, under its big lock, and alike for each vCPU.
 */
#include "shared/base.h"
#include "shared/x86/registers.h"
#include "vmm/device.h"
#include "vmm/mediated-pmu.h"
#include "vmm/qemu/attachments.h"
#include "vmm/qemu/x86/state-msrs.h"
#include "vmm/qemu/x86/vmm-pmu.h"
#include "vmm/x86/cpuid.h"

#define FEATURES_ECX_PDCM BIT(15)
#define AMD_PERFMON_EAX_V2 BIT(0)

static bool has_pdcm;
/* QEMU's value of IA32_PERF_CAPABILITIES, if it has one. */
static bool has_capabilities;
static u64 capabilities;

/* KVM gives the guest a PMU that it would not with pmu=off. */
static bool has_pmu;
/* The header of the last stream had STREAM_USES_KVM_PMU. */
static bool stream_uses_pmu;
/* The guest booted without that PMU on another host, and has not been reset since. */
static bool booted_without_pmu;
/* QEMU has pmu=off, and the guest has a vPMU. */
static bool adds_pmu;

/* Leaf 0xA as KVM reports it. Set while QEMU has a single thread. */
static struct kvm_cpuid_entry2 kvm_perfmon_leaf;

static struct kvm_cpuid_entry2 *find_leaf(const struct kvm_cpuid2 *cpuid,
					  u32 function)
{
	return hvpmu_cpuid_find(cpuid, function, 0);
}

void vmm_pmu_track_supported_cpuid(const struct kvm_cpuid2 *supported_cpuid)
{
	const struct kvm_cpuid_entry2 *e =
		find_leaf(supported_cpuid, LEAF_PERFMON);

	if (e)
		kvm_perfmon_leaf = *e;
}

void vmm_pmu_track_cpuid(const struct kvm_cpuid2 *cpuid)
{
	const struct kvm_cpuid_entry2 *intel_leaf =
		find_leaf(cpuid, LEAF_PERFMON);
	const struct kvm_cpuid_entry2 *amd_leaf =
		find_leaf(cpuid, LEAF_AMD_PERFMON);
	const struct kvm_cpuid_entry2 *e = find_leaf(cpuid, LEAF_FEATURES);

	has_pmu |= (intel_leaf && (u8)intel_leaf->eax) ||
		   (amd_leaf && (amd_leaf->eax & AMD_PERFMON_EAX_V2));
	has_pdcm |= e && (e->ecx & FEATURES_ECX_PDCM);
}

void vmm_pmu_track_capabilities(__u64 value)
{
	has_capabilities = true;
	capabilities = value;
}

/* Only QEMU 11 writes them. */
static bool has_amd_counters(const struct kvm_msrs *msrs)
{
	return find_msr_entry(msrs, AMD_PERF_CTL0) ||
	       find_msr_entry(msrs, AMD_K7_EVNTSEL0);
}

bool vmm_pmu_resets_counters(const struct kvm_msrs *msrs)
{
	return (u8)kvm_perfmon_leaf.eax || has_amd_counters(msrs);
}

void vmm_pmu_track_msrs(const struct kvm_msrs *msrs)
{
	if (!state_msrs_are_full_state(msrs))
		return;
	/* With pmu=off, QEMU 11 disables AMD's counters. */
	has_pmu |= has_amd_counters(msrs);
	/* A guest's driver that has found a PMU leaves values in its registers. */
	if (!state_msrs_guest_has_run(msrs))
		booted_without_pmu = false;
	else if (state_msrs_use_counters(msrs))
		stream_uses_pmu = true;
	else
		booted_without_pmu = true;
}

void vmm_pmu_describe(struct stream_header *header)
{
	if (has_pmu && (stream_uses_pmu || !booted_without_pmu))
		header->flags |= STREAM_USES_KVM_PMU;
	if (has_pdcm)
		header->flags |= STREAM_HAS_PDCM;
	header->capabilities = capabilities;
}

void vmm_pmu_expect(const struct stream_header *header)
{
	stream_uses_pmu = header->flags & STREAM_USES_KVM_PMU;
	if (!header->requirements.face ||
	    (preload_launch.pmu != QEMU_PMU_OFF &&
	     preload_launch.pmu != QEMU_PMU_DEFAULT_OFF))
		return;
	adds_pmu = true;
	has_pdcm |= header->flags & STREAM_HAS_PDCM;
	vmm_pmu_track_capabilities(header->capabilities &
				   ~PERF_CAPABILITIES_LBR_FORMAT);
}

/* A VM with the mediated PMU would keep the host's perf from its own counters. */
bool vmm_pmu_must_stay_enabled(void)
{
	return preload_launch.is_incoming &&
	       preload_launch.pmu == QEMU_PMU_DEFAULT_OFF && !pmu_is_mediated();
}

/* QEMU may leave out a leaf that is all zeros. */
static void add_pmu_leaves(struct kvm_cpuid2 *cpuid)
{
	struct kvm_cpuid_entry2 *e = find_leaf(cpuid, LEAF_PERFMON) ?:
					     &cpuid->entries[cpuid->nent++];

	*e = kvm_perfmon_leaf;
	e->function = LEAF_PERFMON;
	e = find_leaf(cpuid, LEAF_FEATURES);
	if (e && has_pdcm)
		e->ecx |= FEATURES_ECX_PDCM;
}

struct kvm_cpuid2 *vmm_pmu_copy_cpuid(const struct kvm_cpuid2 *cpuid)
{
	struct kvm_cpuid2 *copy = hvpmu_cpuid_copy(cpuid);

	if (copy && adds_pmu)
		add_pmu_leaves(copy);
	return copy;
}

static bool write_capabilities(int fd, u64 value)
{
	struct {
		u32 nr, padding;
		struct kvm_msr_entry msr;
	} request = { 1, .msr = { PERF_CAPABILITIES, .data = value } };

	return hvpmu_ioctl(fd, KVM_SET_MSRS, &request) == 1;
}

/*
 * If KVM refuses the source's PEBS fields, attaching refuses a guest that needs them.
 * KVM takes no capabilities at all where it has no PMU, and then none are needed.
 */
void vmm_pmu_prepare_vcpu(int fd, struct kvm_cpuid2 *cpuid)
{
	if (!adds_pmu)
		return;
	add_pmu_leaves(cpuid);
	hvpmu_ioctl(fd, KVM_SET_CPUID2, cpuid);
	if (!write_capabilities(fd, capabilities))
		write_capabilities(fd,
				   capabilities & PERF_CAPABILITIES_FW_WRITE);
}

void vmm_pmu_undo_attach(int fd, struct kvm_cpuid2 *cpuid)
{
	hvpmu_ioctl(fd, KVM_SET_CPUID2, cpuid);
	if (has_capabilities)
		write_capabilities(fd, capabilities);
}
