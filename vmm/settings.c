// SPDX-License-Identifier: GPL-2.0
/* Deriving a vCPU's settings from the VM's configuration, its CPU model and the host. */
#include "vmm/settings.h"
#include "shared/vpmu.h"
#include "vmm/arch-ops.h"

static u8 choose_features(struct hvpmu_vm *vm, const struct hvpmu_vpmu_ops *ops)
{
	u8 available_features = vm->config.recorder == HVPMU_RECORDER_SOFTWARE ?
					0 :
					vm->info.unit_features;
	u8 missing_features = ops->features & ~available_features;

	if (vm->config.features != HVPMU_FEATURES_HARDWARE)
		return 0;
	if (missing_features)
		hvpmu_vm_log(vm, "features that the recorder lacks here:%s%s%s",
			     missing_features & HVPMU_FEATURE_CALL_STACK ?
				     " call-stack" :
				     "",
			     missing_features & HVPMU_FEATURE_MISPREDICT ?
				     " mispredict" :
				     "",
			     missing_features & HVPMU_FEATURE_CYCLES ?
				     " cycles" :
				     "");
	return ops->features & available_features;
}

static u8 choose_depth(struct hvpmu_vm *vm, const struct hvpmu_vpmu_ops *ops)
{
	/* The BRBE model defaults to the depth of the host's buffer. */
	u8 default_depth = vm->info.unit == HVPMU_UNIT_BRBE ?
				   vm->info.unit_depth :
				   ops->max_depth;
	u8 requested_depth = vm->config.depth ?: default_depth;
	u8 depth = max_t(u8, ops->min_depth,
			 min_t(u8, requested_depth, ops->max_depth));

	if (depth != requested_depth)
		hvpmu_vm_log(
			vm,
			"depth is %u, the nearest to %u that this CPU model has",
			depth, requested_depth);
	return depth;
}

/*
 * The VMM may request KVM's PEBS later: see perf-capabilities.c. Linux finds no
 * mispredict bit in a PEBS record of the 16-entry legacy model, so that feature has
 * priority.
 */
static u8 choose_pebs(const struct hvpmu_vm *vm,
		      const struct hvpmu_settings *settings)
{
	if (!hvpmu_get_vpmu_ops(settings->face)->has_pebs ||
	    vm->config.precise == HVPMU_PRECISE_OFF)
		return HVPMU_PEBS_NONE;
	if (vm->config.precise == HVPMU_PRECISE_AUTO &&
	    settings->face == HVPMU_FACE_LEGACY_16 &&
	    (settings->features & HVPMU_FEATURE_MISPREDICT))
		return HVPMU_PEBS_NONE;
	return HVPMU_PEBS_EMULATED;
}

void hvpmu_choose_settings(struct hvpmu_vcpu *vcpu, enum hvpmu_face_id model)
{
	struct hvpmu_vm *vm = vcpu->vm;

	vcpu->settings = (struct hvpmu_settings){
		.face = model,
		.recorder = vm->config.recorder,
		.counters = vm->config.counters ?: HVPMU_COUNTERS_KVM,
		.features = choose_features(vm, hvpmu_get_vpmu_ops(model)),
		.depth = choose_depth(vm, hvpmu_get_vpmu_ops(model)),
		.budget = vm->config.budget,
		.access = vm->config.access,
		/* Estimates need the software recorder. */
		.estimates = hvpmu_arch.end_sw_trace != nullptr,
		.paused = vm->config.paused,
		.no_host_profile = vm->config.no_host_profile,
	};
	vcpu->settings.pebs = choose_pebs(vm, &vcpu->settings);
	if (vcpu->settings.counters == HVPMU_COUNTERS_KVM)
		hvpmu_arch_call(count_counters, vcpu);
	vcpu->counter_policy = vm->config.counters;
	pthread_mutex_lock(&vm->lock);
	if (vm->restored_settings.face) {
		vcpu->settings = vm->restored_settings;
		vcpu->counter_policy = vm->restored_counter_policy;
	}
	pthread_mutex_unlock(&vm->lock);
}
