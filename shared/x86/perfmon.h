/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The counters of Intel's vPMU models: architectural performance monitoring.
 *
 * It is version 2, the highest that KVM's own counters offer. There a freeze
 * turns the records off, and the guest's handler turns them on again.
 */
#ifndef HVPMU_X86_PERFMON_H
#define HVPMU_X86_PERFMON_H

#include "shared/x86/pebs.h"

#define PERFMON_GP_COUNTER_BITS GENMASK_ULL(ARCH_NR_GP_COUNTERS - 1, 0)
#define PERFMON_FIXED_BITS GENMASK_ULL(32 + ARCH_NR_FIXED - 1, 32)

#define HVPMU_PERFMON_OPS                                              \
	.registers[1] = hvpmu_perfmon_registers, .has_pebs = true,     \
	.min_gp_counters = 1, .max_gp_counters = ARCH_MAX_GP_COUNTERS, \
	.max_fixed_counters = ARCH_NR_FIXED,                           \
	.counters = PERFMON_GP_COUNTER_BITS | PERFMON_FIXED_BITS,      \
	.reset_enable_mask = PERFMON_GP_COUNTER_BITS,                  \
	.assist = &hvpmu_pebs_assist_ops,                              \
	.get_counter_index = hvpmu_perfmon_get_counter_index

extern const struct hvpmu_register hvpmu_perfmon_registers[];

int hvpmu_perfmon_get_counter_index(const struct hvpmu_vpmu *vpmu,
				    u32 selector);
/*
 * KVM's counters know nothing of the emulated PEBS. These give the values for KVM's
 * copies of a selector and of the fixed counters' control.
 */
u64 hvpmu_perfmon_get_kvm_select(const struct hvpmu_settings *settings,
				 bool is_mediated, u64 select);
u64 hvpmu_perfmon_get_kvm_fixed_control(const struct hvpmu_settings *settings,
					bool is_mediated, u64 control);
/* Take over KVM's copy, unless that is only the vPMU's own value in KVM's form. */
void hvpmu_perfmon_sync_select(struct hvpmu_vpmu *vpmu, u32 index,
			       u64 kvm_value);
void hvpmu_perfmon_sync_fixed_control(struct hvpmu_vpmu *vpmu, u64 kvm_value);
/* @emulated_bits: the vPMU's bits, beside those for the freeze. */
enum hvpmu_access hvpmu_perfmon_write_debugctl(struct hvpmu_vpmu *vpmu,
					       u64 *value, u64 emulated_bits);
/* Returns whether the records are to freeze too. */
bool hvpmu_perfmon_freeze(struct hvpmu_vpmu *vpmu);
bool hvpmu_perfmon_restore(struct hvpmu_vpmu *vpmu,
			   const struct hvpmu_vpmu_state *state);

/* Once @state has the counters' values: have its guest drop a stack that it is reading. */
void hvpmu_perfmon_invalidate_sample(struct hvpmu_vpmu_state *state);

#endif
