// SPDX-License-Identifier: GPL-2.0
/* Allocating save areas and read buffers. See save-area.h. */
#include <linux/percpu.h>
#include <linux/slab.h>
#include <linux/workqueue.h>

#include "kvm/hardware/save-area.h"

/* One profile often follows another, so the buffers outlast their last user a little. */
#define BUFFERS_FREE_DELAY (2 * HZ)

static struct kmem_cache *area_cache, *buffer_cache;

/*
 * Guards making and freeing the buffers, and every rise of nr_users. It nests
 * inside a vCPU's mutex. A buffer is used under RCU.
 */
static DEFINE_MUTEX(buffers_lock);
static atomic_t nr_users;
static bool buffers_exist;
static DEFINE_PER_CPU(void *, buffer);
static DEFINE_PER_CPU(void *, retired_buffer);

void *hvpmu_get_read_buffer(void)
{
	lockdep_assert_irqs_disabled();
	return this_cpu_read(buffer);
}

static void free_buffers(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		per_cpu(retired_buffer, cpu) =
			xchg(per_cpu_ptr(&buffer, cpu), NULL);
	synchronize_rcu();
	for_each_possible_cpu(cpu)
		if (per_cpu(retired_buffer, cpu))
			kmem_cache_free(buffer_cache,
					per_cpu(retired_buffer, cpu));
}

static bool alloc_buffers(void)
{
	int cpu;

	for_each_possible_cpu(cpu) {
		void *is_allocated = kmem_cache_alloc_node(
			buffer_cache, GFP_KERNEL | __GFP_ZERO | __GFP_NOWARN,
			cpu_to_node(cpu));

		if (!is_allocated) {
			free_buffers();
			return false;
		}
		/* That CPU may use it at once: the zeros come first. */
		smp_store_release(per_cpu_ptr(&buffer, cpu), is_allocated);
	}
	return true;
}

static bool get_buffers(void)
{
	bool has_buffers;

	mutex_lock(&buffers_lock);
	has_buffers = buffers_exist = buffers_exist || alloc_buffers();
	if (has_buffers)
		atomic_inc(&nr_users);
	mutex_unlock(&buffers_lock);
	return has_buffers;
}

static void free_unused_buffers(struct work_struct *work)
{
	mutex_lock(&buffers_lock);
	if (buffers_exist && !atomic_read(&nr_users)) {
		free_buffers();
		buffers_exist = false;
	}
	mutex_unlock(&buffers_lock);
}

static DECLARE_DELAYED_WORK(free_buffers_work, free_unused_buffers);

size_t hvpmu_area_get_size(void)
{
	return sizeof(struct hvpmu_area) + hvpmu_branch_hw->image_size;
}

struct hvpmu_area *hvpmu_area_alloc(void)
{
	struct hvpmu_area *area =
		kmem_cache_zalloc(area_cache, GFP_KERNEL | __GFP_NOWARN);

	if (area && buffer_cache)
		area->has_buffer_reference = get_buffers();
	return area;
}

static void free_area(struct rcu_head *head)
{
	struct hvpmu_area *area = container_of(head, struct hvpmu_area, rcu);

	if (area->has_buffer_reference && atomic_dec_and_test(&nr_users))
		schedule_delayed_work(&free_buffers_work, BUFFERS_FREE_DELAY);
	kmem_cache_free(area_cache, area);
}

/* Deferred, since on PREEMPT_RT the slab allocator takes sleeping locks. */
void hvpmu_area_free(struct hvpmu_area *area)
{
	if (area)
		call_rcu(&area->rcu, free_area);
}

int __init hvpmu_areas_init(void)
{
	area_cache = kmem_cache_create("hvpmu_area", hvpmu_area_get_size(),
				       HVPMU_IMAGE_ALIGN, SLAB_ACCOUNT, NULL);
	if (!area_cache)
		return -ENOMEM;
	if (!hvpmu_branch_hw->image_size)
		return 0;
	buffer_cache = kmem_cache_create("hvpmu_buffer",
					 hvpmu_branch_hw->image_size,
					 HVPMU_IMAGE_ALIGN, 0, NULL);
	if (buffer_cache)
		return 0;
	kmem_cache_destroy(area_cache);
	return -ENOMEM;
}

void hvpmu_areas_exit(void)
{
	rcu_barrier();
	cancel_delayed_work_sync(&free_buffers_work);
	free_unused_buffers(NULL);
	kmem_cache_destroy(buffer_cache);
	kmem_cache_destroy(area_cache);
}
