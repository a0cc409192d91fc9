// SPDX-License-Identifier: GPL-2.0
/* Dispatch the emulator's events to the counters and the LBR. */
#include <string.h>

#include "parts.h"

#define MSR_LAB_STATS_BASE 0x4c414200 /* "LAB"; no processor has these */
#define MSR_SMI_COUNT 0x34
#define HOST_ADDRESS \
	0xffffffff81000000 /* what a leaky processor shows a guest */

/* An instruction takes one cycle, and a wrong prediction this many more. */
#define MISPREDICT_CYCLES 10

void pmu_reset(struct pmu *pmu)
{
	size_t preserved_size = offsetof(struct pmu, guest_mode);

	memset((char *)pmu + preserved_size, 0, sizeof(*pmu) - preserved_size);
	pmu->lbr.depth = pmu->model.depth;
	pmu->counters.global_control = LOW_BITS(pmu->model.nr_gp_counters);
}

bool pmu_is_active(const struct pmu *pmu)
{
	const uint16_t (*running)[2] = pmu->counters.running;

	return pmu_lbr_is_enabled(pmu) || records_last_branch(pmu) ||
	       running[0][0] || running[0][1] || running[1][0] || running[1][1];
}

static void add_instructions(struct pmu *pmu, uint64_t instructions,
			     uint64_t *events)
{
	pmu->at_entry &= !instructions;
	events[PMU_EVENT_INSTRUCTIONS] = instructions;
	events[PMU_EVENT_CYCLES] = instructions +
				   MISPREDICT_CYCLES *
					   events[PMU_EVENT_MISPREDICTS];
	pmu->cycles += events[PMU_EVENT_CYCLES];
}

void pmu_retire(struct pmu *pmu, uint64_t instructions, bool user)
{
	uint64_t events[PMU_NR_EVENTS] = { 0 };

	add_instructions(pmu, instructions, events);
	pmu_counters_add(pmu, user, events);
}

/* The prediction is that a branch goes where it went the last time. */
static void predict_branch(struct pmu *pmu, struct pmu_branch *branch)
{
	uint32_t *last =
		&pmu->last_target[branch->from % ARRAY_SIZE(pmu->last_target)];

	branch->predicted = branch->kind == PMU_CONDITIONAL ||
			    branch->kind == PMU_INDIRECT_JUMP ||
			    branch->kind == PMU_INDIRECT_CALL;
	branch->mispredicted = branch->predicted &&
			       *last != (uint32_t)branch->to;
	if (branch->predicted)
		*last = branch->to;
}

void pmu_branch(struct pmu *pmu, uint64_t instructions,
		struct pmu_branch *branch)
{
	uint64_t events[PMU_NR_EVENTS] = {
		[PMU_EVENT_BRANCHES] = 1,
		[PMU_EVENT_TAKEN_BRANCHES] = !branch->not_taken,
	};

	predict_branch(pmu, branch);
	events[PMU_EVENT_MISPREDICTS] = branch->mispredicted;
	add_instructions(pmu, instructions, events);

	/* Record first, so that the branch that overflows a counter gets in. */
	if (!branch->not_taken)
		pmu_lbr_record(pmu, branch);
	pmu_counters_add(pmu, branch->from_user, events);
	if (pmu->pebs.armed)
		pmu_pebs_handle_branch(pmu, branch);
}

void pmu_interrupt(struct pmu *pmu, const struct pmu_branch *branch,
		   bool debug_exception)
{
	struct pmu_branch recorded = *branch;

	if (pmu->at_entry && pmu->model.leaky_injection)
		recorded.from = HOST_ADDRESS;
	pmu_lbr_handle_event(pmu, debug_exception);
	pmu_lbr_record(pmu, &recorded);
}

void pmu_set_guest_mode(struct pmu *pmu, bool guest_mode)
{
	static const struct pmu_branch leak = { 0, HOST_ADDRESS, PMU_FAR };
	bool is_vm_exit = pmu->guest_mode && !guest_mode;

	if (is_vm_exit && pmu->model.leaky)
		pmu_lbr_record(pmu, &leak);
	pmu->stats[PMU_STAT_VM_EXITS] += is_vm_exit;
	pmu->guest_mode = pmu->at_entry = guest_mode;
}

/* Arch LBR and LbrExtV2 always stop in SMM; the rest only if DEBUGCTL asks for that. */
void pmu_smi(struct pmu *pmu)
{
	static const uint64_t events[PMU_NR_EVENTS] = { [PMU_EVENT_SMIS] = 1 };

	pmu->smi_count++;
	pmu_counters_add(pmu, false, events);
	pmu->before_smi.debugctl = pmu->debugctl;
	pmu->before_smi.global_control = pmu->counters.global_control;
	pmu->before_smi.lbr_control = pmu->lbr.control;
	if (!pmu->model.leaky_smm)
		pmu->lbr.control &=
			~(ARCH_LBR_CTL_LBREN | DBG_EXTN_CFG_LBRV2EN);
	if (pmu->debugctl & DEBUGCTLMSR_FREEZE_IN_SMM) {
		pmu->debugctl &= ~DEBUGCTLMSR_LBR;
		pmu_load_msr(pmu, PMU_MSR_GLOBAL_CTRL, 0);
	}
}

/* Arch LBR and LbrExtV2 hide the firmware's address: the source equals the target. */
void pmu_rsm(struct pmu *pmu, const struct pmu_branch *branch)
{
	struct pmu_branch recorded = *branch;

	pmu->debugctl = pmu->before_smi.debugctl;
	pmu->lbr.control = pmu->before_smi.lbr_control;
	pmu_load_msr(pmu, PMU_MSR_GLOBAL_CTRL, pmu->before_smi.global_control);
	if (pmu->model.lbr != PMU_LEGACY_LBR && !pmu->model.leaky_smm) {
		recorded.from = recorded.to;
		recorded.from_user = recorded.to_user;
	}
	if (!(pmu->debugctl & DEBUGCTLMSR_FREEZE_IN_SMM))
		pmu_lbr_record(pmu, &recorded);
}

static uint64_t get_debugctl_mask(const struct pmu_model *model)
{
	uint64_t freeze_bits = DEBUGCTLMSR_FREEZE_LBRS_ON_PMI |
			       DEBUGCTLMSR_FREEZE_PERFMON_ON_PMI;

	if (!model->intel)
		return LOW_BITS(6) |
		       (model->version == 2 && !model->no_freeze ? freeze_bits :
								   0);
	return LOW_BITS(3) |
	       (model->counters ? freeze_bits | DEBUGCTLMSR_FREEZE_IN_SMM : 0);
}

uint64_t pmu_get_valid_bits(const struct pmu *pmu, uint32_t msr)
{
	switch (msr) {
	case PMU_MSR_DEBUGCTL:
		return get_debugctl_mask(&pmu->model);
	case PMU_MSR_GLOBAL_CTRL:
		return get_global_counter_mask(&pmu->model);
	default:
		return ARCH_LBR_CTL_MASK;
	}
}

void pmu_load_msr(struct pmu *pmu, uint32_t msr, uint64_t value)
{
	switch (msr) {
	case PMU_MSR_DEBUGCTL:
		/* Beside Arch LBR the legacy enable bit ignores writes. */
		if (pmu->model.lbr == PMU_ARCH_LBR)
			value &= ~DEBUGCTLMSR_LBR;
		pmu->debugctl = value;
		break;
	case PMU_MSR_GLOBAL_CTRL:
		if (pmu->counters.global_control == value)
			break;
		pmu->counters.global_control = value;
		pmu_counters_decode(pmu);
		break;
	default:
		pmu->lbr.control = value;
		pmu->lbr.last_record_cycles = 0;
	}
}

static enum pmu_access access_debugctl_msr(struct pmu *pmu, uint64_t *value,
					   bool write)
{
	if (!write)
		*value = pmu->debugctl;
	else if (*value & ~get_debugctl_mask(&pmu->model))
		return PMU_FAULT;
	else
		pmu_load_msr(pmu, PMU_MSR_DEBUGCTL, *value);
	return PMU_DONE;
}

enum pmu_access pmu_msr(struct pmu *pmu, uint32_t msr, uint64_t *value,
			bool write)
{
	if (msr - MSR_LAB_STATS_BASE < PMU_NR_STATS)
		return access_read_only_register(
			pmu->stats[msr - MSR_LAB_STATS_BASE], value, write);
	if (msr == MSR_SMI_COUNT && pmu->model.intel)
		return access_read_only_register(pmu->smi_count, value, write);
	if (msr == PMU_MSR_DEBUGCTL)
		return access_debugctl_msr(pmu, value, write);
	return pmu_counters_access_msr(pmu, msr, value, write)	   ?:
		       pmu_lbr_access_msr(pmu, msr, value, write)  ?:
		       pmu_pebs_access_msr(pmu, msr, value, write) ?:
		       pmu_platform_access_msr(pmu, msr, value, write);
}
