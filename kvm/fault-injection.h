/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Faults that the lab injects, to show that its tests detect them and to reach paths that
 * it otherwise cannot. They exist only in a module built with FAULT_INJECTION=1, where the
 * parameter "fault" selects one by name. In any other build each site compiles to nothing.
 */
#ifndef HVPMU_FAULT_INJECTION_H
#define HVPMU_FAULT_INJECTION_H

#include <linux/types.h>

/* clang-format off */
#define HVPMU_FAULTS(X)                                                         \
	X(NO_CLEAR) /* the host LBR or BRBE is not cleared between owners */    \
	X(NO_SAVE) /* records are discarded at each vCPU put */                 \
	X(NO_MSR_INTERCEPT) /* passthrough leaves its MSRs open after an exit */ \
	X(NO_PASSTHROUGH_LOAD) /* passthrough does not load the vCPU's records */ \
	X(NO_PASSTHROUGH_PUT) /* passthrough keeps the LBR at a vCPU put */     \
	X(SVM_LAYOUT) /* struct vcpu_svm has one more leading pointer */        \
	X(IGNORE_OTHER_VCPUS) /* their activity is not reported */              \
	X(EMPTY_HOOKS) /* hooks for attached vCPUs return at once */            \
	X(NO_MSR_FAST_PATH) /* each MSR access is handled as within a sample */ \
	X(LONG_HOOK_LIFETIME) /* hooks stay installed for at least 10 s */      \
	X(TWO_VCPUS) /* one user may attach two vCPUs */                        \
	X(OLDER_ABI) /* HVPMU_GET_INFO reports the previous version */          \
	X(NEWER_ABI) /* HVPMU_GET_INFO reports the next version */
/* clang-format on */

#define HVPMU_FAULT_ENUM(name) HVPMU_FAULT_##name,

enum hvpmu_fault {
	HVPMU_FAULT_NONE,
	HVPMU_FAULTS(HVPMU_FAULT_ENUM)
};

extern enum hvpmu_fault hvpmu_injected_fault;

#ifdef HVPMU_FAULT_INJECTION
#define hvpmu_has_fault(name) (hvpmu_injected_fault == HVPMU_FAULT_##name)
#else
#define hvpmu_has_fault(name) false
#endif

#endif
