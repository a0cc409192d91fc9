// SPDX-License-Identifier: GPL-2.0
/*
 * For any guest state and any sequence of debug exits, a software trace ends within its
 * limits.
 */
#include "tests/fuzz/fuzz.h"
#include "vmm/software/sw-trace.h"

static u8 code[HVPMU_PAGE], data_page[HVPMU_PAGE];
static struct hvpmu_decode_cache decode_cache;
static struct hvpmu_sw_trace sw_trace;

/* Of every four pages, one is code, two are data, and one is missing. */
static struct hvpmu_page find_page(const struct hvpmu_guest *guest, u64 address)
{
	u64 page_kind = address / HVPMU_PAGE % 4;

	return (struct hvpmu_page){ address,
				    page_kind == 2 ? nullptr :
				    page_kind	   ? data_page :
						     code,
				    page_kind, address };
}

static u64 get_syscall_entry(const struct hvpmu_guest *guest)
{
	return 0x100;
}

/* The fuzzer's registers decide whether the code counts as written. */
static u64 protect_code(const struct hvpmu_guest *guest,
			const struct hvpmu_code_pages *pages)
{
	assert(pages->nr <= HVPMU_MAX_CODE_PAGES);
	return guest->gpr[GPR_R11] + 1;
}

static void advance_to_endpoint(struct hvpmu_guest *guest, u8 selector)
{
	const struct hvpmu_endpoint *endpoint =
		&sw_trace.segment
			 .endpoint[selector % sw_trace.segment.nr_endpoints];
	const struct hvpmu_log_entry *access = sw_trace.segment.log.access;

	memcpy(guest->gpr, endpoint->at.gpr, sizeof(guest->gpr));
	guest->rip = endpoint->at.rip;
	guest->cpl = endpoint->at.cpl;
	guest->rflags = endpoint->at.flags & ~X86_EFLAGS_TF;
	guest->gpr[GPR_RSP] += selector >> 7;
	for (; access < sw_trace.segment.log.access + endpoint->nr_accesses;
	     access++)
		for (u64 i = 0; access->store && i < min_t(u8, access->size, 8);
		     i++)
			data_page[(access->address + i) % HVPMU_PAGE] =
				access->bits >> 8 * i;
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct hvpmu_guest guest = { .levels = 4,
				     .find_page = find_page,
				     .syscall_entry = get_syscall_entry,
				     .protect_code = protect_code,
				     .decoded = &decode_cache };
	struct input in = { data, size };
	u64 selectors = consume_integer(&in, 8), addresses[HVPMU_BREAKPOINTS];
	u32 filter = consume_integer(&in, 3), depth = consume_integer(&in, 1);
	bool is_active;

	guest.activity = consume_integer(&in, 1) & 1;
	guest.cpl = consume_integer(&in, 1) % 4;
	for (int i = 0; i < NR_GPRS; i++)
		guest.gpr[i] = consume_integer(&in, 2);
	memset(data_page, 0, sizeof(data_page));
	consume_bytes(&in, data_page, 32);
	consume_bytes(&in, code, sizeof(code));
	sw_trace.distrust_sw_traces = 0;
	is_active = hvpmu_sw_trace_begin(&sw_trace, &guest, filter, depth);
	for (; is_active; selectors = selectors >> 8 | selectors << 56) {
		assert(hvpmu_sw_trace_get_breakpoints(&sw_trace, addresses) <=
		       HVPMU_BREAKPOINTS);
		advance_to_endpoint(&guest, selectors);
		is_active = hvpmu_sw_trace_handle_debug_exit(&sw_trace, &guest);
		assert(sw_trace.nr_debug_exits <= HVPMU_MAX_DEBUG_EXITS);
	}
	assert(sw_trace.nr_records <= sw_trace.depth &&
	       sw_trace.drop < HVPMU_NR_DROPS);
	for (u32 i = 0; i < sw_trace.nr_records; i++)
		assert(filter & HVPMU_FILTER_TYPE(sw_trace.record[i].type));
	return 0;
}
