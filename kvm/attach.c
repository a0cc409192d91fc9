// SPDX-License-Identifier: GPL-2.0
/*
 * Attaching a KVM vCPU, and detaching it.
 *
 * Attach builds the struct hvpmu_vcpu, puts the hooks in and publishes it. Detach
 * stops its recorders at once and unpublishes it. A worker frees it after an RCU
 * grace period, when no hook can be using it.
 */
#include <linux/file.h>
#include <linux/magic.h>
#include <linux/slab.h>
#include <linux/user_namespace.h>

#include "kvm/adjust.h"
#include "kvm/internals/hooks.h"
#include "kvm/module.h"
#include "kvm/profile/profile.h"
#include "kvm/sample.h"
#include "kvm/tracing/tracepoints.h"
#include "kvm/tracing/tracing.h"

static struct kmem_cache *vcpu_cache, *vpmu_vcpu_cache;
static struct workqueue_struct *release_queue;

/*
 * KVM exports no test for its files. But only the kernel names anonymous
 * inodes, and only KVM gives one this name.
 */
static struct kvm_vcpu *file_to_kvm_vcpu(struct file *file)
{
	if (file_inode(file)->i_sb->s_magic != ANON_INODE_FS_MAGIC ||
	    !str_has_prefix(file->f_path.dentry->d_name.name, "kvm-vcpu:"))
		return NULL;
	return file->private_data;
}

static int check_admission(const struct hvpmu_vcpu *new_vcpu, bool is_restored)
{
	unsigned int nr_user_vcpus = 0;
	bool vm_is_attached = false;
	struct hvpmu_vcpu *v;

	list_for_each_entry(v, &hvpmu_vcpus, id_list_node) {
		if (v->vcpu == new_vcpu->vcpu)
			return -EEXIST;
		nr_user_vcpus += uid_eq(v->user, new_vcpu->user);
		vm_is_attached |= v->vcpu->kvm == new_vcpu->vcpu->kvm;
	}
	if (nr_user_vcpus == HVPMU_MAX_VCPUS)
		return -ENOSPC;
	/*
	 * Even while off, a restored guest expects its vPMU, and a running one expects
	 * it on a hot-plugged vCPU.
	 */
	if (!hvpmu_is_disabled ||
	    (vm_is_attached && !hvpmu_needs_more_hooks(new_vcpu)))
		return 0;
	if (!is_restored)
		return -ESHUTDOWN;
	if (hvpmu_needs_more_hooks(new_vcpu))
		pr_notice_ratelimited(
			"installing hooks while switched off, for a guest that pid %d restores\n",
			pid_nr(new_vcpu->owner));
	return 0;
}

/* A vCPU that is plugged in later follows what the administrator has done to its VM. */
static void inherit_vm_state(struct hvpmu_vcpu *v)
{
	struct hvpmu_vcpu *sibling = hvpmu_find_first_vm_vcpu(v->vcpu->kvm);

	if (!sibling)
		return;
	if (sibling->is_adjusted && !hvpmu_uses_kvm_lbr(v))
		hvpmu_vcpu_update_settings(v, &sibling->settings);
	/* Even one without a vPMU: the VM's last vCPU to go must end the profile. */
	hvpmu_profile_join(v, sibling);
}

static int publish_vcpu(struct hvpmu_vcpu *v, bool is_restored)
{
	int err;

	mutex_lock(&hvpmu_vcpus_lock);
	err = check_admission(v, is_restored) ?: hvpmu_get_hooks(v);
	if (!err) {
		inherit_vm_state(v);
		hvpmu_vcpus_add(v);
	}
	mutex_unlock(&hvpmu_vcpus_lock);
	return err;
}

static struct kmem_cache *get_cache(bool has_vpmu)
{
	return has_vpmu ? vpmu_vcpu_cache : vcpu_cache;
}

static struct hvpmu_vcpu *alloc_vcpu(bool has_vpmu)
{
	struct hvpmu_vcpu *v =
		kmem_cache_zalloc(get_cache(has_vpmu), GFP_KERNEL_ACCOUNT);

	BUILD_BUG_ON(offsetof(struct hvpmu_vpmu_vcpu, base));
	if (v)
		v->has_vpmu = has_vpmu;
	return v;
}

static void free_vcpu(struct hvpmu_vcpu *v)
{
	put_pid(v->owner);
	kmem_cache_free(get_cache(v->has_vpmu), v);
}

/* The caller; or inside user namespaces, whoever made the outermost one. */
static kuid_t get_accounted_user(void)
{
	const struct user_namespace *ns = current_user_ns();
	kuid_t user = current_uid();

	for (; ns != &init_user_ns; ns = ns->parent)
		user = ns->owner;
	return user;
}

/* With vcpu->mutex held. The vCPU is not loaded, so its first hook will be a load. */
static struct hvpmu_vcpu *create_vcpu(struct file *file, struct kvm_vcpu *vcpu,
				      const struct hvpmu_attach *request)
{
	struct hvpmu_vcpu *v;
	int err = hvpmu_arch_check_vcpu(vcpu, &request->settings);

	if (err)
		return ERR_PTR(err);
	v = alloc_vcpu(request->settings.recorder != HVPMU_RECORDER_KVM);
	if (!v)
		return ERR_PTR(-ENOMEM);
	v->vcpu = vcpu;
	v->file = file;
	v->owner = get_pid(task_tgid(current));
	v->user = get_accounted_user();
	v->settings = request->settings;
	memcpy(v->uuid, request->uuid, sizeof(v->uuid));
	hvpmu_arch_attach(v);

	err = publish_vcpu(v, request->flags & HVPMU_ATTACH_RESTORED);
	if (err) {
		free_vcpu(v);
		return ERR_PTR(err);
	}
	trace_hvpmu_attach(HVPMU_TRACE_IDS(v), &v->settings);
	return v;
}

struct hvpmu_vcpu *hvpmu_attach(const struct hvpmu_attach *request)
{
	struct file *file = fget(request->vcpu_fd);
	struct kvm_vcpu *vcpu;
	struct hvpmu_vcpu *v;

	if (!file)
		return ERR_PTR(-EBADF);
	vcpu = file_to_kvm_vcpu(file);
	if (!vcpu) {
		v = ERR_PTR(-EBADF);
	} else if (vcpu->kvm->mm != current->mm) {
		v = ERR_PTR(-EPERM);
	} else if (!mutex_trylock(&vcpu->mutex)) {
		v = ERR_PTR(-EBUSY);
	} else {
		v = create_vcpu(file, vcpu, request);
		mutex_unlock(&vcpu->mutex);
	}
	if (IS_ERR(v))
		fput(file);
	return v;
}

/*
 * A grace period has passed, so no hook has the vCPU and none can start its timer
 * again. The file is dropped after the hooks: it keeps KVM's modules, whose
 * functions are hooked, from being unloaded.
 */
static void release_vcpu(struct work_struct *work)
{
	struct hvpmu_vcpu *v =
		container_of(to_rcu_work(work), struct hvpmu_vcpu, release);

	hvpmu_arch_release(v);
	hvpmu_accounting_vcpu_detach(v);
	trace_hvpmu_detach(HVPMU_TRACE_IDS(v));
	hvpmu_put_hooks(v);
	fput(v->file);
	free_vcpu(v);
}

/*
 * From any thread, even while the vCPU runs, so without vcpu->mutex. On return the
 * branch hardware has none of its records.
 */
void hvpmu_detach(struct hvpmu_vcpu *v)
{
	hvpmu_sample_detach(v);
	mutex_lock(&hvpmu_vcpus_lock);
	hvpmu_vcpus_remove(v);
	hvpmu_profile_leave(v);
	mutex_unlock(&hvpmu_vcpus_lock);
	INIT_RCU_WORK(&v->release, release_vcpu);
	queue_rcu_work(release_queue, &v->release);
}

size_t hvpmu_vcpu_get_size(const struct hvpmu_vcpu *v)
{
	return kmem_cache_size(get_cache(v->has_vpmu));
}

int __init hvpmu_attach_init(void)
{
	vcpu_cache = KMEM_CACHE(hvpmu_vcpu, SLAB_ACCOUNT | SLAB_HWCACHE_ALIGN);
	vpmu_vcpu_cache =
		KMEM_CACHE(hvpmu_vpmu_vcpu, SLAB_ACCOUNT | SLAB_HWCACHE_ALIGN);
	release_queue = alloc_workqueue("hvpmu", WQ_UNBOUND, 0);
	if (vcpu_cache && vpmu_vcpu_cache && release_queue)
		return 0;
	if (release_queue)
		destroy_workqueue(release_queue);
	kmem_cache_destroy(vpmu_vcpu_cache);
	kmem_cache_destroy(vcpu_cache);
	return -ENOMEM;
}

/* Each vCPU's descriptor pins the module, so all have been detached by now. */
void hvpmu_attach_exit(void)
{
	rcu_barrier();
	destroy_workqueue(release_queue);
	hvpmu_hook_users_exit();
	kmem_cache_destroy(vpmu_vcpu_cache);
	kmem_cache_destroy(vcpu_cache);
}
