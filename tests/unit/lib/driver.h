/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One vCPU, and a guest's PMU driver on it that makes Linux's accesses in
 * Linux's order. Registers are written as numbers, as the vendors' manuals give
 * them, so that a wrong name in shared/ cannot agree with itself.
 */
#ifndef TESTS_DRIVER_H
#define TESTS_DRIVER_H

#include "tests/unit/lib/mock-source.h"

#define INTEL HVPMU_FACE_ARCH_LBR
#define AMD HVPMU_FACE_AMD_LBR_V2
#define DEBUGCTL 0x1d9
#define CYCLES_PER_NS 2

#define add_test_of_each_model(tests, test) \
	tcase_add_loop_test(tests, test, INTEL, AMD + 1)

struct vendor {
	u32 select_msr, counter_msr, control_msr, status_msr, clear_msr;
	u32 from_msr, to_msr, stride, lbr_control_msr;
	u64 cycles_event, lbr_enable_bits;
};

extern struct hvpmu_request_context request_context;
extern struct hvpmu_sampler sampler;
extern struct hvpmu_time now;
extern const struct vendor *vendor;

/* A @depth of 0 is the vPMU's largest. */
void init_vpmu(enum hvpmu_face_id vpmu, u8 depth, u8 budget);

/* Initialise the sampler again with @settings, at its current clock rate. */
void init_sampler(const struct hvpmu_settings *settings);
void enable_passthrough(void);
u64 get_drop_count(enum hvpmu_drop cause);

/* Two responses to HVPMU_DO_COLLECT. The second returns whether to raise the PMI now. */
void start_sw_trace(void);
bool collect_test_records(const struct hvpmu_record *records, unsigned int nr,
			  unsigned int depth, enum hvpmu_drop drop);

/* End a deferred request. */
void complete_request(const struct hvpmu_record *records, unsigned int nr,
		      enum hvpmu_drop drop);

enum hvpmu_access try_read_register(u32 register_id, u64 *value);
enum hvpmu_access try_write_register(u32 register_id, u64 *value);

/* These must succeed. */
u64 rdmsr(u32 register_id);
void wrmsr(u32 register_id, u64 value);
u64 rdpmc(u32 selector);

/* Sample cycles on counter 0, in both privilege levels, with all branches or with none. */
void driver_start_sampling(u64 period, bool record_branches);
void driver_disable_pmu(void);
void driver_enable_pmu(void);
void driver_reset_records(void);

/* The PMI handler. Returns how many records it read, and gives no types. */
unsigned int driver_handle_pmi(struct hvpmu_record *records);

/* HVPMU_MAX_DEPTH records, all different, from both halves of the addresses. */
const struct hvpmu_record *get_test_records(void);

/* The guest runs for a time; or up to the next wake-up, which finds @plm. */
void advance_run_time(u64 ns);
enum hvpmu_action advance_to_wake_time(u32 plm);

#endif
