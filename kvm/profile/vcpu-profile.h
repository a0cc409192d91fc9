/* SPDX-License-Identifier: GPL-2.0 */
/* A vCPU's part in a profile by the host. kvm/vcpu.h includes this file. */
#ifndef HVPMU_VCPU_PROFILE_H
#define HVPMU_VCPU_PROFILE_H

#include <linux/hrtimer.h>
#include <linux/rcupdate.h>

#include "shared/request.h"

/*
 * A guest's instruction pointer, privilege level and page tables, as in struct hvpmu_host_sample.
 */
struct hvpmu_guest_position {
	u64 address;
	u64 physical;
	struct hvpmu_paging user, kernel;
	u32 plm;
};

struct hvpmu_vcpu_profile {
	/* Written under hvpmu_vcpus_lock. The rest is the vCPU's own, as in kvm/vcpu.h. */
	struct hvpmu_profile __rcu *profile;
	u64 id; /* of the profile that the rest is about, or 0 */
	u32 filter; /* what the recorders are to record for it now, or 0 */
	bool was_guest_recording; /* at the last update */
	unsigned long guest_recording_jiffies;

	/* The timer is pinned, and queued only while the vCPU is loaded. */
	struct hrtimer timer;
	bool has_timer_expired; /* it has fired */
	bool is_throttled; /* the throttle has delayed the next sample */
	/* In run time. */
	u64 wake_time_ns, timer_deadline_ns;
	u64 accounted_run_ns; /* the profile's run_ns has the time up to here */
	u64 collect_ns; /* how long the previous sample took */

	/* The current sample. */
	struct hvpmu_branch_request request;
	struct hvpmu_guest_position position;
	u64 time;
	u64 interval_ns; /* the run time between the previous sample's end and this one */
	u64 exit_ns; /* the part of that which its VM exit and entry cost */
};

/* Also true if the profile has ended, and the vCPU has yet to notice. */
static inline bool hvpmu_is_profiled(const struct hvpmu_vcpu_profile *p)
{
	return unlikely(p->id || rcu_access_pointer(p->profile));
}

#endif
