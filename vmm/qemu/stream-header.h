/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The header that hvpmu adds to the start of QEMU's migration stream. A destination that
 * cannot serve the guest refuses the stream there, while the source still runs.
 */
#ifndef HVPMU_STREAM_HEADER_H
#define HVPMU_STREAM_HEADER_H

#include "vmm/hvpmu.h"

/* The guest may be using a PMU of KVM's that it would not have with pmu=off. */
#define STREAM_USES_KVM_PMU (1U << 0)
/* On x86: QEMU's CPUID has PDCM. */
#define STREAM_HAS_PDCM (1U << 1)
/* On arm64: the stream has the adapter's registers, even if the guest has no vPMU. */
#define STREAM_HAS_REGISTERS (1U << 2)

/* docs/dev/state-format.md has the format. */
struct stream_header {
	struct hvpmu_requirements requirements; /* zeros without a vPMU */
	__u32 capabilities; /* on x86: QEMU's IA32_PERF_CAPABILITIES */
	__u8 flags; /* STREAM_* */
	__u8 reserved[19];
};

/* Before QEMU saves or loads a guest. Returns false if this QEMU does not allow it. */
bool stream_header_install(void);

/* Whether the guest, as it is now, can be loaded only by a QEMU with the adapter. */
bool stream_header_is_needed(void);

#endif
