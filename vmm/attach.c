// SPDX-License-Identifier: GPL-2.0
/* Attaching a vCPU to the module, and detaching it. */
#include <stdlib.h>

#include "vmm/arch-ops.h"
#include "vmm/device.h"
#include "vmm/error.h"
#include "vmm/requirements.h"
#include "vmm/settings.h"

static int set_module_off_error(void)
{
	return hvpmu_set_error(ESHUTDOWN,
			       "hvpmu is switched off; run hvpmu on");
}

/* @number is the errno of HVPMU_ATTACH. */
static int set_attach_error(const struct hvpmu_vcpu *vcpu, int number)
{
	switch (number) {
	case EBADF:
		return hvpmu_set_error(number, "vcpu_fd %d is not a KVM vCPU",
				       vcpu->fd);
	case EPERM:
		return hvpmu_set_error(
			number, "vcpu_fd %d belongs to another process's VM",
			vcpu->fd);
	case EEXIST:
		return hvpmu_set_error(number, "vcpu_fd %d is attached already",
				       vcpu->fd);
	case EBUSY:
		return hvpmu_set_error(
			number,
			"vcpu_fd %d is running, kernel.ftrace_enabled is 0, or a livepatch holds a function that hvpmu hooks; see the kernel's log",
			vcpu->fd);
	case EOPNOTSUPP:
		return hvpmu_set_error(
			number,
			"KVM has no counters for this CPU model on this host, which counters=kvm needs");
	case ENXIO:
		return hvpmu_set_error(number, "vcpu_fd %d %s", vcpu->fd,
				       hvpmu_arch.unsupported_vcpu_cause);
	case EACCES:
		return hvpmu_set_error(number, "the guest is encrypted");
	case ENOENT:
		return hvpmu_set_error(number, HVPMU_NO_HOOK);
	case ENOSPC:
		return hvpmu_set_error(
			number,
			"uid %u has reached the limit of %u attached vCPUs",
			getuid(), vcpu->vm->info.max_vcpus);
	case ESHUTDOWN:
		return set_module_off_error();
	default:
		return hvpmu_set_error(number, "cannot attach vcpu_fd %d: %s",
				       vcpu->fd, strerror(number));
	}
}

/*
 * Attach with the vCPU's current settings. The CPUID goes first, because the
 * module can see which counters KVM gives only once that is set. If the vCPU
 * has run, KVM refuses a new CPUID, and the old handle stays open.
 */
static int try_settings(struct hvpmu_vcpu *vcpu)
{
	struct hvpmu_attach request = {
		.vcpu_fd = vcpu->fd,
		.flags = vcpu->is_restored ? HVPMU_ATTACH_RESTORED : 0,
		.settings = vcpu->settings,
	};
	int err = hvpmu_arch_call(advertise, vcpu);

	if (err)
		return err;
	if (vcpu->handle >= 0)
		close(vcpu->handle);
	memcpy(request.uuid, vcpu->vm->uuid, sizeof(request.uuid));
	vcpu->handle = hvpmu_ioctl(vcpu->vm->device, HVPMU_ATTACH, &request);
	if (vcpu->handle < 0)
		return set_attach_error(vcpu, -vcpu->handle);
	if (hvpmu_has_vpmu(vcpu))
		hvpmu_arch_call(on_attach, vcpu);
	return 0;
}

/*
 * Try KVM's counters; with counters=auto, fall back to timer-based ones. The vPMU
 * then has its default number of counters, unless @keep_nr_counters.
 */
static int try_each_counter_source(struct hvpmu_vcpu *vcpu,
				   bool keep_nr_counters)
{
	struct hvpmu_settings *settings = &vcpu->settings;
	int err = try_settings(vcpu);

	if (err != -EOPNOTSUPP || !hvpmu_has_vpmu(vcpu) ||
	    settings->pebs == HVPMU_PEBS_KVM ||
	    settings->counters != HVPMU_COUNTERS_KVM)
		return err;
	if (vcpu->counter_policy != HVPMU_COUNTERS_AUTO)
		return !vcpu->is_restored ?
			       err :
			       hvpmu_set_error(
				       EOPNOTSUPP,
				       "KVM has no counters for this CPU model on this host, and the guest's counters would stop counting");
	if (vcpu->is_restored)
		hvpmu_vm_log(
			vcpu->vm,
			"KVM has no counters for this CPU model on this host, so the restored guest gets counters=clock, which counts only cycles");
	settings->counters = HVPMU_COUNTERS_CLOCK;
	if (!keep_nr_counters)
		settings->nr_general = settings->nr_fixed = 0;
	return try_settings(vcpu);
}

int hvpmu_vcpu_reattach(struct hvpmu_vcpu *vcpu,
			const struct hvpmu_settings *settings)
{
	struct hvpmu_settings old_settings = vcpu->settings;
	struct hvpmu_info info;
	int err;

	/*
	 * While the module is off, the vCPU could not get its old settings back
	 * either, so keep its handle.
	 */
	if (!vcpu->is_restored && !hvpmu_get_info(vcpu->vm->device, &info) &&
	    (info.flags & HVPMU_INFO_OFF))
		return set_module_off_error();
	vcpu->settings = *settings;
	err = try_each_counter_source(vcpu, true);
	if (!err)
		return 0;
	vcpu->settings = old_settings;
	if (vcpu->handle < 0)
		try_settings(vcpu);
	return err;
}

int hvpmu_vcpu_has_face(const struct hvpmu_vcpu *vcpu)
{
	return hvpmu_has_vpmu(vcpu);
}

/*
 * Record the settings of a restored vCPU for those that are plugged in later. A guest
 * that now has KVM's counters under counters=kvm requires them from here on.
 */
static void keep_restored_settings(struct hvpmu_vcpu *vcpu)
{
	struct hvpmu_vm *vm = vcpu->vm;

	if (vcpu->settings.counters == HVPMU_COUNTERS_KVM &&
	    vm->config.counters == HVPMU_COUNTERS_KVM)
		vcpu->counter_policy = HVPMU_COUNTERS_KVM;
	pthread_mutex_lock(&vm->lock);
	vm->restored_settings = vcpu->settings;
	vm->restored_counter_policy = vcpu->counter_policy;
	pthread_mutex_unlock(&vm->lock);
}

static int attach_vcpu(struct hvpmu_vcpu *vcpu, const struct kvm_cpuid2 *cpuid,
		       const struct hvpmu_requirements *requirements)
{
	int err, model = hvpmu_arch.prepare_vcpu(vcpu, cpuid);

	if (model < 0)
		return model;
	hvpmu_choose_settings(vcpu, model);
	if (requirements) {
		err = hvpmu_requirements_apply(vcpu, requirements,
					       &vcpu->settings,
					       &vcpu->counter_policy);
		if (err)
			return err;
	}
	err = try_each_counter_source(vcpu, vcpu->is_restored);
	if (err)
		hvpmu_arch_call(restore_stock_cpuid, vcpu);
	else if (requirements)
		keep_restored_settings(vcpu);
	return err;
}

int hvpmu_vcpu_attach_saved(struct hvpmu_vcpu **result, struct hvpmu_vm *vm,
			    int vcpu_fd, const struct kvm_cpuid2 *cpuid,
			    const struct hvpmu_requirements *requirements)
{
	/*
	 * This is large, but most of its pages are used only by the software
	 * recorder.
	 */
	struct hvpmu_vcpu *vcpu = calloc(1, sizeof(*vcpu));
	int err;

	if (!vcpu)
		return hvpmu_set_error(ENOMEM, "out of memory");
	vcpu->vm = vm;
	vcpu->fd = vcpu_fd;
	vcpu->handle = -1;
	vcpu->is_restored = requirements || hvpmu_vm_was_restored(vm);
	err = attach_vcpu(vcpu, cpuid, requirements);
	if (err)
		hvpmu_vcpu_detach(vcpu);
	else
		*result = vcpu;
	return err;
}

int hvpmu_vcpu_attach(struct hvpmu_vcpu **result, struct hvpmu_vm *vm,
		      int vcpu_fd, const struct kvm_cpuid2 *cpuid)
{
	return hvpmu_vcpu_attach_saved(result, vm, vcpu_fd, cpuid, nullptr);
}

int hvpmu_vcpu_adopt_settings(struct hvpmu_vcpu *vcpu,
			      const struct hvpmu_requirements *requirements)
{
	struct hvpmu_settings settings = vcpu->settings;
	u8 policy, old_policy = vcpu->counter_policy;
	int err = hvpmu_requirements_apply(vcpu, requirements, &settings,
					   &policy);

	if (err)
		return err;
	vcpu->is_restored = true;
	vcpu->counter_policy = policy;
	if (memcmp(&settings, &vcpu->settings, sizeof(settings)))
		err = hvpmu_vcpu_reattach(vcpu, &settings);
	if (err)
		vcpu->counter_policy = old_policy;
	else
		keep_restored_settings(vcpu);
	return err;
}

void hvpmu_vcpu_detach(struct hvpmu_vcpu *vcpu)
{
	hvpmu_arch_call(release_vcpu, vcpu);
	if (vcpu->handle >= 0)
		close(vcpu->handle);
	free(vcpu);
}
