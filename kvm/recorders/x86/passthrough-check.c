// SPDX-License-Identifier: GPL-2.0
/*
 * What a vCPU checks of the processor, once, before its guest may read the LBR.
 *
 * 1. No leak. The records are replaced with markers, and the guest is entered with all
 *    branches recorded and an interrupt pending, so that it exits at once. Then the
 *    host must not be recording, and the markers must be unchanged: nothing is left of
 *    an earlier owner, and entry and exit have added no record.
 *    It is repeated for the first injected event of each type, which the entry delivers
 *    before the exit. That may add one record, from the guest's old RIP to its new one.
 * 2. Progress. A processor that ignores the controls would pass that too. So the guest
 *    then runs with its reads still trapped, until a record of its own turns up.
 *
 * Either can fail by chance, as when an NMI causes the exit, and is then tried again.
 * The result is the vCPU's own, so that no guest can spoil it for another.
 */
#include <asm/insn.h>
#include <asm/vmx.h>
#include <linux/bitfield.h>

#include "kvm/recorders/x86/passthrough.h"

#define MAX_LEAK_CHECKS 32
#define MAX_EMPTY_SAMPLES 8

static struct hvpmu_slot make_marker_record(const struct hvpmu_vcpu *v,
					    unsigned int i)
{
	struct hvpmu_record record = { 0x1000 + i, 0x2000 + i };

	return to_vpmu(v)->ops->encode(&record);
}

static void disable_passthrough(struct hvpmu_vcpu *v)
{
	to_arch_vpmu(v)->passthrough.disable_reason = HVPMU_NO_DIRECT_CHECK;
}

/* Its bit in checked_events, or 0 if this entry injects no event. */
static u8 get_event_bit(const struct hvpmu_passthrough *d)
{
	if (!(d->injected_event & INTR_INFO_VALID_MASK))
		return 0;
	return BIT(FIELD_GET(INTR_INFO_INTR_TYPE_MASK, d->injected_event));
}

bool hvpmu_needs_leak_check(const struct hvpmu_vcpu *v)
{
	const struct hvpmu_passthrough *d = &to_arch_vpmu(v)->passthrough;

	return d->check_state == HVPMU_UNCHECKED ||
	       (get_event_bit(d) & ~d->checked_events);
}

static u64 get_guest_rip(struct hvpmu_vcpu *v)
{
	hvpmu_guest_cache_registers(v->vcpu);
	return kvm_cached_rip(v->vcpu);
}

void hvpmu_begin_leak_check(struct hvpmu_vcpu *v,
			    const struct hvpmu_passthrough_ops *ops)
{
	struct hvpmu_slot slots[HVPMU_MAX_DEPTH];
	unsigned int i;

	for (i = 0; i < hvpmu_branch_hw->depth; i++)
		slots[i] = make_marker_record(v, i);
	to_arch_vpmu(v)->passthrough.is_checking = true;
	to_arch_vpmu(v)->passthrough.rip_at_entry = get_guest_rip(v);
	ops->load(v, slots);
	ops->start(v);
	irq_work_queue(&to_arch_vpmu(v)->passthrough.forced_exit);
}

/* A software interrupt's source may be the instruction after it. */
static bool is_injected_event(struct hvpmu_vcpu *v,
			      const struct hvpmu_slot *slot)
{
	struct hvpmu_record record = v->settings.face == HVPMU_FACE_ARCH_LBR ?
					     hvpmu_arch_lbr_decode(slot) :
					     hvpmu_lbrv2_decode(slot);

	return get_event_bit(&to_arch_vpmu(v)->passthrough) &&
	       record.from - to_arch_vpmu(v)->passthrough.rip_at_entry <=
		       MAX_INSN_SIZE &&
	       record.to == get_guest_rip(v);
}

/* The guest's records are in its vPMU, and lack the event that the check has recorded. */
static void add_records_to_vpmu(struct hvpmu_vcpu *v,
				const struct hvpmu_slot *slot)
{
	struct hvpmu_vpmu *vpmu = to_vpmu(v);
	u32 required_filter = HVPMU_FILTER_TYPE(HVPMU_BRANCH_FAR) |
			      hvpmu_guest_get_plm(v->vcpu);

	if (required_filter & ~vpmu->ops->get_filter(vpmu))
		return;
	memmove(vpmu->slot + 1, vpmu->slot, (vpmu->depth - 1) * sizeof(*slot));
	vpmu->slot[0] = *slot;
}

static bool check_records(struct hvpmu_vcpu *v,
			  const struct hvpmu_passthrough_ops *ops)
{
	struct hvpmu_slot slots[HVPMU_MAX_DEPTH];
	unsigned int i, first_index;

	if (!ops->save(v, slots))
		return false;
	first_index = is_injected_event(v, slots);
	for (i = first_index; i < hvpmu_branch_hw->depth; i++)
		if (slots[i].from !=
			    make_marker_record(v, i - first_index).from ||
		    slots[i].to != make_marker_record(v, i - first_index).to)
			return false;
	if (first_index)
		add_records_to_vpmu(v, slots);
	return true;
}

bool hvpmu_end_leak_check(struct hvpmu_vcpu *v,
			  const struct hvpmu_passthrough_ops *ops)
{
	struct hvpmu_passthrough *d = &to_arch_vpmu(v)->passthrough;
	bool has_recorded = ops->stop(v);

	d->is_checking = false;
	if (hvpmu_branch_hw->is_recording()) {
		hvpmu_branch_hw->set_control(0);
		disable_passthrough(v);
	} else if (!has_recorded) {
		return false;
	} else if (check_records(v, ops) && ops->exited_for_interrupt(v)) {
		if (d->check_state == HVPMU_UNCHECKED)
			d->check_state = HVPMU_NO_LEAK;
		d->checked_events |= get_event_bit(d);
		d->nr_failures = 0;
	} else if (++d->nr_failures >= MAX_LEAK_CHECKS) {
		disable_passthrough(v);
	}
	return true;
}

void hvpmu_check_progress(struct hvpmu_vcpu *v,
			  const struct hvpmu_passthrough_ops *ops)
{
	struct hvpmu_slot *previous_slots = to_vpmu(v)->slot;
	struct hvpmu_slot slots[HVPMU_MAX_DEPTH];

	if (!ops->save(v, slots))
		return;
	if (slots->from != previous_slots->from ||
	    slots->to != previous_slots->to)
		to_arch_vpmu(v)->passthrough.check_state = HVPMU_CHECKED;
	memcpy(previous_slots, slots, hvpmu_branch_hw->depth * sizeof(*slots));
}

/*
 * If every type of branch is recorded in the guest's privilege level, an empty sample is a failure.
 */
void hvpmu_count_empty_sample(struct hvpmu_vcpu *v, u32 plm)
{
	if (!(~to_sampler(v)->request.filter & (plm | HVPMU_FILTER_TYPES)) &&
	    ++to_arch_vpmu(v)->passthrough.nr_failures >= MAX_EMPTY_SAMPLES)
		disable_passthrough(v);
}
