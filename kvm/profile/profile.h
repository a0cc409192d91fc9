/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Sampling of a guest by the host: HVPMU_PROFILE. A struct hvpmu_profile is one running
 * "hvpmu record", which reads the samples from a queue. The guest has no part in it, and
 * gets no PMI.
 *
 *   timer --> host-sampler.c --> shared/request.c --> recorder --> queue.c --> read()
 *             guest's position   timeout, throttle    collects
 *
 * profile-fd.c has the descriptor, and starts and ends a profile; access.c says who may.
 */
#ifndef HVPMU_PROFILE_H
#define HVPMU_PROFILE_H

#include <linux/irq_work.h>

#include "kvm/vcpus.h"

struct hvpmu_profile {
	/* Fixed. */
	u64 id;
	u32 filter;
	u32 sample_plm;
	u64 period; /* in nanoseconds */
	struct hvpmu_timed_sample
		*samples; /* a ring buffer of HVPMU_PROFILE_SAMPLES */
	size_t sample_size; /* how many bytes of each read() gives */
	struct pid *owner; /* the process that called HVPMU_PROFILE */
	kuid_t owner_uid;
	char owner_name[TASK_COMM_LEN];
	struct pid *vmm;
	struct mm_struct *vmm_mm; /* held by mmgrab() */

	/* Under hvpmu_vcpus_lock. NULL once it has ended; until then a vCPU pins it. */
	struct kvm *kvm;

	/* Hooks take this lock, so it needs interrupts off. It guards the next three. */
	raw_spinlock_t lock;
	unsigned int head, tail;
	struct hvpmu_profile_stats totals;

	/* One reader at a time copies the sample at the tail. It nests outside lock. */
	struct mutex read_lock;
	wait_queue_head_t reader_waitqueue;
	/* On PREEMPT_RT a hook cannot wake them itself. */
	struct irq_work wakeup_work;
};

/* profile-fd.c. These may sleep, and all but the first need hvpmu_vcpus_lock. */

long hvpmu_profile_ioctl(void __user *argument);
/* Fill in @owner's pid and uid. -ENOENT if @v's VM has no profile. */
int hvpmu_profile_get_owner(const struct hvpmu_vcpu *v,
			    struct hvpmu_profile_owner *owner);
/* End the profile of @v's VM, if there is one. */
void hvpmu_profile_end(struct hvpmu_vcpu *v, enum hvpmu_profile_end reason);
/* @v is about to be published, and @sibling is of the same VM. */
void hvpmu_profile_join(struct hvpmu_vcpu *v, struct hvpmu_vcpu *sibling);
/* @v has been unpublished. */
void hvpmu_profile_leave(struct hvpmu_vcpu *v);

/* access.c. These may sleep, and must not have hvpmu_vcpus_lock. */

/* Returns 0 if the caller may profile that VMM; else -EPERM, or -ESRCH if it is gone. */
int hvpmu_profile_check_access(const struct hvpmu_profile *profile);
/* The same for a use of the profile's descriptor. */
int hvpmu_profile_check_reader(const struct file *file);

/* queue.c */

/* With profile->lock held: the slot for the next sample, or NULL. Fill it before unlocking. */
struct hvpmu_timed_sample *hvpmu_queue_push(struct hvpmu_profile *profile);
ssize_t hvpmu_queue_read(struct hvpmu_profile *profile, char __user *buffer,
			 size_t size);
__poll_t hvpmu_queue_get_state(struct hvpmu_profile *profile);

/* host-sampler.c. The first two are for attach and release. */

void hvpmu_profile_init_vcpu(struct hvpmu_vcpu *v);
void hvpmu_profile_release_vcpu(struct hvpmu_vcpu *v);

/* The rest need vcpu->mutex, and interrupts off. */

/* Set profiled.filter, and the timer. */
void hvpmu_profile_update(struct hvpmu_vcpu *v);
void hvpmu_profile_stop_timer(struct hvpmu_vcpu *v);
/* The budget has changed: discard the throttle that accrued under the old one. */
void hvpmu_profile_reset_throttle(struct hvpmu_vcpu *v);

/* The timer has fired: take a sample, or check the deferred one. */
void hvpmu_profile_handle_timer(struct hvpmu_vcpu *v);
/* If a sample's request is deferred, abort it. The sample is queued with no records. */
void hvpmu_profile_abort_sample(struct hvpmu_vcpu *v, enum hvpmu_drop drop);

#endif
