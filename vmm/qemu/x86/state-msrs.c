// SPDX-License-Identifier: GPL-2.0
/* Splits QEMU's lists of MSRs between KVM and the vPMU: see state-msrs.h. */
#include <stdlib.h>

#include "shared/x86/registers.h"
#include "vmm/device.h"
#include "vmm/qemu/x86/cpu-section.h"
#include "vmm/qemu/x86/state-msrs.h"

constexpr u32 MSR_TSC = 0x10;
/*
 * Set in the saved PAT of a guest that has a vPMU. It is not a valid memory
 * type, so a QEMU without hvpmu stops when KVM refuses it.
 */
constexpr u64 PAT_SENTINEL = 0xf8ULL << 56;

const struct kvm_msr_entry *find_msr_entry(const struct kvm_msrs *msrs,
					   __u32 index)
{
	u32 i;

	for (i = 0; i < msrs->nmsrs; i++)
		if (msrs->entries[i].index == index)
			return &msrs->entries[i];
	return nullptr;
}

/* QEMU writes both PAT and the TSC only at a reset, or after loading a state. */
bool state_msrs_are_full_state(const struct kvm_msrs *msrs)
{
	return find_msr_entry(msrs, MSR_PAT) && find_msr_entry(msrs, MSR_TSC);
}

static bool is_amd_counter_msr(u32 index)
{
	return index - AMD_K7_EVNTSEL0 < 2 * AMD_NR_K7_COUNTERS ||
	       index - AMD_PERF_CTL0 < 2 * AMD_NR_COUNTERS ||
	       (index >= AMD_GLOBAL_STATUS && index <= AMD_GLOBAL_STATUS_CLR);
}

/* At a reset QEMU sets the TSC to 0 or 1. */
bool state_msrs_guest_has_run(const struct kvm_msrs *msrs)
{
	const struct kvm_msr_entry *tsc = find_msr_entry(msrs, MSR_TSC);

	return tsc && tsc->data > 1 && find_msr_entry(msrs, MSR_PAT);
}

bool state_msrs_need_vpmu(const struct kvm_msrs *msrs)
{
	const struct kvm_msr_entry *pat = find_msr_entry(msrs, MSR_PAT);

	return pat && (pat->data & PAT_SENTINEL) == PAT_SENTINEL;
}

static bool is_counter_msr(u32 index)
{
	switch (index) {
	case IA32_PMC0 ... IA32_PMC0 + ARCH_MAX_GP_COUNTERS - 1:
	case IA32_PERFEVTSEL0 ... IA32_PERFEVTSEL0 + ARCH_MAX_GP_COUNTERS - 1:
	case IA32_FIXED_CTR0 ... IA32_FIXED_CTR0 + ARCH_NR_FIXED - 1:
	case IA32_FIXED_CTR_CTRL ... IA32_PERF_GLOBAL_OVF_CTRL:
	case IA32_PEBS_ENABLE:
	case PEBS_DATA_CFG:
	case IA32_DS_AREA:
		return true;
	default:
		return is_amd_counter_msr(index);
	}
}

/* With a vPMU, the library writes the counters and IA32_PERF_CAPABILITIES to KVM. */
static bool is_for_kvm(u32 index, bool has_vpmu, bool is_read)
{
	if (!has_vpmu)
		return true;
	return index == PERF_CAPABILITIES ? is_read : !is_counter_msr(index);
}

bool state_msrs_use_counters(const struct kvm_msrs *msrs)
{
	u32 i;

	for (i = 0; i < msrs->nmsrs; i++)
		if (is_counter_msr(msrs->entries[i].index) &&
		    msrs->entries[i].data)
			return true;
	return false;
}

/*
 * The launcher's pmu=on makes QEMU access counters that KVM may not have, and
 * QEMU aborts if that fails. So ignore KVM's refusal of a counter MSR whose
 * value is 0. Returns how many entries are done, including those.
 */
static int transfer_msrs(int fd, unsigned int request, struct kvm_msrs *msrs)
{
	struct {
		u32 nr, padding;
		struct kvm_msr_entry msr;
	} single_msr = { .nr = 1 };
	int nr_transferred = hvpmu_ioctl(fd, request, msrs);

	for (; nr_transferred >= 0 && (u32)nr_transferred < msrs->nmsrs;
	     nr_transferred++) {
		single_msr.msr = msrs->entries[nr_transferred];
		if (hvpmu_ioctl(fd, request, &single_msr) == 1)
			msrs->entries[nr_transferred] = single_msr.msr;
		else if (!is_counter_msr(single_msr.msr.index) ||
			 msrs->entries[nr_transferred].data)
			break;
	}
	return nr_transferred;
}

/* Give KVM its part of @msrs, and for a read copy the values to @results. */
static int forward_to_kvm(int fd, const struct kvm_msrs *msrs,
			  struct kvm_msr_entry *results, bool has_vpmu)
{
	struct kvm_msrs *subset =
		calloc(1, sizeof(*msrs) + msrs->nmsrs * sizeof(*msrs->entries));
	int nr_done, nr_copied = 0;
	u32 i;

	if (!subset)
		return -ENOMEM;
	for (i = 0; i < msrs->nmsrs; i++) {
		struct kvm_msr_entry e = msrs->entries[i];

		if (e.index == MSR_PAT && has_vpmu)
			e.data &= ~PAT_SENTINEL;
		if (is_for_kvm(e.index, has_vpmu, results))
			subset->entries[subset->nmsrs++] = e;
	}
	nr_done = transfer_msrs(fd, results ? KVM_GET_MSRS : KVM_SET_MSRS,
				subset);
	for (i = 0; nr_done >= 0 && i < msrs->nmsrs; i++) {
		bool for_kvm =
			is_for_kvm(msrs->entries[i].index, has_vpmu, results);

		if (for_kvm && nr_copied == nr_done)
			break;
		if (results)
			results[i].data =
				for_kvm ? subset->entries[nr_copied].data : 0;
		nr_copied += for_kvm;
	}
	free(subset);
	return nr_done < 0 ? nr_done : (int)i;
}

int state_msrs_get(struct hvpmu_vcpu *vcpu, int fd, struct kvm_msrs *msrs)
{
	struct kvm_msr_entry *pat =
		(struct kvm_msr_entry *)find_msr_entry(msrs, MSR_PAT);
	int result = forward_to_kvm(fd, msrs, msrs->entries, vcpu);
	struct hvpmu_state *state;

	if (!vcpu || !pat || result < 0)
		return result;
	pat->data |= PAT_SENTINEL;
	state = cpu_section_get_state();
	if (!hvpmu_vcpu_save(vcpu, state))
		return result;
	/* QEMU must not save an earlier state. */
	*state = (struct hvpmu_state){};
	return STATE_MSRS_FAILED;
}

static int restore_or_reset(struct hvpmu_vcpu *vcpu,
			    const struct kvm_msrs *msrs, bool resets_counters)
{
	struct hvpmu_state *state = cpu_section_get_state();

	if (state_msrs_need_vpmu(msrs))
		return vcpu ? hvpmu_vcpu_restore(vcpu, state) : 0;
	*state = (struct hvpmu_state){};
	if (vcpu && resets_counters)
		hvpmu_vcpu_reset(vcpu);
	else if (vcpu)
		hvpmu_vcpu_reset_records(vcpu);
	return 0;
}

int state_msrs_set(struct hvpmu_vcpu *vcpu, int fd, const struct kvm_msrs *msrs,
		   bool resets_counters)
{
	if (state_msrs_are_full_state(msrs) &&
	    restore_or_reset(vcpu, msrs, resets_counters))
		return STATE_MSRS_FAILED;
	return forward_to_kvm(fd, msrs, nullptr, vcpu);
}
