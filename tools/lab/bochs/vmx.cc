// SPDX-License-Identifier: GPL-2.0
/* The PMU's registers at VM entry and exit, which Bochs only names. */
#include "bochs.h"
#include "cpu/cpu.h"
#include "lab/pmu/pmu.h"

/* Calls @visit with each register that this entry loads, and its value. */
template <typename Visitor>
static void for_each_guest_register(BX_CPU_C *cpu, Visitor visit)
{
	const auto &controls = cpu->vmcs.vmentry_ctrls;

	if (controls.LOAD_DBG_CTRLS())
		visit(PMU_MSR_DEBUGCTL,
		      cpu->VMread64(VMCS_64BIT_GUEST_IA32_DEBUGCTL));
	if (controls.LOAD_PERF_GLOBAL_CTRL_MSR())
		visit(PMU_MSR_GLOBAL_CTRL,
		      cpu->VMread64(VMCS_64BIT_GUEST_IA32_PERF_GLOBAL_CTRL));
	if (controls.LOAD_GUEST_LBR())
		visit(PMU_MSR_LBR_CTL,
		      cpu->VMread64(VMCS_64BIT_GUEST_IA32_LBR_CTL));
}

bool lab_guest_state_is_valid(BX_CPU_C *cpu)
{
	Bit64u reserved = 0;

	for_each_guest_register(cpu, [&](Bit32u msr, Bit64u value) {
		reserved |= value & ~pmu_get_valid_bits(cpu->lab.pmu, msr);
	});
	return !reserved;
}

bool lab_host_state_is_valid(BX_CPU_C *cpu)
{
	return !cpu->vmcs.vmexit_ctrls1.LOAD_PERF_GLOBAL_CTRL_MSR() ||
	       !(cpu->VMread64(VMCS_64BIT_HOST_IA32_PERF_GLOBAL_CTRL) &
		 ~pmu_get_valid_bits(cpu->lab.pmu, PMU_MSR_GLOBAL_CTRL));
}

void lab_load_guest_state(BX_CPU_C *cpu)
{
	lab_settle(cpu);
	pmu_set_guest_mode(cpu->lab.pmu, true);
	for_each_guest_register(cpu, [&](Bit32u msr, Bit64u value) {
		pmu_load_msr(cpu->lab.pmu, msr, value);
	});
	lab_update_cached_state(cpu);
}

/* VMLAUNCH and VMRESUME commit in guest mode, but are no work of the guest's. */
void lab_finish_entry(BX_CPU_C *cpu)
{
	cpu->lab.retired = -1;
}

void lab_save_guest_state(BX_CPU_C *cpu)
{
	const auto &controls = cpu->vmcs.vmexit_ctrls1;
	const struct pmu *pmu = cpu->lab.pmu;

	lab_settle(cpu);
	if (controls.SAVE_DBG_CTRLS())
		cpu->VMwrite64(VMCS_64BIT_GUEST_IA32_DEBUGCTL, pmu->debugctl);
	if (controls.SAVE_PERF_GLOBAL_CTRL())
		cpu->VMwrite64(VMCS_64BIT_GUEST_IA32_PERF_GLOBAL_CTRL,
			       pmu->counters.global_control);
	if (lab_has_arch_lbr())
		cpu->VMwrite64(VMCS_64BIT_GUEST_IA32_LBR_CTL, pmu->lbr.control);
}

void lab_load_host_state(BX_CPU_C *cpu)
{
	const auto &controls = cpu->vmcs.vmexit_ctrls1;
	struct pmu *pmu = cpu->lab.pmu;

	pmu_set_guest_mode(pmu, false);
	pmu_load_msr(pmu, PMU_MSR_DEBUGCTL, 0);
	if (controls.LOAD_PERF_GLOBAL_CTRL_MSR())
		pmu_load_msr(pmu, PMU_MSR_GLOBAL_CTRL,
			     cpu->VMread64(
				     VMCS_64BIT_HOST_IA32_PERF_GLOBAL_CTRL));
	if (controls.CLEAR_IA32_LBR_CTRL())
		pmu_load_msr(pmu, PMU_MSR_LBR_CTL, 0);
	lab_update_cached_state(cpu);
}
