// SPDX-License-Identifier: GPL-2.0
/*
 * PEBS samples with DS areas and buffers that are unmapped, read-only, too small, or
 * changing.
 */
#include "tests/programs/pmu-guest/bare.h"

#define DS_AREA 0x40000
#define SECOND_DS_AREA 0x41000
/* The first record spans two pages that the host has not faulted in. */
#define PEBS_BUFFER 0x42ff0
#define CANARY_PAGE 0x50000
#define RECORD_SIZE (32 + 144 + 768)
/* Further 2 MiB pages of the linear address space. */
#define MMIO_PAGE 0x200000
#define READ_ONLY_ALIAS 0x400000
#define UNMAPPED 0x600000
#define PERIOD 20000

enum {
	PEBS_BUFFER_BASE = 4,
	PEBS_INDEX,
	PEBS_ABSOLUTE_MAXIMUM,
	PEBS_INTERRUPT_THRESHOLD,
	PEBS_EVENT_RESET
};

static volatile u64 *const ds_area = (u64 *)DS_AREA,
			   *const second_ds_area = (u64 *)SECOND_DS_AREA;
static volatile u32 nr_valid_records, nr_invalid_records;

static void drain_pebs_buffer(volatile u64 *area)
{
	for (u64 address = area[PEBS_BUFFER_BASE]; address < area[PEBS_INDEX];
	     address += RECORD_SIZE) {
		const u64 *record = (u64 *)address;

		if (record[0] >> 48 == RECORD_SIZE && record[1] == record[5] &&
		    record[1] >= PMU_GUEST_IMAGE && record[1] < GUEST_MEMORY &&
		    record[2] == 1)
			nr_valid_records++;
		else
			nr_invalid_records++;
	}
	area[PEBS_INDEX] = area[PEBS_BUFFER_BASE];
}

static void handle_pebs_pmi(void)
{
	wrmsr(driver->global_ctrl_msr, 0);
	wrmsr(driver->status_clear_msr, BIT_ULL(62));
	drain_pebs_buffer(ds_area);
	drain_pebs_buffer(second_ds_area);
	pmi_count++;
	wrmsr(MSR_X2APIC_LVTPC, APIC_DM_NMI);
	wrmsr(driver->global_ctrl_msr, 1);
}

static void init_ds_area(volatile u64 *area, u64 buffer, u64 size)
{
	area[PEBS_BUFFER_BASE] = area[PEBS_INDEX] =
		area[PEBS_INTERRUPT_THRESHOLD] = buffer;
	area[PEBS_ABSOLUTE_MAXIMUM] = buffer + size;
	area[PEBS_EVENT_RESET] = -PERIOD;
}

/* Run until three more samples have been delivered or dropped. */
static void collect_samples(u64 address, u64 buffer, u64 size)
{
	u64 initial_drop_count = get_drop_count(HVPMU_DROP_DEBUG_STORE);

	pmi_count = 0;
	init_ds_area(ds_area, buffer, size);
	wrmsr(MSR_IA32_DS_AREA, address);
	wrmsr(driver->counter_msr, (u32)-PERIOD);
	wrmsr(driver->global_ctrl_msr, 1);
	while (pmi_count < 3 &&
	       get_drop_count(HVPMU_DROP_DEBUG_STORE) < initial_drop_count + 3)
		for (volatile u32 i = 0; i < 20000; i++)
			;
	wrmsr(driver->global_ctrl_msr, 0);
}

static void expect_dropped(const char *description, u64 address, u64 buffer,
			   u64 size)
{
	collect_samples(address, buffer, size);
	expect_equal(description,
		     pmi_count + (ds_area[PEBS_INDEX] - buffer) +
			     *(volatile u64 *)CANARY_PAGE,
		     0);
}

void test_ds_areas(void)
{
	volatile u64 *page_directory = (u64 *)(GUEST_PAGE_TABLES + 0x2000);

	page_directory[MMIO_PAGE >> 21] = MMIO_PAGE | 0x83;
	page_directory[READ_ONLY_ALIAS >> 21] = 0x81;
	asm volatile("mov %%cr0, %%rax; bts $16, %%rax; mov %%rax, %%cr0"
		     :
		     :
		     : "rax");
	pmi_handler_override = handle_pebs_pmi;
	wrmsr(driver->global_ctrl_msr, 0);
	wrmsr(MSR_PEBS_DATA_CFG, 0x1f00000a);
	wrmsr(driver->eventsel_msr, BIT_ULL(34) | 0x43003c);
	wrmsr(MSR_IA32_PEBS_ENABLE, 1);
	start_recording(0, false);

	expect_equal("a DS area that is not canonical faults",
		     wrmsr_safe(MSR_IA32_DS_AREA, BIT_ULL(62)), GP_VECTOR);
	expect_dropped("an unmapped DS area", UNMAPPED, CANARY_PAGE, 4096);
	expect_dropped("a DS area that wraps around", -40, CANARY_PAGE, 4096);
	expect_dropped("a read-only DS area", READ_ONLY_ALIAS + DS_AREA,
		       CANARY_PAGE, 4096);
	expect_dropped("a DS area in MMIO", MMIO_PAGE, CANARY_PAGE, 4096);
	expect_dropped("an unmapped buffer", DS_AREA, UNMAPPED, 4096);
	expect_dropped("a read-only buffer", DS_AREA,
		       READ_ONLY_ALIAS + CANARY_PAGE, 4096);
	expect_dropped("a buffer that runs into MMIO", DS_AREA, MMIO_PAGE - 64,
		       4096);
	expect_dropped("a buffer smaller than one record", DS_AREA, CANARY_PAGE,
		       RECORD_SIZE - 1);
	if (mailbox->has_bar) {
		page_directory[PMU_GUEST_BAR >> 21] = PMU_GUEST_BAR | 0x83;
		expect_dropped("a buffer in a BAR", DS_AREA,
			       PMU_GUEST_BAR + 2048, 2048);
	}
	expect_equal("no access to MMIO", mailbox->mmio_accesses, 0);

	while (pmi_count < 3)
		collect_samples(DS_AREA, PEBS_BUFFER, 4096);
	init_ds_area(second_ds_area, PEBS_BUFFER + 4096, 4096);
	wrmsr(driver->global_ctrl_msr, 1);
	for (u32 i = 0; nr_valid_records < 40 && !nr_invalid_records; i++)
		wrmsr(MSR_IA32_DS_AREA,
		      i % 3 ? i % 3 == 1 ? DS_AREA : SECOND_DS_AREA : UNMAPPED);
	stop_sampling();
	expect_equal("a changing DS area gets only complete records",
		     nr_invalid_records, 0);
}
