// SPDX-License-Identifier: GPL-2.0
/* HVPMU_SWITCH ("hvpmu off" and "on"): stopping and resuming all records on the host. */
#include "kvm/module.h"

int hvpmu_set_records_enabled(bool enable)
{
	bool was_off;
	int err;

	mutex_lock(&hvpmu_vcpus_lock);
	was_off = hvpmu_is_disabled;
	if (enable == was_off)
		WRITE_ONCE(hvpmu_generation, hvpmu_generation + 1);
	/* Every hook must see that it is off before one of them is removed. */
	if (!enable && !was_off) {
		WRITE_ONCE(hvpmu_is_disabled, true);
		synchronize_rcu();
	}
	err = hvpmu_select_vcpu_hooks(!enable);
	WRITE_ONCE(hvpmu_is_disabled, err ? was_off : !enable);
	mutex_unlock(&hvpmu_vcpus_lock);
	return err;
}
