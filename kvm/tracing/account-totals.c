// SPDX-License-Identifier: GPL-2.0
/* The totals of one vCPU's account, and the lock that keeps them consistent. */
#include "kvm/tracing/account.h"

DEFINE_RAW_SPINLOCK(hvpmu_accounts_lock);
DEFINE_PER_CPU(unsigned int, hvpmu_accounts_write_depth);

unsigned long hvpmu_accounts_lock_irqsave(void) __acquires(&hvpmu_accounts_lock)
{
	unsigned long flags;

	local_irq_save(flags);
	this_cpu_inc(hvpmu_accounts_write_depth);
	raw_spin_lock(&hvpmu_accounts_lock);
	return flags;
}

void hvpmu_accounts_unlock_irqrestore(unsigned long flags)
	__releases(&hvpmu_accounts_lock)
{
	raw_spin_unlock(&hvpmu_accounts_lock);
	this_cpu_dec(hvpmu_accounts_write_depth);
	local_irq_restore(flags);
}

static u64 get_vpmu_total(const struct hvpmu_vcpu *v, enum hvpmu_tally total_id)
{
	const u64 *count = hvpmu_vcpu_get_stats(v)->count;
	u64 sum = 0;
	int i;

	switch (total_id) {
	case HVPMU_TALLY_SAMPLES:
		return READ_ONCE(count[HVPMU_STAT_SAMPLES]);
	case HVPMU_TALLY_RECORDS:
		return READ_ONCE(count[HVPMU_STAT_RECORDS]);
	case HVPMU_TALLY_STOPS:
		return READ_ONCE(count[HVPMU_STAT_STOPS]);
	case HVPMU_TALLY_COST_NS:
		return READ_ONCE(count[HVPMU_STAT_COST_NS]);
	case HVPMU_TALLY_ACCESSES:
		return READ_ONCE(count[HVPMU_STAT_MSR_READS]) +
		       READ_ONCE(count[HVPMU_STAT_MSR_WRITES]) +
		       READ_ONCE(count[HVPMU_STAT_RDPMCS]);
	case HVPMU_TALLY_DROPS:
		for (i = 0; i < HVPMU_NR_DROPS; i++)
			sum += READ_ONCE(hvpmu_vcpu_get_stats(v)->drops[i]);
		return sum;
	default:
		return 0;
	}
}

u64 hvpmu_account_get_run_ns(const struct hvpmu_vcpu_account *account)
{
	unsigned int sequence;
	u64 ns;

	do {
		sequence = read_seqcount_begin(&account->seqcount);
		ns = account->run_ns;
		if (account->load_time_ns)
			ns += ktime_get_mono_fast_ns() - account->load_time_ns;
	} while (read_seqcount_retry(&account->seqcount, sequence));
	return ns;
}

u64 hvpmu_account_get_total(const struct hvpmu_vcpu_account *account,
			    enum hvpmu_tally total_id)
{
	lockdep_assert_held(&hvpmu_accounts_lock);
	if (total_id == HVPMU_TALLY_SWITCHES)
		return READ_ONCE(account->nr_switches);
	if (total_id == HVPMU_TALLY_RUN_NS)
		return hvpmu_account_get_run_ns(account);
	return account->offset[total_id] +
	       (account->attached_vcpu ?
			get_vpmu_total(account->attached_vcpu, total_id) :
			0);
}

/* Adjust the offsets, so that every total is continuous across an attach or a detach. */
void hvpmu_account_set_attached(struct hvpmu_vcpu_account *account,
				struct hvpmu_vcpu *v)
{
	int i;

	for (i = 0; i < HVPMU_NR_TALLIES; i++) {
		account->offset[i] +=
			account->attached_vcpu ?
				get_vpmu_total(account->attached_vcpu, i) :
				0;
		account->offset[i] -= v ? get_vpmu_total(v, i) : 0;
	}
	WRITE_ONCE(account->attached_vcpu, v);
}
