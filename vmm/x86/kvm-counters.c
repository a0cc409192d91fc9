// SPDX-License-Identifier: GPL-2.0
/*
 * KVM's own counters: saving and restoring them, and making sure that the
 * module can hook them.
 */
#include "shared/x86/perfmon.h"
#include "vmm/device.h"
#include "vmm/error.h"
#include "vmm/mediated-pmu.h"
#include "vmm/x86/kvm-counters.h"

/* Each counter's value and selector, and five controls. */
constexpr unsigned int MAX_MSRS = 2 * ARCH_MAX_GP_COUNTERS + ARCH_NR_FIXED + 5;

struct msr_list {
	u32 nr, padding;
	struct kvm_msr_entry msr[MAX_MSRS];
};

static void add_msr(struct msr_list *list, u32 index, u64 data)
{
	list->msr[list->nr++] =
		(struct kvm_msr_entry){ .index = index, .data = data };
}

static bool is_amd(const struct hvpmu_vpmu_state *state)
{
	return state->face == HVPMU_FACE_AMD_LBR_V2;
}

static u32 get_nr_gp_counters(const struct hvpmu_vpmu_state *state)
{
	return is_amd(state)	 ? AMD_NR_COUNTERS :
	       state->nr_general ?:
				   ARCH_NR_GP_COUNTERS;
}

static u32 get_nr_fixed_counters(const struct hvpmu_vpmu_state *state)
{
	return is_amd(state)	 ? 0 :
	       state->nr_general ? state->nr_fixed :
				   ARCH_NR_FIXED;
}

/*
 * Add the counters' values. The legacy MSR numbers suffice: KVM takes a write
 * from the VMM at full width under those too.
 */
static void add_values(struct msr_list *list,
		       const struct hvpmu_vpmu_state *state)
{
	u32 i;

	for (i = 0; i < get_nr_gp_counters(state); i++)
		add_msr(list,
			is_amd(state) ? AMD_PERF_CTR0 + 2 * i : IA32_PMC0 + i,
			state->value[i]);
	for (i = 0; i < get_nr_fixed_counters(state); i++)
		add_msr(list, IA32_FIXED_CTR0 + i,
			state->value[get_nr_gp_counters(state) + i]);
}

static void add_controls(struct msr_list *list,
			 const struct hvpmu_settings *settings,
			 const struct hvpmu_vpmu_state *state)
{
	bool is_mediated = pmu_is_mediated();
	u32 i;

	for (i = 0; i < get_nr_gp_counters(state); i++)
		add_msr(list,
			is_amd(state) ? AMD_PERF_CTL0 + 2 * i :
					IA32_PERFEVTSEL0 + i,
			hvpmu_perfmon_get_kvm_select(settings, is_mediated,
						     state->select[i]));
	if (is_amd(state))
		return;
	if (settings->pebs == HVPMU_PEBS_KVM) {
		add_msr(list, IA32_DS_AREA, state->debug_store);
		add_msr(list, IA32_PEBS_ENABLE, state->pebs_enable);
		/* KVM lacks this one unless its PEBS is adaptive. */
		if (state->pebs_config)
			add_msr(list, PEBS_DATA_CFG, state->pebs_config);
	}
	add_msr(list, IA32_FIXED_CTR_CTRL,
		hvpmu_perfmon_get_kvm_fixed_control(settings, is_mediated,
						    state->fixed_control));
	add_msr(list, IA32_PERF_GLOBAL_CTRL, state->control);
}

static int transfer_msrs(struct hvpmu_vcpu *vcpu, unsigned long request_number,
			 struct msr_list *list)
{
	int nr_transferred = hvpmu_ioctl(vcpu->fd, request_number, list);

	return nr_transferred < 0	       ? nr_transferred :
	       nr_transferred == (int)list->nr ? 0 :
						 -EINVAL;
}

int hvpmu_kvm_counters_save(struct hvpmu_vcpu *vcpu,
			    struct hvpmu_vpmu_state *state)
{
	struct msr_list list = {};
	int err;

	add_values(&list, state);
	err = transfer_msrs(vcpu, KVM_GET_MSRS, &list);
	while (list.nr--)
		state->value[list.nr] = list.msr[list.nr].data;
	return err;
}

int hvpmu_kvm_counters_restore(struct hvpmu_vcpu *vcpu,
			       const struct hvpmu_vpmu_state *state)
{
	struct msr_list list = {}, global_list = {};

	/*
	 * A KVM without PerfMonV2 refuses this MSR; the module then emulates
	 * it.
	 */
	add_msr(&global_list, AMD_GLOBAL_CTL, state->control);
	if (is_amd(state))
		transfer_msrs(vcpu, KVM_SET_MSRS, &global_list);
	add_values(&list, state);
	add_controls(&list, &vcpu->settings, state);
	return transfer_msrs(vcpu, KVM_SET_MSRS, &list);
}

/* Returns 0 if KVM has no such register. */
u64 hvpmu_kvm_get_capabilities(struct hvpmu_vcpu *vcpu)
{
	struct msr_list list = {};

	add_msr(&list, PERF_CAPABILITIES, 0);
	transfer_msrs(vcpu, KVM_GET_MSRS, &list);
	return list.msr->data;
}

int hvpmu_kvm_set_capabilities(struct hvpmu_vcpu *vcpu, u64 value)
{
	struct msr_list list = {};

	add_msr(&list, PERF_CAPABILITIES, value);
	return transfer_msrs(vcpu, KVM_SET_MSRS, &list);
}

/* With timer-based counters, a guest would only pay for its switch at each exit. */
int hvpmu_kvm_counters_prepare(int vm_fd, const struct hvpmu_config *config)
{
	struct kvm_enable_cap cap = { .cap = KVM_CAP_PMU_CAPABILITY,
				      .args = { KVM_PMU_CAP_DISABLE } };

	if (config->counters != HVPMU_COUNTERS_CLOCK || !pmu_is_mediated())
		return 0;
	if (hvpmu_ioctl(vm_fd, KVM_ENABLE_CAP, &cap))
		return hvpmu_set_error(
			errno,
			"cannot disable KVM's mediated PMU for counters=clock: %m");
	return 0;
}
