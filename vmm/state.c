// SPDX-License-Identifier: GPL-2.0
/* Saving, restoring and resetting a vCPU's vPMU. */
#include "vmm/arch-ops.h"
#include "vmm/device.h"
#include "vmm/error.h"
#include "vmm/requirements.h"

static int read_registers(struct hvpmu_vcpu *vcpu,
			  struct hvpmu_vpmu_state *registers)
{
	int err = hvpmu_ioctl(vcpu->handle, HVPMU_GET_STATE, registers);

	if (!err && vcpu->settings.counters == HVPMU_COUNTERS_KVM)
		err = hvpmu_arch_call(save_counters, vcpu, registers);
	if (err)
		return hvpmu_set_error(-err, "cannot save the guest's PMU: %s",
				       strerror(-err));
	hvpmu_arch_call(invalidate_sample, registers);
	return 0;
}

static int write_registers(struct hvpmu_vcpu *vcpu,
			   const struct hvpmu_vpmu_state *registers)
{
	int err = hvpmu_ioctl(vcpu->handle, HVPMU_SET_STATE, registers);

	if (!err && vcpu->settings.counters == HVPMU_COUNTERS_KVM)
		err = hvpmu_arch_call(restore_counters, vcpu, registers);
	return err ? hvpmu_set_error(-err, "cannot restore the guest's PMU: %s",
				     strerror(-err)) :
		     0;
}

int hvpmu_vcpu_save(struct hvpmu_vcpu *vcpu, struct hvpmu_state *state)
{
	struct hvpmu_decoded_state decoded_state = {
		.counter_policy = vcpu->counter_policy,
	};
	int err = hvpmu_check_has_vpmu(vcpu) ?:
			  read_registers(vcpu, &decoded_state.vpmu);

	if (!err)
		hvpmu_state_encode(&decoded_state, state);
	return err;
}

int hvpmu_vcpu_restore(struct hvpmu_vcpu *vcpu, const struct hvpmu_state *state)
{
	struct hvpmu_requirements requirements;
	struct hvpmu_decoded_state decoded_state;
	int err = hvpmu_state_decode(state, &decoded_state);

	if (err)
		return err;
	hvpmu_arch_call(end_sw_trace, vcpu, HVPMU_DROP_MIGRATED);
	hvpmu_arch_call(widen_state, vcpu, &decoded_state.vpmu);
	requirements = hvpmu_requirements_from_state(&decoded_state);
	return hvpmu_vcpu_adopt_settings(vcpu, &requirements) ?:
		       write_registers(vcpu, &decoded_state.vpmu);
}

int hvpmu_vcpu_reset(struct hvpmu_vcpu *vcpu)
{
	struct hvpmu_vpmu_state registers = {};
	int err;

	if (!hvpmu_has_vpmu(vcpu))
		return 0;
	err = hvpmu_ioctl(vcpu->handle, HVPMU_RESET, nullptr);
	hvpmu_arch_call(end_sw_trace, vcpu, HVPMU_DROP_TASK_SWITCH);
	if (!err && vcpu->settings.counters == HVPMU_COUNTERS_KVM)
		err = hvpmu_ioctl(vcpu->handle, HVPMU_GET_STATE, &registers) ?:
			      hvpmu_arch_call(restore_counters, vcpu,
					      &registers);
	return err ? hvpmu_set_error(-err, "cannot reset the guest's PMU: %s",
				     strerror(-err)) :
		     0;
}

int hvpmu_vcpu_reset_records(struct hvpmu_vcpu *vcpu)
{
	struct hvpmu_vpmu_state registers;
	int err;

	if (!hvpmu_has_vpmu(vcpu) ||
	    vcpu->settings.counters != HVPMU_COUNTERS_KVM ||
	    !hvpmu_arch.clear_records)
		return hvpmu_vcpu_reset(vcpu);
	hvpmu_arch_call(end_sw_trace, vcpu, HVPMU_DROP_TASK_SWITCH);
	err = read_registers(vcpu, &registers);
	if (err)
		return err;
	hvpmu_arch.clear_records(&registers);
	return write_registers(vcpu, &registers);
}
