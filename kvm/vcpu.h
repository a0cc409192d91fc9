/* SPDX-License-Identifier: GPL-2.0 */
/*
 * hvpmu's state for one vCPU, in two parts. struct hvpmu_vcpu is what any KVM vCPU can have:
 * its run time, statistics, recorder state and host profile. If a VMM gives the guest a vPMU,
 * that structure is embedded in a struct hvpmu_vpmu_vcpu, as a kvm_vcpu is in a vcpu_vmx.
 *
 * Locking. There is no lock of its own. KVM holds vcpu->mutex in every hook that
 * uses an attached vCPU, and the ioctls in vcpu-fd.c take that mutex too. That
 * excludes other threads, but not the vCPU's own CPU: preemption there calls the put
 * hook, and the timer and host perf come by interrupt. So whoever touches the
 * state of a loaded vCPU also keeps interrupts off.
 *
 * Interrupts being off also makes a hook an RCU reader, which keeps this structure
 * from being freed under it. Statistics are read without a lock, word by word.
 */
#ifndef HVPMU_VCPU_H
#define HVPMU_VCPU_H

#include <linux/kvm_host.h>
#include <linux/workqueue.h>

#include "kvm/fault-injection.h"
#include "kvm/hardware/branch-hw.h"
#include "kvm/internals/vcpu-time.h"
#include "kvm/profile/vcpu-profile.h"
#include "shared/sampler.h"

struct hvpmu_vcpu;

#ifdef CONFIG_ARM64
#include "kvm/internals/arm64/arch.h"
#else
#include "kvm/internals/x86/arch.h"
#endif

/* The most that one user may attach, and the most that are accounted on a host. */
#define HVPMU_MAX_VCPUS (hvpmu_has_fault(TWO_VCPUS) ? 2 : 8192)

/* Whether a vCPU needs the hooks on VM entry and exit. See hook-users.c. */
enum hvpmu_entry_hooks {
	HVPMU_ENTRY_UNNEEDED,
	HVPMU_ENTRY_REQUESTED, /* they go in at its next HVPMU_GET_WORK */
	HVPMU_ENTRY_HOOKED, /* they stay until it sets UNNEEDED again */
	HVPMU_ENTRY_ALWAYS, /* from attach to detach */
	HVPMU_ENTRY_FAILED,
};

struct hvpmu_vcpu {
	struct hlist_node
		node; /* in the table that hvpmu_find_vcpu() searches */
	struct kvm_vcpu *vcpu;
	bool has_vpmu; /* it is part of a struct hvpmu_vpmu_vcpu */
	struct hvpmu_vcpu_time time;
	struct hvpmu_hardware_state hardware;
	struct hvpmu_arch_vcpu arch;
	struct hvpmu_request_context requests;
	/* Whether LBR passthrough applies now, or why not. HVPMU_NEXT_VCPU reports it too. */
	enum hvpmu_direct_state passthrough_state;
	enum hvpmu_entry_hooks entry_hooks;
	struct hvpmu_vcpu_profile host_profile;

	/*
	 * HVPMU_ADJUST writes these under hvpmu_vcpus_lock. Hooks use active_recorder, is_paused
	 * and requests.budget, which the vCPU updates when it finds is_notified.
	 */
	struct hvpmu_settings settings;
	bool is_adjusted; /* they have changed, so a new vCPU takes them over */
	bool is_notified; /* see hvpmu_notify_vcpu() */
	/* Rises when the administrator changes its recorder, or switches its records off or on. */
	u16 generation;
	u8 active_recorder; /* enum hvpmu_recorder */
	bool is_paused;

	/* Fixed at attach. */
	bool host_supports_passthrough;
	kuid_t user; /* whose limit it counts towards */
	/* A bit for each row of recorders/list.h in use. */
	unsigned long recorder_mask;
	struct file *file; /* pins the vCPU, its VM and KVM's modules */
	struct pid *owner; /* the VMM */
	u64 id;
	u8 uuid[16];

	struct list_head id_list_node; /* in hvpmu_vcpus */
	struct rcu_work release;
};

struct hvpmu_vpmu_vcpu {
	struct hvpmu_vcpu base;
	struct hvpmu_arch_vpmu arch;
	struct hvpmu_sampler sampler;
};

/* The first two fields of each tracepoint. */
#define HVPMU_TRACE_IDS(v) pid_nr((v)->owner), (v)->vcpu->vcpu_id

static inline bool hvpmu_has_vpmu(const struct hvpmu_vcpu *v)
{
	return likely(v->has_vpmu);
}

/* These three need hvpmu_has_vpmu(). */

static inline struct hvpmu_sampler *to_sampler(const struct hvpmu_vcpu *v)
{
	return &container_of(v, struct hvpmu_vpmu_vcpu, base)->sampler;
}

static inline struct hvpmu_vpmu *to_vpmu(const struct hvpmu_vcpu *v)
{
	return &to_sampler(v)->vpmu;
}

static inline struct hvpmu_arch_vpmu *to_arch_vpmu(const struct hvpmu_vcpu *v)
{
	return &container_of(v, struct hvpmu_vpmu_vcpu, base)->arch;
}

static inline struct hvpmu_vcpu *sampler_to_vcpu(const struct hvpmu_sampler *s)
{
	return &container_of(s, struct hvpmu_vpmu_vcpu, sampler)->base;
}

static inline struct hvpmu_vcpu *request_to_vcpu(
	const struct hvpmu_branch_request *request)
{
	return container_of(request->context, struct hvpmu_vcpu, requests);
}

/* Such a vCPU is attached only to be listed. It has no vPMU, and no hook finds it. */
static inline bool hvpmu_uses_kvm_lbr(const struct hvpmu_vcpu *v)
{
	return READ_ONCE(v->settings.recorder) == HVPMU_RECORDER_KVM;
}

static inline bool hvpmu_has_entry_hooks(const struct hvpmu_vcpu *v)
{
	enum hvpmu_entry_hooks state = READ_ONCE(v->entry_hooks);

	return state == HVPMU_ENTRY_HOOKED || state == HVPMU_ENTRY_ALWAYS;
}

static inline const struct hvpmu_stats *hvpmu_vcpu_get_stats(
	const struct hvpmu_vcpu *v)
{
	return &v->requests.stats;
}

static inline void hvpmu_increment_stat(struct hvpmu_vcpu *v,
					enum hvpmu_stat stat)
{
	v->requests.stats.count[stat]++;
}

/* Each architecture's internals/ARCH/ has these, in vcpu-state.c and guest-position.c. */

/* Whether this vCPU can be attached with @settings: 0, or an error of HVPMU_ATTACH. */
int hvpmu_arch_check_vcpu(struct kvm_vcpu *vcpu,
			  const struct hvpmu_settings *settings);
/* In a hook: where the guest is, all but @position->physical; or why it cannot be sampled. */
enum hvpmu_drop hvpmu_arch_get_guest_position(
	struct kvm_vcpu *vcpu, struct hvpmu_guest_position *position);
/*
 * Before interrupting its CPU: have a hook call hvpmu_sample_poll() before the next entry.
 * Returns false if an entry that is just under way may miss that.
 */
bool hvpmu_arch_request_hook(struct kvm_vcpu *vcpu);
/* HVPMU_INFO_*, for what rules this host out. */
u32 hvpmu_arch_get_info_flags(void);
/* How many programmable counters each CPU has. */
unsigned int hvpmu_arch_get_counter_count(void);

#endif
