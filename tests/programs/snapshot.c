// SPDX-License-Identifier: GPL-2.0
/*
 * snapshot: while sampling itself with branch records, it calls BPF's
 * bpf_get_branch_snapshot() again and again. It prints how many calls the
 * kernel failed, and how many returned a record.
 */
#include <err.h>
#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NR_CALLS 300
#define TO_OFFSET ((int)offsetof(struct perf_branch_entry, to))
#define ENTRY_SIZE ((int)sizeof(struct perf_branch_entry))

/* It returns the error, or whether the newest entry has a target. */
static const struct bpf_insn code[] = {
	{ BPF_ST | BPF_MEM | BPF_DW, BPF_REG_10,
	  .off = TO_OFFSET - ENTRY_SIZE },
	{ BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_1, BPF_REG_10 },
	{ BPF_ALU64 | BPF_ADD, BPF_REG_1, .imm = -ENTRY_SIZE },
	{ BPF_ALU64 | BPF_MOV, BPF_REG_2, .imm = ENTRY_SIZE },
	{ BPF_ALU64 | BPF_MOV, BPF_REG_3 },
	{ BPF_JMP | BPF_CALL, .imm = BPF_FUNC_get_branch_snapshot },
	{ BPF_JMP | BPF_JSLE, BPF_REG_0, .off = 3 },
	{ BPF_LDX | BPF_MEM | BPF_DW, BPF_REG_0, BPF_REG_10,
	  TO_OFFSET - ENTRY_SIZE },
	{ BPF_JMP | BPF_JEQ, BPF_REG_0, .off = 1 },
	{ BPF_ALU64 | BPF_MOV, BPF_REG_0, .imm = 1 },
	{ BPF_JMP | BPF_EXIT },
};

int main(void)
{
	struct perf_event_attr event = {
		.size = sizeof(event),
		.sample_period = 6000011,
		.sample_type = PERF_SAMPLE_BRANCH_STACK,
		.branch_sample_type = PERF_SAMPLE_BRANCH_ANY,
	};
	static union bpf_attr load_attr, run_attr;
	int nr_errors = 0, nr_records = 0;

	load_attr.prog_type = BPF_PROG_TYPE_RAW_TRACEPOINT;
	load_attr.insn_cnt = sizeof(code) / sizeof(*code);
	load_attr.insns = (uintptr_t)code;
	load_attr.license = (uintptr_t)"GPL";
	run_attr.test.prog_fd =
		syscall(SYS_bpf, BPF_PROG_LOAD, &load_attr, sizeof(load_attr));
	if (syscall(SYS_perf_event_open, &event, 0, -1, -1, 0) < 0)
		err(1, "perf_event_open");
	for (int i = 0; i < NR_CALLS; i++) {
		run_attr.test.retval = 0;
		if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run_attr,
			    sizeof(run_attr)))
			err(1, "bpf");
		nr_errors += (int)run_attr.test.retval < 0;
		nr_records += (int)run_attr.test.retval > 0;
		for (volatile int delay = 0; delay < 50000; delay++)
			;
	}
	printf("%d %d\n", nr_errors, nr_records);
	return 0;
}
