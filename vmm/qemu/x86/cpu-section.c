// SPDX-License-Identifier: GPL-2.0
/*
 * The state is in the subsection "cpu/hvpmu". Releases up to 0.2 put it in QEMU's fields
 * for Intel's counters and event selectors instead, which QEMU loads for every guest.
 *
 * No layout is assumed. QEMU describes each saved field by a VMStateField, which has its
 * name and its offset in the CPU object, and a vCPU's thread has a thread-local pointer
 * to that object.
 */
#include <glib.h>
#include <pthread.h>

#include "vmm/qemu/qemu-memory.h"
#include "vmm/qemu/subsection.h"
#include "vmm/qemu/x86/cpu-section.h"
#include "vmm/state-format.h"

static size_t counters_offset, selectors_offset, pat_offset;
static thread_local uintptr_t thread_cpu;

/*
 * From CPU object to struct hvpmu_state. The lock guards the table. A state needs none:
 * QEMU saves or loads it only while its vCPU's thread is idle.
 */
static GHashTable *states;
static pthread_mutex_t states_lock = PTHREAD_MUTEX_INITIALIZER;

static void *get_cpu_state(void *cpu)
{
	struct hvpmu_state *state;

	pthread_mutex_lock(&states_lock);
	states = states ?: g_hash_table_new(nullptr, nullptr);
	state = g_hash_table_lookup(states, cpu);
	if (!state) {
		state = g_new0(struct hvpmu_state, 1);
		g_hash_table_insert(states, cpu, state);
	}
	pthread_mutex_unlock(&states_lock);
	return state;
}

static void *prepare_save(void *cpu)
{
	struct hvpmu_state *state = get_cpu_state(cpu);

	return hvpmu_state_has_magic(state) ? state : nullptr;
}

bool cpu_section_install(void)
{
	static const struct subsection subsection = {
		.name = "cpu/hvpmu",
		.size = sizeof(struct hvpmu_state),
		.prepare_save = prepare_save,
		.prepare_load = get_cpu_state,
	};

	return subsection_add_to_cpu(&subsection, "cpu/msr_architectural_pmu");
}

static void find_offsets(void)
{
	counters_offset = qemu_find_field_offset("env.msr_gp_counters");
	selectors_offset = qemu_find_field_offset("env.msr_gp_evtsel");
	pat_offset = qemu_find_field_offset("env.pat");
}

static bool has_pat(uintptr_t object, void *expected)
{
	u64 pat;

	return qemu_read_memory(object + pat_offset, &pat, sizeof(pat)) &&
	       pat == *(u64 *)expected;
}

/* The first write in a thread is of the PAT after a reset, which is distinctive. */
bool cpu_section_bind_thread(u64 pat)
{
	static pthread_once_t once_control = PTHREAD_ONCE_INIT;

	pthread_once(&once_control, find_offsets);
	if (!thread_cpu && pat && counters_offset && selectors_offset &&
	    pat_offset)
		thread_cpu = qemu_find_thread_pointer(has_pat, &pat);
	return thread_cpu;
}

/*
 * The words of a state in formats 1 to 3 alternate between counters and selectors. They
 * are cleared, so that QEMU does not save them again. A counter has 48 bits, so it
 * cannot be mistaken for a first word, which ends in the format's number.
 */
static void move_from_counter_fields(struct hvpmu_state *state)
{
	u64 *counters = (u64 *)(thread_cpu + counters_offset);
	u64 *selectors = (u64 *)(thread_cpu + selectors_offset);
	u64 pairs[HVPMU_FIXED_STATE_BYTES / sizeof(u64[2])][2];

	if (memcmp(counters, HVPMU_STATE_MAGIC, sizeof(state->magic)) ||
	    !(*counters >> 48))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		pairs[i][0] = counters[i];
		pairs[i][1] = selectors[i];
		counters[i] = selectors[i] = 0;
	}
	*state = (struct hvpmu_state){};
	memcpy(state, pairs, sizeof(pairs));
}

struct hvpmu_state *cpu_section_get_state(void)
{
	static thread_local struct hvpmu_state unbound_state;
	struct hvpmu_state *state;

	if (!thread_cpu)
		return &unbound_state;
	state = get_cpu_state((void *)thread_cpu);
	move_from_counter_fields(state);
	return state;
}
