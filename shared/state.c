// SPDX-License-Identifier: GPL-2.0
/* Copying a vPMU's registers to and from struct hvpmu_vpmu_state. */
#include "shared/state.h"

_Static_assert(HVPMU_MAX_COUNTERS <= HVPMU_STATE_MAX_COUNTERS,
	       "struct hvpmu_vpmu_state must hold every counter");

void hvpmu_state_save(const struct hvpmu_sampler *s,
		      struct hvpmu_vpmu_state *state)
{
	const struct hvpmu_vpmu *vpmu = &s->vpmu;
	struct hvpmu_counters counters = vpmu->counters;
	unsigned int i;

	hvpmu_counters_release_overflows(&counters);
	*state = (struct hvpmu_vpmu_state){
		.face = vpmu->settings.face,
		.depth = vpmu->settings.depth,
		.features = vpmu->settings.features,
		.nr_general = hvpmu_state_get_nr_gp_counters(&vpmu->settings),
		.nr_fixed = vpmu->settings.nr_fixed,
		.pebs = vpmu->settings.pebs,
		.flags = vpmu->is_call_stack_paused ? HVPMU_STATE_CALLS_PAUSED :
						      0,
		.lbr_depth = vpmu->depth,
		.lbr_top = vpmu->top,
		.slot_index = vpmu->cursor,
		.control = counters.control,
		.status = counters.status,
		.fixed_control = vpmu->fixed_control,
		.debugctl = vpmu->debugctl,
		.lbr_control = vpmu->lbr_control,
		.lbr_select = vpmu->lbr_select,
		.debug_store = vpmu->ds_area,
		.pebs_enable = counters.pebs_enable,
		.pebs_config = vpmu->pebs_config,
	};
	if (hvpmu_sampler_is_in_sample(s))
		state->flags |= HVPMU_STATE_IN_SAMPLE;
	for (i = 0; i < counters.nr; i++) {
		const struct hvpmu_counter *c = &counters.counter[i];

		state->value[i] = c->value;
		if (i < vpmu->nr_gp_counters)
			state->select[i] = c->select;
		state->pending |= c->is_pending ? c->bit : 0;
	}
	if (hvpmu_sampler_is_cursor_valid(s))
		memcpy(state->slot, &vpmu->slot[vpmu->cursor],
		       sizeof(state->slot));
}

static bool matches_settings(const struct hvpmu_vpmu_state *state,
			     const struct hvpmu_settings *settings)
{
	return state->face == settings->face &&
	       state->depth == settings->depth &&
	       state->features == settings->features &&
	       state->nr_general == hvpmu_state_get_nr_gp_counters(settings) &&
	       state->nr_fixed == settings->nr_fixed &&
	       state->pebs == settings->pebs;
}

/* Checks the fields that the model's restore operation does not write. */
static bool is_well_formed(const struct hvpmu_vpmu_state *state,
			   const struct hvpmu_vpmu *vpmu)
{
	static const u8 zeros[sizeof(state->reserved)];
	u64 valid_pending = vpmu->counters.present_mask;
	u8 valid_flags = HVPMU_STATE_IN_SAMPLE;

	if (state->features & HVPMU_FEATURE_CALL_STACK)
		valid_flags |= HVPMU_STATE_CALLS_PAUSED;
	if (state->pebs)
		valid_pending |= HVPMU_STATUS_PEBS_OVERFLOW;
	else if (state->debug_store | state->pebs_enable | state->pebs_config)
		return false;
	return !(state->flags & ~valid_flags) &&
	       !(state->pending & ~valid_pending) &&
	       state->slot_index < HVPMU_MAX_SLOTS &&
	       !memcmp(state->padding, zeros, sizeof(state->padding)) &&
	       !memcmp(state->reserved, zeros, sizeof(state->reserved));
}

static bool restore_vpmu(struct hvpmu_vpmu *vpmu,
			 const struct hvpmu_vpmu_state *state)
{
	unsigned int i;

	if (!matches_settings(state, &vpmu->settings) ||
	    !is_well_formed(state, vpmu) || !vpmu->ops->restore(vpmu, state))
		return false;
	for (i = 0; i < vpmu->counters.nr; i++) {
		struct hvpmu_counter *c = &vpmu->counters.counter[i];

		hvpmu_counter_write(c, state->value[i]);
		c->is_pending = c->is_observed = state->pending & c->bit;
	}
	vpmu->counters.status = state->status;
	vpmu->is_call_stack_paused = state->flags & HVPMU_STATE_CALLS_PAUSED;
	vpmu->cursor = state->slot_index;
	memcpy(&vpmu->slot[vpmu->cursor], state->slot, sizeof(state->slot));
	return true;
}

bool hvpmu_state_restore(struct hvpmu_sampler *s, struct hvpmu_time t,
			 const struct hvpmu_vpmu_state *state)
{
	hvpmu_sampler_reset(s, t);
	if (!restore_vpmu(&s->vpmu, state)) {
		hvpmu_sampler_reset(s, t);
		return false;
	}
	hvpmu_sampler_handle_access(s, t);
	/* Its record is in the guest's buffer already. */
	s->raise_pmi = state->pending & HVPMU_STATUS_PEBS_OVERFLOW;
	if (state->flags & HVPMU_STATE_IN_SAMPLE)
		hvpmu_sampler_count_drop(s, HVPMU_DROP_MIGRATED);
	return true;
}
