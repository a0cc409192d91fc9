// SPDX-License-Identifier: GPL-2.0
/* Correcting the records of fused branches, for which it reads the guest's code in a hook. */
#include "kvm/internals/guest-memory.h"
#include "kvm/vcpu.h"
#include "shared/paging.h"
#include "shared/x86/fusion.h"

/* It keeps the last page's translation, and the last word. */
struct code_reader {
	struct kvm *kvm;
	struct hvpmu_paging paging;
	u64 page, page_gpa;
	u64 word_address, word;
	bool has_failed;
};

static bool read_word(void *kvm, u64 gpa, u64 *word)
{
	return hvpmu_read_guest_nofault(kvm, gpa, word);
}

static u8 read_code(void *opaque, u64 address)
{
	u64 aligned_address = ALIGN_DOWN(address, sizeof(u64));
	struct code_reader *r = opaque;

	if (r->page != (address & PAGE_MASK)) {
		r->page = address & PAGE_MASK;
		r->page_gpa = hvpmu_translate_address(&r->paging, r->page,
						      read_word, r->kvm)
				      .physical;
	}
	if (r->word_address != aligned_address) {
		r->word_address = aligned_address;
		r->has_failed |=
			r->page_gpa == HVPMU_NO_ADDRESS ||
			!read_word(r->kvm,
				   r->page_gpa +
					   offset_in_page(aligned_address),
				   &r->word);
	}
	return r->word >> address % sizeof(u64) * BITS_PER_BYTE;
}

enum hvpmu_drop hvpmu_correct_fused_sources(
	struct kvm_vcpu *vcpu, struct hvpmu_branch_stack *live_stack)
{
	struct code_reader reader = { vcpu->kvm, .page = HVPMU_NO_ADDRESS,
				      .word_address = HVPMU_NO_ADDRESS };
	unsigned int i;

	hvpmu_guest_cache_registers(vcpu);
	reader.paging = hvpmu_guest_get_paging(vcpu);
	for (i = 0; i < live_stack->nr; i++)
		if (!hvpmu_find_fused_branch(&live_stack->record[i], read_code,
					     &reader) ||
		    reader.has_failed) {
			live_stack->nr = i;
			return reader.has_failed ? HVPMU_DROP_UNMAPPED :
						   HVPMU_DROP_DIVERGED;
		}
	return HVPMU_DROP_NONE;
}
