// SPDX-License-Identifier: GPL-2.0
/*
 * A profile from HVPMU_PROFILE to its end, and the reader's descriptor.
 *
 * Each vCPU of the VM has an RCU pointer to the profile. Ending it only clears those;
 * a vCPU notices that in its next hook, at the latest when its timer fires.
 */
#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/module.h>
#include <linux/poll.h>
#include <linux/sched/mm.h>

#include "kvm/internals/guest-memory.h"
#include "kvm/profile/profile.h"

static struct hvpmu_profile *get_profile_locked(const struct hvpmu_vcpu *v)
{
	return rcu_dereference_protected(v->host_profile.profile,
					 lockdep_is_held(&hvpmu_vcpus_lock));
}

/* The numbers are those of the initial namespaces. */
static void log_profile(const struct hvpmu_profile *profile,
			const char *action_name)
{
	pr_info("pid %d (\"%*pE\", uid %u) %s recording the VM of pid %d\n",
		pid_nr(profile->owner), (int)strlen(profile->owner_name),
		profile->owner_name,
		from_kuid(&init_user_ns, profile->owner_uid), action_name,
		pid_nr(profile->vmm));
}

static void end_profile(struct hvpmu_profile *profile,
			enum hvpmu_profile_end reason)
{
	struct hvpmu_vcpu *v;

	lockdep_assert_held(&hvpmu_vcpus_lock);
	if (!profile->kvm)
		return;
	for_each_vm_vcpu(v, profile->kvm)
		RCU_INIT_POINTER(v->host_profile.profile, NULL);
	profile->kvm = NULL;
	log_profile(profile, "stopped");
	raw_spin_lock_irq(&profile->lock);
	profile->totals.end = reason;
	raw_spin_unlock_irq(&profile->lock);
	wake_up_interruptible(&profile->reader_waitqueue);
}

void hvpmu_profile_end(struct hvpmu_vcpu *v, enum hvpmu_profile_end reason)
{
	if (get_profile_locked(v))
		end_profile(get_profile_locked(v), reason);
}

int hvpmu_profile_get_owner(const struct hvpmu_vcpu *v,
			    struct hvpmu_profile_owner *owner)
{
	const struct hvpmu_profile *profile = get_profile_locked(v);

	if (!profile)
		return -ENOENT;
	owner->pid = pid_vnr(profile->owner);
	owner->uid = from_kuid_munged(current_user_ns(), profile->owner_uid);
	return 0;
}

void hvpmu_profile_join(struct hvpmu_vcpu *v, struct hvpmu_vcpu *sibling)
{
	RCU_INIT_POINTER(v->host_profile.profile, get_profile_locked(sibling));
}

void hvpmu_profile_leave(struct hvpmu_vcpu *v)
{
	if (get_profile_locked(v) && !hvpmu_find_first_vm_vcpu(v->vcpu->kvm))
		end_profile(get_profile_locked(v), HVPMU_PROFILE_VM_GONE);
	RCU_INIT_POINTER(v->host_profile.profile, NULL);
}

static long get_stats(struct hvpmu_profile *profile, void __user *argument)
{
	struct hvpmu_profile_stats totals;

	raw_spin_lock_irq(&profile->lock);
	totals = profile->totals;
	raw_spin_unlock_irq(&profile->lock);
	return copy_to_user(argument, &totals, sizeof(totals)) ? -EFAULT : 0;
}

static bool is_recording_disabled(const struct hvpmu_vcpu *v)
{
	return hvpmu_is_off() || v->settings.paused;
}

/* Get a reference to a vCPU's file, which pins @kvm. */
static struct file *pin_vm(struct hvpmu_profile *profile, struct kvm **kvm)
{
	struct file *file = ERR_PTR(-ESRCH);
	struct hvpmu_vcpu *v;

	mutex_lock(&hvpmu_vcpus_lock);
	*kvm = profile->kvm;
	if (*kvm) {
		v = hvpmu_find_first_vm_vcpu(*kvm);
		file = is_recording_disabled(v) ? ERR_PTR(-ESHUTDOWN) :
						  get_file(v->file);
	}
	mutex_unlock(&hvpmu_vcpus_lock);
	return file;
}

/* The read can wait for the VMM's mmap_lock, so it must not hold hvpmu_vcpus_lock. */
static long read_guest(struct hvpmu_profile *profile, void __user *argument)
{
	struct hvpmu_read_guest request;
	struct file *pinned_file;
	struct kvm *kvm;
	int err;

	if (copy_from_user(&request, argument, sizeof(request)))
		return -EFAULT;
	if (request.size > SZ_4K - request.physical % SZ_4K ||
	    memchr_inv(request.reserved, 0, sizeof(request.reserved)))
		return -EINVAL;
	pinned_file = pin_vm(profile, &kvm);
	if (IS_ERR(pinned_file))
		return PTR_ERR(pinned_file);
	err = hvpmu_read_guest(kvm, request.physical,
			       u64_to_user_ptr(request.buffer), request.size);
	fput(pinned_file);
	return err;
}

static long profile_ioctl(struct file *file, unsigned int command,
			  unsigned long argument)
{
	switch (command) {
	case HVPMU_GET_PROFILE_STATS:
		return get_stats(file->private_data, (void __user *)argument);
	case HVPMU_READ_GUEST:
		return hvpmu_profile_check_reader(file) ?:
			       read_guest(file->private_data,
					  (void __user *)argument);
	}
	return -ENOTTY;
}

static ssize_t profile_read(struct file *file, char __user *buffer, size_t size,
			    loff_t *offset)
{
	int err = hvpmu_profile_check_reader(file);

	/* With the VMM gone, nobody else's access to the last samples can be checked. */
	if (err)
		return err == -ESRCH ? 0 : err;
	return hvpmu_queue_read(file->private_data, buffer, size);
}

static __poll_t profile_poll(struct file *file, poll_table *table)
{
	struct hvpmu_profile *profile = file->private_data;

	poll_wait(file, &profile->reader_waitqueue, table);
	return hvpmu_queue_get_state(profile);
}

static void destroy_profile(struct hvpmu_profile *profile)
{
	mutex_lock(&hvpmu_vcpus_lock);
	end_profile(profile, HVPMU_PROFILE_VM_GONE);
	mutex_unlock(&hvpmu_vcpus_lock);
	synchronize_rcu();
	irq_work_sync(&profile->wakeup_work);
	put_pid(profile->owner);
	put_pid(profile->vmm);
	if (profile->vmm_mm)
		mmdrop(profile->vmm_mm);
	kvfree(profile->samples);
	kfree(profile);
}

static int profile_release(struct inode *inode, struct file *file)
{
	destroy_profile(file->private_data);
	return 0;
}

static const struct file_operations profile_fops = {
	.owner = THIS_MODULE,
	.read = profile_read,
	.poll = profile_poll,
	.unlocked_ioctl = profile_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.release = profile_release,
};

static void wake_readers(struct irq_work *work)
{
	wake_up_interruptible(
		&container_of(work, struct hvpmu_profile, wakeup_work)
			 ->reader_waitqueue);
}

static struct hvpmu_profile *create_profile(
	const struct hvpmu_profile_request *request)
{
	struct hvpmu_profile *profile =
		kzalloc(sizeof(*profile), GFP_KERNEL_ACCOUNT);

	if (!profile)
		return NULL;
	profile->samples = kvcalloc(HVPMU_PROFILE_SAMPLES,
				    sizeof(*profile->samples),
				    GFP_KERNEL_ACCOUNT);
	if (!profile->samples) {
		kfree(profile);
		return NULL;
	}
	profile->filter = request->rings | HVPMU_FILTER_TYPES;
	profile->sample_plm = request->sample_rings ?: request->rings;
	profile->sample_size = request->flags & HVPMU_PROFILE_TIMED_SAMPLES ?
				       sizeof(struct hvpmu_timed_sample) :
				       sizeof(struct hvpmu_host_sample);
	profile->period = NSEC_PER_SEC / request->frequency;
	profile->owner = get_pid(task_tgid(current));
	profile->owner_uid = current_uid();
	get_task_comm(profile->owner_name, current);
	raw_spin_lock_init(&profile->lock);
	mutex_init(&profile->read_lock);
	init_waitqueue_head(&profile->reader_waitqueue);
	init_irq_work(&profile->wakeup_work, wake_readers);
	return profile;
}

static int check_vcpu(const struct hvpmu_vcpu *v, u32 filter)
{
	if (hvpmu_uses_kvm_lbr(v))
		return -EMEDIUMTYPE;
	if (v->settings.no_host_profile)
		return -EACCES;
	if (get_profile_locked(v))
		return -EBUSY;
	if (is_recording_disabled(v))
		return -ESHUTDOWN;
	if (v->settings.recorder == HVPMU_RECORDER_HARDWARE &&
	    !(filter & hvpmu_branch_hw->plm_mask))
		return -EOPNOTSUPP;
	return 0;
}

static int find_vmm(struct hvpmu_profile *profile, pid_t pid)
{
	struct hvpmu_vcpu *v;

	mutex_lock(&hvpmu_vcpus_lock);
	v = hvpmu_find_first_process_vcpu(pid);
	if (v) {
		profile->vmm = get_pid(v->owner);
		profile->vmm_mm = v->vcpu->kvm->mm;
		mmgrab(profile->vmm_mm);
	}
	mutex_unlock(&hvpmu_vcpus_lock);
	return v ? 0 : -ESRCH;
}

static int start_profile(struct hvpmu_profile *profile, pid_t pid)
{
	struct hvpmu_vcpu *v, *first_vcpu = hvpmu_find_first_process_vcpu(pid);
	static u64 last_id;
	int err;

	/* The access check ran without the lock, and holds only for that memory. */
	if (!first_vcpu || first_vcpu->vcpu->kvm->mm != profile->vmm_mm)
		return -ESRCH;
	for_each_vm_vcpu(v, first_vcpu->vcpu->kvm) {
		err = check_vcpu(v, profile->filter);
		if (err)
			return err;
	}
	profile->id = ++last_id;
	profile->kvm = first_vcpu->vcpu->kvm;
	for_each_vm_vcpu(v, profile->kvm) {
		rcu_assign_pointer(v->host_profile.profile, profile);
		hvpmu_notify_vcpu(v);
	}
	log_profile(profile, "started");
	return 0;
}

static bool is_request_valid(const struct hvpmu_profile_request *request)
{
	return request->rings &&
	       !((request->rings | request->sample_rings) & ~HVPMU_RINGS) &&
	       request->frequency &&
	       request->frequency <= HVPMU_MAX_FREQUENCY &&
	       !(request->flags & ~HVPMU_PROFILE_TIMED_SAMPLES) &&
	       !memchr_inv(request->reserved, 0, sizeof(request->reserved));
}

long hvpmu_profile_ioctl(void __user *argument)
{
	struct hvpmu_profile_request request;
	struct hvpmu_profile *profile;
	int result;

	if (!perfmon_capable())
		return -EPERM;
	if (copy_from_user(&request, argument, sizeof(request)))
		return -EFAULT;
	if (!is_request_valid(&request))
		return -EINVAL;
	profile = create_profile(&request);
	if (!profile)
		return -ENOMEM;
	result = find_vmm(profile, request.pid) ?:
			 hvpmu_profile_check_access(profile);
	if (!result) {
		mutex_lock(&hvpmu_vcpus_lock);
		result = start_profile(profile, request.pid);
		mutex_unlock(&hvpmu_vcpus_lock);
	}
	if (!result)
		result = anon_inode_getfd("hvpmu-profile", &profile_fops,
					  profile, O_RDONLY | O_CLOEXEC);
	if (result < 0)
		destroy_profile(profile);
	return result;
}
