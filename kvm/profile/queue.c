// SPDX-License-Identifier: GPL-2.0
/* A profile's samples, on their way from the vCPUs to the reader. A full queue loses the newest. */
#include <linux/poll.h>

#include "kvm/profile/profile.h"

static struct hvpmu_timed_sample *get_slot(struct hvpmu_profile *profile,
					   unsigned int index)
{
	return &profile->samples[index % HVPMU_PROFILE_SAMPLES];
}

struct hvpmu_timed_sample *hvpmu_queue_push(struct hvpmu_profile *profile)
{
	lockdep_assert_held(&profile->lock);
	if (profile->head - profile->tail < HVPMU_PROFILE_SAMPLES)
		return get_slot(profile, profile->head++);
	profile->totals.overruns++;
	return NULL;
}

__poll_t hvpmu_queue_get_state(struct hvpmu_profile *profile)
{
	__poll_t state;

	raw_spin_lock_irq(&profile->lock);
	state = (profile->head != profile->tail ? EPOLLIN | EPOLLRDNORM : 0) |
		(profile->totals.end ? EPOLLHUP : 0);
	raw_spin_unlock_irq(&profile->lock);
	return state;
}

/* No vCPU writes the slot at the tail until that has moved on. */
static int pop_sample(struct hvpmu_profile *profile, char __user *buffer)
{
	if (copy_to_user(buffer, get_slot(profile, profile->tail),
			 profile->sample_size))
		return -EFAULT;
	raw_spin_lock_irq(&profile->lock);
	profile->tail++;
	raw_spin_unlock_irq(&profile->lock);
	return 0;
}

ssize_t hvpmu_queue_read(struct hvpmu_profile *profile, char __user *buffer,
			 size_t size)
{
	const size_t sample_size = profile->sample_size;
	size_t bytes_copied = 0;
	__poll_t state;
	int err = 0;

	if (size < sample_size)
		return -EINVAL;
	if (mutex_lock_interruptible(&profile->read_lock))
		return -ERESTARTSYS;
	for (; size - bytes_copied >= sample_size;
	     bytes_copied += sample_size) {
		state = hvpmu_queue_get_state(profile);
		if (state & EPOLLIN)
			err = pop_sample(profile, buffer + bytes_copied);
		else if (!state)
			err = -EAGAIN;
		if (err || !(state & EPOLLIN))
			break;
	}
	mutex_unlock(&profile->read_lock);
	return bytes_copied ? (ssize_t)bytes_copied : err;
}
