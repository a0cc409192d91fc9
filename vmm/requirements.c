// SPDX-License-Identifier: GPL-2.0
/* A guest's requirements: deriving them, and choosing the settings that meet them. */
#include <errno.h>

#include "shared/state.h"
#include "vmm/arch-ops.h"
#include "vmm/error.h"
#include "vmm/requirements.h"

int hvpmu_vcpu_get_requirements(const struct hvpmu_vcpu *vcpu,
				struct hvpmu_requirements *requirements)
{
	const struct hvpmu_settings *settings = &vcpu->settings;
	int err = hvpmu_check_has_vpmu(vcpu);

	if (err)
		return err;
	*requirements = (struct hvpmu_requirements){
		.version = HVPMU_STATE_VERSION,
		.face = settings->face,
		.depth = settings->depth,
		.features = settings->features,
		.nr_general = hvpmu_state_get_nr_gp_counters(settings),
		.nr_fixed = settings->nr_fixed,
		.pebs = settings->pebs,
		.counters = vcpu->counter_policy,
	};
	return 0;
}

struct hvpmu_requirements hvpmu_requirements_from_state(
	const struct hvpmu_decoded_state *decoded_state)
{
	return (struct hvpmu_requirements){
		.version = HVPMU_STATE_VERSION,
		.face = decoded_state->vpmu.face,
		.depth = decoded_state->vpmu.depth,
		.features = decoded_state->vpmu.features,
		.nr_general = decoded_state->vpmu.nr_general,
		.nr_fixed = decoded_state->vpmu.nr_fixed,
		.pebs = decoded_state->vpmu.pebs,
		.counters = decoded_state->counter_policy,
	};
}

int hvpmu_state_get_requirements(const struct hvpmu_state *state,
				 struct hvpmu_requirements *requirements)
{
	struct hvpmu_decoded_state decoded_state;
	int err = hvpmu_state_decode(state, &decoded_state);

	if (!err)
		*requirements = hvpmu_requirements_from_state(&decoded_state);
	return err;
}

static int check_reserved(const struct hvpmu_requirements *requirements)
{
	for (size_t i = 0; i < sizeof(requirements->reserved); i++)
		if (requirements->reserved[i])
			return hvpmu_set_error(
				EOPNOTSUPP,
				"the guest's PMU has a requirement that this hvpmu does not know (reserved[%zu]=%#x); upgrade it",
				i, requirements->reserved[i]);
	return 0;
}

static int check_host(const struct hvpmu_vcpu *vcpu,
		      const struct hvpmu_requirements *requirements)
{
	if (requirements->face != vcpu->settings.face)
		return hvpmu_set_error(
			EINVAL,
			"the guest's PMU was saved for another CPU model or vendor: it has vPMU model %u, and this vCPU has model %u",
			requirements->face, vcpu->settings.face);
	if (requirements->pebs == HVPMU_PEBS_KVM &&
	    !hvpmu_arch_call(has_kvm_pebs, vcpu))
		return hvpmu_set_error(
			EOPNOTSUPP,
			"the guest booted with KVM's own PEBS, which this host or CPU model lacks");
	if (hvpmu_get_required_features(requirements->face,
					requirements->features) &
	    ~vcpu->vm->info.unit_features)
		return hvpmu_set_error(
			EOPNOTSUPP,
			"the guest booted with call stacks, which this host's branch hardware lacks");
	return 0;
}

/*
 * The configured recorder, unless it would exclude the guest. recorder=hardware guarantees
 * no debug exits, so on a host without branch hardware the records are paused.
 */
static void choose_recorder(struct hvpmu_vm *vm,
			    struct hvpmu_settings *settings)
{
	settings->recorder = vm->config.recorder;
	if (settings->recorder == HVPMU_RECORDER_HARDWARE && !vm->info.unit) {
		settings->recorder = HVPMU_RECORDER_AUTO;
		settings->paused = true;
		hvpmu_vm_log(
			vm,
			"records are paused, since this host has no branch hardware for recorder=hardware");
	} else if (settings->recorder == HVPMU_RECORDER_SOFTWARE &&
		   hvpmu_get_required_features(settings->face,
					       settings->features)) {
		settings->recorder = HVPMU_RECORDER_AUTO;
		hvpmu_vm_log(
			vm,
			"recorder is auto, since the guest booted with call stacks, which recorder=software lacks");
	}
}

/*
 * A state that accepts either source may be of a guest with timer-based counters, so
 * counters=kvm in the configuration must not exclude it.
 */
static u8 choose_counter_policy(const struct hvpmu_vm *vm,
				const struct hvpmu_requirements *requirements)
{
	if (requirements->pebs == HVPMU_PEBS_KVM)
		return HVPMU_COUNTERS_KVM;
	if (requirements->counters != HVPMU_COUNTERS_AUTO)
		return requirements->counters;
	return vm->config.counters == HVPMU_COUNTERS_CLOCK ?
		       HVPMU_COUNTERS_CLOCK :
		       HVPMU_COUNTERS_AUTO;
}

int hvpmu_requirements_apply(const struct hvpmu_vcpu *vcpu,
			     const struct hvpmu_requirements *requirements,
			     struct hvpmu_settings *settings,
			     u8 *counter_policy)
{
	int err = hvpmu_state_check_version(requirements->version) ?:
			  check_reserved(requirements)		   ?:
			  check_host(vcpu, requirements);

	if (err)
		return err;
	*counter_policy = choose_counter_policy(vcpu->vm, requirements);
	settings->counters = *counter_policy ?: settings->counters;
	settings->depth = requirements->depth;
	settings->features = requirements->features;
	settings->pebs = requirements->pebs;
	if (settings->face != HVPMU_FACE_AMD_LBR_V2) {
		settings->nr_general = requirements->nr_general;
		settings->nr_fixed = requirements->nr_fixed;
	} else if (settings->counters == HVPMU_COUNTERS_KVM) {
		settings->nr_general =
			hvpmu_get_vpmu_ops(settings->face)->max_gp_counters;
	}
	choose_recorder(vcpu->vm, settings);
	if (!hvpmu_settings_are_valid(settings) ||
	    hvpmu_state_get_nr_gp_counters(settings) !=
		    requirements->nr_general ||
	    settings->nr_fixed != requirements->nr_fixed)
		return hvpmu_set_error(
			EINVAL,
			"the guest's PMU was saved with depth=%u features=%#x pebs=%u counters=%u nr_general=%u nr_fixed=%u, which vPMU model %u does not support",
			requirements->depth, requirements->features,
			requirements->pebs, requirements->counters,
			requirements->nr_general, requirements->nr_fixed,
			requirements->face);
	return 0;
}
