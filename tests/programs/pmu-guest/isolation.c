// SPDX-License-Identifier: GPL-2.0
/*
 * An isolation test: read the records in a tight loop, and check that none is from
 * another guest or from the host.
 *
 * The code runs from an alias of guest memory, at an address that is unique to this
 * guest. With all branches recorded, a leaked record is overwritten within a few
 * branches. So there are also phases that record only indirect calls, and phases with
 * recording off.
 */
#include "shared/branch-stack.h"
#include "tests/programs/pmu-guest/bare.h"

#define GUEST_INDEX_SHIFT 39
#define READS_PER_PHASE 6
/* The test continues until host perf has taken the LBR this many times. */
#define MIN_FALLBACKS 2

static u64 leaked_address, nr_own_addresses;

static void classify_address(u64 address)
{
	/* The code that enters and leaves CPL 3 is at the same address in all guests. */
	bool is_shared = !address ||
			 address == (HVPMU_SENTINEL & 0xffffffffffff) ||
			 (address >= PMU_GUEST_IMAGE && address < GUEST_MEMORY);

	if (address >> GUEST_INDEX_SHIFT == mailbox->guest_index)
		nr_own_addresses++;
	else if (!is_shared)
		leaked_address = address;
}

static __attribute__((noipa)) void run_user_loop(u64 nr_iterations)
{
	for (volatile u64 i = 0; i < nr_iterations; i++)
		;
}

static void read_records_repeatedly(void)
{
	for (u32 iteration = 0; iteration < READS_PER_PHASE; iteration++) {
		for (u32 i = 0; i < driver->depth; i++) {
			classify_address(read_lbr_address(
				driver->lbr_from_msr, driver->depth - 1 - i));
			classify_address(read_lbr_address(
				driver->lbr_to_msr, driver->depth - 1 - i));
		}
		if (iteration % 2)
			yield_cpu();
	}
}

static __attribute__((noipa)) void check_records_from_alias(u64 alias)
{
	/*
	 * With its counters off, a guest that has lost the host LBR gets no slow
	 * software traces.
	 */
	wrmsr(driver->global_ctrl_msr, 0);
	while (!leaked_address &&
	       (!mailbox->switch_target_reached ||
		get_drop_count(HVPMU_DROP_HOST) < MIN_FALLBACKS)) {
		start_recording(0, false);
		call_at_cpl3(alias + (u32)(u64)run_user_loop, 3);
		read_records_repeatedly();
		start_recording(0, true);
		read_records_repeatedly();
		wrmsr(mailbox->vpmu_model == HVPMU_FACE_ARCH_LBR ?
			      MSR_ARCH_LBR_CTL :
			      MSR_AMD_DBG_EXTN_CFG,
		      0);
		read_records_repeatedly();
	}
}

void test_isolation(void)
{
	volatile u64 *pml4 = (u64 *)GUEST_PAGE_TABLES;
	u64 alias = (u64)mailbox->guest_index << GUEST_INDEX_SHIFT;

	pml4[mailbox->guest_index] = pml4[0];
	call_catching_fault(alias + (u64)check_records_from_alias, alias);
	expect_equal("no foreign address", leaked_address, 0);
	expect_equal("its own addresses", nr_own_addresses > 1000, true);
	expect_equal("the host LBR was used",
		     get_statistic(HVPMU_STAT_SAVES) > 100, true);
}
