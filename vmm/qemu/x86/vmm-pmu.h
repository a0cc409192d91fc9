/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The PMU that QEMU's property "pmu" gives a guest, on which a vPMU builds.
 *
 * The launcher adds pmu=on for a VM that has a domain configuration. A destination without one
 * must run other guests unchanged, and so starts with QEMU's own setting. If the stream
 * then has a vPMU, the adapter adds what pmu=on gave on the source.
 */
#ifndef HVPMU_VMM_PMU_H
#define HVPMU_VMM_PMU_H

#include "vmm/qemu/stream-header.h"

/* The result of KVM_GET_SUPPORTED_CPUID. */
void vmm_pmu_track_supported_cpuid(const struct kvm_cpuid2 *supported_cpuid);

/* What QEMU gives KVM: a CPUID, IA32_PERF_CAPABILITIES, and any list of MSRs. */
void vmm_pmu_track_cpuid(const struct kvm_cpuid2 *cpuid);
void vmm_pmu_track_capabilities(__u64 value);
void vmm_pmu_track_msrs(const struct kvm_msrs *msrs);

/* Whether QEMU resets KVM's counters, if @msrs is the list that it writes at a reset. */
bool vmm_pmu_resets_counters(const struct kvm_msrs *msrs);

/* As adapter_describe_guest() and adapter_expect_guest(). */
void vmm_pmu_describe(struct stream_header *header);
void vmm_pmu_expect(const struct stream_header *header);

/* Whether to ignore QEMU 11's request to disable KVM's PMU, which is irreversible. */
bool vmm_pmu_must_stay_enabled(void);

/* A copy to free(), with the additions or room for them; NULL if there is no memory. */
struct kvm_cpuid2 *vmm_pmu_copy_cpuid(const struct kvm_cpuid2 *cpuid);

/* For struct preload_vcpu_ops. @cpuid is from vmm_pmu_copy_cpuid(). */
void vmm_pmu_prepare_vcpu(int fd, struct kvm_cpuid2 *cpuid);
void vmm_pmu_undo_attach(int fd, struct kvm_cpuid2 *cpuid);

#endif
