// SPDX-License-Identifier: GPL-2.0
/*
 * Connects the trace engine to KVM and the module: it fetches the guest's
 * registers at each stop, resumes the guest, and submits the records.
 */
#include "shared/vpmu.h"
#include "vmm/device.h"
#include "vmm/software/debug-registers.h"
#include "vmm/software/density.h"

#define CR4_LA57 BIT_ULL(12)
#define EFER_LMA BIT_ULL(10)
#define MSR_LSTAR 0xc0000082

#define SYNCED_REGS (KVM_SYNC_X86_REGS | KVM_SYNC_X86_SREGS)

static struct hvpmu_page find_page(const struct hvpmu_guest *guest, u64 address)
{
	const struct hvpmu_vcpu *vcpu = guest->opaque;

	return hvpmu_walk(guest, &vcpu->vm->memory, address);
}

static u64 syscall_entry(const struct hvpmu_guest *guest)
{
	const struct hvpmu_vcpu *vcpu = guest->opaque;
	struct {
		u32 nr, padding;
		struct kvm_msr_entry msr;
	} request = { 1, .msr.index = MSR_LSTAR };

	return hvpmu_ioctl(vcpu->fd, KVM_GET_MSRS, &request) == 1 ?
		       request.msr.data :
		       0;
}

static u64 read_activity(const struct hvpmu_vcpu *vcpu)
{
	u64 activity = 0;

	hvpmu_ioctl(vcpu->handle, HVPMU_GET_ACTIVITY, &activity);
	return activity;
}

static bool still_undisturbed(const struct hvpmu_guest *guest)
{
	return read_activity(guest->opaque) == guest->activity;
}

static u64 protect_code(const struct hvpmu_guest *guest,
			const struct hvpmu_code_pages *pages)
{
	const struct hvpmu_vcpu *vcpu = guest->opaque;
	struct hvpmu_code_pages request = *pages;

	if (hvpmu_ioctl(vcpu->handle, HVPMU_PROTECT_CODE, &request))
		return 0;
	return request.generation;
}

static bool ends_sw_trace(const struct hvpmu_guest *guest, u32 msr, bool write)
{
	const struct hvpmu_vcpu *vcpu = guest->opaque;
	struct hvpmu_vpmu vpmu = { hvpmu_get_vpmu_ops(vcpu->settings.face) };
	u32 index;

	return (write || !vcpu->arch.recorder.unsampled) &&
	       hvpmu_vpmu_find_register(&vpmu, msr, &index);
}

/* The model knows no segment base but those of FS and GS, and no 16-bit code or stack. */
static bool is_flat_32(const struct kvm_sregs *s)
{
	return s->cs.db && s->ss.db &&
	       !(s->cs.base | s->ss.base | s->ds.base | s->es.base);
}

static struct hvpmu_guest describe(struct hvpmu_vcpu *vcpu,
				   const struct kvm_regs *r,
				   const struct kvm_sregs *s)
{
	bool can_follow = (s->efer & EFER_LMA) && (s->cs.l || is_flat_32(s)) &&
			  !(vcpu->arch.run->flags & KVM_RUN_X86_SMM);
	struct hvpmu_guest guest = {
		.gpr = { r->rax, r->rcx, r->rdx, r->rbx, r->rsp, r->rbp, r->rsi,
			 r->rdi, r->r8, r->r9, r->r10, r->r11, r->r12, r->r13,
			 r->r14, r->r15 },
		.rip = r->rip,
		.rflags = r->rflags,
		.cr2 = s->cr2,
		.cr3 = s->cr3,
		.fs_base = s->fs.base,
		.gs_base = s->gs.base,
		.activity = read_activity(vcpu) & ~HVPMU_ACTIVITY_PENDING,
		.cpl = s->ss.dpl,
		.levels = can_follow ? 4 + !!(s->cr4 & CR4_LA57) : 0,
		.compat = !s->cs.l,
		.find_page = find_page,
		.syscall_entry = syscall_entry,
		.still_undisturbed = still_undisturbed,
		.protect_code = protect_code,
		.ends_sw_trace = ends_sw_trace,
		.opaque = vcpu,
		.decoded = &vcpu->arch.recorder.decoded,
	};
	unsigned int i;

	for (i = 0; guest.compat && i < NR_GPRS; i++)
		guest.gpr[i] = (u32)guest.gpr[i];
	return guest;
}

/* Outside a debug stop, the registers have to be asked for. */
static bool fetch(struct hvpmu_vcpu *vcpu, struct hvpmu_guest *guest)
{
	struct kvm_sregs sregs = {};
	struct kvm_regs regs = {};

	if (hvpmu_ioctl(vcpu->fd, KVM_GET_REGS, &regs) ||
	    hvpmu_ioctl(vcpu->fd, KVM_GET_SREGS, &sregs))
		return false;
	*guest = describe(vcpu, &regs, &sregs);
	return true;
}

static void submit(struct hvpmu_vcpu *vcpu, enum hvpmu_drop drop)
{
	const struct hvpmu_sw_trace *b = &vcpu->arch.recorder.sw_trace;
	struct hvpmu_record records[HVPMU_MAX_DEPTH];
	struct hvpmu_submit request = { vcpu->arch.recorder.sw_trace_id,
					(uintptr_t)records, b->nr_records, drop,
					b->nr_debug_exits };
	unsigned int i;

	for (i = 0; i < b->nr_records; i++)
		records[i] = b->record[b->nr_records - 1 - i];
	/* If this fails, the module times the trace out, and counts a drop. */
	hvpmu_ioctl(vcpu->handle, HVPMU_SUBMIT, &request);
	vcpu->arch.recorder.sw_trace_id = 0;
}

void hvpmu_recorder_end(struct hvpmu_vcpu *vcpu, enum hvpmu_drop drop)
{
	if (!vcpu->arch.recorder.sw_trace_id)
		return;
	hvpmu_debug_disarm(vcpu);
	submit(vcpu, drop);
}

static void arm(struct hvpmu_vcpu *vcpu)
{
	if (hvpmu_debug_arm(vcpu))
		hvpmu_recorder_end(vcpu, HVPMU_DROP_DEBUG);
}

/*
 * Start a trace. Unlike a stop, this does not set RFLAGS.RF: writing the
 * registers would lose an exception that KVM has queued.
 */
static void begin(struct hvpmu_vcpu *vcpu, const struct hvpmu_work *vmm_request)
{
	struct hvpmu_sw_trace *b = &vcpu->arch.recorder.sw_trace;
	struct hvpmu_guest guest;
	bool going;

	vcpu->arch.recorder.sw_trace_id = vmm_request->burst;
	vcpu->arch.recorder.unsampled = vmm_request->flags &
					HVPMU_WORK_UNSAMPLED;
	if (vcpu->arch.recorder.vmm_debugs || !fetch(vcpu, &guest)) {
		b->nr_records = b->nr_debug_exits = 0;
		submit(vcpu, HVPMU_DROP_DEBUG);
		return;
	}
	b->flags = vmm_request->flags;
	urcu_bp_read_lock();
	going = hvpmu_sw_trace_begin(b, &guest, vmm_request->filter,
				     vmm_request->depth);
	urcu_bp_read_unlock();
	if (going)
		arm(vcpu);
	else
		submit(vcpu, b->drop);
}

static void estimate(struct hvpmu_vcpu *vcpu)
{
	struct hvpmu_guest guest;
	uintptr_t density;

	if (!fetch(vcpu, &guest))
		return;
	urcu_bp_read_lock();
	density = hvpmu_branch_density(&guest);
	urcu_bp_read_unlock();
	hvpmu_ioctl(vcpu->handle, HVPMU_ESTIMATE, (void *)density);
}

void hvpmu_recorder_handle_request(struct hvpmu_vcpu *vcpu,
				   const struct hvpmu_work *vmm_request)
{
	if (vmm_request->burst != vcpu->arch.recorder.sw_trace_id) {
		hvpmu_recorder_end(vcpu, HVPMU_DROP_TASK_SWITCH);
		if (vmm_request->burst)
			begin(vcpu, vmm_request);
	}
	if (vmm_request->flags & HVPMU_WORK_OVERDUE)
		hvpmu_recorder_end(vcpu, HVPMU_DROP_TIMEOUT);
	if (vmm_request->flags & HVPMU_WORK_ESTIMATE)
		estimate(vcpu);
}

static void stopped(struct hvpmu_vcpu *vcpu, u64 dr6)
{
	struct kvm_sync_regs *state = &vcpu->arch.run->s.regs;
	struct hvpmu_guest guest = describe(vcpu, &state->regs, &state->sregs);
	bool going;

	if (!hvpmu_debug_is_ours(dr6)) {
		hvpmu_recorder_end(vcpu, HVPMU_DROP_DEBUG);
		hvpmu_debug_reinject(vcpu, &guest, dr6);
		return;
	}
	urcu_bp_read_lock();
	going = hvpmu_sw_trace_handle_debug_exit(&vcpu->arch.recorder.sw_trace,
						 &guest);
	urcu_bp_read_unlock();
	if (!going) {
		hvpmu_recorder_end(vcpu, vcpu->arch.recorder.sw_trace.drop);
		return;
	}
	if (!vcpu->arch.recorder.sw_trace.waiting) {
		state->regs.rflags |= X86_EFLAGS_RF;
		vcpu->arch.run->kvm_dirty_regs |= KVM_SYNC_X86_REGS;
	}
	arm(vcpu);
}

static int run_sw_trace(struct hvpmu_vcpu *vcpu)
{
	struct kvm_run *run = vcpu->arch.run;
	u64 vmm_valid_regs = run->kvm_valid_regs;
	int err;

	run->kvm_valid_regs |= SYNCED_REGS;
	err = hvpmu_ioctl(vcpu->fd, KVM_RUN, NULL);
	run->kvm_valid_regs = vmm_valid_regs;
	if (err || run->exit_reason != KVM_EXIT_DEBUG)
		return err;
	stopped(vcpu, run->debug.arch.dr6);
	return 1;
}

int hvpmu_recorder_run(struct hvpmu_vcpu *vcpu)
{
	return vcpu->arch.recorder.sw_trace_id ?
		       run_sw_trace(vcpu) :
		       hvpmu_ioctl(vcpu->fd, KVM_RUN, NULL);
}
