// SPDX-License-Identifier: GPL-2.0
/*
 * KVM's own counters. KVM serves their registers, and the vPMU works on a copy:
 * it is read before each step of the sampler, and the status is written back.
 *
 * Before Zen 4, and on every AMD host with Linux 6.1, KVM has no PerfMonV2, which
 * the guest's LBR driver needs. KVM still keeps the overflow status. The vPMU then
 * serves the global registers itself. When the guest turns a counter off there, it
 * is "paused": hvpmu clears the enable bit in KVM's copy of its event selector.
 */
#include "kvm/vcpu.h"
#include "shared/x86/pebs.h"
#include "shared/x86/perfmon.h"

static bool emulates_global_registers(const struct hvpmu_vcpu *v)
{
	return v->settings.counters == HVPMU_COUNTERS_KVM &&
	       v->settings.face == HVPMU_FACE_AMD_LBR_V2 &&
	       v->vcpu->arch.pmu.version < 2;
}

static void read_amd_controls(struct hvpmu_vpmu *vpmu,
			      const struct kvm_pmu *pmu)
{
	struct hvpmu_counters *counters = &vpmu->counters;
	unsigned int i;

	for (i = 0; i < vpmu->nr_gp_counters; i++) {
		u64 select = pmu->gp_counters[i].eventsel;

		if (counters->kvm_disabled_mask & BIT_ULL(i))
			select |= PERFEVTSEL_ENABLE;
		if (select == counters->counter[i].select)
			continue;
		counters->counter[i].select = select;
		hvpmu_program_select(vpmu, i, select, true, false);
	}
}

static void read_intel_controls(struct hvpmu_vpmu *vpmu,
				const struct kvm_pmu *pmu)
{
	unsigned int i;

	for (i = 0; i < vpmu->nr_gp_counters; i++)
		hvpmu_perfmon_sync_select(vpmu, i,
					  pmu->gp_counters[i].eventsel);
	hvpmu_perfmon_sync_fixed_control(vpmu, pmu->fixed_ctr_ctrl);
	if (vpmu->settings.pebs == HVPMU_PEBS_KVM) {
		vpmu->counters.pebs_enable = pmu->pebs_enable;
		vpmu->pebs_config = pmu->pebs_data_cfg;
		vpmu->ds_area = pmu->ds_area;
	}
}

static struct kvm_pmc *get_pmc(struct hvpmu_vcpu *v, unsigned int index)
{
	unsigned int nr_gp_counters = to_vpmu(v)->nr_gp_counters;
	struct kvm_pmu *pmu = &v->vcpu->arch.pmu;

	return index < nr_gp_counters ?
		       &pmu->gp_counters[index] :
		       &pmu->fixed_counters[index - nr_gp_counters];
}

/* KVM's events are pinned, so perf marks one as failed if the host has left it no counter. */
static void count_denied_counters(struct hvpmu_vcpu *v)
{
	const struct perf_event *event;
	unsigned int i;

	to_arch_vpmu(v)->denied_check_jiffies = jiffies;
	for (i = 0; i < to_vpmu(v)->counters.nr; i++) {
		event = get_pmc(v, i)->perf_event;
		if (event && to_vpmu(v)->counters.counter[i].plm_mask &&
		    READ_ONCE(event->state) == PERF_EVENT_STATE_ERROR)
			hvpmu_increment_stat(v, HVPMU_STAT_DENIED);
	}
}

void hvpmu_kvm_counters_read(struct hvpmu_vcpu *v)
{
	const struct kvm_pmu *pmu = &v->vcpu->arch.pmu;
	struct hvpmu_vpmu *vpmu = to_vpmu(v);
	struct hvpmu_counters *counters = &vpmu->counters;

	vpmu->kvm_misc_enable = v->vcpu->arch.ia32_misc_enable_msr;
	if (!hvpmu_counters_are_in_kvm(counters))
		return;
	to_arch_vpmu(v)->set_by_vmm = false;
	vpmu->is_mediated = to_arch_vpmu(v)->is_mediated;
	vpmu->kvm_capabilities = v->vcpu->arch.perf_capabilities;
	if (v->settings.face == HVPMU_FACE_AMD_LBR_V2)
		read_amd_controls(vpmu, pmu);
	else
		read_intel_controls(vpmu, pmu);

	if (to_arch_vpmu(v)->denied_check_jiffies != jiffies)
		count_denied_counters(v);
	counters->emulates_global_registers = emulates_global_registers(v);
	if (!counters->emulates_global_registers)
		counters->control = pmu->global_ctrl & counters->present_mask;
	to_arch_vpmu(v)->status = READ_ONCE(pmu->global_status) &
				  counters->present_mask;
	counters->status = to_arch_vpmu(v)->status |
			   (counters->status & HVPMU_VPMU_ONLY_STATUS);
}

/* The enabled precise counters whose overflow is in KVM's status. */
u64 hvpmu_kvm_get_pebs_overflows(const struct hvpmu_vcpu *v)
{
	const struct hvpmu_counters *counters = &to_vpmu(v)->counters;
	u64 counter_mask = READ_ONCE(v->vcpu->arch.pmu.global_status) &
			   counters->pebs_counters;
	const struct hvpmu_counter *c;

	if (!counter_mask || !hvpmu_counters_are_in_kvm(counters))
		return 0;
	for_each_counter(c, counters)
		if (!c->plm_mask)
			counter_mask &= ~c->bit;
	return counter_mask;
}

/* The counters that the guest has enabled, and has turned off in the global control. */
static u64 get_counters_to_pause(const struct hvpmu_counters *counters)
{
	const struct hvpmu_counter *c;
	u64 counter_mask = 0;

	for_each_counter(c, counters)
		if (c->select & PERFEVTSEL_ENABLE)
			counter_mask |= c->bit;
	return counter_mask & ~counters->control;
}

/* Write back only the status bits that changed, atomically: KVM sets bits in an NMI. */
void hvpmu_kvm_counters_write(struct hvpmu_vcpu *v)
{
	atomic64_t *kvm_status = (atomic64_t *)&v->vcpu->arch.pmu.global_status;
	const struct hvpmu_counters *counters = &to_vpmu(v)->counters;
	u64 status = counters->status & counters->present_mask;

	if (!hvpmu_counters_are_in_kvm(counters))
		return;
	if (status != to_arch_vpmu(v)->status) {
		atomic64_or(status & ~to_arch_vpmu(v)->status, kvm_status);
		atomic64_andnot(to_arch_vpmu(v)->status & ~status, kvm_status);
		to_arch_vpmu(v)->status = status;
	}
	/* KVM makes no request when it overflows a counter by emulating an instruction. */
	if (hvpmu_kvm_get_pebs_overflows(v) ||
	    (emulates_global_registers(v) &&
	     counters->kvm_disabled_mask != get_counters_to_pause(counters)))
		kvm_make_request(KVM_REQ_PMU, v->vcpu);
}

/* KVM's own way to read a counter sleeps. The event is this thread's, and so on this CPU. */
static u64 read_pmc_value(struct kvm_pmc *pmc)
{
	struct perf_event *event = pmc->is_paused ? NULL : pmc->perf_event;

	if (event && READ_ONCE(event->oncpu) == smp_processor_id())
		event->pmu->read(event);
	return (pmc->counter + (event ? local64_read(&event->count) : 0)) &
	       HVPMU_COUNTER_MASK;
}

/* KVM gives the counter's perf event its new period before the next entry. */
void hvpmu_kvm_counter_reload(struct hvpmu_vcpu *v, unsigned int index,
			      u64 reset_value)
{
	struct kvm_pmu *pmu = &v->vcpu->arch.pmu;
	struct kvm_pmc *pmc = get_pmc(v, index);
	u64 value;

	if (!reset_value)
		return;
	value = read_pmc_value(pmc);
	pmc->counter = (pmc->counter +
			hvpmu_get_reloaded_value(value, reset_value) - value) &
		       HVPMU_COUNTER_MASK;
	set_bit(pmc->idx, pmu->reprogram_pmi);
	kvm_make_request(KVM_REQ_PMU, v->vcpu);
}

/*
 * Pause and resume counters, on entry to kvm_pmu_handle_event(), which then
 * reprograms them.
 *
 * Linux 6.1 reprograms only a counter that has a perf event. So the guest's write of
 * a selector reaches KVM unchanged, which creates the event. And a paused counter is
 * marked in pmc_in_use, or KVM would free the event as unused.
 */
void hvpmu_kvm_counters_pause(struct hvpmu_vcpu *v)
{
	struct hvpmu_counters *counters = &to_vpmu(v)->counters;
	struct kvm_pmu *pmu = &v->vcpu->arch.pmu;
	unsigned long changed_mask;
	unsigned int i;

	if (!emulates_global_registers(v))
		return;
	hvpmu_kvm_counters_read(v);
	changed_mask = counters->kvm_disabled_mask ^
		       get_counters_to_pause(counters);
	for_each_set_bit(i, &changed_mask, AMD_NR_COUNTERS) {
		pmu->gp_counters[i].eventsel ^= PERFEVTSEL_ENABLE;
		set_bit(i, pmu->reprogram_pmi);
	}
	counters->kvm_disabled_mask ^= changed_mask;
	pmu->pmc_in_use[0] |= counters->kvm_disabled_mask;
}
