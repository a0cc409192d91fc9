/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The software recorder, as the rest of the library uses it. It makes branch
 * records without branch hardware. When the module asks for a trace, it predicts
 * the guest's next branches, and confirms them with hardware breakpoints.
 *
 * Its files, each of which calls only those below it:
 *
 *   software-recorder.c  the ioctls: fetch registers, run, submit records
 *   debug-registers.c    set the breakpoints
 *   sw-trace.c           plan where to stop, and check the guest at each stop
 *   density.c            estimate how often the guest is about to take a branch
 *   counted-loop.c       loops whose iterations can be counted afterwards
 *   code-guard.c         detect writes to the traced code by other vCPUs
 *   model-branches.c     predict one instruction: where it leads,
 *   model-arithmetic.c   what it computes,
 *   model-operands.c     which registers and memory it reads and writes,
 *   model-aliases.c      and whether those accesses overlap in physical memory
 *   insn-decode.c        decode it, with Zydis
 *   page-walk.c          read the guest's memory
 */
#ifndef HVPMU_SOFTWARE_RECORDER_H
#define HVPMU_SOFTWARE_RECORDER_H

#include "vmm/software/sw-trace.h"

struct hvpmu_vcpu;

struct hvpmu_software_recorder {
	/* The VMM has KVM_SET_GUEST_DEBUG on, so no trace can start. */
	bool vmm_debugs;

	/* The rest is private to this folder. */
	u64 sw_trace_id; /* 0 if none; otherwise the debug registers are ours */
	bool unsampled; /* no PMI is being delayed for that trace */
	u64 dr7; /* as it was last set */
	struct hvpmu_sw_trace sw_trace;
	struct hvpmu_decode_cache decoded;
};

/* Begin or end a trace, or make an estimate, as the result of HVPMU_GET_WORK asks. */
void hvpmu_recorder_handle_request(struct hvpmu_vcpu *vcpu,
				   const struct hvpmu_work *vmm_request);

/* KVM_RUN. Returns 1 after an exit that the recorder has handled: run again. */
int hvpmu_recorder_run(struct hvpmu_vcpu *vcpu);

/* If there is a trace, end it and submit the records that are confirmed. */
void hvpmu_recorder_end(struct hvpmu_vcpu *vcpu, enum hvpmu_drop drop);

#endif
