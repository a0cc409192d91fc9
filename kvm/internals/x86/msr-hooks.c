// SPDX-License-Identifier: GPL-2.0
/* The guest's accesses to the registers of its vPMU. */
#include "kvm/fault-injection.h"
#include "kvm/internals/x86/hook-handlers.h"

static enum hvpmu_access access_register(struct hvpmu_vcpu *v,
					 struct hvpmu_time t,
					 enum hvpmu_register_kind kind,
					 hvpmu_accessor *accessor, u32 index,
					 u64 *value)
{
	enum hvpmu_access result =
		hvpmu_sampler_access(to_sampler(v), t, accessor, index, value);

	if (to_sampler(v)->raise_pmi)
		to_arch_vpmu(v)->is_pmi_reissued = false;
	/* Where the counters are KVM's, it decides whether an access faults. */
	if (result == HVPMU_ACCESS_FAULT && kind == HVPMU_REGISTER_COUNTER &&
	    hvpmu_counters_are_in_kvm(&to_vpmu(v)->counters))
		return HVPMU_ACCESS_PASS;
	return result;
}

/*
 * The guest's driver reads its controls at each tick, and clears or restores all its
 * records at each task switch. Outside a sample neither concerns the sampler, and the
 * recorders notice the writes at their next update. So neither reads the time.
 */
static bool is_outside_sample(const struct hvpmu_sampler *s)
{
	return s->phase == HVPMU_COUNTING && !s->is_partially_read &&
	       !hvpmu_has_fault(NO_MSR_FAST_PATH);
}

/* Not inlined, to keep its stack frame out of the read of a record. */
static noinline enum hvpmu_access read_register(struct hvpmu_vcpu *v,
						enum hvpmu_register_kind kind,
						hvpmu_accessor *accessor,
						u32 index, u64 *value)
{
	enum hvpmu_access result;
	struct hvpmu_time t;

	if (kind == HVPMU_REGISTER_CONTROL && accessor &&
	    is_outside_sample(to_sampler(v))) {
		hvpmu_sync_nested_exit(v);
		return accessor(to_vpmu(v), index, value);
	}
	t = hvpmu_sync_from_kvm(v);
	/* These records wait for their PMI. To any other reader they are stale. */
	if (kind == HVPMU_REGISTER_RECORD &&
	    to_sampler(v)->phase == HVPMU_READY)
		hvpmu_sampler_abort_sample(to_sampler(v), t,
					   HVPMU_DROP_TASK_SWITCH);
	result = access_register(v, t, kind, accessor, index, value);
	if (result == HVPMU_ACCESS_PASS)
		to_arch_vpmu(v)->exit_count_at_read = v->vcpu->stat.exits;
	hvpmu_sync_to_kvm(v, t);
	return result;
}

enum hvpmu_access hvpmu_handle_rdmsr(struct hvpmu_vcpu *v, u32 msr, u64 *value)
{
	struct hvpmu_vpmu *vpmu = to_vpmu(v);
	const struct hvpmu_register *reg;
	u32 index;

	reg = hvpmu_vpmu_find_register(vpmu, msr, &index);
	if (!reg)
		return HVPMU_ACCESS_PASS;
	hvpmu_increment_stat(v, HVPMU_STAT_MSR_READS);
	/* Most accesses read a record, which needs neither the time nor a sync with KVM. */
	if (reg->kind == HVPMU_REGISTER_RECORD &&
	    to_sampler(v)->phase != HVPMU_READY)
		return reg->read(vpmu, index, value);
	return read_register(v, reg->kind, reg->read, index, value);
}

enum hvpmu_access hvpmu_handle_wrmsr(struct hvpmu_vcpu *v, u32 msr, u64 *value)
{
	struct hvpmu_vpmu *vpmu = to_vpmu(v);
	const struct hvpmu_register *reg;
	enum hvpmu_access result;
	struct hvpmu_time t;
	u32 index, had_filter;

	reg = hvpmu_vpmu_find_register(vpmu, msr, &index);
	if (!reg)
		return HVPMU_ACCESS_PASS;
	hvpmu_increment_stat(v, HVPMU_STAT_MSR_WRITES);
	if (reg->kind == HVPMU_REGISTER_RECORD && reg->write &&
	    is_outside_sample(to_sampler(v)) && !vpmu->ops->get_filter(vpmu))
		return reg->write(vpmu, index, value);
	t = hvpmu_sync_from_kvm(v);
	had_filter = vpmu->ops->get_filter(vpmu);
	result = access_register(v, t, reg->kind, reg->write, index, value);
	if (!had_filter && vpmu->ops->get_filter(vpmu))
		hvpmu_guest_enable_recording(v, t, vpmu->ops->get_filter(vpmu));
	hvpmu_sync_to_kvm(v, t);
	return result;
}

enum hvpmu_access hvpmu_handle_rdpmc(struct hvpmu_vcpu *v, u32 selector,
				     u64 *value)
{
	const struct hvpmu_vpmu *vpmu = to_vpmu(v);
	int index = vpmu->ops->get_counter_index(vpmu, selector);

	hvpmu_increment_stat(v, HVPMU_STAT_RDPMCS);
	return read_register(v, HVPMU_REGISTER_COUNTER,
			     index < 0 ? NULL : hvpmu_read_counter, index,
			     value);
}
