/* SPDX-License-Identifier: GPL-2.0 */
/*
 * x86's part of a vCPU, and what hvpmu reads and writes of KVM's x86 state.
 * kvm/vcpu.h includes this file.
 */
#ifndef HVPMU_X86_ARCH_H
#define HVPMU_X86_ARCH_H

#include <linux/irq_work.h>

#include "shared/x86/passthrough.h"

/* A vCPU's part of LBR passthrough. recorders/x86/passthrough.c has the diagram. */
struct hvpmu_passthrough {
	/* Why it stays emulated for good, or 0. */
	enum hvpmu_direct_state disable_reason;
	/* Which of the two checks in passthrough-check.c have passed. */
	enum {
		HVPMU_UNCHECKED,
		HVPMU_NO_LEAK,
		HVPMU_CHECKED
	} check_state;
	u8 nr_failures; /* of the current check */
	u8 checked_events; /* a bit for each type of injected event that has passed */
	bool is_checking; /* this entry is a leak check */
	bool in_use; /* the guest records, or did lately, and LBR passthrough applied then */
	bool is_in_hardware; /* its records are in the LBR, or on AMD the VMCB, and not the vPMU */
	u32 record_write_count; /* the vPMU's count, when the LBR last got its records */
	u32 injected_event; /* that this entry injects, as in the VMCS and the VMCB */
	u64 rip_at_entry; /* in a leak check */
	unsigned long last_use_jiffies;
	struct irq_work forced_exit;

	/* For the vendor's operations. */
	unsigned long *msr_bitmap;
	struct vmcb *vmcb;
	bool kvm_has_v_lbr; /* KVM had LBR virtualization on before this entry */

	/* The VMM's MSR filter, as last looked at. */
	const void *msr_filter;
	unsigned long msr_filter_cookie;
	bool is_filtered;
};

/* For activity.c. */
struct hvpmu_arch_vcpu {
	u64 load_count; /* rises at each load and put, and is odd while loaded */
	void *apic_page; /* these three with APICv, once the vCPU has had a software trace */
	const unsigned long *posted_interrupts;
	/* How often the guest has overwritten the value that activity.c leaves in APIC_EOI. */
	u64 eoi_count;
};

struct hvpmu_arch_vpmu {
	struct hvpmu_passthrough passthrough;
	bool is_mediated; /* the VM has KVM's mediated PMU */

	/* timer.c. The timer is pinned, and queued only while the vCPU is loaded. */
	struct hrtimer timer;
	u64 timer_deadline_ns; /* the run time that the timer stands for */
	bool wake_requested;

	/* For noticing a lost PMI, and a nested exit. */
	u64 nmi_count; /* hvpmu_guest_get_nmi_count(), before the last PMI */
	bool is_pmi_reissued; /* that PMI replaced a lost one */
	bool pmi_has_sample; /* the sampler has requested the pending PMI */
	u64 nested_run_count; /* KVM's count, at the last nested exit that was seen */

	/* kvm-counters.c */
	u64 status; /* KVM's global status, as last read or written */
	u64 exit_count_at_read; /* KVM's count of exits, when the guest last read a counter */
	unsigned long denied_check_jiffies;
	bool set_by_vmm; /* the vPMU has newer controls than KVM, until the guest runs */

	/* pebs-guest.c: the VMM's address of a guest page that the host must fault in, or 0. */
	unsigned long fault_in_address;
};

/* What differs between SVM and VMX. */
struct hvpmu_vendor_ops {
	/* The names of KVM's functions. */
	const char *get_cpl, *get_rflags, *cache_reg;
	/* The TSC's scaling ratio has this many bits after the point. */
	unsigned int tsc_fraction_bits;
	/* Whether KVM's PMU for this vCPU has the counters that @settings need. */
	bool (*supports_counters)(const struct kvm_pmu *pmu,
				  const struct hvpmu_settings *settings);
	/*
	 * These three are for the hooks on VM entry and exit, outside a nested guest.
	 * The bitmap is NULL if it cannot be found. A set bit in it intercepts.
	 */
	unsigned long *(*get_msr_bitmap)(struct kvm_vcpu *vcpu);
	unsigned int (*get_msr_bit)(u32 msr, bool write);
	/* Returns whether it was intercepted before. */
	bool (*intercept_rdpmc)(struct kvm_vcpu *vcpu, bool intercept);
	/* Optional: whether its memory is encrypted, even if its registers are not. */
	bool (*is_encrypted)(struct kvm_vcpu *vcpu);
	/* Optional: the vCPU is being loaded; it has left a nested guest. */
	void (*load)(struct hvpmu_vcpu *v);
	void (*handle_nested_exit)(struct hvpmu_vcpu *v);
};

extern const struct hvpmu_vendor_ops hvpmu_svm_ops, hvpmu_vmx_ops;

static inline const struct hvpmu_vendor_ops *hvpmu_get_vendor_ops(void)
{
	return boot_cpu_has(X86_FEATURE_VMX) ? &hvpmu_vmx_ops : &hvpmu_svm_ops;
}

static inline bool hvpmu_guest_is_nested(const struct kvm_vcpu *vcpu)
{
	return vcpu->arch.hflags & HF_GUEST_MASK;
}

static inline bool hvpmu_guest_is_in_smm(const struct kvm_vcpu *vcpu)
{
	return vcpu->arch.hflags & HF_SMM_MASK;
}

/* svm.c. The vCPU's own VMCB; NULL in a nested guest, or if KVM's layout is unknown. */
struct vmcb *hvpmu_svm_get_vmcb(struct kvm_vcpu *vcpu);

/* kvm-calls.c. This is called before the hooks go in. */
int hvpmu_resolve_kvm_calls(void);
/* These need the hooks to be in, and all but the last a loaded vCPU. */
u32 hvpmu_guest_get_plm(struct kvm_vcpu *vcpu);
bool hvpmu_guest_may_rdpmc(struct kvm_vcpu *vcpu);
u64 hvpmu_guest_get_rflags(struct kvm_vcpu *vcpu);
/* Make KVM's copies of RSP, RIP and CR3 current. */
void hvpmu_guest_cache_registers(struct kvm_vcpu *vcpu);
void hvpmu_mark_page_dirty(struct kvm_vcpu *vcpu, gfn_t gfn);
/* Whether the VMM's MSR filter denies the guest any of its vPMU's LBR registers. */
bool hvpmu_vmm_filters_lbr(struct hvpmu_vcpu *v);
/* The caller holds mmu_lock for writing. _write_protect_gfn() returns whether to flush. */
void hvpmu_kvm_split_huge_page(struct kvm *kvm,
			       const struct kvm_memory_slot *slot, gfn_t gfn);
bool hvpmu_kvm_write_protect_gfn(struct kvm *kvm, struct kvm_memory_slot *slot,
				 gfn_t gfn);
void hvpmu_kvm_flush_remote_tlbs(struct kvm *kvm);

/* code-protection.c. Returns the generation number, and may sleep. */
u64 hvpmu_protect_code(struct kvm *kvm, const struct hvpmu_code_pages *pages);

/* guest-code.c, in a hook: see correct_sources() in struct hvpmu_branch_hw. */
enum hvpmu_drop hvpmu_correct_fused_sources(
	struct kvm_vcpu *vcpu, struct hvpmu_branch_stack *live_stack);

/* mediated.c, from the hooks on VM entry and exit. */
void hvpmu_mediated_enter(struct hvpmu_vcpu *v);
/* Returns whether the guest has cleared the status bit of a precise sample, with no trap. */
bool hvpmu_mediated_exit(struct kvm_vcpu *vcpu);

/* vcpu-state.c */
struct hvpmu_paging hvpmu_guest_get_paging(const struct kvm_vcpu *vcpu);
enum hvpmu_drop hvpmu_check_guest_mode(struct kvm_vcpu *vcpu);
bool hvpmu_guest_has_breakpoints(struct kvm_vcpu *vcpu);
void hvpmu_guest_get_debug_registers(const struct kvm_vcpu *vcpu,
				     struct hvpmu_breakpoints *breakpoints);
int hvpmu_set_breakpoints(
	struct kvm_vcpu *vcpu,
	const struct hvpmu_breakpoints *requested_breakpoints);
u64 hvpmu_guest_get_nested_run_count(struct kvm_vcpu *vcpu);
u64 hvpmu_guest_get_nmi_count(struct kvm_vcpu *vcpu);

/* kvm-counters.c. These leave timer-based counters alone. */
void hvpmu_kvm_counters_read(struct hvpmu_vcpu *v);
void hvpmu_kvm_counters_write(struct hvpmu_vcpu *v);
void hvpmu_kvm_counters_pause(struct hvpmu_vcpu *v);
u64 hvpmu_kvm_get_pebs_overflows(const struct hvpmu_vcpu *v);
void hvpmu_kvm_counter_reload(struct hvpmu_vcpu *v, unsigned int index,
			      u64 reset_value);

/* pebs-guest.c. _prepare() is for HVPMU_GET_WORK, and may sleep. */
extern const struct hvpmu_pebs_ops hvpmu_kvm_pebs_ops;
void hvpmu_pebs_fault_in_page(struct hvpmu_vcpu *v);

/* timer.c */
void hvpmu_timer_init(struct hvpmu_vcpu *v);
void hvpmu_timer_destroy(struct hvpmu_vcpu *v);
void hvpmu_timer_arm(struct hvpmu_vcpu *v, struct hvpmu_time t);
void hvpmu_timer_stop(struct hvpmu_vcpu *v);

/*
 * activity.c, which counts what disturbs a software trace: interrupts, and loads of the VM's other
 * vCPUs. _prepare() needs the vCPU's VMCS to be current, if there is one.
 */
void hvpmu_activity_prepare(struct hvpmu_vcpu *v);
u64 hvpmu_activity_read(struct hvpmu_vcpu *v);

#endif
