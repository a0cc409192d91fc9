// SPDX-License-Identifier: GPL-2.0
/* Performance counters: AMD's core counters, and Intel's architectural ones. */
#include <string.h>

#include "parts.h"

#define MSR_K7_EVNTSEL0 0xc0010000 /* the first four, under their old numbers */
#define MSR_K7_PERFCTR0 0xc0010004
#define MSR_F15H_PERF_CTL 0xc0010200 /* selectors and counters alternate */
#define MSR_AMD64_PERF_CNTR_GLOBAL_STATUS 0xc0000300
#define MSR_AMD64_PERF_CNTR_GLOBAL_CTL 0xc0000301
#define MSR_AMD64_PERF_CNTR_GLOBAL_STATUS_CLR 0xc0000302
#define MSR_AMD64_PERF_CNTR_GLOBAL_STATUS_SET 0xc0000303

#define MSR_IA32_PERFCTR0 0xc1
#define MSR_P6_EVNTSEL0 0x186
#define MSR_CORE_PERF_FIXED_CTR0 0x309
#define MSR_IA32_PERF_CAPABILITIES 0x345
#define MSR_CORE_PERF_FIXED_CTR_CTRL 0x38d
#define MSR_CORE_PERF_GLOBAL_STATUS 0x38e
#define MSR_CORE_PERF_GLOBAL_OVF_CTRL 0x390
#define MSR_CORE_PERF_GLOBAL_STATUS_SET 0x391
#define MSR_IA32_PMC0 0x4c1

#define PERF_CAP_SMM_FREEZE BIT(12)
#define PERF_CAP_FW_WRITES BIT(13)
/* A record follows its instruction and has the registers; format 4; adaptive. */
#define PERF_CAP_PEBS_BITS (BIT(6) | BIT(7) | 4 << 8 | BIT(14))

#define EVENTSEL_USR BIT(16)
#define EVENTSEL_OS BIT(17)
#define EVENTSEL_INT BIT(20)
#define EVENTSEL_ENABLE BIT(22)
#define AMD64_EVENTSEL_GUESTONLY BIT(40)
#define AMD64_EVENTSEL_HOSTONLY BIT(41)

#define FIXED_KERNEL 1
#define FIXED_USER 2
#define FIXED_INTERRUPT 8

#define COUNTER_MASK LOW_BITS(COUNTER_WIDTH)
#define RDPMC_FIXED BIT(30)

static enum pmu_event decode_amd_event(uint64_t select)
{
	switch ((select >> 24 & 0xf00) | (select & 0xff)) {
	case 0x76:
		return PMU_EVENT_CYCLES;
	case 0xc0:
		return PMU_EVENT_INSTRUCTIONS;
	case 0xc2:
		return PMU_EVENT_BRANCHES;
	case 0xc3:
		return PMU_EVENT_MISPREDICTS;
	case 0xc4:
		return PMU_EVENT_TAKEN_BRANCHES;
	case 0x2b:
		return PMU_EVENT_SMIS;
	default:
		return PMU_EVENT_NONE;
	}
}

static enum pmu_event decode_intel_event(uint64_t select)
{
	switch (select & 0xffff) {
	case 0x003c:
	case 0x013c:
		return PMU_EVENT_CYCLES;
	case 0x00c0:
		return PMU_EVENT_INSTRUCTIONS;
	case 0x00c4:
		return PMU_EVENT_BRANCHES;
	case 0x00c5:
		return PMU_EVENT_MISPREDICTS;
	case 0x20c4:
		return PMU_EVENT_TAKEN_BRANCHES;
	default:
		return PMU_EVENT_NONE;
	}
}

/* A fixed counter's controls, in the format of an event selector. */
static uint64_t get_fixed_eventsel(const struct pmu_counters *counters,
				   int fixed)
{
	/* The fourth counts issue slots, which the lab does not model. */
	static const uint16_t events[PMU_MAX_FIXED_COUNTERS] = { 0xc0, 0x3c,
								 0x13c };
	unsigned int control = counters->fixed_control >> 4 * fixed;

	return events[fixed] | EVENTSEL_ENABLE |
	       (control & FIXED_KERNEL ? EVENTSEL_OS : 0) |
	       (control & FIXED_USER ? EVENTSEL_USR : 0) |
	       (control & FIXED_INTERRUPT ? EVENTSEL_INT : 0);
}

static bool is_counting_in_mode(uint64_t select, bool guest, bool user)
{
	uint64_t mode_filter =
		select & (AMD64_EVENTSEL_GUESTONLY | AMD64_EVENTSEL_HOSTONLY);

	return (select & (user ? EVENTSEL_USR : EVENTSEL_OS)) &&
	       mode_filter != (guest ? AMD64_EVENTSEL_HOSTONLY :
				       AMD64_EVENTSEL_GUESTONLY);
}

void pmu_counters_decode(struct pmu *pmu)
{
	struct pmu_counters *counters = &pmu->counters;
	int i, guest, user;

	memset(counters->running, 0, sizeof(counters->running));
	counters->pmi_enabled_mask = 0;
	if (counters->global_status & GLOBAL_STATUS_COUNTERS_FROZEN)
		return;
	for (i = 0; i < PMU_MAX_COUNTERS; i++) {
		uint64_t select =
			i < PMU_MAX_GP_COUNTERS ?
				counters->select[i] :
				get_fixed_eventsel(counters,
						   i - PMU_MAX_GP_COUNTERS);

		if (!(select & EVENTSEL_ENABLE) ||
		    !(counters->global_control & get_global_bit(i)))
			continue;
		counters->event[i] = pmu->model.counters == PMU_AMD_COUNTERS ?
					     decode_amd_event(select) :
					     decode_intel_event(select);
		if (select & EVENTSEL_INT)
			counters->pmi_enabled_mask |= BIT(i);
		for (guest = 0; guest < 2; guest++)
			for (user = 0; user < 2; user++)
				counters->running[guest][user] |=
					is_counting_in_mode(select, guest, user)
					<< i;
	}
}

/* Before Intel's version 4 a freeze clears the enable bits themselves. */
static void freeze_on_pmi(struct pmu *pmu)
{
	bool clears_enable_bits = pmu->model.intel && pmu->model.version < 4;
	struct pmu_counters *counters = &pmu->counters;

	if ((pmu->debugctl & DEBUGCTLMSR_FREEZE_LBRS_ON_PMI) &&
	    clears_enable_bits)
		pmu->debugctl &= ~DEBUGCTLMSR_LBR;
	else if (pmu->debugctl & DEBUGCTLMSR_FREEZE_LBRS_ON_PMI)
		counters->global_status |= GLOBAL_STATUS_LBRS_FROZEN;

	if (!pmu->model.intel ||
	    !(pmu->debugctl & DEBUGCTLMSR_FREEZE_PERFMON_ON_PMI))
		return;
	if (clears_enable_bits)
		counters->global_control = 0;
	else
		counters->global_status |= GLOBAL_STATUS_COUNTERS_FROZEN;
	pmu_counters_decode(pmu);
}

void pmu_counters_raise_pmi(struct pmu *pmu)
{
	freeze_on_pmi(pmu);
	pmu->raise_pmi(pmu);
}

void pmu_counters_add(struct pmu *pmu, bool user, const uint64_t *events)
{
	struct pmu_counters *counters = &pmu->counters;
	unsigned int remaining = counters->running[pmu->guest_mode][user],
		     overflowed = 0;

	for (; remaining; remaining &= remaining - 1) {
		int i = __builtin_ctz(remaining);

		counters->value[i] += events[counters->event[i]];
		if (counters->value[i] > COUNTER_MASK) {
			counters->value[i] &= COUNTER_MASK;
			counters->global_status |= get_global_bit(i);
			pmu->pebs.armed |= pmu->pebs.enable & get_global_bit(i);
			overflowed |= BIT(i);
		}
	}
	if (overflowed & counters->pmi_enabled_mask)
		pmu_counters_raise_pmi(pmu);
}

bool pmu_rdpmc(const struct pmu *pmu, uint32_t index, uint64_t *value)
{
	uint32_t fixed = index - RDPMC_FIXED;

	if (index < pmu->model.nr_gp_counters)
		*value = pmu->counters.value[index];
	else if (fixed < pmu->model.nr_fixed_counters)
		*value = pmu->counters.value[PMU_MAX_GP_COUNTERS + fixed];
	else
		return false;
	return true;
}

/* The registers that set or clear the status bits that are written to them. */
static enum pmu_access access_status_set_or_clear(struct pmu_counters *counters,
						  bool set, uint64_t bits,
						  uint64_t *value, bool write)
{
	if (!write)
		*value = 0;
	else if (set)
		counters->global_status |= *value & bits;
	else
		counters->global_status &= ~*value;
	return PMU_DONE;
}

/* AMD's registers ignore reserved bits: Linux clears the status with all ones. */
static enum pmu_access access_amd_msr(struct pmu *pmu, uint32_t msr,
				      uint64_t *value, bool write)
{
	uint64_t bits = get_global_counter_mask(&pmu->model);
	uint64_t frozen = pmu->model.no_freeze ? 0 : GLOBAL_STATUS_LBRS_FROZEN;
	struct pmu_counters *counters = &pmu->counters;
	uint32_t i;

	if (msr - MSR_K7_EVNTSEL0 < 4)
		msr = MSR_F15H_PERF_CTL + 2 * (msr - MSR_K7_EVNTSEL0);
	else if (msr - MSR_K7_PERFCTR0 < 4)
		msr = MSR_F15H_PERF_CTL + 2 * (msr - MSR_K7_PERFCTR0) + 1;
	i = (msr - MSR_F15H_PERF_CTL) / 2;
	if (i < pmu->model.nr_gp_counters && (msr & 1))
		return access_masked_register(&counters->value[i], COUNTER_MASK,
					      value, write);
	if (i < pmu->model.nr_gp_counters)
		return access_masked_register(&counters->select[i], UINT64_MAX,
					      value, write);
	if (pmu->model.version < 2)
		return PMU_UNKNOWN;

	switch (msr) {
	case MSR_AMD64_PERF_CNTR_GLOBAL_CTL:
		return access_masked_register(&counters->global_control, bits,
					      value, write);
	case MSR_AMD64_PERF_CNTR_GLOBAL_STATUS:
		return access_read_only_register(counters->global_status, value,
						 write);
	case MSR_AMD64_PERF_CNTR_GLOBAL_STATUS_CLR:
	case MSR_AMD64_PERF_CNTR_GLOBAL_STATUS_SET:
		return access_status_set_or_clear(
			counters, msr == MSR_AMD64_PERF_CNTR_GLOBAL_STATUS_SET,
			bits | frozen, value, write);
	default:
		return PMU_UNKNOWN;
	}
}

static uint64_t get_perf_capabilities(const struct pmu_model *model)
{
	uint64_t lbr_format = model->lbr == PMU_ARCH_LBR ? 0x3f :
			      has_legacy_info(model)	 ? 5 :
							   4;

	return lbr_format | PERF_CAP_SMM_FREEZE | PERF_CAP_FW_WRITES |
	       (model->pebs ? PERF_CAP_PEBS_BITS : 0);
}

static enum pmu_access access_intel_status_msr(struct pmu *pmu, bool set,
					       uint64_t *value, bool write)
{
	/* The top three are for the uncore, PEBS and a changed condition. */
	uint64_t bits = get_global_counter_mask(&pmu->model) | ~LOW_BITS(61);

	if (pmu->model.version >= 4)
		bits |= GLOBAL_STATUS_LBRS_FROZEN |
			GLOBAL_STATUS_COUNTERS_FROZEN;
	else if (set)
		return PMU_UNKNOWN;
	if (write && (*value & ~bits))
		return PMU_FAULT;
	return access_status_set_or_clear(&pmu->counters, set, bits, value,
					  write);
}

static enum pmu_access access_intel_msr(struct pmu *pmu, uint32_t msr,
					uint64_t *value, bool write)
{
	const struct pmu_model *model = &pmu->model;
	struct pmu_counters *counters = &pmu->counters;
	uint64_t *fixed = &counters->value[PMU_MAX_GP_COUNTERS];
	uint64_t fixed_bits = LOW_BITS(4 * model->nr_fixed_counters);

	if (msr - MSR_IA32_PERFCTR0 < model->nr_gp_counters) {
		*value = (int32_t)*value;
		return access_masked_register(
			&counters->value[msr - MSR_IA32_PERFCTR0], COUNTER_MASK,
			value, write);
	}
	if (msr - MSR_IA32_PMC0 < model->nr_gp_counters)
		return access_checked_register(
			&counters->value[msr - MSR_IA32_PMC0], COUNTER_MASK,
			value, write);
	if (msr - MSR_P6_EVNTSEL0 < model->nr_gp_counters)
		return access_checked_register(
			&counters->select[msr - MSR_P6_EVNTSEL0],
			UINT32_MAX | (model->pebs ? EVENTSEL_ADAPTIVE : 0),
			value, write);
	if (msr - MSR_CORE_PERF_FIXED_CTR0 < model->nr_fixed_counters)
		return access_checked_register(
			&fixed[msr - MSR_CORE_PERF_FIXED_CTR0], COUNTER_MASK,
			value, write);

	switch (msr) {
	case MSR_IA32_PERF_CAPABILITIES:
		return access_read_only_register(get_perf_capabilities(model),
						 value, write);
	case MSR_CORE_PERF_FIXED_CTR_CTRL:
		if (model->pebs)
			fixed_bits |= (fixed_bits & 0x1111) * FIXED_ADAPTIVE;
		return access_checked_register(&counters->fixed_control,
					       fixed_bits, value, write);
	case PMU_MSR_GLOBAL_CTRL:
		return access_checked_register(&counters->global_control,
					       get_global_counter_mask(model),
					       value, write);
	case MSR_CORE_PERF_GLOBAL_STATUS:
		return access_read_only_register(counters->global_status, value,
						 write);
	case MSR_CORE_PERF_GLOBAL_OVF_CTRL:
	case MSR_CORE_PERF_GLOBAL_STATUS_SET:
		return access_intel_status_msr(
			pmu, msr == MSR_CORE_PERF_GLOBAL_STATUS_SET, value,
			write);
	default:
		return PMU_UNKNOWN;
	}
}

enum pmu_access pmu_counters_access_msr(struct pmu *pmu, uint32_t msr,
					uint64_t *value, bool write)
{
	enum pmu_access result = PMU_UNKNOWN;

	if (pmu->model.counters == PMU_AMD_COUNTERS)
		result = access_amd_msr(pmu, msr, value, write);
	else if (pmu->model.counters == PMU_INTEL_COUNTERS)
		result = access_intel_msr(pmu, msr, value, write);
	if (write && result == PMU_DONE)
		pmu_counters_decode(pmu);
	return result;
}
