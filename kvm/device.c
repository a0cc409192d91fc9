// SPDX-License-Identifier: GPL-2.0
/* /dev/hvpmu and /proc/hvpmu, and the dispatch of their ioctls. */
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/proc_fs.h>

#include "kvm/adjust.h"
#include "kvm/module.h"
#include "kvm/profile/profile.h"
#include "kvm/tracing/tracing.h"

static long device_ioctl(struct file *file, unsigned int command,
			 unsigned long argument)
{
	switch (command) {
	case HVPMU_GET_INFO:
		return hvpmu_get_info((void __user *)argument);
	case HVPMU_ATTACH:
		return hvpmu_create_vcpu_fd((void __user *)argument);
	case HVPMU_NEXT_VCPU:
		return hvpmu_get_next_vcpu((void __user *)argument);
	case HVPMU_WATCH:
		return hvpmu_watch((void __user *)argument);
	case HVPMU_ADJUST:
		return hvpmu_adjust((void __user *)argument);
	case HVPMU_PROFILE:
		return hvpmu_profile_ioctl((void __user *)argument);
	case HVPMU_GET_PROFILE_OWNER:
		return hvpmu_get_profile_owner((void __user *)argument);
	case HVPMU_SWITCH:
		if (!capable(CAP_SYS_ADMIN))
			return -EPERM;
		return argument > 1 ? -EINVAL :
				      hvpmu_set_records_enabled(argument);
	}
	return -ENOTTY;
}

static const struct file_operations device_fops = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = device_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = KBUILD_MODNAME,
	.fops = &device_fops,
};

/*
 * libvirt gives QEMU a /dev of its own and a fixed list of devices, which is why
 * /proc/hvpmu exists. It opens for whoever may open /dev/kvm, and for a sandboxed
 * VMM that has only been handed KVM's descriptors.
 */
static int proc_open(struct inode *inode, struct file *file)
{
	if (hvpmu_is_perfmon_capable() || hvpmu_may_use_kvm())
		return 0;
	return -EACCES;
}

static const struct proc_ops proc_ops = {
	.proc_open = proc_open,
	.proc_ioctl = device_ioctl,
};

int __init hvpmu_device_init(void)
{
	int err = misc_register(&device);

	if (err || proc_create(KBUILD_MODNAME, 0444, NULL, &proc_ops))
		return err;
	misc_deregister(&device);
	return -ENOMEM;
}

void hvpmu_device_exit(void)
{
	remove_proc_entry(KBUILD_MODNAME, NULL);
	misc_deregister(&device);
}
