// SPDX-License-Identifier: GPL-2.0
/* Which callers may open /proc/hvpmu, and see what the whole host does. */
#include <linux/fdtable.h>
#include <linux/magic.h>
#include <linux/miscdevice.h>
#include <linux/namei.h>

#include "kvm/module.h"

bool hvpmu_is_perfmon_capable(void)
{
	return ns_capable_noaudit(&init_user_ns, CAP_PERFMON) ||
	       ns_capable_noaudit(&init_user_ns, CAP_SYS_ADMIN);
}

static bool is_kvm_device(const struct inode *inode)
{
	return S_ISCHR(inode->i_mode) &&
	       inode->i_rdev == MKDEV(MISC_MAJOR, KVM_MINOR);
}

static int is_kvm_file(const void *unused, struct file *file, unsigned int fd)
{
	const struct inode *inode = file_inode(file);

	if (inode->i_sb->s_magic == ANON_INODE_FS_MAGIC)
		return str_has_prefix(file->f_path.dentry->d_name.name,
				      "kvm-v");
	return is_kvm_device(inode) && (file->f_mode & FMODE_WRITE);
}

/* By the device's owner, mode and ACL, and by the caller's device cgroup. */
static bool may_open_kvm(void)
{
	struct path path;
	bool is_allowed;

	if (kern_path("/dev/kvm", LOOKUP_FOLLOW, &path))
		return false;
	is_allowed = is_kvm_device(d_inode(path.dentry)) &&
		     !path_permission(&path, MAY_READ | MAY_WRITE);
	path_put(&path);
	return is_allowed;
}

/* Whether the caller has one of KVM's descriptors, or may open /dev/kvm. */
bool hvpmu_may_use_kvm(void)
{
	return iterate_fd(current->files, 0, is_kvm_file, NULL) ||
	       may_open_kvm();
}
