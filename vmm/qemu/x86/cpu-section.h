/* SPDX-License-Identifier: GPL-2.0 */
/* A vCPU's vPMU state in its section of QEMU's migration stream. */
#ifndef HVPMU_CPU_SECTION_H
#define HVPMU_CPU_SECTION_H

#include "shared/base.h"
#include "vmm/hvpmu.h"

/* After stream_header_install(). Returns false if QEMU's section is not as expected. */
[[nodiscard]] bool cpu_section_install(void);

/*
 * Find QEMU's CPU object for this vCPU thread, by the value @pat that QEMU is writing
 * from it to KVM. Returns false if the object or its fields cannot be found.
 */
[[nodiscard]] bool cpu_section_bind_thread(u64 pat);

/*
 * The state that QEMU has loaded for this thread's vCPU, and will save unless it is
 * zeroed. In a thread that is not bound, it is neither loaded nor saved.
 */
struct hvpmu_state *cpu_section_get_state(void);

#endif
