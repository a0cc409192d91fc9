// SPDX-License-Identifier: GPL-2.0
/* See drops.h. The texts serve a guest's own samples, and those of hvpmu record. */
#include <stdlib.h>

#include "tools/hvpmu/domain/drops.h"

#define HARDWARE_ADVICE \
	"use a host with branch hardware, and for the guest's kernel LBR passthrough"

/* The switch has no default, so a new cause does not compile without its case. */
#pragma GCC diagnostic error "-Wswitch-enum"

struct drop_explanation explain_drop(enum hvpmu_drop drop)
{
	switch (drop) {
	case HVPMU_DROP_RING:
		return (struct drop_explanation){
			"ring",
			"stacks ended at a system call or an interrupt, or their samples came at a privilege level that is not recorded",
			"sample only the level that is recorded, as with -e cycles:u -j any,u, or record both with -j any and recorder=auto",
			.is_routine = true,
		};
	case HVPMU_DROP_MODE:
		return (struct drop_explanation){
			"mode",
			"it asked for call stacks that its recorder or its flag does not give, or ran code in a mode that the software recorder cannot follow",
			"for call stacks use an Intel host's hardware, with features=hardware for a CPU model with Arch LBR, and for such code use a host with branch hardware",
		};
	case HVPMU_DROP_NESTED:
		return (struct drop_explanation){
			"nested",
			"its own nested guests are not recorded, so stacks were lost",
			"keep them off the vCPUs that it profiles",
		};
	case HVPMU_DROP_DEBUG:
		return (struct drop_explanation){
			"debugger",
			"a debugger blocked the recorder, so stacks were lost",
			"remove the hardware breakpoints in the guest, or detach from QEMU's gdb stub",
		};
	case HVPMU_DROP_UNMAPPED:
		return (struct drop_explanation){
			"unmapped",
			"stacks ended at code or a branch operand that was not mapped to RAM",
			"profile once the program is paged in, and keep the guest from swapping",
			.is_routine = true,
		};
	case HVPMU_DROP_INSTRUCTION:
		return (struct drop_explanation){
			"instruction",
			"stacks ended at an instruction that the software recorder cannot follow, such as HLT or INT3",
			"profile while the guest is busy and has no probes in that code, or " HARDWARE_ADVICE,
			.is_routine = true,
		};
	case HVPMU_DROP_FAULT:
		return (struct drop_explanation){
			"fault",
			"page faults in the guest ended the software recorder's stacks",
			"profile once the program has touched its memory, or " HARDWARE_ADVICE,
			.is_routine = true,
		};
	case HVPMU_DROP_DIVERGED:
		return (struct drop_explanation){
			"diverged",
			"the guest left the path that the software recorder predicted, as with signals or code that changes, so stacks were truncated",
			"profile once a JIT compiler has warmed up, or " HARDWARE_ADVICE,
			.is_routine = true,
		};
	case HVPMU_DROP_OTHER_CONTEXT:
		return (struct drop_explanation){
			"other_context",
			"interrupt handlers or other tasks hit the software recorder's breakpoints too often, so stacks were truncated",
			"keep them off the profiled vCPUs, or " HARDWARE_ADVICE,
			.is_routine = true,
		};
	case HVPMU_DROP_LIMIT:
		return (struct drop_explanation){
			"limit",
			"the software recorder aborted stacks that took too many debug exits",
			"ask for more kinds of branch, as with -j any",
			.is_routine = true,
		};
	case HVPMU_DROP_TIMEOUT:
		return (struct drop_explanation){
			"timeout",
			"the recorder timed out, or the guest still had its PMI masked, so stacks were truncated or empty",
			"sample less often, and give the vCPUs host CPUs of their own",
			.is_routine = true,
		};
	case HVPMU_DROP_TASK_SWITCH:
		return (struct drop_explanation){
			"switch",
			"the guest switched tasks before stacks were complete",
			"give the profiled task a vCPU of its own, or " HARDWARE_ADVICE,
			.is_routine = true,
		};
	case HVPMU_DROP_RELOADED:
		return (struct drop_explanation){
			"reloaded",
			"the guest reloaded its counter while a PMI was deferred, so samples were lost",
			"sample with a fixed period, as with -c 2000003 instead of -F",
			.is_routine = true,
			.is_per_sample = true,
		};
	case HVPMU_DROP_HOST:
		return (struct drop_explanation){
			"host-perf",
			"perf on the host had the branch hardware, so stacks were lost",
			"end that perf, or keep it off this domain's CPUs",
		};
	case HVPMU_DROP_LOST:
		return (struct drop_explanation){
			"lost",
			"the branch hardware lost its records, as it does in deep idle states",
			"limit the host's C-states, or run hvpmu set DOMAIN recorder=software",
			.is_routine = true,
		};
	case HVPMU_DROP_UNSAVED:
		return (struct drop_explanation){
			"memory",
			"the host had no memory to save its records in, so stacks were lost",
			"free some memory on the host",
		};
	case HVPMU_DROP_MIGRATED:
		return (struct drop_explanation){
			"migrated",
			"it was saved or migrated while samples were in progress, so their stacks were lost",
			"profile again once it has migrated",
			.is_routine = true,
			.is_per_sample = true,
		};
	case HVPMU_DROP_OFF:
		return (struct drop_explanation){
			"off",
			"its records were switched off or paused while it was profiled, so stacks were lost",
			"profile again after hvpmu on, or hvpmu set DOMAIN state=on",
			.is_routine = true,
		};
	case HVPMU_DROP_DISTURBED:
		return (struct drop_explanation){
			"disturbed",
			"other vCPUs or interrupts could have changed memory under the software recorder, so it restarted stacks",
			"keep other work off the guest while it is profiled, or " HARDWARE_ADVICE,
			.is_routine = true,
		};
	case HVPMU_DROP_BUDGET:
		return (struct drop_explanation){
			"budget",
			"the budget left samples without records",
			"sample less often, or raise it with hvpmu set DOMAIN budget=N",
			.is_per_sample = true,
		};
	case HVPMU_DROP_PMU_ACCESS:
		return (struct drop_explanation){
			"access",
			"the guest accessed its PMU before stacks were complete",
			"stop other perf sessions and RDPMC readers in the guest, or " HARDWARE_ADVICE,
			.is_routine = true,
		};
	case HVPMU_DROP_DEBUG_STORE:
		return (struct drop_explanation){
			"debug-store",
			"the guest's PEBS buffer was full, not in writable RAM, or set up for another record size, so precise samples or their stacks were lost",
			"sample without the modifier :p, or start it with precise=off",
			.is_routine = true,
			.is_per_sample = true,
		};
	case HVPMU_DROP_DATA_ADDRESS:
		return (struct drop_explanation){
			"data-address",
			"a precise load or store event asked for data addresses, which the emulated PEBS lacks, so samples were lost",
			"sample that event without -d, -W and perf mem, or use a host and a CPU model with KVM's own PEBS",
			.is_per_sample = true,
		};
	case HVPMU_DROP_EVENT_ADDRESS:
		return (struct drop_explanation){
			"event-address",
			"the emulated PEBS cannot tell which instruction caused a precise event, so samples were lost",
			"sample that event without the modifier :p, or sample cycles, instructions, or taken branches with -b",
			.is_per_sample = true,
		};
	case HVPMU_DROP_NONE:
	case HVPMU_NR_DROPS:
		break;
	}
	abort();
}

bool is_drop_significant(const struct hvpmu_stats *stats, enum hvpmu_drop drop,
			 __u64 sample_count)
{
	__u64 drop_count = stats->drops[drop], routine_sum = 0, routine_max = 0;
	bool is_frequent = drop_count * 100 >=
			   sample_count * DROPS_SIGNIFICANT_PERCENT;

	if (!drop_count || !explain_drop(drop).is_routine)
		return drop_count && is_frequent;
	for (int other_cause = 0; other_cause < HVPMU_NR_DROPS; other_cause++) {
		if (!explain_drop(other_cause).is_routine)
			continue;
		routine_sum += stats->drops[other_cause];
		if (stats->drops[other_cause] > routine_max)
			routine_max = stats->drops[other_cause];
	}
	return routine_sum * 100 >= sample_count * DROPS_ROUTINE_PERCENT &&
	       (is_frequent || drop_count == routine_max);
}
