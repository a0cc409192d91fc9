/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The bare-metal guest's runtime. Its MSR numbers are from the manuals, not from
 * hvpmu's headers.
 */
#ifndef TESTS_PMU_GUEST_BARE_H
#define TESTS_PMU_GUEST_BARE_H

#include "tests/programs/pmu-guest/protocol.h"

#define mailbox ((volatile struct mailbox *)MAILBOX)
#define GP_VECTOR 13
#define PF_VECTOR 14

#define MSR_IA32_APICBASE 0x1b
#define MSR_LBR_SELECT 0x1c8
#define MSR_LBR_TOS 0x1c9
#define MSR_IA32_DEBUGCTLMSR 0x1d9
#define MSR_CORE_PERF_FIXED_CTR0 0x309
#define MSR_IA32_PERF_CAPABILITIES 0x345
#define MSR_CORE_PERF_FIXED_CTR_CTRL 0x38d
#define MSR_IA32_PEBS_ENABLE 0x3f1
#define MSR_PEBS_DATA_CFG 0x3f2
#define MSR_IA32_PMC0 0x4c1
#define MSR_IA32_DS_AREA 0x600
#define MSR_X2APIC_SPIV 0x80f
#define MSR_X2APIC_ICR 0x830
#define MSR_X2APIC_LVTPC 0x834
#define MSR_ARCH_LBR_CTL 0x14ce
#define MSR_AMD64_LBR_SELECT 0xc000010e
#define MSR_AMD_DBG_EXTN_CFG 0xc000010f
#define MSR_VM_HSAVE_PA 0xc0010117

#define APIC_DM_NMI 0x400
#define APIC_LVT_MASKED 0x10000

struct driver {
	u32 eventsel_msr, counter_msr;
	u32 global_ctrl_msr, global_status_msr, status_clear_msr;
	u32 lbr_from_msr, lbr_to_msr;
	int stride;
	u32 depth;
	u64 cycles_event;
};

extern const struct driver *driver;
extern volatile u32 pmi_count;
/* The records of the last PMI, newest first. */
extern volatile struct branch records[HVPMU_MAX_DEPTH];
/* Called for each PMI, if set. */
extern void (*volatile pmi_callback)(void);

/* Replaces the default PMI handler, if set. */
extern void (*volatile pmi_handler_override)(void);

/* These return the vector of a fault, or 0. */
int wrmsr_safe(u32 msr, u64 value);
int rdmsr_safe(u32 msr, u64 *value);
int call_catching_fault(u64 address, u64 argument);
int call_at_cpl3(u64 address, u64 argument);

void wrmsr(u32 msr, u64 value);
u64 rdmsr(u32 msr);
/* Read record @slot's address from the MSR range that starts at @first_msr. */
u64 read_lbr_address(u32 first_msr, u32 slot);

/* Bits 0 and 1 of @excluded_cpl_mask are for the kernel and for user mode. */
void start_recording(u32 excluded_cpl_mask, bool is_calls_only);
/*
 * Sample kernel and user mode with @period. With @is_calls_only, record only indirect
 * calls.
 */
void start_sampling(u32 period, bool is_calls_only);
void stop_sampling(void);
u64 get_drop_count(enum hvpmu_drop cause);
u64 get_statistic(enum hvpmu_stat stat);
void set_hvpmu_enabled(bool enable);
/* Make the VMM's MSR filter deny or allow reads of the first record's FROM MSR. */
void filter_msr(bool deny);
void yield_cpu(void);

/* Print one line of TAP, with @actual if it differs from @expected. */
void expect_equal(const char *description, u64 actual, u64 expected);

void test_registers(void);
void test_counters(void);
void test_unsampled_records(void);
void test_lbr_passthrough(void);
void test_last_branch(void);
void test_ds_areas(void);
void test_isolation(void);
void record_until_detached(void);
void test_code_edge_cases(void);
void test_init_ipi(void);
void test_mmio_code(void);
void run_worst_case(void);

#endif
