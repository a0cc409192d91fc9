/* SPDX-License-Identifier: GPL-2.0 */
/* A stopped x86 guest, as the software recorder looks at it. */
#ifndef HVPMU_STOPPED_GUEST_H
#define HVPMU_STOPPED_GUEST_H

#include "shared/abi.h"
#include "vmm/memory-slots.h"

/* In the order of their encoding. */
enum hvpmu_gpr {
	GPR_RAX,
	GPR_RCX,
	GPR_RDX,
	GPR_RBX,
	GPR_RSP,
	GPR_RBP,
	GPR_RSI,
	GPR_RDI,
	GPR_R11 = 11,
	NR_GPRS = 16
};

#define X86_EFLAGS_CF BIT_ULL(0)
#define X86_EFLAGS_PF BIT_ULL(2)
#define X86_EFLAGS_ZF BIT_ULL(6)
#define X86_EFLAGS_SF BIT_ULL(7)
#define X86_EFLAGS_TF BIT_ULL(8)
#define X86_EFLAGS_OF BIT_ULL(11)
#define X86_EFLAGS_RF BIT_ULL(16)

struct hvpmu_page {
	u64 address;
	const u8 *bytes; /* NULL: the guest cannot read it, or it is not RAM */
	bool writable;
	u64 gpa;
};

/* Made anew at each stop. Other vCPUs may change its memory at any time. */
struct hvpmu_guest {
	u64 gpr[NR_GPRS];
	u64 rip;
	u64 rflags;
	u64 cr2;
	u64 cr3;
	u64 fs_base;
	u64 gs_base;
	/*
	 * HVPMU_GET_ACTIVITY's number, without HVPMU_ACTIVITY_PENDING. If it is
	 * the same at two stops, the vCPU was undisturbed between them. 0 means
	 * that it must be assumed to be disturbed.
	 */
	u64 activity;
	u8 cpl;
	u8 levels; /* of paging; 0 in a mode that the recorder cannot follow */
	bool compat; /* 32-bit code under a 64-bit kernel. Its registers have only 32 bits */

	/* The page at a page-aligned linear address. */
	struct hvpmu_page (*find_page)(const struct hvpmu_guest *guest,
				       u64 address);
	/* Where SYSCALL leads, or 0. */
	u64 (*syscall_entry)(const struct hvpmu_guest *guest);
	/*
	 * Whether the activity number is still the same, and no interrupt is
	 * waiting. May be NULL.
	 */
	bool (*still_undisturbed)(const struct hvpmu_guest *guest);
	/* HVPMU_PROTECT_CODE's generation, or 0 on failure. */
	u64 (*protect_code)(const struct hvpmu_guest *guest,
			    const struct hvpmu_code_pages *pages);
	/* Whether an access to this MSR must wait for the trace's end. May be NULL. */
	bool (*ends_sw_trace)(const struct hvpmu_guest *guest, u32 msr,
			      bool write);
	void *opaque;

	struct hvpmu_decode_cache *decoded;
	/* A cache of find_page()'s results. */
	struct hvpmu_page recent[32];
};

/* The size of an address, and of an entry on the stack. */
static inline unsigned int hvpmu_word_size(const struct hvpmu_guest *guest)
{
	return guest->compat ? 4 : 8;
}

/*
 * Implements find_page() by walking the guest's page tables. The caller holds
 * the RCU read lock.
 */
struct hvpmu_page hvpmu_walk(const struct hvpmu_guest *guest,
			     const struct hvpmu_memory *memory, u64 address);

/* The page that holds @address, from the cache. Valid until the next call. */
const struct hvpmu_page *hvpmu_guest_get_page(struct hvpmu_guest *guest,
					      u64 address);

/*
 * Copy from linear memory, up to the first page that cannot be read, and return
 * the number of bytes copied. Sets @writable if any of the pages is writable,
 * and never clears it.
 */
size_t hvpmu_guest_read(struct hvpmu_guest *guest, u64 address, void *buffer,
			size_t size, bool *writable);

#endif
