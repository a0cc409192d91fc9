/* SPDX-License-Identifier: GPL-2.0 */
/* Calling the recorders of list.h. Nothing here knows one by name. */
#ifndef HVPMU_RECORDER_DISPATCH_H
#define HVPMU_RECORDER_DISPATCH_H

#include "kvm/recorders/recorder.h"

/* Defined here so that the compiler can unroll each loop over it. */
static const struct hvpmu_recorder_ops *const
	hvpmu_recorders[] __maybe_unused = {
#define RECORDER(name) &hvpmu_##name##_recorder,
#include "kvm/recorders/list.h"
#undef RECORDER
	};

/* Call an optional operation of each recorder that serves @v. */
#define hvpmu_call_recorders(op, v, ...)                                  \
	do {                                                              \
		unsigned int i;                                           \
                                                                          \
		for (i = 0; i < ARRAY_SIZE(hvpmu_recorders); i++)         \
			if (((v)->recorder_mask & BIT(i)) &&              \
			    hvpmu_recorders[i]->op)                       \
				hvpmu_recorders[i]->op(v, ##__VA_ARGS__); \
	} while (0)

int hvpmu_recorders_init(void);
void hvpmu_recorders_exit(void);

/* Select the recorders that serve @v, and make them the sources for its requests. */
void hvpmu_recorders_attach(struct hvpmu_vcpu *v);

#endif
