/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A delivery is the way in which a sample's records reach the guest. A sample keeps the
 * sampler's next_delivery from the time that it begins. The calls are:
 *
 * the guest requests records	deliver(), perhaps with none; invalidate()
 * it requests none		invalidate()
 * the sample is aborted	perhaps deliver(); invalidate()
 *
 * A sample that skips IN_HANDLER (sampler.h) has no invalidate(), nor has an unsampled
 * collection that succeeds. Both run under vcpu->mutex, with interrupts off.
 */
#ifndef HVPMU_DELIVERY_H
#define HVPMU_DELIVERY_H

#include "shared/abi.h"
#include "shared/base.h"

struct hvpmu_sampler;

struct hvpmu_delivery_ops {
	/* Store the records, newest first. There are at most the vPMU's depth. */
	void (*deliver)(struct hvpmu_sampler *s,
			const struct hvpmu_record *records, unsigned int nr);
	/*
	 * The sample is over: remove its records, so that they are not read as a
	 * later one's. With @timed_out the guest's handler may still be reading.
	 * The delivery may then keep a record by returning true, and is called again
	 * after the guest's next access to the vPMU, other than a read of a record.
	 */
	bool (*invalidate)(struct hvpmu_sampler *s, bool timed_out);
	/*
	 * The guest reads the records without traps. The sample then costs what a
	 * plain one does, so it is neither throttled nor charged.
	 */
	bool has_untrapped_reads;
};

extern const struct hvpmu_delivery_ops hvpmu_emulated_delivery;

#endif
