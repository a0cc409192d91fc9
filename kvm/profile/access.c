// SPDX-License-Identifier: GPL-2.0
/*
 * Who may profile a VM. A profile gives the guest's addresses and memory, which the VMM's
 * own memory also holds. So the caller must have ptrace access to the VMM.
 *
 * Linux exports neither ptrace_may_access() nor mm_access(). Opening /proc/PID/mem makes
 * the same check, with the LSMs' hooks, on every kernel.
 */
#include <linux/file.h>
#include <linux/magic.h>
#include <linux/namei.h>
#include <linux/proc_fs.h>
#include <linux/sched/mm.h>
#include <linux/security.h>

#include "kvm/profile/profile.h"

#define PATH_SIZE sizeof("/proc/4294967295/mem")

/* The caller controls its mounts, so the lookup may have led to any other file. */
static bool is_proc_entry(struct dentry *dentry, const char *expected_name)
{
	char buffer[PATH_SIZE];
	const char *name;

	if (dentry->d_sb->s_magic != PROC_SUPER_MAGIC ||
	    proc_pid_ns(dentry->d_sb) != task_active_pid_ns(current))
		return false;
	name = dentry_path_raw(dentry, buffer, sizeof(buffer));
	return !IS_ERR(name) && !strcmp(name, expected_name);
}

/* dentry_open() ignores the file's mode, as ptrace does. */
static bool may_open_memory(struct pid *pid)
{
	struct file *file = ERR_PTR(-EPERM);
	char name[PATH_SIZE];
	struct path path;

	snprintf(name, sizeof(name), "/proc/%d/mem", pid_vnr(pid));
	if (kern_path(name, 0, &path))
		return false;
	if (is_proc_entry(path.dentry, name + strlen("/proc")))
		file = dentry_open(&path, O_RDONLY, current_cred());
	path_put(&path);
	if (IS_ERR(file))
		return false;
	fput(file);
	return true;
}

static bool is_vmm_mm_unchanged(const struct hvpmu_profile *profile)
{
	struct task_struct *task = get_pid_task(profile->vmm, PIDTYPE_TGID);
	bool is_same_mm;

	if (!task)
		return false;
	is_same_mm = READ_ONCE(task->mm) == profile->vmm_mm;
	put_task_struct(task);
	return is_same_mm;
}

static int check_lockdown(void)
{
	return security_locked_down(LOCKDOWN_PERF) ? -EPERM : 0;
}

int hvpmu_profile_check_access(const struct hvpmu_profile *profile)
{
	bool may_trace;

	if (!perfmon_capable() || check_lockdown())
		return -EPERM;
	may_trace = may_open_memory(profile->vmm);
	/* This comes second: after an exit or an exec, the open was not about the VM's memory. */
	if (!is_vmm_mm_unchanged(profile))
		return -ESRCH;
	return may_trace ? 0 : -EPERM;
}

/* A fork, an exec and any change of credentials give a task another struct cred. */
int hvpmu_profile_check_reader(const struct file *file)
{
	if (current_cred() == file->f_cred)
		return check_lockdown();
	return hvpmu_profile_check_access(file->private_data);
}
