/* SPDX-License-Identifier: GPL-2.0 */
/* What the files of this directory share. */
#ifndef LAB_PMU_PARTS_H
#define LAB_PMU_PARTS_H

#include "pmu.h"

#define BIT(n) (1ULL << (n))
#define LOW_BITS(n) (BIT(n) - 1)
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

#define COUNTER_WIDTH 48

#define DEBUGCTLMSR_LBR BIT(0)
#define DEBUGCTLMSR_FREEZE_LBRS_ON_PMI BIT(11)
#define DEBUGCTLMSR_FREEZE_PERFMON_ON_PMI BIT(12)
#define DEBUGCTLMSR_FREEZE_IN_SMM BIT(14)

#define GLOBAL_STATUS_LBRS_FROZEN BIT(58)
#define GLOBAL_STATUS_COUNTERS_FROZEN BIT(59)
#define GLOBAL_STATUS_BUFFER_OVF BIT(62)

#define EVENTSEL_ADAPTIVE BIT(34)
#define FIXED_ADAPTIVE BIT(32)

/* AMD's LBR_SELECT and the legacy one have the same bits. */
#define LBR_SEL_MASK 0x1ff
#define DBG_EXTN_CFG_LBRV2EN BIT(6)
#define AMD_BRS_BITS 0x1cULL /* in DBG_EXTN_CFG too */
#define ARCH_LBR_CTL_LBREN BIT(0)
#define ARCH_LBR_CTL_MASK 0x7f000fULL

/* Access a register that ignores writes to bits outside @bits. */
static inline enum pmu_access access_masked_register(uint64_t *reg,
						     uint64_t bits,
						     uint64_t *value,
						     bool write)
{
	if (write)
		*reg = *value & bits;
	else
		*value = *reg;
	return PMU_DONE;
}

/* Access a register that faults on a write to bits outside @bits. */
static inline enum pmu_access access_checked_register(uint64_t *reg,
						      uint64_t bits,
						      uint64_t *value,
						      bool write)
{
	return write && (*value & ~bits) ?
		       PMU_FAULT :
		       access_masked_register(reg, bits, value, write);
}

static inline enum pmu_access access_read_only_register(uint64_t reg,
							uint64_t *value,
							bool write)
{
	*value = reg;
	return write ? PMU_FAULT : PMU_DONE;
}

/* The bits of the counters in the global registers. */
static inline uint64_t get_global_counter_mask(const struct pmu_model *model)
{
	return LOW_BITS(model->nr_gp_counters) |
	       LOW_BITS(model->nr_fixed_counters) << 32;
}

/* A counter's bit in the global registers. */
static inline uint64_t get_global_bit(int i)
{
	return BIT(i < PMU_MAX_GP_COUNTERS ? i : i - PMU_MAX_GP_COUNTERS + 32);
}

/* The legacy LBR has INFO registers from Skylake on, where it is 32 deep. */
static inline bool has_legacy_info(const struct pmu_model *model)
{
	return model->depth == 32;
}

/* As in leaf 0x1C: the largest depth, and those of 8, 16 and 32 below it. */
static inline uint32_t get_arch_lbr_depth_mask(const struct pmu_model *model)
{
	uint32_t largest = BIT(model->depth / 8 - 1);

	return largest | ((largest - 1) & (BIT(0) | BIT(1) | BIT(3)));
}

/* Entry 0 is the newest. */
static inline struct pmu_record *get_lbr_entry(struct pmu_lbr *lbr,
					       unsigned int i)
{
	return &lbr->slot[(lbr->newest + i) % lbr->depth];
}

/* The bits of DBG_EXTN_CFG that host and guest share. */
static inline uint64_t get_shared_control_bits(const struct pmu *pmu)
{
	return pmu->model.leaky_control ? AMD_BRS_BITS : 0;
}

/* AMD's one-entry LBR, which only amd-lbr has in the lab. */
static inline bool records_last_branch(const struct pmu *pmu)
{
	return pmu->model.lbr == PMU_AMD_LBR &&
	       (pmu->debugctl & DEBUGCTLMSR_LBR);
}

/* counters.c */

/* After any change to their controls. */
void pmu_counters_decode(struct pmu *pmu);
/* @events says how many of each enum pmu_event happened, all at one privilege level. */
void pmu_counters_add(struct pmu *pmu, bool user, const uint64_t *events);
enum pmu_access pmu_counters_access_msr(struct pmu *pmu, uint32_t msr,
					uint64_t *value, bool write);
void pmu_counters_raise_pmi(struct pmu *pmu);

/* pebs.c */

void pmu_pebs_handle_branch(struct pmu *pmu, const struct pmu_branch *branch);
enum pmu_access pmu_pebs_access_msr(struct pmu *pmu, uint32_t msr,
				    uint64_t *value, bool write);

/* lbr.c */

bool pmu_lbr_is_enabled(const struct pmu *pmu);
void pmu_lbr_record(struct pmu *pmu, const struct pmu_branch *branch);
/* An interrupt or exception is about to be recorded. */
void pmu_lbr_handle_event(struct pmu *pmu, bool debug_exception);
enum pmu_access pmu_lbr_access_msr(struct pmu *pmu, uint32_t msr,
				   uint64_t *value, bool write);

/* platform.c */

enum pmu_access pmu_platform_access_msr(struct pmu *pmu, uint32_t msr,
					uint64_t *value, bool write);

#endif
