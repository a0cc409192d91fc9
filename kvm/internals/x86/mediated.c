// SPDX-License-Identifier: GPL-2.0
/*
 * KVM's mediated PMU, which passes the counters' registers through to the guest.
 *
 * LBR passthrough needs to see none of them. An emulated sample does: its PMI may be deferred,
 * and its handler ends with a write to the counters. So for the length of such a
 * sample, and always for timer-based counters, the entry hook intercepts them again.
 * The exit hook undoes that before KVM can notice.
 *
 * A precise sample adds a bit to the global status, which KVM does not know of. The entry
 * hook sets it in the processor, and the exit hook sees whether the guest has cleared it.
 */
#include "kvm/vcpus.h"
#include "shared/x86/registers.h"

/* Two for each of a vPMU's counter registers. */
#define MAX_INTERCEPT_BITS 64

/* What this CPU's last entry has changed. It outlasts a vCPU that is detached. */
struct intercept_changes {
	bool set_pebs_status;
	unsigned long *bitmap; /* or NULL */
	bool was_rdpmc_intercepted;
	unsigned int nr;
	u16 bit[MAX_INTERCEPT_BITS];
};

static DEFINE_PER_CPU(struct intercept_changes, intercept_changes);

/* Outside LBR passthrough, only the vPMU knows that AMD's records are frozen. */
static bool needs_counter_intercepts(const struct hvpmu_vcpu *v)
{
	const struct hvpmu_sampler *s = to_sampler(v);

	return !hvpmu_counters_are_in_kvm(&s->vpmu.counters) ||
	       hvpmu_sampler_needs_accesses(s) ||
	       ((s->vpmu.counters.status & PMU_STATUS_LBR_FROZEN) &&
		!to_arch_vpmu(v)->passthrough.is_in_hardware);
}

static void intercept_register_range(struct intercept_changes *changes,
				     const struct hvpmu_register *reg)
{
	unsigned int i, bit;

	for (i = 0; i < 2 * reg->count && changes->nr < MAX_INTERCEPT_BITS;
	     i++) {
		bit = hvpmu_get_vendor_ops()->get_msr_bit(
			reg->first + (i / 2 << reg->shift), i % 2);
		if (!__test_and_set_bit(bit, changes->bitmap))
			changes->bit[changes->nr++] = bit;
	}
}

static void intercept_counters(struct intercept_changes *changes,
			       struct hvpmu_vcpu *v)
{
	const struct hvpmu_vpmu_ops *vpmu = to_vpmu(v)->ops;
	const struct hvpmu_register *reg;
	unsigned int i;

	changes->bitmap = hvpmu_get_vendor_ops()->get_msr_bitmap(v->vcpu);
	if (!changes->bitmap)
		return;
	changes->was_rdpmc_intercepted =
		!hvpmu_get_vendor_ops()->intercept_rdpmc(v->vcpu, true);
	for (i = 0; i < ARRAY_SIZE(vpmu->registers); i++)
		for (reg = vpmu->registers[i]; reg && reg->count; reg++)
			if (reg->kind == HVPMU_REGISTER_COUNTER)
				intercept_register_range(changes, reg);
}

/* KVM has loaded the guest's counters and their status by now. */
void hvpmu_mediated_enter(struct hvpmu_vcpu *v)
{
	struct intercept_changes *changes = this_cpu_ptr(&intercept_changes);

	if (changes->bitmap || changes->set_pebs_status ||
	    hvpmu_guest_is_nested(v->vcpu))
		return;
	if (needs_counter_intercepts(v)) {
		intercept_counters(changes, v);
	} else if (to_vpmu(v)->counters.status & HVPMU_STATUS_PEBS_OVERFLOW) {
		wrmsrq(IA32_PERF_GLOBAL_STATUS_SET, HVPMU_STATUS_PEBS_OVERFLOW);
		changes->set_pebs_status = true;
	}
}

/* KVM has saved the guest's status by now, and has cleared it in the processor. */
bool hvpmu_mediated_exit(struct kvm_vcpu *vcpu)
{
	struct intercept_changes *changes = this_cpu_ptr(&intercept_changes);
	u64 *status = &vcpu->arch.pmu.global_status;
	bool is_pebs_acknowledged = false;
	struct hvpmu_vcpu *v;

	if (changes->bitmap) {
		while (changes->nr)
			__clear_bit(changes->bit[--changes->nr],
				    changes->bitmap);
		if (changes->was_rdpmc_intercepted)
			hvpmu_get_vendor_ops()->intercept_rdpmc(vcpu, false);
		changes->bitmap = NULL;
	}
	if (changes->set_pebs_status) {
		is_pebs_acknowledged = !(*status & HVPMU_STATUS_PEBS_OVERFLOW);
		*status &= ~HVPMU_STATUS_PEBS_OVERFLOW;
		changes->set_pebs_status = false;
	}
	/*
	 * KVM raises a mediated PMI without calling kvm_pmu_handle_event(). Request that
	 * call, so that its hook can defer the PMI, or write a precise record.
	 */
	v = *status ? hvpmu_find_vcpu(vcpu) : NULL;
	if (v && hvpmu_has_vpmu(v) &&
	    (!hvpmu_is_passthrough_active(to_sampler(v)) ||
	     to_vpmu(v)->counters.pebs_counters))
		kvm_make_request(KVM_REQ_PMU, vcpu);
	return is_pebs_acknowledged;
}
