/* SPDX-License-Identifier: GPL-2.0 */
/* A sampler, and a guest and a VMM that do to it whatever the input says. */
#ifndef TESTS_FUZZ_PMU_H
#define TESTS_FUZZ_PMU_H

#include "shared/state.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/lib/mock-source.h"
#include "tests/unit/lib/pebs-guest.h"

static struct hvpmu_request_context request_context;
static struct hvpmu_sampler sampler;
static struct hvpmu_time now;

static bool init_vpmu(struct input *in)
{
	struct hvpmu_settings settings = {};

	consume_bytes(in, &settings, offsetof(struct hvpmu_settings, reserved));
	if (!hvpmu_settings_are_valid(&settings))
		return false;
	now = (struct hvpmu_time){};
	init_sampler_and_context(&sampler, &request_context, &settings,
				 consume_integer(in, 4) ?: 1);
	sampler.vpmu.pebs_ops = &pebs_ops;
	memset(memory, 0, sizeof(memory));
	return true;
}

/* One of the vPMU's, or a neighbour of one. */
static void access_random_register(struct input *in, bool write)
{
	const struct hvpmu_register *const *tables =
		sampler.vpmu.ops->registers;
	const struct hvpmu_register *reg = tables[consume_integer(in, 1) & 1] ?:
						   tables[0];
	u32 index, skip_count = consume_integer(in, 1) % 16;
	u64 value;

	while (skip_count-- && reg[1].count)
		reg++;
	reg = hvpmu_vpmu_find_register(
		&sampler.vpmu, reg->first + consume_integer(in, 1), &index);
	value = write ? consume_integer(in, 8) : 0;
	if (reg)
		hvpmu_sampler_access(&sampler, now,
				     write ? reg->write : reg->read, index,
				     &value);
}

static void expire_timer(struct input *in)
{
	struct hvpmu_record records[HVPMU_MAX_DEPTH] = {};
	u8 selector = consume_integer(in, 1);

	if (sampler.wake_time_ns != HVPMU_NO_DEADLINE &&
	    sampler.wake_time_ns > now.run_ns) {
		now.busy_ns += min_t(u64, sampler.wake_time_ns - now.run_ns,
				     BIT_ULL(40));
		now.run_ns += min_t(u64, sampler.wake_time_ns - now.run_ns,
				    BIT_ULL(40));
	}
	guest_plm = selector & 1 ? HVPMU_RING_USER : HVPMU_RING_KERNEL;
	if (hvpmu_sampler_wake(&sampler, now, guest_plm) != HVPMU_DO_COLLECT)
		return;
	if (selector & 2)
		hvpmu_vmm_start_sw_trace(&sampler.request);
	else if (!(selector & 4) || !hvpmu_request_retry(&sampler.request))
		collect_mock_records(&sampler, records, selector >> 3,
				     HVPMU_MAX_DEPTH, HVPMU_DROP_NONE);
}

static void submit_random_result(struct input *in)
{
	struct hvpmu_record records[HVPMU_MAX_DEPTH] = {};
	struct hvpmu_submit request = {
		request_context.stats.count[HVPMU_STAT_BURSTS] -
			(consume_integer(in, 1) & 1),
		0, consume_integer(in, 1), (signed char)consume_integer(in, 1)
	};
	struct hvpmu_work vmm_request;

	consume_bytes(in, records, sizeof(*records));
	fill_vmm_request(&sampler, &vmm_request);
	assert(vmm_request.depth <= HVPMU_MAX_DEPTH);
	if (vmm_request.flags & HVPMU_WORK_ESTIMATE)
		hvpmu_sampler_apply_estimate(
			&sampler, now,
			consume_integer(in, 2) % (HVPMU_ESTIMATE_CYCLES + 1));
	hvpmu_vmm_submit_result(&request_context, &request, records);
}

static void raise_overflow(struct input *in)
{
	if (!hvpmu_counters_are_in_kvm(&sampler.vpmu.counters)) {
		if (hvpmu_sampler_is_unsampled(&sampler) &&
		    hvpmu_sampler_begin_unsampled_trace(&sampler, now))
			hvpmu_vmm_start_sw_trace(&sampler.request);
		return;
	}
	sampler.vpmu.counters.status |= consume_integer(in, 5) &
					sampler.vpmu.counters.present_mask;
	hvpmu_sampler_handle_assisted_overflow(&sampler, now, 0);
	if (hvpmu_sampler_handle_overflow(
		    &sampler, now, consume_integer(in, 5)) == HVPMU_DO_COLLECT)
		hvpmu_vmm_start_sw_trace(&sampler.request);
}

static void run_random_operation(struct input *in)
{
	u64 ns;

	switch (consume_integer(in, 1) % 8) {
	case 0:
		access_random_register(in, false);
		break;
	case 1:
	case 2:
		access_random_register(in, true);
		break;
	case 3:
		ns = consume_integer(in, 4);
		now.run_ns += ns;
		now.busy_ns += ns;
		hvpmu_sampler_resume(&sampler, now);
		break;
	case 4:
		expire_timer(in);
		break;
	case 5:
		submit_random_result(in);
		break;
	case 6:
		raise_overflow(in);
		break;
	default:
		hvpmu_sampler_reset(&sampler, now);
	}
	assert(sampler.vpmu.depth &&
	       sampler.vpmu.depth <= sampler.vpmu.settings.depth);
	assert(request_context.stats.count[HVPMU_STAT_RECORDS] <=
	       request_context.stats.count[HVPMU_STAT_STACKS] *
		       sampler.vpmu.settings.depth);
	assert(hvpmu_request_is_deferred(&sampler.request) ==
	       (sampler.phase == HVPMU_COLLECTING));
	/* Whatever is in hand has a deadline. */
	assert(sampler.phase == HVPMU_COUNTING ||
	       sampler.wake_time_ns <= sampler.now + HVPMU_HANDLER_TIMEOUT_NS);
}

#endif
