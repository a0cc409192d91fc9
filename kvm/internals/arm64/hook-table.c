// SPDX-License-Identifier: GPL-2.0
/*
 * The hooks on arm64's KVM. KVM still believes that the guest has
 * no BRBE, and so traps its registers. No hook redirects a function.
 */
#include <asm/kvm_emulate.h>

#include "kvm/guest-sampler.h"
#include "kvm/internals/hooks.h"
#include "kvm/sample.h"
#include "shared/arm64/brbe-format.h"
#include "shared/sampler-timing.h"

#define DEBUG_FEATURES ARM_REGISTER(3, 0, 0, 5, 0)
#define ZERO_REGISTER 31
/* An overflow of the cycle counter, bit 31, does not freeze BRBE. */
#define EVENT_COUNTERS GENMASK_ULL(30, 0)

#define SYNDROME_ACCESS \
	(ESR_ELx_SYS64_ISS_SYS_OP_MASK | ESR_ELx_SYS64_ISS_RT_MASK)
#define READ_INTO_XZR                               \
	(ESR_ELx_SYS64_ISS_SYS_VAL(3, 0, 0, 0, 5) | \
	 ESR_ELx_SYS64_ISS_DIR_READ |               \
	 ZERO_REGISTER << ESR_ELx_SYS64_ISS_RT_SHIFT)

static u32 syndrome_to_register(u64 syndrome)
{
	return ARM_REGISTER(FIELD_GET(ESR_ELx_SYS64_ISS_OP0_MASK, syndrome),
			    FIELD_GET(ESR_ELx_SYS64_ISS_OP1_MASK, syndrome),
			    FIELD_GET(ESR_ELx_SYS64_ISS_CRN_MASK, syndrome),
			    FIELD_GET(ESR_ELx_SYS64_ISS_CRM_MASK, syndrome),
			    FIELD_GET(ESR_ELx_SYS64_ISS_OP2_MASK, syndrome));
}

/* Returns whether the vPMU has served it. The recorder is updated at the next entry. */
static bool access_vpmu(struct hvpmu_vcpu *v, u32 register_id, bool write,
			u64 *value)
{
	struct hvpmu_sampler *s = to_sampler(v);
	const struct hvpmu_register *reg;
	struct hvpmu_time now;
	u32 index;

	reg = hvpmu_vpmu_find_register(&s->vpmu, register_id, &index);
	if (!reg)
		return false;
	hvpmu_increment_stat(v, write ? HVPMU_STAT_MSR_WRITES :
					HVPMU_STAT_MSR_READS);
	now = hvpmu_vcpu_time_read(&v->time, v->vcpu);
	hvpmu_sampler_exclude_guest_time(s, now);
	if (write)
		return hvpmu_sampler_access(s, now, reg->write, index, value) ==
		       HVPMU_ACCESS_DONE;
	return reg->read &&
	       reg->read(&s->vpmu, index, value) == HVPMU_ACCESS_DONE;
}

/*
 * An access that the vPMU has served is turned into a read of an ID register
 * into XZR, so all that KVM does with it is to skip it. For one that the vPMU
 * refuses, KVM gives the guest UNDEFINED.
 */
static enum hvpmu_access on_sys_reg(struct hvpmu_vcpu *v,
				    struct ftrace_regs *fregs)
{
	struct kvm_vcpu *vcpu = v->vcpu;
	u64 syndrome = kvm_vcpu_get_esr(vcpu);
	bool write = !(syndrome & ESR_ELx_SYS64_ISS_DIR_READ);
	u8 operand = kvm_vcpu_sys_get_rt(vcpu);
	u64 value = vcpu_get_reg(vcpu, operand);
	u32 register_id = syndrome_to_register(syndrome);

	if (!hvpmu_has_vpmu(v) || !vcpu_mode_priv(vcpu))
		return HVPMU_ACCESS_PASS;
	if (register_id == DEBUG_FEATURES && !write)
		value = kvm_read_vm_id_reg(vcpu->kvm, SYS_ID_AA64DFR0_EL1) |
			SYS_FIELD_PREP_ENUM(ID_AA64DFR0_EL1, BRBE, IMP);
	else if (!access_vpmu(v, register_id, write, &value))
		return HVPMU_ACCESS_PASS;
	if (!write)
		vcpu_set_reg(vcpu, operand, value);
	vcpu->arch.fault.esr_el2 = (syndrome & ~SYNDROME_ACCESS) |
				   READ_INTO_XZR;
	return HVPMU_ACCESS_PASS;
}

static void take_sample(struct hvpmu_vcpu *v)
{
	u32 plm = vcpu_mode_priv(v->vcpu) ? HVPMU_RING_KERNEL : HVPMU_RING_USER;

	/* KVM raises the PMI itself, so the result does not matter. */
	if (hvpmu_sampler_begin_sample(to_sampler(v),
				       hvpmu_vcpu_time_read(&v->time, v->vcpu)))
		hvpmu_guest_collect_branches(v, plm);
}

/*
 * Before each entry; KVM calls it again if a counter overflows after this. A sample
 * begins when there is a new overflow flag. The vPMU is frozen for as long as any is
 * set. BRBE needs no freeze: the overflow's interrupt was an exit, and the guest
 * has not run since.
 */
static void check_overflows(struct hvpmu_vcpu *v)
{
	u64 overflow_mask = __vcpu_sys_reg(v->vcpu, PMOVSSET_EL0) &
			    EVENT_COUNTERS;
	bool has_new_overflow = overflow_mask & ~to_arch_vpmu(v)->overflow_mask;
	struct hvpmu_vpmu *vpmu = to_vpmu(v);

	to_arch_vpmu(v)->overflow_mask = overflow_mask;
	hvpmu_count_denied_counters(v);
	if (!overflow_mask || !(vpmu->lbr_control & BRBCR_FZP) ||
	    !vpmu->ops->get_filter(vpmu))
		return;
	if (has_new_overflow && !hvpmu_vcpu_is_off(v))
		take_sample(v);
	else
		vpmu->ops->freeze(vpmu);
	hvpmu_sample_update(v);
}

static enum hvpmu_access on_flush(struct hvpmu_vcpu *v,
				  struct ftrace_regs *fregs)
{
	hvpmu_sample_poll(v);
	hvpmu_sample_update(v);
	if (hvpmu_has_vpmu(v))
		check_overflows(v);
	return HVPMU_ACCESS_PASS;
}

static enum hvpmu_access on_reset(struct hvpmu_vcpu *v,
				  struct ftrace_regs *fregs)
{
	hvpmu_arch_reset(v, false);
	return HVPMU_ACCESS_PASS;
}

static struct hvpmu_hook hooks[] = {
	{ "kvm_reset_vcpu", HVPMU_HOOKS_ATTACHED, on_reset },
	{ "kvm_pmu_flush_hwstate", HVPMU_HOOKS_ATTACHED, on_flush },
	{ "kvm_handle_sys_reg", HVPMU_HOOKS_ATTACHED, on_sys_reg },
	{},
};

/* These hooks need nothing else of KVM's. */
struct hvpmu_hook *hvpmu_arch_get_hooks(void)
{
	return hooks;
}

int hvpmu_arch_prepare_hooks(void)
{
	return 0;
}
