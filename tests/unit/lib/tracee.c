// SPDX-License-Identifier: GPL-2.0
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/lib/suite.h"
#include "tests/unit/lib/tracee.h"
#include "vmm/software/insn-decode.h"

#define OPCODE_PUSHF 0x9c
/* Linux's selectors for user mode. */
#define USER32_CS 0x23
#define USER_DS 0x2b
#define USER_CS 0x33

static pid_t child_pid;
static struct user_regs_struct regs;
static unsigned long long *const gprs[NR_GPRS] = {
	&regs.rax, &regs.rcx, &regs.rdx, &regs.rbx, &regs.rsp, &regs.rbp,
	&regs.rsi, &regs.rdi, &regs.r8,	 &regs.r9,  &regs.r10, &regs.r11,
	&regs.r12, &regs.r13, &regs.r14, &regs.r15,
};

/* Copies of the child's pages that have been read. */
static struct cached_page {
	u64 address;
	bool writable;
	bool is_valid;
	u8 bytes[HVPMU_PAGE];
} page_cache[256];
static unsigned int nr_cached_pages;
static u64 read_only_alias, aliased_page;
/* For protect_code(): the page that tracee_write_byte() has made writable, or 0. */
static u64 written_page, generation = 1;

static bool is_writable(u64 address)
{
	char path[32], mode[5];
	u64 start, end;
	bool writable = false;
	FILE *maps;

	snprintf(path, sizeof(path), "/proc/%d/maps", child_pid);
	maps = fopen(path, "r");
	ck_assert_ptr_nonnull(maps);
	while (fscanf(maps, "%llx-%llx %4s%*[^\n]", &start, &end, mode) == 3)
		if (address >= start && address < end)
			writable = mode[1] == 'w';
	fclose(maps);
	return writable;
}

static struct hvpmu_page find_page(const struct hvpmu_guest *guest, u64 address)
{
	struct iovec to, from = { (void *)address, HVPMU_PAGE };
	struct cached_page *copy = page_cache;

	if (address && address == read_only_alias)
		return (struct hvpmu_page){
			address, find_page(guest, aliased_page).bytes,
			.gpa = aliased_page
		};
	while (copy < page_cache + nr_cached_pages && copy->address != address)
		copy++;
	require(copy < page_cache + ARRAY_SIZE(page_cache), "too many pages");
	to = (struct iovec){ copy->bytes, HVPMU_PAGE };
	if (!copy->is_valid &&
	    process_vm_readv(child_pid, &to, 1, &from, 1, 0) != HVPMU_PAGE)
		return (struct hvpmu_page){ address };
	if (copy == page_cache + nr_cached_pages) {
		copy->address = address;
		copy->writable = is_writable(address);
		nr_cached_pages++;
	}
	copy->is_valid = true;
	return (struct hvpmu_page){ address, copy->bytes, copy->writable,
				    address };
}

static u64 protect_code(const struct hvpmu_guest *guest,
			const struct hvpmu_code_pages *pages)
{
	for (unsigned int i = 0; i < pages->nr; i++) {
		if (pages->gpa[i] == written_page) {
			written_page = 0;
			generation++;
		}
	}
	return generation;
}

static u64 get_syscall_entry(const struct hvpmu_guest *guest)
{
	return 0;
}

static void invalidate_writable_pages(void)
{
	unsigned int i;

	for (i = 0; i < nr_cached_pages; i++)
		page_cache[i].is_valid &= !page_cache[i].writable;
}

static bool wait_for_trap(void)
{
	int status;

	require(waitpid(child_pid, &status, 0) == child_pid &&
			WIFSTOPPED(status) &&
			!ptrace(PTRACE_GETREGS, child_pid, 0, &regs),
		"the child has exited");
	invalidate_writable_pages();
	return WSTOPSIG(status) == SIGTRAP;
}

void tracee_start(void (*workload)(void))
{
	memset(page_cache, 0, nr_cached_pages * sizeof(*page_cache));
	nr_cached_pages = 0;
	child_pid = fork();
	if (!child_pid) {
		if (ptrace(PTRACE_TRACEME, 0, 0, 0))
			_exit(1);
		workload();
		asm volatile("int3");
		for (;;)
			workload();
	}
	ck_assert_int_gt(child_pid, 0);
	ck_assert(wait_for_trap());
	ck_assert(!ptrace(PTRACE_SETOPTIONS, child_pid, 0, PTRACE_O_EXITKILL));
	if (regs.orig_rax != -1ULL)
		ck_assert(!ptrace(PTRACE_CONT, child_pid, 0, 0) &&
			  wait_for_trap());
}

void tracee_set_alias(const void *read_only, const void *writable)
{
	read_only_alias = (uintptr_t)read_only;
	aliased_page = (uintptr_t)writable;
}

void tracee_kill(void)
{
	kill(child_pid, SIGKILL);
	waitpid(child_pid, nullptr, 0);
}

bool tracee_step(void)
{
	struct hvpmu_guest guest = tracee_get_state();
	bool writable = false, has_trapped;
	u8 opcode = 0;

	hvpmu_guest_read(&guest, guest.rip, &opcode, 1, &writable);
	require(!ptrace(PTRACE_SINGLESTEP, child_pid, 0, 0),
		"PTRACE_SINGLESTEP failed");
	has_trapped = wait_for_trap();
	/* Clear TF in the pushed flags: only the single-stepping has set it. */
	if (has_trapped && opcode == OPCODE_PUSHF)
		ptrace(PTRACE_POKEDATA, child_pid, regs.rsp,
		       ptrace(PTRACE_PEEKDATA, child_pid, regs.rsp, 0) &
			       ~X86_EFLAGS_TF);
	return has_trapped;
}

struct hvpmu_guest tracee_get_state(void)
{
	static struct hvpmu_decode_cache decode_cache;
	struct hvpmu_guest guest = {
		.rip = regs.rip,
		.rflags = regs.eflags & ~X86_EFLAGS_TF,
		.fs_base = regs.fs_base,
		.gs_base = regs.gs_base,
		.cpl = 3,
		.levels = 4,
		.compat = regs.cs == USER32_CS,
		.find_page = find_page,
		.syscall_entry = get_syscall_entry,
		.protect_code = protect_code,
		.decoded = &decode_cache,
	};
	unsigned int i;

	for (i = 0; i < NR_GPRS; i++)
		guest.gpr[i] = guest.compat ? (u32)*gprs[i] : *gprs[i];
	return guest;
}

void tracee_set_state(const struct hvpmu_guest *guest)
{
	unsigned int i;

	for (i = 0; i < NR_GPRS; i++)
		*gprs[i] = guest->gpr[i];
	regs.rip = guest->rip;
	regs.cs = guest->compat ? USER32_CS : USER_CS;
	regs.ds = regs.es = USER_DS;
	regs.eflags = guest->rflags;
	require(!ptrace(PTRACE_SETREGS, child_pid, 0, &regs),
		"PTRACE_SETREGS failed");
	invalidate_writable_pages();
}

void tracee_write_byte(const u8 *address, u8 byte)
{
	struct iovec from = { &byte, 1 }, to = { (void *)address, 1 };

	require(process_vm_writev(child_pid, &from, 1, &to, 1, 0) == 1,
		"cannot write to the child at %p", address);
	written_page = (u64)address & -HVPMU_PAGE;
	invalidate_writable_pages();
}
