// SPDX-License-Identifier: GPL-2.0
/*
 * How time passes. It is counted in instructions, so the lab host cannot tell
 * how fast or how busy this machine is.
 *
 * Bochs would change CPUs after each branch and spin while all are halted. Here
 * each gets a longer time slice, and idle time is slept.
 */
#include <time.h>

#include "bochs.h"
#include "cpu/cpu.h"
#include "pc_system.h"

/* Instructions, unless a PAUSE comes first. The TSC does not advance within a slice. */
#define TIME_SLICE_INSTRUCTIONS 500
/* Shorter idle periods are accumulated, since each sleep overshoots. */
#define MIN_SLEEP_NS 2000000

void lab_idle(void)
{
	static Bit64u idle_ns;
	Bit64u start_ns = bx_pc_system.time_nsec();

	BX_TICKN(bx_pc_system.getNumCpuTicksLeftNextEvent());
	idle_ns += bx_pc_system.time_nsec() - start_ns;
	if (idle_ns >= MIN_SLEEP_NS) {
		struct timespec duration = { time_t(idle_ns / 1000000000),
					     long(idle_ns % 1000000000) };

		nanosleep(&duration, NULL);
		idle_ns = 0;
	}
}

/* Returns early if the CPU halts. */
static void run_time_slice(BX_CPU_C *cpu)
{
	do
		cpu->cpu_run_trace();
	while (cpu->icount < cpu->lab.turn_ends &&
	       cpu->activity_state == BX_CPU_C::BX_ACTIVITY_STATE_ACTIVE);
}

void lab_run_cpus(void)
{
	/* Static, because an exception or a VM exit comes back by longjmp(). */
	static unsigned int cpu_index;
	static Bit64u slice_start_icount;
	static bool any_ran;
	volatile Bit8u stack_anchor = 0;

	for (unsigned int i = 0; i < BX_SMP_PROCESSORS; i++)
		BX_CPU(i)->cpuloop_stack_anchor = &stack_anchor;
	if (setjmp(BX_CPU_C::jmp_buf_env)) {
		BX_CPU_C *cpu = BX_CPU(cpu_index);

		cpu->icount++;
		cpu->prev_rip = cpu->get_rip();
		cpu->speculative_rsp = false;
	}
	while (!bx_pc_system.kill_bochs_request) {
		BX_CPU_C *cpu = BX_CPU(cpu_index);

		if (cpu->icount < cpu->lab.turn_ends)
			run_time_slice(cpu);
		any_ran |= cpu->icount != slice_start_icount;
		cpu_index = (cpu_index + 1) % BX_SMP_PROCESSORS;
		slice_start_icount = BX_CPU(cpu_index)->icount;
		BX_CPU(cpu_index)->lab.turn_ends = slice_start_icount +
						   TIME_SLICE_INSTRUCTIONS;
		if (cpu_index)
			continue;
		if (any_ran)
			BX_TICKN(TIME_SLICE_INSTRUCTIONS);
		else
			lab_idle();
		any_ran = false;
	}
}
