// SPDX-License-Identifier: GPL-2.0
/*
 * Intel's adaptive PEBS, in format 4. An overflow arms its counter, and the record is
 * of the next branch at which that counter runs: usually the one that overflowed it.
 */
#include "parts.h"

#define MSR_IA32_PEBS_ENABLE 0x3f1
#define MSR_PEBS_DATA_CFG 0x3f2
#define MSR_IA32_DS_AREA 0x600

#define PEBS_DATACFG_MEMINFO BIT(0)
#define PEBS_DATACFG_GP BIT(1)
#define PEBS_DATACFG_XMMS BIT(2)
#define PEBS_DATACFG_LBRS BIT(3)
#define PEBS_DATACFG_MASK 0x1f00000fULL
#define NR_ENTRIES(config) (((config) >> 24) + 1)

/* The debug store's fields. */
#define DS_PEBS_INDEX 40
#define DS_PEBS_ABSOLUTE_MAXIMUM 48
#define DS_PEBS_INTERRUPT_THRESHOLD 56
#define DS_PEBS_EVENT_RESET(counter) (64 + 8 * (counter))

#define MAX_WORDS (4 + 4 + 18 + 32 + 3 * 32)

static uint64_t get_armed_running_mask(const struct pmu *pmu, bool user)
{
	unsigned int running = pmu->counters.running[pmu->guest_mode][user];
	uint64_t bits = 0;

	for (; running; running &= running - 1)
		bits |= get_global_bit(__builtin_ctz(running));
	return bits & pmu->pebs.armed;
}

void pmu_pebs_handle_branch(struct pmu *pmu, const struct pmu_branch *branch)
{
	pmu->pebs.branch = branch->from;
	pmu->pebs.pending = get_armed_running_mask(pmu, branch->from_user);
}

static bool is_adaptive(const struct pmu_counters *counters, int i)
{
	return i < PMU_MAX_GP_COUNTERS ?
		       counters->select[i] & EVENTSEL_ADAPTIVE :
		       counters->fixed_control >>
				       4 * (i - PMU_MAX_GP_COUNTERS) &
			       FIXED_ADAPTIVE;
}

/* Returns the number of words. No event of the lab's has a data address. */
static unsigned int build_pebs_record(struct pmu *pmu,
				      const struct pmu_pebs_cpu *cpu,
				      uint64_t counters, uint64_t *word)
{
	unsigned int i, nr_words = 4;
	uint64_t groups = 0;

	for (i = 0; i < PMU_MAX_COUNTERS; i++)
		if ((counters & get_global_bit(i)) &&
		    is_adaptive(&pmu->counters, i))
			groups = pmu->pebs.config;
	if (groups & PEBS_DATACFG_MEMINFO)
		nr_words += 4;
	if (groups & PEBS_DATACFG_GP) {
		word[nr_words++] = cpu->flags;
		word[nr_words++] = cpu->ip;
		for (i = 0; i < ARRAY_SIZE(cpu->gprs); i++)
			word[nr_words++] = cpu->gprs[i];
	}
	for (i = 0; (groups & PEBS_DATACFG_XMMS) && i < ARRAY_SIZE(cpu->xmm);
	     i++)
		word[nr_words++] = cpu->xmm[i];
	for (i = 0; (groups & PEBS_DATACFG_LBRS) && i < NR_ENTRIES(groups);
	     i++) {
		word[nr_words++] = get_lbr_entry(&pmu->lbr, i)->from;
		word[nr_words++] = get_lbr_entry(&pmu->lbr, i)->to;
		word[nr_words++] = get_lbr_entry(&pmu->lbr, i)->info;
	}
	word[0] = 8ULL * nr_words << 48 | groups;
	word[1] = pmu->pebs.branch;
	word[2] = counters;
	word[3] = cpu->tsc;
	return nr_words;
}

/* Nothing changes until the last access to memory is done, since any may fault. */
void pmu_pebs_record(struct pmu *pmu, const struct pmu_pebs_cpu *cpu)
{
	uint64_t counters = get_armed_running_mask(pmu, false) |
			    get_armed_running_mask(pmu, true);
	uint64_t word[MAX_WORDS] = { 0 }, reset[PMU_MAX_COUNTERS];
	uint64_t index, threshold, store = pmu->pebs.store;
	unsigned int i, nr_words;

	pmu->pebs.pending = false;
	if (!counters)
		return;
	nr_words = build_pebs_record(pmu, cpu, counters, word);
	for (i = 0; i < PMU_MAX_COUNTERS; i++)
		reset[i] = cpu->load(pmu, store + DS_PEBS_EVENT_RESET(i));
	index = cpu->load(pmu, store + DS_PEBS_INDEX);
	threshold = cpu->load(pmu, store + DS_PEBS_INTERRUPT_THRESHOLD);
	if (index + 8 * nr_words <=
	    cpu->load(pmu, store + DS_PEBS_ABSOLUTE_MAXIMUM)) {
		for (i = 0; i < nr_words; i++, index += 8)
			cpu->store(pmu, index, word[i]);
		cpu->store(pmu, store + DS_PEBS_INDEX, index);
	}

	for (i = 0; i < PMU_MAX_COUNTERS; i++)
		if (counters & get_global_bit(i))
			pmu->counters.value[i] = reset[i] &
						 LOW_BITS(COUNTER_WIDTH);
	pmu->pebs.armed &= ~counters;
	pmu->counters.global_status &= ~counters;
	if (index >= threshold) {
		pmu->counters.global_status |= GLOBAL_STATUS_BUFFER_OVF;
		pmu_counters_raise_pmi(pmu);
	}
}

enum pmu_access pmu_pebs_access_msr(struct pmu *pmu, uint32_t msr,
				    uint64_t *value, bool write)
{
	struct pmu_pebs *pebs = &pmu->pebs;
	enum pmu_access result;

	if (!pmu->model.pebs)
		return PMU_UNKNOWN;
	switch (msr) {
	case MSR_IA32_PEBS_ENABLE:
		result = access_checked_register(
			&pebs->enable, get_global_counter_mask(&pmu->model),
			value, write);
		pebs->armed &= pebs->enable;
		return result;
	case MSR_PEBS_DATA_CFG:
		return access_checked_register(&pebs->config, PEBS_DATACFG_MASK,
					       value, write);
	case MSR_IA32_DS_AREA:
		return access_masked_register(&pebs->store, UINT64_MAX, value,
					      write);
	default:
		return PMU_UNKNOWN;
	}
}
