// SPDX-License-Identifier: GPL-2.0
/* The VMM's descriptor ("handle") for one attached vCPU. Closing it detaches the vCPU. */
#include <linux/anon_inodes.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "kvm/adjust.h"
#include "kvm/internals/hooks.h"
#include "kvm/module.h"
#include "kvm/sample.h"
#include "shared/state.h"
#include "shared/vmm-request.h"

static long get_vmm_request(struct hvpmu_vcpu *v, void __user *argument)
{
	struct hvpmu_work vmm_request;

	hvpmu_arch_prepare(v);
	hvpmu_install_entry_hooks(v);
	hvpmu_vmm_get_request(&v->requests, &vmm_request);
	hvpmu_sampler_add_vmm_requests(to_sampler(v), &vmm_request);
	return copy_to_user(argument, &vmm_request, sizeof(vmm_request)) ?
		       -EFAULT :
		       0;
}

static long submit_records(struct hvpmu_vcpu *v, void __user *argument)
{
	struct hvpmu_record records[HVPMU_MAX_DEPTH];
	struct hvpmu_submit request;
	bool is_valid;

	if (copy_from_user(&request, argument, sizeof(request)))
		return -EFAULT;
	if (request.nr > ARRAY_SIZE(records))
		return -E2BIG;
	if (copy_from_user(records, u64_to_user_ptr(request.records),
			   request.nr * sizeof(*records)))
		return -EFAULT;
	local_irq_disable();
	is_valid = hvpmu_vmm_submit_result(&v->requests, &request, records);
	local_irq_enable();
	return is_valid ? 0 : -EINVAL;
}

static long reset_vcpu(struct hvpmu_vcpu *v)
{
	local_irq_disable();
	hvpmu_arch_reset(v, true);
	local_irq_enable();
	return 0;
}

static long get_state(struct hvpmu_vcpu *v, void __user *argument)
{
	struct hvpmu_vpmu_state state;

	local_irq_disable();
	hvpmu_arch_save(v, &state);
	local_irq_enable();
	return copy_to_user(argument, &state, sizeof(state)) ? -EFAULT : 0;
}

static long set_state(struct hvpmu_vcpu *v, void __user *argument)
{
	struct hvpmu_vpmu_state state;
	bool is_valid;

	if (copy_from_user(&state, argument, sizeof(state)))
		return -EFAULT;
	local_irq_disable();
	hvpmu_arch_reset(v, true);
	is_valid = hvpmu_state_restore(
		to_sampler(v), hvpmu_vcpu_time_read(&v->time, v->vcpu), &state);
	local_irq_enable();
	return is_valid ? 0 : -EINVAL;
}

static long vcpu_fd_ioctl(struct file *file, unsigned int command,
			  unsigned long argument)
{
	struct hvpmu_vcpu *v = file->private_data;
	long result;

	if (v->vcpu->kvm->mm != current->mm)
		return -EPERM;
	if (!hvpmu_has_vpmu(v))
		return -ENOTTY;
	/* While we hold its mutex the vCPU is not loaded, and no hook runs for it. */
	if (mutex_lock_killable(&v->vcpu->mutex))
		return -EINTR;
	switch (command) {
	case HVPMU_GET_WORK:
		result = get_vmm_request(v, (void __user *)argument);
		break;
	case HVPMU_SUBMIT:
		result = submit_records(v, (void __user *)argument);
		break;
	case HVPMU_RESET:
		result = reset_vcpu(v);
		break;
	case HVPMU_GET_STATE:
		result = get_state(v, (void __user *)argument);
		break;
	case HVPMU_SET_STATE:
		result = set_state(v, (void __user *)argument);
		break;
	default:
		result = hvpmu_arch_ioctl(v, command, (void __user *)argument);
	}
	mutex_unlock(&v->vcpu->mutex);
	return result;
}

static int vcpu_fd_release(struct inode *inode, struct file *file)
{
	hvpmu_detach(file->private_data);
	return 0;
}

static const struct file_operations vcpu_fd_fops = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = vcpu_fd_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.release = vcpu_fd_release,
};

long hvpmu_create_vcpu_fd(void __user *argument)
{
	struct hvpmu_attach request;
	struct hvpmu_vcpu *v;
	int fd;

	if (copy_from_user(&request, argument, sizeof(request)))
		return -EFAULT;
	if ((request.flags & ~HVPMU_ATTACH_RESTORED) ||
	    !hvpmu_settings_are_valid(&request.settings) ||
	    memchr_inv(request.reserved, 0, sizeof(request.reserved)))
		return -EINVAL;
	if (!hvpmu_branch_hw_supports(&request.settings))
		return -EOPNOTSUPP;

	v = hvpmu_attach(&request);
	if (IS_ERR(v))
		return PTR_ERR(v);
	fd = anon_inode_getfd("hvpmu-vcpu", &vcpu_fd_fops, v,
			      O_RDWR | O_CLOEXEC);
	if (fd < 0)
		hvpmu_detach(v);
	return fd;
}
