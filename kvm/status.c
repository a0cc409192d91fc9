// SPDX-License-Identifier: GPL-2.0
/* The ioctls that report the state of the module, its vCPUs and their profiles. */
#include <linux/uaccess.h>

#include "kvm/fault-injection.h"
#include "kvm/hardware/save-area.h"
#include "kvm/module.h"
#include "kvm/profile/profile.h"
#include "kvm/tracing/tracing.h"

long hvpmu_get_info(void __user *argument)
{
	struct hvpmu_info info = {
		.abi_version = HVPMU_ABI_VERSION + hvpmu_has_fault(NEWER_ABI) -
			       hvpmu_has_fault(OLDER_ABI),
		.max_vcpus = HVPMU_MAX_VCPUS,
		.direct = hvpmu_arch_get_passthrough_state(),
		.flags = (hvpmu_is_off() ? HVPMU_INFO_OFF : 0) |
			 hvpmu_arch_get_info_flags(),
	};
	unsigned int model_id;

	for (model_id = 0; model_id < BITS_PER_TYPE(info.faces); model_id++)
		if (hvpmu_get_vpmu_ops(model_id))
			info.faces |= BIT(model_id);
	if (hvpmu_branch_hw) {
		info.unit = hvpmu_branch_hw->id;
		info.unit_depth = hvpmu_branch_hw->depth;
		info.unit_features = hvpmu_branch_hw->features;
		info.unit_saves = !!hvpmu_branch_hw->image_size;
	}
	if (hvpmu_is_perfmon_capable()) {
		hvpmu_scopes_get_info(&info);
		hvpmu_host_counters_get_info(&info);
	}
	return copy_to_user(argument, &info, sizeof(info)) ? -EFAULT : 0;
}

static enum hvpmu_direct_state get_passthrough_state(const struct hvpmu_vcpu *v)
{
	enum hvpmu_direct_state state = READ_ONCE(v->passthrough_state);

	if (!v->host_supports_passthrough)
		return state;
	if (v->settings.recorder == HVPMU_RECORDER_SOFTWARE)
		return HVPMU_NO_DIRECT_FLAG;
	if (state == HVPMU_DIRECT_YES && (hvpmu_is_off() || v->settings.paused))
		return HVPMU_NO_DIRECT_OFF;
	return state;
}

static void get_vcpu_status(const struct hvpmu_vcpu *v,
			    struct hvpmu_vcpu_status *status)
{
	const struct hvpmu_stats *stats = hvpmu_vcpu_get_stats(v);
	int i;

	status->id = v->id;
	status->pid = pid_vnr(v->owner);
	status->vcpu_id = v->vcpu->vcpu_id;
	status->settings = v->settings;
	memcpy(status->uuid, v->uuid, sizeof(status->uuid));
	status->direct = get_passthrough_state(v);
	if (hvpmu_has_vpmu(v))
		status->missing_event =
			READ_ONCE(to_vpmu(v)->counters.missing_event);
	status->area_size =
		READ_ONCE(v->hardware.area) ? hvpmu_area_get_size() : 0;
	status->state_size = hvpmu_vcpu_get_size(v) + status->area_size;
	for (i = 0; i < HVPMU_NR_STATS; i++)
		status->stats.count[i] = READ_ONCE(stats->count[i]);
	for (i = 0; i < HVPMU_NR_DROPS; i++)
		status->stats.drops[i] = READ_ONCE(stats->drops[i]);
}

static bool is_own_vcpu(const struct hvpmu_vcpu *v)
{
	return v->vcpu->kvm->mm == current->mm;
}

static int find_next_vcpu(struct hvpmu_vcpu_status *status)
{
	bool can_list_all = perfmon_capable();
	struct hvpmu_vcpu *v;
	int err = -ENOENT;

	mutex_lock(&hvpmu_vcpus_lock);
	list_for_each_entry(v, &hvpmu_vcpus, id_list_node) {
		if (v->id > status->id && (can_list_all || is_own_vcpu(v))) {
			get_vcpu_status(v, status);
			err = 0;
			break;
		}
	}
	mutex_unlock(&hvpmu_vcpus_lock);
	return err;
}

long hvpmu_get_next_vcpu(struct hvpmu_vcpu_status __user *argument)
{
	struct hvpmu_vcpu_status status = {};
	int err;

	if (get_user(status.id, &argument->id))
		return -EFAULT;
	err = find_next_vcpu(&status);
	if (err)
		return err;
	return copy_to_user(argument, &status, sizeof(status)) ? -EFAULT : 0;
}

long hvpmu_get_profile_owner(struct hvpmu_profile_owner __user *argument)
{
	bool can_list_all = perfmon_capable();
	struct hvpmu_profile_owner owner;
	struct hvpmu_vcpu *v;
	int err = -ESRCH;

	if (copy_from_user(&owner, argument, sizeof(owner)))
		return -EFAULT;
	if (memchr_inv(owner.reserved, 0, sizeof(owner.reserved)))
		return -EINVAL;
	mutex_lock(&hvpmu_vcpus_lock);
	v = hvpmu_find_first_process_vcpu(owner.vmm_pid);
	if (v && (can_list_all || is_own_vcpu(v)))
		err = hvpmu_profile_get_owner(v, &owner);
	mutex_unlock(&hvpmu_vcpus_lock);
	if (err)
		return err;
	return copy_to_user(argument, &owner, sizeof(owner)) ? -EFAULT : 0;
}
