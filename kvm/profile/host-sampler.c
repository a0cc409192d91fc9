// SPDX-License-Identifier: GPL-2.0
/*
 * Taking one vCPU's samples for a host profile: the host's client of the request path
 * (shared/request.h). A timer on the vCPU's run time begins each sample, and it is queued
 * when its request ends. The next one waits for the period, or the throttle if that is longer.
 *
 * The guest has priority. While it records for itself, and for GUEST_PRIORITY_TIME afterwards, the
 * host takes no sample and leaves the recorders alone. So the two never spend the
 * budget at the same time, and neither waits for what the other has spent.
 */
#include <linux/hash.h>

#include "kvm/internals/guest-memory.h"
#include "kvm/profile/profile.h"
#include "shared/paging.h"

#define TIMER_MODE HRTIMER_MODE_REL_PINNED_HARD
/* A guest turns recording off at each tick, and while an unprofiled task runs. */
#define GUEST_PRIORITY_TIME HZ
/* On arm64 the request for the hook may miss an entry. The timer then fires again after this. */
#define RETRY_NS 200000
/* While the host stands aside, its timer must not cost the guest much. */
#define YIELD_NS 100000000ULL
/* Between checks of a deferred request. Not round, to avoid aliasing with the guest's tick. */
#define POLL_INTERVAL_NS 997000ULL
#define JITTER_BITS 9

/* NULL unless the vCPU's state is about its current profile. Interrupts are off. */
static struct hvpmu_profile *get_active_profile(const struct hvpmu_vcpu *v)
{
	struct hvpmu_profile *profile =
		rcu_dereference_sched(v->host_profile.profile);

	return profile && profile->id == v->host_profile.id ? profile : NULL;
}

static struct hvpmu_time read_vcpu_time(struct hvpmu_vcpu *v)
{
	return hvpmu_vcpu_time_read(&v->time, v->vcpu);
}

static enum hrtimer_restart handle_timer_expiry(struct hrtimer *timer)
{
	struct hvpmu_vcpu *v =
		container_of(timer, struct hvpmu_vcpu, host_profile.timer);

	v->host_profile.has_timer_expired = true;
	if (hvpmu_arch_request_hook(v->vcpu))
		return HRTIMER_NORESTART;
	hrtimer_forward_now(timer, RETRY_NS);
	return HRTIMER_RESTART;
}

void hvpmu_profile_release_vcpu(struct hvpmu_vcpu *v)
{
	hrtimer_cancel(&v->host_profile.timer);
}

void hvpmu_profile_stop_timer(struct hvpmu_vcpu *v)
{
	hrtimer_try_to_cancel(&v->host_profile.timer);
}

static void arm_timer(struct hvpmu_vcpu *v)
{
	struct hvpmu_vcpu_profile *p = &v->host_profile;

	if (!v->time.is_loaded || p->has_timer_expired ||
	    (p->timer_deadline_ns == p->wake_time_ns &&
	     hrtimer_is_queued(&p->timer)))
		return;
	p->timer_deadline_ns = p->wake_time_ns;
	hrtimer_start(&p->timer,
		      p->wake_time_ns -
			      min(p->wake_time_ns, read_vcpu_time(v).run_ns),
		      TIMER_MODE);
}

/* Within a quarter of @interval either way, to avoid aliasing with the guest's periods. */
static u64 add_jitter(u64 interval, u64 run_ns)
{
	return interval * 3 / 4 +
	       (interval / 2 * hash_64(run_ns, JITTER_BITS) >> JITTER_BITS);
}

/*
 * With profile->lock held: charge the sample, taken or not, and set the time of the next.
 * A software trace is partly spent in the VMM, while the vCPU is not loaded. The guest sees that
 * time pass, so the profile counts it as run time.
 */
static void account_sample(struct hvpmu_vcpu *v, struct hvpmu_profile *profile,
			   enum hvpmu_drop drop)
{
	struct hvpmu_stats *stats = &profile->totals.stats;
	struct hvpmu_vcpu_profile *p = &v->host_profile;
	struct hvpmu_branch_request *request = &p->request;
	struct hvpmu_time t = read_vcpu_time(v);
	u64 busy_ns = hvpmu_request_get_cost(request, t);

	if (drop != HVPMU_DROP_NONE)
		stats->drops[drop]++;
	stats->count[HVPMU_STAT_COST_NS] += p->exit_ns + busy_ns;
	p->collect_ns =
		max(t.run_ns - min(t.run_ns, p->accounted_run_ns), busy_ns);
	profile->totals.run_ns += p->interval_ns + p->collect_ns;
	p->accounted_run_ns = max(t.run_ns, p->accounted_run_ns);

	hvpmu_request_charge(request, p->exit_ns + busy_ns);
	p->is_throttled = request->throttle_ns > profile->period;
	p->wake_time_ns = t.run_ns +
			  add_jitter(max(profile->period, request->throttle_ns),
				     t.run_ns);
	/* wake_time_ns now stands for it. */
	hvpmu_request_reset_throttle(request);
}

static void account_skipped_sample(struct hvpmu_vcpu *v,
				   struct hvpmu_profile *profile,
				   enum hvpmu_drop drop, bool has_yielded)
{
	raw_spin_lock(&profile->lock);
	profile->totals.stats.count[HVPMU_STAT_STACKS] += drop !=
							  HVPMU_DROP_NONE;
	account_sample(v, profile, drop);
	if (has_yielded) {
		profile->totals.yielded +=
			DIV_ROUND_UP(YIELD_NS, profile->period);
		v->host_profile.wake_time_ns =
			max(v->host_profile.wake_time_ns,
			    read_vcpu_time(v).run_ns + YIELD_NS);
	}
	raw_spin_unlock(&profile->lock);
}

void hvpmu_profile_abort_sample(struct hvpmu_vcpu *v, enum hvpmu_drop drop)
{
	if (hvpmu_request_is_deferred(&v->host_profile.request))
		hvpmu_request_abort(&v->host_profile.request, read_vcpu_time(v),
				    drop);
}

void hvpmu_profile_reset_throttle(struct hvpmu_vcpu *v)
{
	struct hvpmu_profile *profile = get_active_profile(v);

	if (profile)
		v->host_profile.wake_time_ns =
			min(v->host_profile.wake_time_ns,
			    read_vcpu_time(v).run_ns + profile->period);
}

/* With an untrapped delivery, a guest may enable recording without a trap. */
static bool is_guest_recording(const struct hvpmu_vcpu *v)
{
	const struct hvpmu_sampler *s;

	if (!hvpmu_has_vpmu(v))
		return false;
	s = to_sampler(v);
	return s->vpmu.ops->get_filter(&s->vpmu) ||
	       s->next_delivery->has_untrapped_reads ||
	       v->hardware.reserved_for_passthrough;
}

static void switch_profile(struct hvpmu_vcpu *v,
			   const struct hvpmu_profile *profile)
{
	struct hvpmu_vcpu_profile *p = &v->host_profile;
	bool has_records = v->hardware.valid_filter && !v->hardware.is_for_host;

	hvpmu_profile_abort_sample(v, HVPMU_DROP_NONE);
	hrtimer_try_to_cancel(&p->timer);
	p->has_timer_expired = false;
	p->filter = 0;
	p->id = profile ? profile->id : 0;
	if (!profile)
		return;
	p->was_guest_recording = p->is_throttled = false;
	p->accounted_run_ns = read_vcpu_time(v).run_ns;
	p->collect_ns = 0;
	p->wake_time_ns = p->accounted_run_ns +
			  add_jitter(profile->period, p->accounted_run_ns);
	p->guest_recording_jiffies = jiffies -
				     (has_records ? 0 : GUEST_PRIORITY_TIME);
}

void hvpmu_profile_update(struct hvpmu_vcpu *v)
{
	struct hvpmu_profile *profile =
		rcu_dereference_sched(v->host_profile.profile);
	struct hvpmu_vcpu_profile *p = &v->host_profile;
	bool guest_has_priority;

	if (!profile || profile->id != p->id)
		switch_profile(v, profile);
	if (!profile)
		return;
	/* If the guest was recording at the last update, assume that it has recorded until now. */
	if (p->was_guest_recording || is_guest_recording(v))
		p->guest_recording_jiffies = jiffies;
	p->was_guest_recording = is_guest_recording(v);
	guest_has_priority = time_before(jiffies, p->guest_recording_jiffies +
							  GUEST_PRIORITY_TIME);
	p->filter = guest_has_priority || hvpmu_vcpu_is_off(v) ?
			    0 :
			    profile->filter;
	if (!p->filter)
		hvpmu_profile_abort_sample(v, guest_has_priority ?
						      HVPMU_DROP_NONE :
						      HVPMU_DROP_OFF);
	arm_timer(v);
}

/* With page-table isolation, a process has two roots on neighbouring pages. */
static bool is_another_process(struct hvpmu_vcpu *v)
{
	struct hvpmu_guest_position position;

	return hvpmu_arch_get_guest_position(v->vcpu, &position) !=
		       HVPMU_DROP_NONE ||
	       ((position.user.root ^ v->host_profile.position.user.root) &
		~PAGE_SIZE);
}

/*
 * The host is not notified of the guest's task switches, so poll for one. After a switch
 * a software trace's breakpoints would not be hit.
 */
static void poll_deferred_request(struct hvpmu_vcpu *v, struct hvpmu_time t)
{
	struct hvpmu_branch_request *request = &v->host_profile.request;

	v->host_profile.wake_time_ns = t.run_ns + POLL_INTERVAL_NS;
	hvpmu_request_check_timeout(request, t);
	if (!hvpmu_request_is_overdue(request) && is_another_process(v))
		hvpmu_request_set_overdue(request, t, HVPMU_DROP_TASK_SWITCH);
}

/*
 * The period is the time before the sample. The time after it depends on what the sample
 * costs, and so on where it fell, which would bias the profile.
 */
static void fill_host_sample(struct hvpmu_timed_sample *timed_sample,
			     const struct hvpmu_vcpu *v,
			     const struct hvpmu_record *records,
			     unsigned int nr_records, u32 flags)
{
	struct hvpmu_host_sample *sample = &timed_sample->sample;
	const struct hvpmu_vcpu_profile *p = &v->host_profile;

	timed_sample->period_ns = p->collect_ns + p->interval_ns;
	sample->time = p->time;
	sample->address = p->position.address;
	sample->physical = p->position.physical;
	sample->user = p->position.user;
	sample->kernel = p->position.kernel;
	sample->vcpu_id = v->vcpu->vcpu_id;
	sample->ring = p->position.plm;
	sample->flags = flags | (p->is_throttled ? HVPMU_SAMPLE_STRETCHED : 0);
	sample->nr_records = nr_records;
	memcpy_and_pad(sample->record, sizeof(sample->record), records,
		       nr_records * sizeof(*records), 0);
}

/* A sample that finds the queue full has cost the guest as much as any other. */
static void queue_sample(struct hvpmu_vcpu *v,
			 const struct hvpmu_branch_result *result, u32 flags)
{
	unsigned int nr_records = min(result->nr_records, result->depth);
	bool has_hardware_records = nr_records && result->is_from_hardware;
	struct hvpmu_profile *profile = get_active_profile(v);
	bool is_full = nr_records == result->depth;
	struct hvpmu_timed_sample *sample;
	u64 *count;

	if (!profile)
		return;
	if (is_full)
		flags |= HVPMU_SAMPLE_FULL;
	if (has_hardware_records &&
	    (hvpmu_branch_hw->features & HVPMU_FEATURE_MISPREDICT))
		flags |= HVPMU_SAMPLE_HAS_PREDICTIONS;
	count = profile->totals.stats.count;
	raw_spin_lock(&profile->lock);
	sample = hvpmu_queue_push(profile);
	if (sample) {
		fill_host_sample(sample, v, result->records, nr_records, flags);
		count[HVPMU_STAT_SAMPLES]++;
		count[HVPMU_STAT_STRETCHED] += v->host_profile.is_throttled;
		count[HVPMU_STAT_FULL] += is_full;
		count[HVPMU_STAT_RECORDS] += nr_records;
		count[HVPMU_STAT_HARDWARE] += has_hardware_records;
	}
	count[HVPMU_STAT_STOPS] += result->nr_debug_exits;
	count[HVPMU_STAT_STACKS] +=
		!!(profile->filter & v->host_profile.position.plm);
	account_sample(v, profile, is_full ? HVPMU_DROP_NONE : result->drop);
	raw_spin_unlock(&profile->lock);
	irq_work_queue(&profile->wakeup_work);
}

static void queue_empty_sample(struct hvpmu_vcpu *v, enum hvpmu_drop drop)
{
	const struct hvpmu_branch_result result = { .depth = HVPMU_MAX_DEPTH,
						    .drop = drop };

	queue_sample(v, &result, 0);
}

static bool read_page_table_entry(void *kvm, u64 gpa, u64 *entry)
{
	return hvpmu_read_guest_nofault(kvm, gpa, entry);
}

static void take_sample(struct hvpmu_vcpu *v, struct hvpmu_profile *profile,
			struct hvpmu_time t)
{
	struct hvpmu_vcpu_profile *p = &v->host_profile;
	struct hvpmu_guest_position *position = &p->position;
	struct hvpmu_branch_result result;
	enum hvpmu_drop drop;

	hvpmu_request_begin(&p->request, t, p->filter, HVPMU_MAX_DEPTH);
	p->interval_ns = t.run_ns - min(t.run_ns, p->accounted_run_ns);
	p->accounted_run_ns += p->interval_ns;
	p->exit_ns = min(hvpmu_estimate_exit_cost(t.run_ns - p->wake_time_ns),
			 p->interval_ns);
	drop = hvpmu_vcpu_is_off(v) ?
		       HVPMU_DROP_OFF :
		       hvpmu_arch_get_guest_position(v->vcpu, position);
	if (drop != HVPMU_DROP_NONE || !p->filter ||
	    !(profile->sample_plm & position->plm)) {
		account_skipped_sample(v, profile, drop,
				       drop == HVPMU_DROP_NONE && !p->filter);
		return;
	}
	p->time = ktime_get_ns();
	position->physical = hvpmu_translate_address(position->address >> 63 ?
							     &position->kernel :
							     &position->user,
						     position->address,
						     read_page_table_entry,
						     v->vcpu->kvm)
				     .physical;
	if (!(p->filter & position->plm))
		queue_empty_sample(v, HVPMU_DROP_NONE);
	else if (hvpmu_request_collect(&p->request, position->plm, &result))
		queue_sample(v, &result, 0);
}

void hvpmu_profile_handle_timer(struct hvpmu_vcpu *v)
{
	struct hvpmu_profile *profile = get_active_profile(v);
	struct hvpmu_vcpu_profile *p = &v->host_profile;
	struct hvpmu_time t = read_vcpu_time(v);

	p->has_timer_expired = false;
	if (!profile || t.run_ns < p->wake_time_ns)
		return;
	if (hvpmu_request_is_deferred(&p->request))
		poll_deferred_request(v, t);
	else
		take_sample(v, profile, t);
}

static u64 get_run_time(struct hvpmu_branch_request *request)
{
	return read_vcpu_time(request_to_vcpu(request)).run_ns;
}

static void defer_sample(struct hvpmu_branch_request *request)
{
	request_to_vcpu(request)->host_profile.wake_time_ns =
		get_run_time(request) + POLL_INTERVAL_NS;
}

static void complete_sample(struct hvpmu_branch_request *request,
			    const struct hvpmu_branch_result *result)
{
	queue_sample(request_to_vcpu(request), result,
		     HVPMU_SAMPLE_RECORDS_FOLLOW);
}

static void abort_sample(struct hvpmu_branch_request *request,
			 struct hvpmu_time t, enum hvpmu_drop drop)
{
	queue_empty_sample(request_to_vcpu(request), drop);
}

static const struct hvpmu_client_ops host_client_ops = {
	.id = HVPMU_CLIENT_HOST,
	.get_run_time = get_run_time,
	.defer = defer_sample,
	.complete = complete_sample,
	.abort = abort_sample,
};

void hvpmu_profile_init_vcpu(struct hvpmu_vcpu *v)
{
	struct hvpmu_branch_request *request = &v->host_profile.request;

	hrtimer_setup(&v->host_profile.timer, handle_timer_expiry,
		      CLOCK_MONOTONIC, TIMER_MODE);
	hvpmu_request_init(request, &v->requests, &host_client_ops);
	request->is_single_context = true;
	/* No PMI is deferred, so the guest may read its vPMU during a trace. */
	request->trace_flags = HVPMU_WORK_UNSAMPLED;
}
