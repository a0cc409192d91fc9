// SPDX-License-Identifier: GPL-2.0
/*
 * Accounting discovers a vCPU, and starts its host counters, only at vcpu_load. A vCPU
 * on a dedicated CPU may not be loaded again for a long time. So run an empty work item
 * on each CPU, which preempts the vCPU and forces a vcpu_put and a vcpu_load.
 */
#include "kvm/tracing/tracing.h"

static DEFINE_PER_CPU(struct work_struct, reload_work);

static void empty_work_fn(struct work_struct *work)
{
}

void hvpmu_reload_vcpus(void)
{
	int cpu;

	for_each_online_cpu(cpu)
		queue_work_on(cpu, system_highpri_wq,
			      per_cpu_ptr(&reload_work, cpu));
}

void __init hvpmu_vcpu_reload_init(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		INIT_WORK(per_cpu_ptr(&reload_work, cpu), empty_work_fn);
}

void hvpmu_vcpu_reload_exit(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		cancel_work_sync(per_cpu_ptr(&reload_work, cpu));
}
