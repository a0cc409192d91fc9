// SPDX-License-Identifier: GPL-2.0
/*
 * Last branch records: one ring of records behind three sets of registers,
 * which are AMD's LbrExtV2, Intel's Architectural LBR and Intel's legacy LBR.
 *
 * All three filter a branch by the privilege level of its target.
 */
#include <string.h>

#include "parts.h"

/* In LBR_SELECT. A set bit suppresses. */
#define LBR_SEL_NO_KERNEL BIT(0)
#define LBR_SEL_NO_USER BIT(1)
#define LBR_SEL_CALL_STACK BIT(9) /* legacy only */

#define MSR_AMD64_LBR_SELECT 0xc000010e
#define MSR_AMD_DBG_EXTN_CFG 0xc000010f
#define MSR_AMD_SAMP_BR_FROM 0xc0010300 /* FROM and TO alternate */
#define MSR_IA32_LASTBRANCHFROMIP \
	0x1db /* the four registers of the one-entry LBR */
#define AMD_TO_SPECULATIVE BIT(62)
#define AMD_TO_VALID BIT(63)

#define MSR_LBR_SELECT 0x1c8
#define MSR_LBR_TOS 0x1c9
#define MSR_LBR_NHM_FROM 0x680
#define MSR_LBR_NHM_TO 0x6c0
#define MSR_LBR_INFO_0 0xdc0
#define LEGACY_INFO_BITS 0xe00000000000ffffULL

#define MSR_IA32_LER_FROM_IP 0x1dd
#define MSR_IA32_LER_TO_IP 0x1de
#define MSR_IA32_LER_INFO 0x1e0
#define MSR_ARCH_LBR_INFO_0 0x1200
#define MSR_ARCH_LBR_DEPTH 0x14cf
#define MSR_ARCH_LBR_FROM_0 0x1500
#define MSR_ARCH_LBR_TO_0 0x1600
#define ARCH_LBR_CTL_OS BIT(1)
#define ARCH_LBR_CTL_USR BIT(2)
#define ARCH_LBR_CTL_CALL_STACK BIT(3)
#define LBR_INFO_BR_TYPE_OFFSET 56
#define ARCH_TYPE_OTHER 8
#define LBR_INFO_CYC_CNT_VALID BIT(60)
#define ARCH_EVENT_INFO_BITS 0xef00000000000000ULL

#define LBR_INFO_MISPRED BIT(63)
#define CORRUPTION_INTERVAL 7

/* The bit of LBR_SELECT that suppresses a kind, and of LBR_CTL that records it. */
static const struct {
	uint8_t select, control;
} filter_bit[] = {
	[PMU_CONDITIONAL] = { 2, 16 },	 [PMU_RELATIVE_JUMP] = { 7, 17 },
	[PMU_INDIRECT_JUMP] = { 6, 18 }, [PMU_RELATIVE_CALL] = { 3, 19 },
	[PMU_INDIRECT_CALL] = { 4, 20 }, [PMU_RETURN] = { 5, 21 },
	[PMU_FAR] = { 8, 22 },
};

static void clear_entries(struct pmu_lbr *lbr)
{
	memset(lbr->slot, 0, sizeof(lbr->slot));
	lbr->last_record_cycles = 0;
}

static void push_record(struct pmu *pmu, uint64_t from, uint64_t to,
			uint64_t info)
{
	struct pmu_lbr *lbr = &pmu->lbr;

	if (pmu->model.corrupt &&
	    ++lbr->records_since_corruption == CORRUPTION_INTERVAL) {
		lbr->records_since_corruption = 0;
		to ^= 1;
	}
	lbr->newest = (lbr->newest ?: lbr->depth) - 1;
	lbr->slot[lbr->newest] = (struct pmu_record){ from, to, info };
}

/* In call-stack mode. Returns whether the branch is still to be pushed. */
static bool update_call_stack(struct pmu_lbr *lbr,
			      const struct pmu_branch *branch)
{
	if (branch->kind != PMU_RETURN)
		return branch->kind != PMU_RELATIVE_CALL || !branch->to_next;
	lbr->slot[lbr->newest] = (struct pmu_record){ 0 };
	lbr->newest = (lbr->newest + 1) % lbr->depth;
	return false;
}

/* Since the last record, or 0 if that is unknown. */
static uint64_t get_and_reset_cycles(struct pmu *pmu)
{
	uint64_t cycles = pmu->lbr.last_record_cycles ?
				  pmu->cycles - pmu->lbr.last_record_cycles :
				  0;

	pmu->lbr.last_record_cycles = pmu->cycles;
	return cycles < UINT16_MAX ? cycles : UINT16_MAX;
}

static uint64_t get_mispredict_bit(const struct pmu_branch *branch)
{
	return branch->mispredicted ? LBR_INFO_MISPRED : 0;
}

static bool is_selected(const struct pmu_lbr *lbr,
			const struct pmu_branch *branch)
{
	return !(lbr->select & BIT(filter_bit[branch->kind].select)) &&
	       !(lbr->select &
		 (branch->to_user ? LBR_SEL_NO_USER : LBR_SEL_NO_KERNEL));
}

static void record_amd(struct pmu *pmu, const struct pmu_branch *branch)
{
	bool speculative = branch->predicted && !branch->mispredicted;
	uint64_t from = branch->from -
			(pmu->model.fused ? branch->fusable_length : 0);

	if (is_selected(&pmu->lbr, branch))
		push_record(pmu,
			    (from & LOW_BITS(63)) | get_mispredict_bit(branch),
			    (branch->to & LOW_BITS(61)) | AMD_TO_VALID |
				    (speculative ? AMD_TO_SPECULATIVE : 0),
			    0);
}

/* Without INFO, the top three bits of FROM are a mispredict and two for TSX. */
static void record_legacy(struct pmu *pmu, const struct pmu_branch *branch)
{
	struct pmu_lbr *lbr = &pmu->lbr;

	if (!is_selected(lbr, branch) || ((lbr->select & LBR_SEL_CALL_STACK) &&
					  !update_call_stack(lbr, branch)))
		return;
	if (has_legacy_info(&pmu->model))
		push_record(pmu, branch->from, branch->to,
			    get_and_reset_cycles(pmu) |
				    get_mispredict_bit(branch));
	else
		push_record(pmu,
			    (branch->from & LOW_BITS(61)) |
				    get_mispredict_bit(branch),
			    branch->to, 0);
}

/* Arch LBR hides a source at a privilege level that is filtered out. */
static void record_arch(struct pmu *pmu, const struct pmu_branch *branch)
{
	uint64_t type = branch->kind == PMU_FAR ? ARCH_TYPE_OTHER :
						  branch->kind;
	uint64_t cycles, control = pmu->lbr.control;
	bool shows_source = control & (branch->from_user ? ARCH_LBR_CTL_USR :
							   ARCH_LBR_CTL_OS);

	if (!(control & BIT(filter_bit[branch->kind].control)) ||
	    !(control &
	      (branch->to_user ? ARCH_LBR_CTL_USR : ARCH_LBR_CTL_OS)) ||
	    ((control & ARCH_LBR_CTL_CALL_STACK) &&
	     !update_call_stack(&pmu->lbr, branch)))
		return;
	cycles = get_and_reset_cycles(pmu);
	push_record(pmu, shows_source ? branch->from : UINT64_MAX, branch->to,
		    type << LBR_INFO_BR_TYPE_OFFSET |
			    get_mispredict_bit(branch) | cycles |
			    (cycles ? LBR_INFO_CYC_CNT_VALID : 0));
}

bool pmu_lbr_is_enabled(const struct pmu *pmu)
{
	switch (pmu->model.lbr) {
	case PMU_AMD_LBR:
		return pmu->lbr.control & DBG_EXTN_CFG_LBRV2EN;
	case PMU_ARCH_LBR:
		return pmu->lbr.control & ARCH_LBR_CTL_LBREN;
	case PMU_LEGACY_LBR:
		return pmu->debugctl & DEBUGCTLMSR_LBR;
	default:
		return false;
	}
}

static bool is_recording(const struct pmu *pmu)
{
	return pmu_lbr_is_enabled(pmu) &&
	       !(pmu->counters.global_status & GLOBAL_STATUS_LBRS_FROZEN);
}

void pmu_lbr_record(struct pmu *pmu, const struct pmu_branch *branch)
{
	if (records_last_branch(pmu)) {
		pmu->amd_last_branch[0] = branch->from;
		pmu->amd_last_branch[1] = branch->to;
	}
	if (!is_recording(pmu))
		return;
	if (pmu->model.lbr == PMU_AMD_LBR)
		record_amd(pmu, branch);
	else if (pmu->model.lbr == PMU_ARCH_LBR)
		record_arch(pmu, branch);
	else
		record_legacy(pmu, branch);
}

void pmu_lbr_handle_event(struct pmu *pmu, bool debug_exception)
{
	struct pmu_lbr *lbr = &pmu->lbr;

	if (records_last_branch(pmu)) {
		pmu->amd_last_branch[2] = pmu->amd_last_branch[0];
		pmu->amd_last_branch[3] = pmu->amd_last_branch[1];
	}
	if (debug_exception)
		pmu->debugctl &= ~DEBUGCTLMSR_LBR;
	if (pmu->model.lbr != PMU_ARCH_LBR)
		return;
	if (debug_exception) {
		lbr->control &= ~ARCH_LBR_CTL_LBREN;
	} else if (is_recording(pmu)) {
		lbr->last_event = *get_lbr_entry(lbr, 0);
		lbr->last_event.info &= ARCH_EVENT_INFO_BITS;
	}
}

void pmu_idle(struct pmu *pmu)
{
	if (pmu->model.idle_clears) {
		clear_entries(&pmu->lbr);
		pmu->lbr.last_event = (struct pmu_record){ 0 };
	}
}

static uint64_t make_canonical(const struct pmu *pmu, uint64_t address)
{
	unsigned int unused_bits = 64 - pmu->model.address_bits;

	return (int64_t)(address << unused_bits) >> unused_bits;
}

/* Accesses in guest mode are not counted. */
static void increment_stat(struct pmu *pmu, enum pmu_stat stat)
{
	pmu->stats[stat] += !pmu->guest_mode;
}

static enum pmu_access access_record_msr(struct pmu *pmu, uint64_t *reg,
					 uint64_t bits, uint64_t *value,
					 bool write)
{
	increment_stat(pmu,
		       write ? PMU_STAT_RECORD_WRITES : PMU_STAT_RECORD_READS);
	return access_checked_register(reg, bits, value, write);
}

static enum pmu_access access_amd_msr(struct pmu *pmu, uint32_t msr,
				      uint64_t *value, bool write)
{
	struct pmu_lbr *lbr = &pmu->lbr;
	uint32_t i = (msr - MSR_AMD_SAMP_BR_FROM) / 2;

	if (i < lbr->depth)
		return access_record_msr(pmu,
					 msr & 1 ? &get_lbr_entry(lbr, i)->to :
						   &get_lbr_entry(lbr, i)->from,
					 UINT64_MAX, value, write);
	if (msr - MSR_IA32_LASTBRANCHFROMIP < ARRAY_SIZE(pmu->amd_last_branch))
		return access_read_only_register(
			pmu->amd_last_branch[msr - MSR_IA32_LASTBRANCHFROMIP],
			value, write);
	if (msr != MSR_AMD64_LBR_SELECT && msr != MSR_AMD_DBG_EXTN_CFG)
		return PMU_UNKNOWN;
	increment_stat(pmu, PMU_STAT_CONTROL_ACCESSES);
	return msr == MSR_AMD64_LBR_SELECT ?
		       access_masked_register(&lbr->select, LBR_SEL_MASK, value,
					      write) :
		       access_masked_register(&lbr->control,
					      DBG_EXTN_CFG_LBRV2EN |
						      get_shared_control_bits(
							      pmu),
					      value, write);
}

/* The legacy registers count upwards as the slots count downwards. */
static unsigned int get_legacy_index(const struct pmu_lbr *lbr, uint64_t i)
{
	return -i % lbr->depth;
}

/* The address must be canonical, but for the @flags above it. */
static enum pmu_access access_legacy_address_msr(struct pmu *pmu, uint64_t *reg,
						 uint64_t flags,
						 uint64_t *value, bool write)
{
	if (write && ((*value ^ make_canonical(pmu, *value)) & ~flags))
		return PMU_FAULT;
	return access_record_msr(pmu, reg, UINT64_MAX, value, write);
}

static enum pmu_access access_legacy_msr(struct pmu *pmu, uint32_t msr,
					 uint64_t *value, bool write)
{
	bool has_info = has_legacy_info(&pmu->model);
	struct pmu_lbr *lbr = &pmu->lbr;
	struct pmu_record *slot = &lbr->slot[get_legacy_index(lbr, msr)];
	uint64_t tos = get_legacy_index(lbr, lbr->newest);
	enum pmu_access result;

	if (msr - MSR_LBR_NHM_FROM < lbr->depth)
		return access_legacy_address_msr(
			pmu, &slot->from, has_info ? 0 : LBR_INFO_MISPRED,
			value, write);
	if (msr - MSR_LBR_NHM_TO < lbr->depth)
		return access_legacy_address_msr(pmu, &slot->to, 0, value,
						 write);
	if (msr - MSR_LBR_INFO_0 < lbr->depth && has_info)
		return access_record_msr(pmu, &slot->info, LEGACY_INFO_BITS,
					 value, write);
	if (msr != MSR_LBR_SELECT && msr != MSR_LBR_TOS)
		return PMU_UNKNOWN;
	increment_stat(pmu, PMU_STAT_CONTROL_ACCESSES);
	if (msr == MSR_LBR_SELECT)
		return access_checked_register(
			&lbr->select, LBR_SEL_MASK | LBR_SEL_CALL_STACK, value,
			write);
	result = access_checked_register(&tos, lbr->depth - 1, value, write);
	lbr->newest = get_legacy_index(lbr, tos);
	return result;
}

static enum pmu_access access_arch_depth_msr(struct pmu *pmu, uint64_t *value,
					     bool write)
{
	if (!write) {
		*value = pmu->lbr.depth;
		return PMU_DONE;
	}
	if (!*value || *value > PMU_MAX_DEPTH || *value % 8 ||
	    !(get_arch_lbr_depth_mask(&pmu->model) & BIT(*value / 8 - 1)))
		return PMU_FAULT;
	pmu->lbr.depth = *value;
	pmu->lbr.newest = 0;
	clear_entries(&pmu->lbr);
	return PMU_DONE;
}

static enum pmu_access access_arch_msr(struct pmu *pmu, uint32_t msr,
				       uint64_t *value, bool write)
{
	struct pmu_lbr *lbr = &pmu->lbr;
	struct pmu_record *record = get_lbr_entry(lbr, msr & 0xff);

	if (msr - MSR_ARCH_LBR_INFO_0 < lbr->depth)
		return access_record_msr(pmu, &record->info, UINT64_MAX, value,
					 write);
	if (msr - MSR_ARCH_LBR_FROM_0 < lbr->depth ||
	    msr - MSR_ARCH_LBR_TO_0 < lbr->depth) {
		*value = make_canonical(pmu, *value);
		return access_record_msr(
			pmu,
			msr < MSR_ARCH_LBR_TO_0 ? &record->from : &record->to,
			UINT64_MAX, value, write);
	}
	switch (msr) {
	case PMU_MSR_LBR_CTL:
		increment_stat(pmu, PMU_STAT_CONTROL_ACCESSES);
		if (write)
			lbr->last_record_cycles = 0;
		return access_checked_register(&lbr->control, ARCH_LBR_CTL_MASK,
					       value, write);
	case MSR_ARCH_LBR_DEPTH:
		increment_stat(pmu, PMU_STAT_CONTROL_ACCESSES);
		return access_arch_depth_msr(pmu, value, write);
	case MSR_IA32_LER_FROM_IP:
	case MSR_IA32_LER_TO_IP:
		*value = make_canonical(pmu, *value);
		return access_masked_register(msr == MSR_IA32_LER_TO_IP ?
						      &lbr->last_event.to :
						      &lbr->last_event.from,
					      UINT64_MAX, value, write);
	case MSR_IA32_LER_INFO:
		return access_masked_register(&lbr->last_event.info,
					      ARCH_EVENT_INFO_BITS, value,
					      write);
	default:
		return PMU_UNKNOWN;
	}
}

enum pmu_access pmu_lbr_access_msr(struct pmu *pmu, uint32_t msr,
				   uint64_t *value, bool write)
{
	switch (pmu->model.lbr) {
	case PMU_AMD_LBR:
		return access_amd_msr(pmu, msr, value, write);
	case PMU_ARCH_LBR:
		return access_arch_msr(pmu, msr, value, write);
	case PMU_LEGACY_LBR:
		return access_legacy_msr(pmu, msr, value, write);
	default:
		return PMU_UNKNOWN;
	}
}

bool pmu_begin_save(struct pmu *pmu)
{
	static const struct pmu_lbr initial;
	const struct pmu_lbr *lbr = &pmu->lbr;

	pmu->stats[PMU_STAT_XSAVES]++;
	return !pmu->model.xsaves_skips_init || lbr->control ||
	       memcmp(lbr->slot, initial.slot, sizeof(lbr->slot)) ||
	       memcmp(&lbr->last_event, &initial.last_event,
		      sizeof(lbr->last_event));
}

/* Entries beyond the present depth are not written. */
void pmu_save_image(struct pmu *pmu, struct pmu_image *image)
{
	struct pmu_lbr *lbr = &pmu->lbr;
	unsigned int i;

	image->control = lbr->control;
	image->depth = lbr->depth;
	image->last_event = lbr->last_event;
	for (i = 0; i < lbr->depth; i++)
		image->entry[i] = *get_lbr_entry(lbr, i);
}

static struct pmu_record make_canonical_record(const struct pmu *pmu,
					       struct pmu_record record)
{
	record.from = make_canonical(pmu, record.from);
	record.to = make_canonical(pmu, record.to);
	return record;
}

/* The depth is compared and never loaded, so zeros give the initial state. */
bool pmu_restore_image(struct pmu *pmu, const struct pmu_image *image)
{
	struct pmu_lbr *lbr = &pmu->lbr;
	unsigned int i;

	if (image->control & ~ARCH_LBR_CTL_MASK)
		return false;
	pmu->stats[PMU_STAT_XRSTORS]++;
	lbr->control = image->control;
	lbr->last_event = (struct pmu_record){ 0 };
	clear_entries(lbr);
	if (image->depth != lbr->depth)
		return true;
	lbr->last_event = make_canonical_record(pmu, image->last_event);
	for (i = 0; i < lbr->depth; i++)
		*get_lbr_entry(lbr, i) =
			make_canonical_record(pmu, image->entry[i]);
	return true;
}
