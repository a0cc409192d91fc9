// SPDX-License-Identifier: GPL-2.0
/*
 * Writing one PEBS record. See pebs.h.
 *
 * The DS area is the guest's own memory, and may change at any time. Each field is
 * read once, and every address is only ever given back to guest->copy().
 *
 * Linux caches PEBS_DATA_CFG and the size of a record. When a CPU comes online it resets
 * only the size, to that of the basic group; and after a kexec it assumes that the register
 * is 0. Either way it steps through the buffer by a size that the register does not give,
 * which its interrupt threshold shows. Such a guest gets basic records, unless it records
 * branches. It then gets a "truncated" record: a whole one, but with the index advanced past
 * the basic group only. Linux 6.12 parses that by its first word. Later releases skip it,
 * and from then on get basic records too.
 */
#include "shared/sampler.h"
#include "shared/x86/pebs.h"

#define RECORD_SIZE_SHIFT 48
#define BASIC_RECORD_SIZE 32
/* More than the counters that Linux assumes on any model. */
#define MAX_RESERVED_RECORDS 16

/* The part of the DS area that follows the four words for BTS. */
#define DS_PEBS_FIELDS_OFFSET 32
struct ds_area {
	u64 base, index, end;
	u64 threshold; /* every record raises a PMI, whatever this is */
	u64 reset_value[ARCH_MAX_GP_COUNTERS + ARCH_NR_FIXED];
};

struct record {
	u64 format, address, counters, tsc;
	/* Memory, general registers, XMM registers and branch entries: those that are requested. */
	u64 groups[4 + 2 + 3 * PEBS_NR_REGISTERS + 3 * HVPMU_MAX_DEPTH];
};

static bool is_adaptive(const struct hvpmu_vpmu *vpmu, unsigned int index)
{
	if (index < vpmu->nr_gp_counters)
		return vpmu->counters.counter[index].select &
		       PERFEVTSEL_ADAPTIVE;
	return vpmu->fixed_control &
	       BIT_ULL(32 + 4 * (index - vpmu->nr_gp_counters));
}

/* The events for which a processor gives a data address; for any other it gives zeros. */
static bool is_memory_event(const struct hvpmu_counter *c)
{
	u8 event = c->select;

	return event == 0xcd || (event >= 0xd0 && event <= 0xd4);
}

/*
 * The address of a branch event: the source of the newest record, as on a processor,
 * provided that the rest of the record is of that same instant. Otherwise 0.
 */
static u64 get_branch_address(const struct hvpmu_sampler *s, u64 groups,
			      u64 rip)
{
	const struct hvpmu_vpmu *vpmu = &s->vpmu;
	struct hvpmu_record newest_record;

	if (!s->nr_records || !hvpmu_filter_has_last_branch(s->request.filter))
		return 0;
	newest_record = vpmu->ops->decode(
		&vpmu->slot[hvpmu_vpmu_get_slot_index(vpmu, 0)]);
	/*
	 * It is of the other privilege level, or with LBR passthrough may be that of an interrupt.
	 */
	if ((newest_record.from ^ rip) >> 63 ||
	    (s->next_delivery->has_untrapped_reads &&
	     newest_record.type == HVPMU_BRANCH_FAR))
		return 0;
	/* After a software trace that ended short, the guest may have run on through calls. */
	if ((!s->is_full && s->phase == HVPMU_READY) ||
	    ((groups & HVPMU_PEBS_REGISTERS) && newest_record.to != rip))
		return 0;
	return newest_record.from;
}

/*
 * Set the record's address, and its counters to those of @deliverable_mask for which that address will
 * do. The instruction that the guest is about to run will do for cycles and instructions.
 * It will for a branch event too if the record has the general registers: Linux asks for
 * them at precision 1, and then does not report the address as exact.
 */
static enum hvpmu_drop select_counters(struct record *record,
				       const struct hvpmu_sampler *s,
				       u64 deliverable_mask, u64 groups,
				       u64 rip)
{
	u64 every_instruction_mask = 0, branch_mask = 0, address = 0;
	enum hvpmu_drop drop = HVPMU_DROP_EVENT_ADDRESS;
	const struct hvpmu_counter *c;

	for_each_counter(c, &s->vpmu.counters) {
		if (!(deliverable_mask & c->bit))
			continue;
		if (c->counts_every_instruction)
			every_instruction_mask |= c->bit;
		else if (c->counts_branches)
			branch_mask |= c->bit;
		else if ((groups & PEBS_MEMORY) && is_memory_event(c))
			drop = HVPMU_DROP_DATA_ADDRESS;
	}
	if (!every_instruction_mask)
		address = get_branch_address(s, groups, rip);
	record->address = address ?: rip;
	record->counters = every_instruction_mask |
			   (address || (groups & PEBS_GPRS) ? branch_mask : 0);
	return record->counters ? HVPMU_DROP_NONE : drop;
}

static void append_branch_entries(u64 *word, const struct hvpmu_sampler *s,
				  unsigned int nr_entries)
{
	const struct hvpmu_vpmu *vpmu = &s->vpmu;
	unsigned int i, nr = s->request.filter ?
				     min_t(u32, s->nr_records, nr_entries) :
				     0;

	for (i = 0; i < nr; i++) {
		const struct hvpmu_slot *slot =
			&vpmu->slot[hvpmu_vpmu_get_slot_index(vpmu, i)];

		word[3 * i] = vpmu->ops->decode(slot).from;
		word[3 * i + 1] = slot->to;
		word[3 * i + 2] = slot->info;
	}
}

static unsigned int get_entry_count(u64 groups)
{
	return groups & PEBS_BRANCHES ?
		       (groups >> PEBS_ENTRIES_SHIFT) % HVPMU_MAX_DEPTH + 1 :
		       0;
}

static u64 get_record_size(u64 groups)
{
	return BASIC_RECORD_SIZE +
	       sizeof(u64) * ((groups & PEBS_MEMORY ? 4 : 0) +
			      (groups & PEBS_GPRS ? 2 + PEBS_NR_REGISTERS : 0) +
			      (groups & PEBS_XMM ? 2 * PEBS_NR_REGISTERS : 0) +
			      3 * get_entry_count(groups));
}

/* Fill in the rest of @record, whose groups are zeroed. */
static void fill_record(struct record *record, const struct hvpmu_sampler *s,
			u64 groups, struct hvpmu_pebs_guest *guest)
{
	u64 *word = record->groups;

	if (groups & PEBS_MEMORY)
		word += 4;
	if (groups & PEBS_GPRS) {
		*word++ = guest->rflags;
		*word++ = guest->rip;
		memcpy(word, guest->gpr, sizeof(guest->gpr));
		word += PEBS_NR_REGISTERS;
	}
	if (groups & PEBS_XMM) {
		guest->read_xmm(guest, word);
		word += 2 * PEBS_NR_REGISTERS;
	}
	append_branch_entries(word, s, get_entry_count(groups));
	record->format = get_record_size(groups) << RECORD_SIZE_SHIFT | groups;
	record->tsc = guest->tsc;
}

/*
 * Whether the guest expects basic records, although they have @size bytes. Linux puts the
 * threshold one record into the buffer, or one for each counter before its end.
 */
static bool expects_basic_size(const struct hvpmu_vpmu *vpmu,
			       const struct ds_area *ds_area, u64 size)
{
	u64 reserved_bytes = ds_area->end - ds_area->threshold;

	if (size == BASIC_RECORD_SIZE)
		return false;
	return ds_area->threshold == ds_area->base + BASIC_RECORD_SIZE ||
	       (reserved_bytes >= vpmu->nr_gp_counters * BASIC_RECORD_SIZE &&
		reserved_bytes <= MAX_RESERVED_RECORDS * BASIC_RECORD_SIZE &&
		reserved_bytes < vpmu->nr_gp_counters * size &&
		reserved_bytes != size);
}

/* The index moves last, so the guest never finds half a record. */
static bool append_record(struct hvpmu_pebs_guest *guest, u64 address,
			  struct ds_area *ds_area, struct record *record,
			  u64 stride)
{
	u64 size = record->format >> RECORD_SIZE_SHIFT;

	if (ds_area->index < ds_area->base || ds_area->index > ds_area->end ||
	    ds_area->end - ds_area->index < size ||
	    !guest->copy(guest, ds_area->index, record, size, true))
		return false;
	ds_area->index += stride;
	return guest->copy(guest, address + offsetof(struct ds_area, index),
			   &ds_area->index, sizeof(ds_area->index), true);
}

static void reload_counter(struct hvpmu_vpmu *vpmu, unsigned int index,
			   const struct ds_area *ds_area,
			   struct hvpmu_pebs_guest *guest)
{
	u64 reset_value =
		ds_area->reset_value[index < vpmu->nr_gp_counters ?
					     index :
					     ARCH_MAX_GP_COUNTERS + index -
						     vpmu->nr_gp_counters];

	if (hvpmu_counters_are_in_kvm(&vpmu->counters))
		guest->reload(guest, index, reset_value);
	else
		hvpmu_counter_reload(&vpmu->counters.counter[index],
				     reset_value);
}

/* Count the stack or its loss. Linux reads a counter when it makes a sample of its record. */
void hvpmu_pebs_check_truncated_record(struct hvpmu_vpmu *vpmu)
{
	struct hvpmu_sampler *s =
		container_of(vpmu, struct hvpmu_sampler, vpmu);
	const struct hvpmu_counter *c;

	for_each_counter(c, &vpmu->counters)
		if ((vpmu->truncated_counters & c->bit) && !c->is_observed)
			vpmu->guest_rejects_truncated_records = true;
	vpmu->truncated_counters = 0;
	if (vpmu->guest_rejects_truncated_records) {
		if (vpmu->truncated_nr_records)
			hvpmu_sampler_count_drop(s, HVPMU_DROP_DEBUG_STORE);
		return;
	}
	/* For the tracepoint at the sample's end. */
	if (s->phase == HVPMU_IN_HANDLER)
		s->nr_records += vpmu->truncated_nr_records;
	hvpmu_sampler_get_stats(s)->count[HVPMU_STAT_FULL] +=
		vpmu->truncated_is_full;
	hvpmu_sampler_get_stats(s)->count[HVPMU_STAT_RECORDS] +=
		vpmu->truncated_nr_records;
}

/* False if another counter's sample reads the stack from the registers in the same PMI. */
static bool is_only_consumer(const struct hvpmu_sampler *s, u64 counters)
{
	return hvpmu_counters_get_deliverable_pmis(&s->vpmu.counters) ==
	       counters;
}

/* The stack is counted once the guest's handler has accepted the record. */
static void track_truncated_record(struct hvpmu_sampler *s, u64 counters)
{
	struct hvpmu_vpmu *vpmu = &s->vpmu;
	struct hvpmu_counter *c;

	vpmu->truncated_counters = counters;
	vpmu->truncated_is_full = false;
	vpmu->truncated_nr_records = 0;
	if (is_only_consumer(s, counters)) {
		vpmu->truncated_is_full = s->is_full;
		vpmu->truncated_nr_records = s->nr_records;
		s->is_full = false;
		s->nr_records = 0;
	}
	for_each_counter(c, &vpmu->counters)
		if (counters & c->bit)
			c->is_observed = false;
}

/* The sample's stack does not reach the guest, so the statistics must not count it. */
static void discard_stack(struct hvpmu_sampler *s)
{
	if (s->nr_records && (s->vpmu.pebs_config & PEBS_BRANCHES))
		hvpmu_sampler_count_drop(s, HVPMU_DROP_DEBUG_STORE);
	s->nr_records = 0;
	s->is_full = false;
}

static bool any_counter_is_adaptive(const struct hvpmu_vpmu *vpmu,
				    u64 deliverable_mask)
{
	unsigned int i;

	for (i = 0; i < vpmu->counters.nr; i++)
		if ((deliverable_mask & vpmu->counters.counter[i].bit) &&
		    is_adaptive(vpmu, i))
			return true;
	return false;
}

enum hvpmu_drop hvpmu_pebs_write(struct hvpmu_sampler *s, u64 deliverable_mask,
				 struct hvpmu_pebs_guest *guest)
{
	struct hvpmu_vpmu *vpmu = &s->vpmu;
	u64 address = vpmu->ds_area + DS_PEBS_FIELDS_OFFSET;
	bool has_adaptive_counter =
		any_counter_is_adaptive(vpmu, deliverable_mask);
	u64 groups = has_adaptive_counter ? vpmu->pebs_config : 0;
	u64 stride = get_record_size(groups);
	struct record record = {};
	struct ds_area ds_area;
	enum hvpmu_drop drop;
	unsigned int i;

	if (!guest->copy(guest, address, &ds_area, sizeof(ds_area), false))
		return HVPMU_DROP_DEBUG_STORE;
	if (expects_basic_size(vpmu, &ds_area, stride)) {
		/* A second record would overwrite the groups of a truncated one. */
		if (ds_area.index != ds_area.base)
			return HVPMU_DROP_DEBUG_STORE;
		if (!(groups & PEBS_BRANCHES) || !hvpmu_sampler_get_filter(s) ||
		    vpmu->guest_rejects_truncated_records)
			groups = 0;
		stride = BASIC_RECORD_SIZE;
	}
	drop = select_counters(&record, s, deliverable_mask, groups,
			       guest->rip);
	if (drop != HVPMU_DROP_NONE)
		return drop;
	/* The other counters become deliverable again later. */
	vpmu->counters.postponed_mask |= deliverable_mask & ~record.counters;
	fill_record(&record, s, groups, guest);
	if (!append_record(guest, address, &ds_area, &record, stride))
		return HVPMU_DROP_DEBUG_STORE;

	if (has_adaptive_counter && !(groups & PEBS_BRANCHES) &&
	    is_only_consumer(s, record.counters))
		discard_stack(s);
	if (stride != get_record_size(groups))
		track_truncated_record(s, record.counters);
	for (i = 0; i < vpmu->counters.nr; i++)
		if (record.counters & vpmu->counters.counter[i].bit)
			reload_counter(vpmu, i, &ds_area, guest);
	return HVPMU_DROP_NONE;
}
