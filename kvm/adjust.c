// SPDX-License-Identifier: GPL-2.0
/*
 * HVPMU_ADJUST: changing the settings of a running VM. A running vCPU keeps its mutex, so
 * the new ones are only left for it here, and it adopts them before its next entry.
 */
#include <linux/uaccess.h>

#include "kvm/adjust.h"
#include "kvm/profile/profile.h"

bool hvpmu_branch_hw_supports(const struct hvpmu_settings *settings)
{
	u8 required_features =
		hvpmu_get_required_features(settings->face, settings->features);

	if (settings->recorder == HVPMU_RECORDER_KVM)
		return true;
	if (hvpmu_branch_hw && settings->recorder != HVPMU_RECORDER_SOFTWARE)
		return !(required_features & ~hvpmu_branch_hw->features);
	return IS_ENABLED(CONFIG_X86) && !required_features &&
	       settings->recorder != HVPMU_RECORDER_HARDWARE;
}

void hvpmu_vcpu_update_settings(struct hvpmu_vcpu *v,
				const struct hvpmu_settings *settings)
{
	lockdep_assert_held(&hvpmu_vcpus_lock);
	WRITE_ONCE(v->settings.budget, settings->budget);
	WRITE_ONCE(v->settings.recorder, settings->recorder);
	WRITE_ONCE(v->settings.paused, settings->paused);
	v->settings.no_host_profile = settings->no_host_profile;
	v->is_adjusted = true;
	hvpmu_notify_vcpu(v);
}

void hvpmu_apply_adjusted_settings(struct hvpmu_vcpu *v)
{
	u8 recorder, is_paused, budget;

	/* Pairs with hvpmu_notify_vcpu(): a change that is missed here sets the flag again. */
	smp_store_mb(v->is_notified, false);
	recorder = READ_ONCE(v->settings.recorder);
	is_paused = READ_ONCE(v->settings.paused);
	budget = READ_ONCE(v->settings.budget);
	v->generation += recorder != v->active_recorder ||
			 is_paused != v->is_paused;
	v->active_recorder = recorder;
	v->is_paused = is_paused;
	if (budget == v->requests.budget)
		return;
	v->requests.budget = budget;
	if (hvpmu_has_vpmu(v))
		hvpmu_sampler_reset_throttle(to_sampler(v));
	hvpmu_profile_reset_throttle(v);
}

static struct hvpmu_settings get_adjusted_settings(
	const struct hvpmu_vcpu *v, const struct hvpmu_adjust *request)
{
	struct hvpmu_settings settings = v->settings;

	settings.budget = request->budget;
	settings.recorder = request->recorder;
	settings.paused = request->paused;
	settings.no_host_profile = request->no_host_profile;
	return settings;
}

/* All of the VM's vCPUs are changed, or none. */
static int adjust_vm(const struct hvpmu_adjust *request)
{
	struct hvpmu_vcpu *v,
		*first_vcpu = hvpmu_find_first_process_vcpu(request->pid);
	struct hvpmu_settings settings;

	if (!first_vcpu)
		return -ESRCH;
	for_each_vm_vcpu(v, first_vcpu->vcpu->kvm) {
		settings = get_adjusted_settings(v, request);
		if (hvpmu_uses_kvm_lbr(v))
			return -EMEDIUMTYPE;
		if (!hvpmu_settings_are_valid(&settings))
			return -EINVAL;
		if (!hvpmu_branch_hw_supports(&settings))
			return -EOPNOTSUPP;
	}
	for_each_vm_vcpu(v, first_vcpu->vcpu->kvm)
		hvpmu_vcpu_update_settings(v, &settings);
	if (request->no_host_profile)
		hvpmu_profile_end(first_vcpu, HVPMU_PROFILE_FORBIDDEN);
	return 0;
}

long hvpmu_adjust(void __user *argument)
{
	struct hvpmu_adjust request;
	int err;

	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	if (copy_from_user(&request, argument, sizeof(request)))
		return -EFAULT;
	if (request.recorder > HVPMU_RECORDER_SOFTWARE ||
	    memchr_inv(request.reserved, 0, sizeof(request.reserved)))
		return -EINVAL;
	mutex_lock(&hvpmu_vcpus_lock);
	err = adjust_vm(&request);
	mutex_unlock(&hvpmu_vcpus_lock);
	return err;
}
