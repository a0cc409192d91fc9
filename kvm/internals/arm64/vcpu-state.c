// SPDX-License-Identifier: GPL-2.0
/* What hvpmu needs to know of arm64's KVM, from the installed headers. */
#include <asm/kvm_emulate.h>
#include <linux/perf/arm_pmuv3.h>

#include "kvm/vcpu.h"

u32 hvpmu_arch_get_info_flags(void)
{
	return (has_vhe() ? 0 : HVPMU_INFO_NO_VHE) |
	       (is_protected_kvm_enabled() ? HVPMU_INFO_PROTECTED : 0);
}

unsigned int hvpmu_arch_get_counter_count(void)
{
	return pmuv3_implemented(read_pmuver()) ?
		       FIELD_GET(ARMV8_PMU_PMCR_N, read_pmcr()) :
		       0;
}

int hvpmu_arch_check_vcpu(struct kvm_vcpu *vcpu,
			  const struct hvpmu_settings *settings)
{
	if (!hvpmu_branch_hw || settings->recorder == HVPMU_RECORDER_SOFTWARE ||
	    settings->counters != HVPMU_COUNTERS_KVM)
		return -EOPNOTSUPP;
	/* A VM's features are fixed by its first KVM_ARM_VCPU_INIT. */
	if (!kvm_vcpu_has_pmu(vcpu) ||
	    vcpu_has_feature(vcpu, KVM_ARM_VCPU_HAS_EL2))
		return -ENXIO;
	return 0;
}

/* KVM's events are pinned, so perf marks such an event as failed. Once a tick is enough. */
void hvpmu_count_denied_counters(struct hvpmu_vcpu *v)
{
	const struct kvm_pmu *pmu = &v->vcpu->arch.pmu;
	const struct perf_event *event;
	unsigned int i;

	if (to_arch_vpmu(v)->denied_check_jiffies == jiffies)
		return;
	to_arch_vpmu(v)->denied_check_jiffies = jiffies;
	for (i = 0; i < ARRAY_SIZE(pmu->pmc); i++) {
		event = pmu->pmc[i].perf_event;
		if (event && READ_ONCE(event->state) == PERF_EVENT_STATE_ERROR)
			hvpmu_increment_stat(v, HVPMU_STAT_DENIED);
	}
}
