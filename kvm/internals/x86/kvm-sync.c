// SPDX-License-Identifier: GPL-2.0
/*
 * Keeping the sampler and KVM in step. Before the sampler runs, it is told what has
 * happened since the last hook. Afterwards, what it has decided is carried out.
 */
#include "kvm/internals/x86/hook-handlers.h"

/* No hook sees a nested exit, so it is noticed afterwards from KVM's count. */
void hvpmu_sync_nested_exit(struct hvpmu_vcpu *v)
{
	u64 run_count = hvpmu_guest_get_nested_run_count(v->vcpu);

	if (run_count == to_arch_vpmu(v)->nested_run_count ||
	    run_count == HVPMU_IN_NESTED_GUEST)
		return;
	to_arch_vpmu(v)->nested_run_count = run_count;
	if (hvpmu_get_vendor_ops()->handle_nested_exit)
		hvpmu_get_vendor_ops()->handle_nested_exit(v);
}

void hvpmu_sync_records_off(struct hvpmu_vcpu *v, struct hvpmu_time t)
{
	struct hvpmu_sampler *s = to_sampler(v);

	s->is_off = hvpmu_vcpu_is_off(v);
	if (s->is_off && hvpmu_sampler_is_pmi_deferred(s))
		hvpmu_sampler_abort_sample(s, t, HVPMU_DROP_OFF);
}

struct hvpmu_time hvpmu_sync_from_kvm(struct hvpmu_vcpu *v)
{
	struct hvpmu_time t = hvpmu_vcpu_time_read(&v->time, v->vcpu);

	hvpmu_sync_nested_exit(v);
	hvpmu_kvm_counters_read(v);
	hvpmu_sync_records_off(v, t);
	return t;
}

void hvpmu_sync_to_kvm(struct hvpmu_vcpu *v, struct hvpmu_time t)
{
	/* KVM delivers it through the guest's LVTPC, before the next entry. */
	if (to_sampler(v)->raise_pmi) {
		to_sampler(v)->raise_pmi = false;
		/* While off, no hook would clear it. */
		to_arch_vpmu(v)->pmi_has_sample = !hvpmu_is_off();
		to_arch_vpmu(v)->nmi_count = hvpmu_guest_get_nmi_count(v->vcpu);
		kvm_make_request(KVM_REQ_PMI, v->vcpu);
	}
	hvpmu_kvm_counters_write(v);
	hvpmu_sample_update(v);
	hvpmu_timer_arm(v, t);
}
