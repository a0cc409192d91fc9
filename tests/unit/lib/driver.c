// SPDX-License-Identifier: GPL-2.0
#include "tests/unit/lib/driver.h"
#include "shared/x86/passthrough.h"
#include "tests/unit/lib/suite.h"

#define SAMPLE_USR_OS 0x530000
#define FREEZE_LBR BIT_ULL(11)

static const struct vendor intel_vendor = {
	.select_msr = 0x186,
	.counter_msr = 0xc1,
	.control_msr = 0x38f,
	.status_msr = 0x38e,
	.clear_msr = 0x390,
	.from_msr = 0x1500,
	.to_msr = 0x1600,
	.stride = 1,
	.lbr_control_msr = 0x14ce,
	.cycles_event = 0x3c,
	.lbr_enable_bits = 0x7f0007,
}, amd_vendor = {
	.select_msr = 0xc0010200,
	.counter_msr = 0xc0010201,
	.control_msr = 0xc0000301,
	.status_msr = 0xc0000300,
	.clear_msr = 0xc0000302,
	.from_msr = 0xc0010300,
	.to_msr = 0xc0010301,
	.stride = 2,
	.lbr_control_msr = 0xc000010f,
	.cycles_event = 0x76,
	.lbr_enable_bits = 0x40,
};

struct hvpmu_request_context request_context;
struct hvpmu_sampler sampler;
struct hvpmu_time now;
const struct vendor *vendor;

static u64 reload_value;
static bool is_recording;

void init_vpmu(enum hvpmu_face_id vpmu, u8 depth, u8 budget)
{
	struct hvpmu_settings settings = {
		.face = vpmu,
		.counters = HVPMU_COUNTERS_CLOCK,
		.depth = depth ? depth : hvpmu_get_vpmu_ops(vpmu)->max_depth,
		.budget = budget,
	};

	ck_assert(hvpmu_settings_are_valid(&settings));
	init_sampler_and_context(&sampler, &request_context, &settings,
				 CYCLES_PER_NS * 1000000);
	now = (struct hvpmu_time){ 0 };
	vendor = vpmu == AMD ? &amd_vendor : &intel_vendor;
}

void init_sampler(const struct hvpmu_settings *settings)
{
	init_sampler_and_context(&sampler, &request_context, settings,
				 sampler.khz);
}

void enable_passthrough(void)
{
	hvpmu_set_passthrough_active(&sampler, true);
}

u64 get_drop_count(enum hvpmu_drop cause)
{
	return request_context.stats.drops[cause];
}

void start_sw_trace(void)
{
	hvpmu_vmm_start_sw_trace(&sampler.request);
}

bool collect_test_records(const struct hvpmu_record *records, unsigned int nr,
			  unsigned int depth, enum hvpmu_drop drop)
{
	return collect_mock_records(&sampler, records, nr, depth, drop);
}

void complete_request(const struct hvpmu_record *records, unsigned int nr,
		      enum hvpmu_drop drop)
{
	struct hvpmu_branch_result result = {
		.records = records,
		.nr_records = nr,
		.depth = sampler.request.depth,
		.drop = drop,
	};

	hvpmu_request_complete(&sampler.request, &result);
}

enum hvpmu_access try_read_register(u32 register_id, u64 *value)
{
	u32 index;
	const struct hvpmu_register *reg =
		hvpmu_vpmu_find_register(&sampler.vpmu, register_id, &index);

	if (!reg)
		return HVPMU_ACCESS_PASS;
	if (reg->kind == HVPMU_REGISTER_RECORD)
		return reg->read(&sampler.vpmu, index, value);
	return hvpmu_sampler_access(&sampler, now, reg->read, index, value);
}

enum hvpmu_access try_write_register(u32 register_id, u64 *value)
{
	u32 index;
	const struct hvpmu_register *reg =
		hvpmu_vpmu_find_register(&sampler.vpmu, register_id, &index);

	if (!reg)
		return HVPMU_ACCESS_PASS;
	return hvpmu_sampler_access(&sampler, now, reg->write, index, value);
}

u64 rdmsr(u32 register_id)
{
	u64 value = 0;

	require(try_read_register(register_id, &value) == HVPMU_ACCESS_DONE,
		"cannot read %#x", register_id);
	return value;
}

void wrmsr(u32 register_id, u64 value)
{
	require(try_write_register(register_id, &value) == HVPMU_ACCESS_DONE,
		"cannot write %#llx to %#x", value, register_id);
}

u64 rdpmc(u32 selector)
{
	int index =
		sampler.vpmu.ops->get_counter_index(&sampler.vpmu, selector);
	u64 value = 0;

	require(index >= 0, "no counter %#x", selector);
	hvpmu_sampler_access(&sampler, now, hvpmu_read_counter, index, &value);
	return value;
}

static void enable_records(void)
{
	if (!is_recording)
		return;
	if (vendor == &amd_vendor)
		wrmsr(0xc000010e, 0);
	wrmsr(DEBUGCTL, rdmsr(DEBUGCTL) | FREEZE_LBR);
	wrmsr(vendor->lbr_control_msr, vendor->lbr_enable_bits);
}

void driver_enable_pmu(void)
{
	enable_records();
	wrmsr(vendor->control_msr, 1);
}

void driver_disable_pmu(void)
{
	wrmsr(vendor->control_msr, 0);
	wrmsr(vendor->lbr_control_msr, 0);
	if (vendor == &amd_vendor)
		wrmsr(DEBUGCTL, rdmsr(DEBUGCTL) & ~FREEZE_LBR);
}

void driver_reset_records(void)
{
	unsigned int i;

	if (vendor == &intel_vendor) {
		wrmsr(0x14cf, sampler.vpmu.settings.depth);
		return;
	}
	for (i = 0; i < 2U * sampler.vpmu.settings.depth; i++)
		wrmsr(vendor->from_msr + i, 0);
	wrmsr(0xc000010e, 0);
}

void driver_start_sampling(u64 period, bool record_branches)
{
	reload_value = -period & HVPMU_COUNTER_MASK;
	is_recording = record_branches;
	driver_disable_pmu();
	driver_reset_records();
	wrmsr(vendor->counter_msr, reload_value);
	wrmsr(vendor->select_msr, SAMPLE_USR_OS | vendor->cycles_event);
	driver_enable_pmu();
}

/* Intel's end at the first empty one; AMD's have a valid bit each. */
static unsigned int read_records(struct hvpmu_record *records)
{
	unsigned int i, nr = 0;

	for (i = 0; i < sampler.vpmu.settings.depth; i++) {
		u64 from = rdmsr(vendor->from_msr + i * vendor->stride);
		u64 to = rdmsr(vendor->to_msr + i * vendor->stride);

		if (vendor == &intel_vendor && !from)
			break;
		if (vendor == &intel_vendor)
			records[nr++] = (struct hvpmu_record){ from, to };
		else if (to >> 61 == 4 && !(from >> 63))
			records[nr++] =
				(struct hvpmu_record){ sign_extend64(from, 57),
						       sign_extend64(to, 57) };
	}
	return nr;
}

unsigned int driver_handle_pmi(struct hvpmu_record *records)
{
	unsigned int nr;
	u64 status;

	wrmsr(vendor->control_msr, 0);
	status = rdmsr(vendor->status_msr);
	require(status & 1, "a PMI that the driver cannot claim");
	nr = read_records(records);
	require(!(rdpmc(0) >> 47), "a PMI that gives no sample");
	wrmsr(vendor->counter_msr, reload_value);
	wrmsr(vendor->clear_msr, vendor == &amd_vendor ? U64_MAX : status);
	require(!rdmsr(vendor->status_msr), "the status is stuck");
	if (vendor == &intel_vendor)
		enable_records();
	wrmsr(vendor->control_msr, 1);
	return nr;
}

const struct hvpmu_record *get_test_records(void)
{
	static struct hvpmu_record records[HVPMU_MAX_DEPTH];
	u64 i;

	for (i = 0; i < HVPMU_MAX_DEPTH; i++) {
		u64 user = BIT_ULL(56) - 1 - i, kernel = -BIT_ULL(56) + i;

		records[i] = (struct hvpmu_record){ i % 2 ? user : kernel,
						    i % 3 ? user : kernel,
						    i % HVPMU_NR_BRANCHES };
	}
	return records;
}

void advance_run_time(u64 ns)
{
	now.run_ns += ns;
	now.busy_ns += ns;
}

enum hvpmu_action advance_to_wake_time(u32 plm)
{
	require(sampler.wake_time_ns != HVPMU_NO_DEADLINE,
		"no timer is pending");
	if (sampler.wake_time_ns > now.run_ns)
		advance_run_time(sampler.wake_time_ns - now.run_ns);
	return hvpmu_sampler_wake(&sampler, now, plm);
}
