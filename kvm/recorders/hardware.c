// SPDX-License-Identifier: GPL-2.0
/*
 * The hardware recorder. While a vCPU is loaded and its guest has recording on, the
 * CPU's hardware records with the guest's filter. A sample's records are then simply
 * read from it.
 *
 *		valid_filter	running		is the owner	its records are
 *   idle	0		no		maybe		none
 *   running	set		yes		yes		in the hardware
 *   stopped	set		no		yes		in the hardware
 *   saved	set		no		no		in its save area
 *
 *   idle, stopped, saved --> running	update_vcpu(): the guest has recording on
 *   running --> stopped		update_vcpu(): the guest has turned it off
 *   running, stopped --> saved		put_vcpu()
 *   any --> idle			the guest may have run a branch unrecorded
 *
 * A call stack is different, since the guest saves and restores it at its own task
 * switches. It is in the hardware while the guest has it enabled, and is moved to the
 * vPMU's registers when the guest disables it.
 *
 * While the guest does not record, a profile by the host may. The hardware then runs with
 * the host's filter, and neither gets a record that was made for the other.
 */
#include "kvm/fault-injection.h"
#include "kvm/hardware/ownership.h"
#include "kvm/hardware/save-area.h"
#include "kvm/recorders/recorder.h"
#include "kvm/tracing/tracepoints.h"

/* An unused save area is freed after this long; a failed allocation is retried. */
#define AREA_TIMEOUT HZ

/*
 * Too large for the kernel's stack. Each CPU uses its own, with interrupts off.
 * Not __ro_after_init: kmemleak does not scan that section of a module, and
 * would report a leak.
 */
static struct hvpmu_branch_stack __percpu *scratch_stack __read_mostly;

static u64 get_nested_run_count(struct hvpmu_vcpu *v)
{
	return hvpmu_branch_hw->get_nested_run_count ?
		       hvpmu_branch_hw->get_nested_run_count(v->vcpu) :
		       0;
}

/* The hardware cannot tell a nested guest's branches from those of the guest itself. */
static bool nested_guest_has_run(struct hvpmu_vcpu *v)
{
	u64 run_count = get_nested_run_count(v);

	return run_count != v->hardware.nested_run_count ||
	       run_count == HVPMU_IN_NESTED_GUEST;
}

/* Read the owner's records from the hardware, and append those that it has saved. */
static struct hvpmu_branch_stack *read_records(struct hvpmu_vcpu *v,
					       void *image)
{
	struct hvpmu_branch_stack *live_stack = this_cpu_ptr(scratch_stack);
	struct hvpmu_hardware_state *h = &v->hardware;
	enum hvpmu_read_result result = hvpmu_branch_hw->read(
		live_stack, image, h->is_running ? h->valid_filter : 0);

	if (!image)
		hvpmu_increment_stat(v, HVPMU_STAT_SLOW_READS);
	if (result == HVPMU_READ_INVALID) {
		hvpmu_discard_records(v, HVPMU_DROP_DEBUG);
	} else if (nested_guest_has_run(v)) {
		hvpmu_discard_records(v, HVPMU_DROP_NESTED);
	} else if (h->has_sentinel &&
		   !hvpmu_append_saved_records(live_stack,
					       &h->area->saved_stack)) {
		h->has_sentinel = false;
		/*
		 * The sentinel is gone but the hardware is not full: it was cleared, as in a
		 * deep C-state.
		 */
		if (result == HVPMU_READ_SHORT)
			hvpmu_count_branch_hw_drop(v, HVPMU_DROP_LOST);
	}
	if (!h->valid_filter)
		live_stack->nr = 0;
	return live_stack;
}

/* Only a conditional branch can have another source, and a guest's driver for AMD corrects it. */
static void correct_sources(struct hvpmu_vcpu *v,
			    struct hvpmu_branch_stack *live_stack,
			    enum hvpmu_drop *drop)
{
	enum hvpmu_drop truncation_cause;

	if (!hvpmu_branch_hw->correct_sources || !live_stack->nr ||
	    (!v->hardware.is_for_host &&
	     v->settings.face == HVPMU_FACE_AMD_LBR_V2) ||
	    !(v->hardware.requested_filter &
	      HVPMU_FILTER_TYPE(HVPMU_BRANCH_COND)))
		return;
	truncation_cause =
		hvpmu_branch_hw->correct_sources(v->vcpu, live_stack);
	if (truncation_cause != HVPMU_DROP_NONE)
		*drop = truncation_cause;
}

static enum hvpmu_collect_status collect_branches(
	struct hvpmu_branch_request *request, u32 plm,
	struct hvpmu_branch_result *result)
{
	struct hvpmu_vcpu *v = request_to_vcpu(request);
	u32 filter = request->filter, supported_plm = hvpmu_branch_hw->plm_mask;
	struct hvpmu_hardware_state *h = &v->hardware;
	struct hvpmu_branch_stack *live_stack;
	bool is_truncated;

	if (!((request->is_single_context ? plm : filter) & supported_plm)) {
		if (!h->reserved_for_passthrough)
			result->drop = HVPMU_DROP_RING;
		return HVPMU_COLLECT_DECLINED;
	}
	if (!h->is_running)
		return HVPMU_COLLECT_DECLINED;
	/* The guest is at a requested privilege level that only the software recorder covers. */
	if ((filter & plm & ~supported_plm) &&
	    !(filter & HVPMU_FILTER_CALL_STACK) &&
	    hvpmu_is_recorder_allowed(v, HVPMU_RECORDER_SOFTWARE))
		return HVPMU_COLLECT_DECLINED;

	live_stack = read_records(v, hvpmu_get_read_buffer());
	if (request->is_single_context)
		is_truncated = hvpmu_keep_single_plm(live_stack, plm);
	else
		is_truncated = supported_plm == HVPMU_RING_USER &&
			       hvpmu_keep_user_records(live_stack,
						       h->requested_filter);
	result->drop = is_truncated ? HVPMU_DROP_RING : h->host_drop;
	h->host_drop = HVPMU_DROP_NONE;
	correct_sources(v, live_stack, &result->drop);
	result->records = live_stack->record;
	result->nr_records = live_stack->nr;
	result->depth = hvpmu_branch_hw->depth;
	result->is_from_hardware = true;
	return HVPMU_COLLECT_DONE;
}

/* What the hardware should record now, or 0. @s is NULL if the vCPU has no vPMU. */
static u32 get_hardware_filter(const struct hvpmu_vcpu *v,
			       const struct hvpmu_sampler *s)
{
	u32 filter = (s ? s->vpmu.ops->get_filter(&s->vpmu) : 0) ?:
			     v->host_profile.filter;

	if (!(filter & hvpmu_branch_hw->plm_mask) ||
	    (s && hvpmu_sampler_is_pmi_deferred(s)) || hvpmu_vcpu_is_off(v) ||
	    v->hardware.reserved_for_passthrough ||
	    !hvpmu_is_recorder_allowed(v, HVPMU_RECORDER_HARDWARE))
		return 0;
	if ((filter & HVPMU_FILTER_CALL_STACK) && !hvpmu_has_call_stacks(v))
		return 0;
	return filter & (~HVPMU_RINGS | hvpmu_branch_hw->plm_mask);
}

/*
 * Hooks cannot allocate, so have the VMM leave KVM_RUN and call prepare_vcpu(). Returns
 * whether that is still to come. If it has failed, or no VMM serves HVPMU_GET_WORK,
 * the vCPU records without an area.
 */
static bool request_area(struct hvpmu_vcpu *v)
{
	struct hvpmu_hardware_state *h = &v->hardware;

	if (!h->area && hvpmu_has_vpmu(v) &&
	    time_after_eq(jiffies, h->retry_jiffies))
		h->needs_area = v->requests.exit_to_vmm = true;
	return h->needs_area;
}

/*
 * If the hardware's controls have changed, it may have missed branches. A debug
 * exception does that, and so does an exit from a guest for which KVM has turned on
 * LBR virtualization. The hardware is still this vCPU's: had host perf taken it, the hook on
 * its driver would have evicted the vCPU.
 */
static void stop_recording(struct hvpmu_vcpu *v)
{
	v->hardware.is_running = false;
	if (!hvpmu_branch_hw->control_matches_filter(
		    v->hardware.requested_filter))
		hvpmu_discard_records(v, HVPMU_DROP_DEBUG);
	hvpmu_branch_hw->set_control(0);
}

/*
 * The guest has just changed its filter. Whether it may now read the records with
 * no PMI: to save a call stack, or because it records without sampling.
 */
static bool guest_may_read(const struct hvpmu_vcpu *v)
{
	const struct hvpmu_sampler *s = to_sampler(v);

	return (v->hardware.requested_filter & HVPMU_FILTER_CALL_STACK) ||
	       (v->hardware.requested_filter &&
		!s->vpmu.ops->get_filter(&s->vpmu) &&
		hvpmu_sampler_is_unsampled(s));
}

static void move_records_to_vpmu(struct hvpmu_vcpu *v)
{
	struct hvpmu_branch_stack *live_stack = this_cpu_ptr(scratch_stack);
	enum hvpmu_drop drop = HVPMU_DROP_NONE;

	live_stack->nr = 0;
	if (v->hardware.is_running)
		live_stack = read_records(v, hvpmu_get_read_buffer());
	hvpmu_keep_user_records(live_stack, v->hardware.requested_filter);
	correct_sources(v, live_stack, &drop);
	hvpmu_vpmu_load_records(to_vpmu(v), live_stack->record, live_stack->nr);
	hvpmu_discard_records(v, drop);
}

/* From IDLE. With @from_vpmu, a call stack starts as the guest has restored it. */
static void start_new_recording(struct hvpmu_vcpu *v, u32 filter,
				bool from_vpmu)
{
	struct hvpmu_branch_stack *call_stack = this_cpu_ptr(scratch_stack);
	struct hvpmu_hardware_state *h = &v->hardware;

	if (from_vpmu && (filter & HVPMU_FILTER_CALL_STACK)) {
		call_stack->nr =
			hvpmu_vpmu_get_records(to_vpmu(v), call_stack->record);
		hvpmu_branch_hw->write(call_stack,
				       hvpmu_area_get_image(h->area), filter);
	} else {
		if (!hvpmu_has_fault(NO_CLEAR))
			hvpmu_branch_hw->clear_records();
		hvpmu_branch_hw->set_control(filter);
	}
	h->valid_filter = filter;
	h->has_sentinel = false;
	h->nested_run_count = get_nested_run_count(v);
}

static void start_recording(struct hvpmu_vcpu *v, u32 filter, bool from_vpmu)
{
	struct hvpmu_hardware_state *h = &v->hardware;
	bool was_owner;

	if (hvpmu_owns_branch_hw(v))
		hvpmu_yield_if_in_use(v);
	was_owner = hvpmu_owns_branch_hw(v);
	if (!was_owner && !hvpmu_claim_branch_hw(v)) {
		hvpmu_discard_records(v, HVPMU_DROP_HOST);
		return;
	}
	if (!h->valid_filter) {
		start_new_recording(v, filter, from_vpmu);
	} else if (was_owner) {
		hvpmu_branch_hw->set_control(filter);
	} else {
		hvpmu_branch_hw->restore(&h->area->saved_stack,
					 hvpmu_area_get_image(h->area), filter);
		h->has_sentinel = !(filter & HVPMU_FILTER_CALL_STACK);
		hvpmu_increment_stat(v, HVPMU_STAT_RESTORES);
		trace_hvpmu_restore(HVPMU_TRACE_IDS(v),
				    h->area->saved_stack.nr);
	}
	h->is_running = true;
}

static bool handler_may_be_reading(const struct hvpmu_sampler *s)
{
	return s->phase == HVPMU_IN_HANDLER || s->is_partially_read;
}

/* While hvpmu was switched off, the guest has run unrecorded. */
static void check_generation(struct hvpmu_vcpu *v, struct hvpmu_sampler *s)
{
	u16 generation = hvpmu_vcpu_get_generation(v);

	if (s)
		s->vpmu.generation = generation;
	if (v->hardware.generation == generation ||
	    (s && handler_may_be_reading(s)))
		return;
	v->hardware.generation = generation;
	hvpmu_discard_records(v, HVPMU_DROP_OFF);
	if (s && (hvpmu_branch_hw->features & HVPMU_FEATURE_CALL_STACK))
		hvpmu_vpmu_load_records(&s->vpmu, NULL, 0);
}

/* A reset zeroes vpmu->record_write_count, so update_vcpu() might not notice it. */
static void reset_vcpu(struct hvpmu_vcpu *v)
{
	hvpmu_discard_records(v, HVPMU_DROP_NONE);
	if (v->hardware.is_running)
		stop_recording(v);
	v->hardware.requested_filter = 0;
}

static void update_vcpu(struct hvpmu_vcpu *v)
{
	struct hvpmu_sampler *s = hvpmu_has_vpmu(v) ? to_sampler(v) : NULL;
	struct hvpmu_hardware_state *h = &v->hardware;
	bool was_rewritten, has_changed;
	u32 filter;

	check_generation(v, s);
	if (h->is_for_host != !!v->host_profile.filter) {
		reset_vcpu(v);
		h->is_for_host = v->host_profile.filter;
		h->host_drop = HVPMU_DROP_NONE;
	}
	filter = get_hardware_filter(v, s);
	if (filter && request_area(v))
		filter = 0;
	if (!filter && !h->requested_filter && !h->valid_filter)
		return;

	was_rewritten = s &&
			h->record_write_count != s->vpmu.record_write_count;
	has_changed = was_rewritten || filter != h->requested_filter;
	if (has_changed && !was_rewritten && s && !h->is_for_host &&
	    guest_may_read(v))
		move_records_to_vpmu(v);
	if (h->is_running && (has_changed || !h->valid_filter))
		stop_recording(v);
	/*
	 * The guest's driver briefly turns both recording and the counters off, as at
	 * each tick, and the records stay valid then. If recording is off while the
	 * counters are on, the guest is running unrecorded, so they are discarded.
	 */
	if (was_rewritten || (filter ? filter != h->valid_filter :
				       !s || s->vpmu.counters.control))
		hvpmu_discard_records(v, HVPMU_DROP_NONE);
	if (filter && !h->is_running && v->time.is_loaded)
		start_recording(v, filter, has_changed);
	/*
	 * A PMI that KVM raises after the hook must find the vPMU empty, not the last call stack.
	 */
	if ((filter & HVPMU_FILTER_CALL_STACK) && !was_rewritten &&
	    v->time.is_loaded && s && !handler_may_be_reading(s))
		hvpmu_vpmu_clear_records(&s->vpmu);

	if (filter | h->requested_filter)
		h->last_use_jiffies = jiffies;
	h->requested_filter = filter;
	if (s)
		h->record_write_count = s->vpmu.record_write_count;
}

/* Free an area that is out of use. Records are restored by the update_vcpu() that follows. */
static void load_vcpu(struct hvpmu_vcpu *v)
{
	struct hvpmu_hardware_state *h = &v->hardware;

	if (!h->area || h->requested_filter)
		return;
	if (time_after(jiffies, h->last_use_jiffies + AREA_TIMEOUT)) {
		hvpmu_discard_records(v, HVPMU_DROP_NONE);
		hvpmu_area_free(h->area);
		WRITE_ONCE(h->area, NULL);
	}
}

static void put_vcpu(struct hvpmu_vcpu *v)
{
	struct hvpmu_hardware_state *h = &v->hardware;
	const struct hvpmu_branch_stack *live_stack;

	if (!hvpmu_owns_branch_hw(v))
		return;
	if (!h->area || hvpmu_has_fault(NO_SAVE))
		hvpmu_discard_records(v, HVPMU_DROP_UNSAVED);
	if (h->valid_filter) {
		live_stack = read_records(v, hvpmu_area_get_image(h->area));
		memcpy(&h->area->saved_stack, live_stack,
		       offsetof(struct hvpmu_branch_stack,
				record[live_stack->nr]));
		hvpmu_increment_stat(v, HVPMU_STAT_SAVES);
		trace_hvpmu_save(HVPMU_TRACE_IDS(v), live_stack->nr);
	}
	if (!h->is_running)
		hvpmu_yield_if_in_use(v);
	else if (!h->valid_filter)
		stop_recording(v);
	if (hvpmu_owns_branch_hw(v))
		hvpmu_release_branch_hw(v);
}

static void prepare_vcpu(struct hvpmu_vcpu *v)
{
	struct hvpmu_hardware_state *h = &v->hardware;
	struct hvpmu_area *area;

	if (!h->needs_area)
		return;
	area = hvpmu_area_alloc();
	if (!area ||
	    (hvpmu_branch_hw->image_size && !area->has_buffer_reference))
		hvpmu_increment_stat(v, HVPMU_STAT_NO_MEMORY);
	WRITE_ONCE(h->area, area);
	h->needs_area = false;
	h->last_use_jiffies = jiffies;
	h->retry_jiffies = jiffies + (area ? 0 : AREA_TIMEOUT);
}

static bool attach_vcpu(struct hvpmu_vcpu *v)
{
	v->hardware.generation = hvpmu_vcpu_get_generation(v);
	v->hardware.retry_jiffies = jiffies;
	v->hardware.last_cpu = -1;
	v->hardware.host_drop = HVPMU_DROP_NONE;
	return hvpmu_branch_hw;
}

static void release_vcpu(struct hvpmu_vcpu *v)
{
	hvpmu_area_free(v->hardware.area);
}

static int __init init_recorder(void)
{
	int err;

	if (!hvpmu_branch_hw)
		return 0;
	scratch_stack = alloc_percpu(struct hvpmu_branch_stack);
	if (!scratch_stack)
		return -ENOMEM;
	err = hvpmu_areas_init();
	if (err)
		free_percpu(scratch_stack);
	return err;
}

static void exit_recorder(void)
{
	if (!hvpmu_branch_hw)
		return;
	hvpmu_areas_exit();
	free_percpu(scratch_stack);
}

const struct hvpmu_recorder_ops hvpmu_hardware_recorder __refconst = {
	.source = { "hardware", collect_branches },
	.init = init_recorder,
	.exit = exit_recorder,
	.attach = attach_vcpu,
	.prepare = prepare_vcpu,
	.detach = hvpmu_revoke_branch_hw,
	.release = release_vcpu,
	.load = load_vcpu,
	.put = put_vcpu,
	.reset = reset_vcpu,
	.update = update_vcpu,
};
