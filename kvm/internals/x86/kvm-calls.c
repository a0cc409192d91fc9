// SPDX-License-Identifier: GPL-2.0
/*
 * The functions of KVM's that hvpmu calls: for the guest's privilege level and registers
 * and the VMM's MSR filter, which are in private structures, and for KVM's MMU. Only
 * hvpmu_kvm_split_huge_page() sleeps.
 *
 * They are static calls. With IBT an indirect call would be a BUG, since the kernel
 * removes the ENDBR from every function that no table of its own points to.
 */
#include <asm/ibt.h>
#include <linux/static_call.h>

#include "kvm/internals/ftrace.h"
#include "kvm/vcpu.h"

/* Updated under hooks_lock, before any hook that uses them is installed. */
#define DEFINE_KVM_CALL(result, name, ...)    \
	typedef result name##_t(__VA_ARGS__); \
	DEFINE_STATIC_CALL_NULL(hvpmu_##name, name##_t)
#define call_kvm(name) static_call(hvpmu_##name)

DEFINE_KVM_CALL(int, get_cpl, struct kvm_vcpu *vcpu);
DEFINE_KVM_CALL(unsigned long, get_rflags, struct kvm_vcpu *vcpu);
DEFINE_KVM_CALL(void, cache_reg, struct kvm_vcpu *vcpu, enum kvm_reg reg);
DEFINE_KVM_CALL(void, mark_dirty, struct kvm_vcpu *vcpu, gfn_t gfn);
DEFINE_KVM_CALL(bool, msr_allowed, struct kvm_vcpu *vcpu, u32 msr, u32 type);
DEFINE_KVM_CALL(void, split_huge_pages, struct kvm *kvm,
		const struct kvm_memory_slot *slot, gfn_t start, gfn_t end,
		int target_level, bool shared);
DEFINE_KVM_CALL(bool, write_protect, struct kvm *kvm,
		struct kvm_memory_slot *slot, u64 gfn, int min_level);
DEFINE_KVM_CALL(void, flush_remote_tlbs, struct kvm *kvm);

u32 hvpmu_guest_get_plm(struct kvm_vcpu *vcpu)
{
	return call_kvm(get_cpl)(vcpu) ? HVPMU_RING_USER : HVPMU_RING_KERNEL;
}

/*
 * Where the guest owns CR4.PCE, KVM's copy may be old. But the processor has
 * then checked the real bit before the exit, as KVM's emulator does too.
 */
bool hvpmu_guest_may_rdpmc(struct kvm_vcpu *vcpu)
{
	return (vcpu->arch.cr4 | vcpu->arch.cr4_guest_owned_bits) &
		       X86_CR4_PCE ||
	       !call_kvm(get_cpl)(vcpu);
}

u64 hvpmu_guest_get_rflags(struct kvm_vcpu *vcpu)
{
	return call_kvm(get_rflags)(vcpu);
}

static void cache_register(struct kvm_vcpu *vcpu, enum kvm_reg reg)
{
	if (!test_bit(reg, (unsigned long *)&vcpu->arch.regs_avail))
		call_kvm(cache_reg)(vcpu, reg);
}

void hvpmu_guest_cache_registers(struct kvm_vcpu *vcpu)
{
	cache_register(vcpu, VCPU_REGS_RSP);
	cache_register(vcpu, VCPU_REG_RIP);
	cache_register(vcpu, VCPU_REG_CR3);
}

void hvpmu_mark_page_dirty(struct kvm_vcpu *vcpu, gfn_t gfn)
{
	call_kvm(mark_dirty)(vcpu, gfn);
}

void hvpmu_kvm_split_huge_page(struct kvm *kvm,
			       const struct kvm_memory_slot *slot, gfn_t gfn)
{
	call_kvm(split_huge_pages)(kvm, slot, gfn, gfn + 1, PG_LEVEL_4K, false);
}

bool hvpmu_kvm_write_protect_gfn(struct kvm *kvm, struct kvm_memory_slot *slot,
				 gfn_t gfn)
{
	return call_kvm(write_protect)(kvm, slot, gfn, PG_LEVEL_4K);
}

void hvpmu_kvm_flush_remote_tlbs(struct kvm *kvm)
{
	call_kvm(flush_remote_tlbs)(kvm);
}

static bool filter_denies_lbr(struct hvpmu_vcpu *v)
{
	const struct hvpmu_register *reg = to_vpmu(v)->ops->registers[0];
	unsigned int i;

	for (; reg->count; reg++)
		for (i = 0;
		     reg->kind != HVPMU_REGISTER_COUNTER && i < reg->count;
		     i++) {
			u32 msr = reg->first + (i << reg->shift);

			if (!call_kvm(msr_allowed)(v->vcpu, msr,
						   KVM_MSR_FILTER_READ) ||
			    !call_kvm(msr_allowed)(v->vcpu, msr,
						   KVM_MSR_FILTER_WRITE))
				return true;
		}
	return false;
}

/*
 * The answer is kept while the filter is the same. A new filter can get an old one's
 * address only after an SRCU grace period, for which KVM waits before it frees that.
 */
bool hvpmu_vmm_filters_lbr(struct hvpmu_vcpu *v)
{
	struct kvm *kvm = v->vcpu->kvm;
	const void *filter = rcu_access_pointer(kvm->arch.msr_filter);
	struct hvpmu_passthrough *d = &to_arch_vpmu(v)->passthrough;

	if (!filter)
		return false;
	if (filter != d->msr_filter ||
	    poll_state_synchronize_srcu(&kvm->srcu, d->msr_filter_cookie)) {
		d->msr_filter_cookie = get_state_synchronize_srcu(&kvm->srcu);
		d->msr_filter = rcu_access_pointer(kvm->arch.msr_filter);
		d->is_filtered = filter_denies_lbr(v);
	}
	return d->is_filtered;
}

static int update_call(struct static_call_key *key, void *trampoline,
		       const char *name)
{
	unsigned long entry;
	int err = hvpmu_lookup_symbol(name, &entry);

	if (err)
		pr_warn_ratelimited("cannot call %s: error %d\n", name, err);
	else
		__static_call_update(key, trampoline,
				     (void *)entry - ENDBR_INSN_SIZE);
	return err;
}

#define resolve_call(call, name)                    \
	update_call(&STATIC_CALL_KEY(hvpmu_##call), \
		    STATIC_CALL_TRAMP_ADDR(hvpmu_##call), name)

int hvpmu_resolve_kvm_calls(void)
{
	const struct hvpmu_vendor_ops *vendor = hvpmu_get_vendor_ops();

	/* clang-format off */
	return resolve_call(get_cpl, vendor->get_cpl) ?:
	       resolve_call(get_rflags, vendor->get_rflags) ?:
	       resolve_call(cache_reg, vendor->cache_reg) ?:
	       resolve_call(mark_dirty, "kvm_vcpu_mark_page_dirty") ?:
	       resolve_call(msr_allowed, "kvm_msr_allowed") ?:
	       resolve_call(split_huge_pages, "kvm_tdp_mmu_try_split_huge_pages") ?:
	       resolve_call(write_protect, "kvm_mmu_slot_gfn_write_protect") ?:
	       resolve_call(flush_remote_tlbs, "kvm_flush_remote_tlbs");
	/* clang-format on */
}
