// SPDX-License-Identifier: GPL-2.0
/* Edits of an x86 vPMU's registers, before they are written to the module. */
#include "vmm/x86/state-fixups.h"
#include "shared/x86/perfmon.h"

/* From the default numbers of counters to those in @settings, if those are no lower. */
static void add_counters(const struct hvpmu_settings *settings,
			 struct hvpmu_vpmu_state *state)
{
	u64 fixed[ARCH_NR_FIXED];

	if (settings->nr_general < ARCH_NR_GP_COUNTERS ||
	    settings->nr_fixed != ARCH_NR_FIXED)
		return;
	memcpy(fixed, &state->value[ARCH_NR_GP_COUNTERS], sizeof(fixed));
	memset(&state->value[ARCH_NR_GP_COUNTERS], 0, sizeof(fixed));
	memcpy(&state->value[settings->nr_general], fixed, sizeof(fixed));
	state->nr_general = settings->nr_general;
	state->nr_fixed = settings->nr_fixed;
}

/*
 * A vCPU that has run cannot change its CPUID, and so its counters or its PEBS. It can
 * still revert to a snapshot of a guest that booted with less, and so does not use them.
 */
void hvpmu_x86_widen_state(const struct hvpmu_vcpu *vcpu,
			   struct hvpmu_vpmu_state *state)
{
	if (!vcpu->arch.has_run || state->pebs)
		return;
	if (!state->nr_general)
		add_counters(&vcpu->settings, state);
	state->pebs = vcpu->settings.pebs;
}

void hvpmu_x86_clear_records(struct hvpmu_vpmu_state *state)
{
	state->flags = state->lbr_top = 0;
	state->lbr_depth = state->depth;
	state->debugctl = state->lbr_control = state->lbr_select = 0;
	state->debug_store = state->pebs_enable = state->pebs_config = 0;
	state->pending &= ~HVPMU_STATUS_PEBS_OVERFLOW;
	/* The next system to boot may not support PerfMonV2. */
	if (state->face == HVPMU_FACE_AMD_LBR_V2)
		state->control = BIT(AMD_NR_COUNTERS) - 1;
	state->status &= ~(PMU_STATUS_LBR_FROZEN | HVPMU_STATUS_PEBS_OVERFLOW);
	memset(state->slot, 0, sizeof(state->slot));
}
