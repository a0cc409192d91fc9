// SPDX-License-Identifier: GPL-2.0
/* Joining and trimming the hardware's records. See branch-stack.h. */
#include "shared/branch-stack.h"

bool hvpmu_append_saved_records(struct hvpmu_branch_stack *live_stack,
				const struct hvpmu_branch_stack *saved_stack)
{
	unsigned int sentinel = 0, nr;

	while (sentinel < live_stack->nr &&
	       live_stack->record[sentinel].from != HVPMU_SENTINEL)
		sentinel++;
	if (sentinel == live_stack->nr)
		return false;
	nr = min_t(unsigned int, saved_stack->nr,
		   HVPMU_MAX_STACK_DEPTH - sentinel);
	memcpy(live_stack->record + sentinel, saved_stack->record,
	       nr * sizeof(*saved_stack->record));
	live_stack->nr = sentinel + nr;
	return true;
}

static bool is_kernel_address(u64 address)
{
	return address >> 63;
}

static bool is_user_record(const struct hvpmu_record *r)
{
	return !is_kernel_address(r->from | r->to);
}

/* Whether the stack shows, anywhere, that this code runs straight through. */
static bool is_straight_line(const struct hvpmu_branch_stack *stack, u64 start,
			     u64 end)
{
	const struct hvpmu_record *r = stack->record;

	for (; start < end && r + 1 < stack->record + stack->nr; r++)
		if (r[1].to <= start && end <= r->from &&
		    !is_kernel_address(r->from))
			return true;
	return start == end;
}

/*
 * Record @i enters or leaves the kernel. Whether the user code is known to have
 * gone on afterwards from where it was interrupted.
 */
static bool resumes_at_source(const struct hvpmu_branch_stack *stack,
			      unsigned int i)
{
	const struct hvpmu_record *r = &stack->record[i];

	if (is_kernel_address(r->to))
		return !is_kernel_address(r->from) &&
		       is_kernel_address(r[-1].from);
	if (i + 1 == stack->nr)
		return true;
	if (is_kernel_address(r[1].to))
		return r[1].from == r->to;
	return is_straight_line(stack, r[1].to, r->to);
}

static unsigned int get_contiguous_length(
	const struct hvpmu_branch_stack *stack)
{
	unsigned int i = 0;

	/* Time in the kernel after the newest user branch leaves no gap. */
	while (i < stack->nr && !is_user_record(&stack->record[i]))
		i++;
	while (i < stack->nr && (is_user_record(&stack->record[i]) ||
				 resumes_at_source(stack, i)))
		i++;
	return i;
}

bool hvpmu_keep_user_records(struct hvpmu_branch_stack *stack, u32 filter)
{
	bool has_all_branch_types =
		(filter & (HVPMU_FILTER_TYPES | HVPMU_FILTER_CALL_STACK)) ==
		HVPMU_FILTER_TYPES;
	unsigned int i, length = has_all_branch_types ?
					 get_contiguous_length(stack) :
					 stack->nr;
	bool is_truncated = length < stack->nr;

	stack->nr = 0;
	for (i = 0; i < length; i++)
		if (is_user_record(&stack->record[i]))
			stack->record[stack->nr++] = stack->record[i];
	return is_truncated;
}

static bool is_near_branch_in_plm(const struct hvpmu_record *r, bool is_kernel)
{
	return (r->type < HVPMU_BRANCH_FAR ||
		r->type == HVPMU_BRANCH_UNKNOWN) &&
	       !(r->flags &
		 (HVPMU_RECORD_NO_SOURCE | HVPMU_RECORD_NO_TARGET)) &&
	       is_kernel_address(r->from) == is_kernel &&
	       is_kernel_address(r->to) == is_kernel;
}

bool hvpmu_keep_single_plm(struct hvpmu_branch_stack *stack, u32 plm)
{
	unsigned int old_count = stack->nr;

	stack->nr = 0;
	while (stack->nr < old_count &&
	       is_near_branch_in_plm(&stack->record[stack->nr],
				     plm == HVPMU_RING_KERNEL))
		stack->record[stack->nr++].flags &= HVPMU_RECORD_MISPREDICTED;
	return stack->nr < old_count;
}
