// SPDX-License-Identifier: GPL-2.0
/*
 * Sharing each CPU's LBR or BRBE between vCPUs and the host. See docs/dev/ownership.md.
 *
 *             a loaded vCPU records                 host perf adds an event
 *   OWNED  <-------------------------  FREE  ----------------------------->  HOST
 *     |    ------------------------->        <-----------------------------   ^
 *     |       put or detach: clear                  it removes the last       |
 *     `----------------------- host perf adds an event: clear ----------------'
 *
 * The host has priority. An owner is always the vCPU that is loaded on that CPU. It
 * clears the hardware when it releases it, unless it finds the host already recording. A
 * new owner clears the hardware too, or replaces all its records, or writes a sentinel past
 * which no read goes. So no guest reads another's records, or the host's.
 */
#include <linux/cpu.h>

#include "kvm/fault-injection.h"
#include "kvm/hardware/ownership.h"
#include "kvm/tracing/tracepoints.h"

const struct hvpmu_branch_hw *hvpmu_branch_hw __ro_after_init;

static DEFINE_PER_CPU(struct hvpmu_vcpu *, owner);
/* Host perf's events that use the hardware, of those added since the hooks went in. */
static DEFINE_PER_CPU(unsigned int, host_users);

bool hvpmu_owns_branch_hw(const struct hvpmu_vcpu *v)
{
	return this_cpu_read(owner) == v;
}

/* A host event that is older than the hooks shows only as enabled hardware. */
static bool is_used_by_host(void)
{
	return this_cpu_read(host_users) || hvpmu_branch_hw->is_recording();
}

bool hvpmu_branch_hw_is_free(void)
{
	return !this_cpu_read(owner) && !is_used_by_host();
}

bool hvpmu_claim_branch_hw(struct hvpmu_vcpu *v)
{
	if (is_used_by_host())
		return false;
	if (hvpmu_branch_hw->is_blocked && hvpmu_branch_hw->is_blocked())
		return false;
	/* Either hvpmu_revoke_branch_hw() sees this CPU, or this sees its flag. */
	smp_store_mb(v->hardware.last_cpu, smp_processor_id());
	if (READ_ONCE(v->hardware.is_revoked))
		return false;
	this_cpu_write(owner, v);
	trace_hvpmu_hardware_taken(HVPMU_TRACE_IDS(v));
	return true;
}

static void clear_owner(struct hvpmu_vcpu *v)
{
	trace_hvpmu_hardware_returned(HVPMU_TRACE_IDS(v));
	this_cpu_write(owner, NULL);
}

void hvpmu_release_branch_hw(struct hvpmu_vcpu *v)
{
	hvpmu_branch_hw->set_control(0);
	if (!hvpmu_has_fault(NO_CLEAR))
		hvpmu_branch_hw->clear_records();
	v->hardware.is_running = false;
	clear_owner(v);
}

static void discard_owner_records(struct hvpmu_vcpu *v, bool is_intact)
{
	if (v->hardware.on_eviction)
		v->hardware.on_eviction(v, is_intact);
	hvpmu_discard_records(v, HVPMU_DROP_HOST);
}

/* The host has turned it on in a way that no hook sees. Leave it as the host set it. */
void hvpmu_yield_if_in_use(struct hvpmu_vcpu *v)
{
	if (!hvpmu_branch_hw->is_recording())
		return;
	discard_owner_records(v, false);
	clear_owner(v);
}

static void evict_owner(struct hvpmu_vcpu *v)
{
	discard_owner_records(v, !hvpmu_branch_hw->is_recording());
	hvpmu_release_branch_hw(v);
}

void hvpmu_yield_branch_hw(void)
{
	struct hvpmu_vcpu *v = this_cpu_read(owner);
	unsigned int user_count = this_cpu_read(host_users);

	if (v) {
		hvpmu_increment_stat(v, HVPMU_STAT_YIELDS);
		evict_owner(v);
	}
	if (!user_count)
		trace_hvpmu_hardware_taken(0, -1);
	this_cpu_write(host_users, hvpmu_branch_hw->host_calls_per_event ?
					   user_count + 1 :
					   1);
}

void hvpmu_reclaim_branch_hw(void)
{
	struct hvpmu_vcpu *v = this_cpu_read(owner);

	/*
	 * If LBR passthrough has the hardware, this event was added before the hooks went in.
	 * It may have recorded meanwhile, so discard the records.
	 */
	if (v && v->hardware.on_eviction) {
		discard_owner_records(v, false);
		hvpmu_release_branch_hw(v);
	}
	if (this_cpu_read(host_users) && !this_cpu_dec_return(host_users))
		trace_hvpmu_hardware_returned(0, -1);
}

void hvpmu_clear_host_users(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		per_cpu(host_users, cpu) = 0;
}

static void evict_if_owner(void *v)
{
	if (hvpmu_owns_branch_hw(v))
		evict_owner(v);
}

/* Call this before unpublishing @v, so that a put meanwhile still releases the hardware. */
void hvpmu_revoke_branch_hw(struct hvpmu_vcpu *v)
{
	int cpu;

	smp_store_mb(v->hardware.is_revoked, true);
	cpu = READ_ONCE(v->hardware.last_cpu);
	if (cpu < 0)
		return;
	/* The call fails for an offline CPU, which has no owner. */
	cpus_read_lock();
	smp_call_function_single(cpu, evict_if_owner, v, true);
	cpus_read_unlock();
}
