// SPDX-License-Identifier: GPL-2.0
/*
 * The debug registers during a trace. While the recorder's breakpoints are set,
 * KVM hands the VMM every debug exception, so this file also reinjects those
 * that are the guest's own.
 */
#include <cpuid.h>

#include "shared/x86/registers.h"
#include "vmm/device.h"
#include "vmm/software/debug-registers.h"

#define DR6_BREAKPOINTS 0xfULL
#define DR6_BUS_LOCK BIT_ULL(11)
#define DR6_STEP BIT_ULL(14)
#define DR6_OTHER_CAUSES GENMASK_ULL(15, 13)
#define DR6_CAUSES_WHEN_CLEAR (DR6_BUS_LOCK | BIT_ULL(16))
#define DR7_EXECUTE_ALL 0x4aaULL
#define DR7_ACCESS_LAST (3ULL << 28)

static int set_through_kvm(struct hvpmu_vcpu *vcpu,
			   const struct hvpmu_breakpoints *requested)
{
	struct kvm_guest_debug debug = { 0 };

	if (requested->dr7)
		debug.control = KVM_GUESTDBG_ENABLE | KVM_GUESTDBG_USE_HW_BP;
	memcpy(debug.arch.debugreg, requested->address,
	       sizeof(requested->address));
	debug.arch.debugreg[7] = requested->dr7;
	return hvpmu_ioctl(vcpu->fd, KVM_SET_GUEST_DEBUG, &debug);
}

/* Writing the guest's own debug registers back, unchanged, makes KVM load DR7. */
static int load_dr7(struct hvpmu_vcpu *vcpu, const struct hvpmu_breakpoints *b)
{
	struct kvm_debugregs regs = { .dr6 = b->guest_dr6,
				      .dr7 = b->guest_dr7 };

	memcpy(regs.db, b->guest_address, sizeof(regs.db));
	return hvpmu_ioctl(vcpu->fd, KVM_SET_DEBUGREGS, &regs);
}

/*
 * Prefer the module's ioctl: with APICv or AVIC, KVM_SET_GUEST_DEBUG takes a
 * lock that the whole VM shares.
 */
static int set(struct hvpmu_vcpu *vcpu, struct hvpmu_breakpoints *requested)
{
	bool same_dr7 = requested->dr7 == vcpu->arch.recorder.dr7;
	int err;

	vcpu->arch.recorder.dr7 = requested->dr7;
	err = hvpmu_ioctl(vcpu->handle, HVPMU_SET_BREAKPOINTS, requested);
	if (err || same_dr7)
		return err;
	return load_dr7(vcpu, requested);
}

/* Spare registers repeat the first address, so that DR7 seldom changes. */
int hvpmu_debug_arm(struct hvpmu_vcpu *vcpu)
{
	const struct hvpmu_sw_trace *b = &vcpu->arch.recorder.sw_trace;
	struct hvpmu_breakpoints requested = { .dr7 = DR7_EXECUTE_ALL };
	unsigned int nr = hvpmu_sw_trace_get_breakpoints(b, requested.address);

	while (nr < HVPMU_BREAKPOINTS)
		requested.address[nr++] = requested.address[0];
	if (b->segment.pointer) {
		requested.address[HVPMU_BREAKPOINTS - 1] = b->segment.pointer;
		requested.dr7 |= DR7_ACCESS_LAST;
	}
	return set(vcpu, &requested);
}

void hvpmu_debug_disarm(struct hvpmu_vcpu *vcpu)
{
	struct hvpmu_breakpoints none = { 0 };

	if (set(vcpu, &none))
		set_through_kvm(vcpu, &none);
}

static bool has_other_cause(u64 dr6)
{
	return (dr6 & DR6_OTHER_CAUSES) || (~dr6 & DR6_CAUSES_WHEN_CLEAR);
}

bool hvpmu_debug_is_ours(u64 dr6)
{
	return (dr6 & DR6_BREAKPOINTS) && !has_other_cause(dr6);
}

/*
 * On SVM, KVM single-steps the guest to find when a pending NMI can be
 * injected. That debug exception is not the guest's.
 */
static bool is_nmi_window_step(struct hvpmu_vcpu *vcpu, u64 dr6)
{
	struct kvm_vcpu_events events = {};

	return (dr6 & DR6_STEP) &&
	       !(vcpu->arch.run->s.regs.regs.rflags & X86_EFLAGS_TF) &&
	       !hvpmu_ioctl(vcpu->fd, KVM_GET_VCPU_EVENTS, &events) &&
	       events.nmi.pending;
}

static bool host_has_vmx(void)
{
	unsigned int eax, ebx, ecx, edx;

	__cpuid(1, eax, ebx, ecx, edx);
	return ecx & FEATURES_ECX_VMX;
}

static bool may_be_at_int1(struct hvpmu_guest *guest)
{
	u8 code[ZYDIS_MAX_INSTRUCTION_LENGTH];
	bool writable;
	size_t size;

	urcu_bp_read_lock();
	size = hvpmu_guest_read(guest, guest->rip, code, sizeof(code),
				&writable);
	urcu_bp_read_unlock();
	return !size || hvpmu_is_int1(code, size, guest->compat);
}

void hvpmu_debug_reinject(struct hvpmu_vcpu *vcpu, struct hvpmu_guest *guest,
			  u64 dr6)
{
	struct kvm_guest_debug inject = { KVM_GUESTDBG_INJECT_DB };
	struct kvm_debugregs regs = {};

	if (is_nmi_window_step(vcpu, dr6))
		return;
	/*
	 * On VMX, two debug exceptions arrive with no cause in DR6. One is an
	 * INT1: it has not run yet, and raises its own exception once the guest
	 * resumes. The other is a bus lock, whose bit in DR6 KVM has
	 * overwritten. If the code cannot be read to tell which, it is better
	 * to miss a bus lock than to invent one.
	 */
	if (!has_other_cause(dr6) && host_has_vmx()) {
		if (may_be_at_int1(guest))
			return;
		dr6 &= ~DR6_BUS_LOCK;
	}
	if (!hvpmu_ioctl(vcpu->fd, KVM_GET_DEBUGREGS, &regs)) {
		regs.dr6 &= ~DR6_BREAKPOINTS & (dr6 | ~DR6_CAUSES_WHEN_CLEAR);
		regs.dr6 |= dr6 & DR6_OTHER_CAUSES;
		hvpmu_ioctl(vcpu->fd, KVM_SET_DEBUGREGS, &regs);
	}
	hvpmu_ioctl(vcpu->fd, KVM_SET_GUEST_DEBUG, &inject);
}
