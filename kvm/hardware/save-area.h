/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Memory for the hardware. A vCPU's save area keeps its records while it is not loaded.
 * A read buffer is a CPU's image for reading a sample's records; the buffers exist
 * only for hardware with an image, and only around the time that any save area does.
 */
#ifndef HVPMU_SAVE_AREA_H
#define HVPMU_SAVE_AREA_H

#include "kvm/hardware/branch-hw.h"

struct hvpmu_area {
	union {
		struct hvpmu_branch_stack saved_stack;
		struct rcu_head rcu;
	};
	bool has_buffer_reference; /* it has a reference on the read buffers */
	u8 image[] __aligned(
		HVPMU_IMAGE_ALIGN); /* of the hardware's image_size */
};

int hvpmu_areas_init(void);
void hvpmu_areas_exit(void);
size_t hvpmu_area_get_size(void);

/* It sleeps. An area is of use even if the buffers could not be made. */
struct hvpmu_area *hvpmu_area_alloc(void);
/* Also with interrupts off. It takes NULL. */
void hvpmu_area_free(struct hvpmu_area *area);

/* This CPU's image for a read, or NULL. Valid while interrupts stay off. */
void *hvpmu_get_read_buffer(void);

static inline void *hvpmu_area_get_image(struct hvpmu_area *area)
{
	return area && hvpmu_branch_hw->image_size ? area->image : NULL;
}

#endif
