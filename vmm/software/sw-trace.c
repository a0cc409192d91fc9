// SPDX-License-Identifier: GPL-2.0
/*
 * Planning a trace's segments and checking them. sw-trace.h has the terms and the
 * diagram.
 */
#include "vmm/software/sw-trace.h"

#define VISITED_BITS 10
/*
 * Once a loop has outlasted the lookahead, it will probably do so in the next
 * segment too. The rest of the trace gives up sooner.
 */
#define SHORT_LOOKAHEAD 32
#define MAX_RESTARTS 3
/*
 * Disturbances come in clusters, and each discards a trace's records. After
 * one, it is cheaper not to trust memory for this many traces.
 */
#define DISTRUST_SW_TRACES 8
#define MAX_WAITS 8

/* Working state while a segment is planned. */
struct plan {
	struct hvpmu_model model;
	/* the model's position, as a possible endpoint */
	struct hvpmu_endpoint next;
	unsigned int nr_endpoints; /* in use, on the path to that position */
	u8 shared; /* as in struct hvpmu_segment, on that path */
	u8 unfounded; /* a bit for each endpoint of a branch whose flags were unknown */
	/* instructions since the last usable endpoint */
	unsigned int since_endpoint;
	unsigned int nr_visited;
	/* A hash table of indices into visited[], which start at 1. */
	u16 slot[1 << VISITED_BITS];
	u64 visited[1 + HVPMU_MAX_VISITED];
};

static bool end(struct hvpmu_sw_trace *b, enum hvpmu_drop drop)
{
	b->drop = drop;
	return false;
}

static bool is_cpl_requested(const struct hvpmu_sw_trace *b, u8 cpl)
{
	return b->filter & (cpl ? HVPMU_RING_USER : HVPMU_RING_KERNEL);
}

static bool has_room_for(const struct hvpmu_sw_trace *b,
			 const struct hvpmu_endpoint *endpoint,
			 enum hvpmu_branch type)
{
	return endpoint->nr_records < b->depth &&
	       (b->filter & HVPMU_FILTER_TYPE(type));
}

/* Add these guest bytes to those that must be unchanged at @endpoint. */
static void depend_on(struct hvpmu_segment *segment,
		      struct hvpmu_endpoint *endpoint, u64 address,
		      const void *bytes, u32 size)
{
	struct hvpmu_range *next = segment->range + segment->nr_ranges;

	if (segment->nr_ranges && next[-1].address + next[-1].size == address)
		next[-1].size += size;
	else
		segment->range[segment->nr_ranges++] =
			(struct hvpmu_range){ address, size };
	memcpy(segment->code + endpoint->nr_bytes, bytes, size);
	endpoint->nr_bytes += size;
}

static bool code_unchanged(const struct hvpmu_sw_trace *b,
			   const struct hvpmu_endpoint *endpoint,
			   struct hvpmu_guest *guest)
{
	const struct hvpmu_range *range = b->segment.range;
	const u8 *expected = b->segment.code;
	u32 left = endpoint->nr_bytes;
	bool writable = false;

	for (; left; range++) {
		u8 bytes[HVPMU_MAX_CODE_BYTES];
		u32 size = min_t(u32, range->size, left);

		if (hvpmu_guest_read(guest, range->address, bytes, size,
				     &writable) != size ||
		    memcmp(bytes, expected, size))
			return false;
		expected += size;
		left -= size;
	}
	return true;
}

/* The hash slot for @address. It holds 0 if the segment has not been there. */
static u16 *slot_of(struct plan *p, u64 address)
{
	unsigned int i = address * 0x9e3779b97f4a7c15ULL >> (64 - VISITED_BITS);

	while (p->slot[i] && p->visited[p->slot[i]] != address)
		i = (i + 1) % ARRAY_SIZE(p->slot);
	return &p->slot[i];
}

/* Mark @address as visited. Returns whether this is the first visit. */
static bool visit(struct plan *p, u64 address)
{
	u16 *slot = slot_of(p, address);

	if (*slot)
		return false;
	*slot = ++p->nr_visited;
	p->visited[*slot] = address;
	return true;
}

/* The index of the guessed branch's endpoint at @address, or 0 if none. */
static unsigned int other_endpoint(const struct hvpmu_sw_trace *b,
				   const struct plan *p, u64 address)
{
	unsigned int i;

	for (i = 1; i < p->nr_endpoints; i++)
		if (b->segment.endpoint[i].at.rip == address)
			return i;
	return 0;
}

/*
 * Whether to plan a segment that must be discarded if memory changes under it.
 * After a few restarts, the trace plans only those that are safe from that.
 */
static bool may_speculate(const struct hvpmu_sw_trace *b)
{
	return b->restarts < MAX_RESTARTS;
}

/*
 * Let one more guessed branch use endpoint @i, and return whether it may. A
 * stop there cannot tell which branch led to it, so the segment is discarded.
 * To keep that rare, a branch that was guessed with no knowledge of the flags
 * never shares an endpoint.
 */
static bool share_endpoint(struct hvpmu_sw_trace *b, struct plan *p,
			   unsigned int i)
{
	p->shared |= BIT(i);
	return may_speculate(b) && !(p->unfounded & BIT(i)) &&
	       !p->model.step.no_evidence &&
	       b->segment.endpoint[i].at.gpr[GPR_RSP] ==
		       p->next.at.gpr[GPR_RSP];
}

/*
 * The model has guessed the branch at @from. Put an endpoint at its other
 * target, to catch a wrong guess. Returns false if that is not possible.
 */
static bool guard_other_target(struct hvpmu_sw_trace *b, struct plan *p,
			       u64 from)
{
	const struct hvpmu_step *step = &p->model.step;
	struct hvpmu_endpoint *endpoint = &b->segment.endpoint[p->nr_endpoints];
	unsigned int same = other_endpoint(b, p, step->other_target);

	if (same)
		return share_endpoint(b, p, same);
	if (p->nr_endpoints == HVPMU_BREAKPOINTS ||
	    *slot_of(p, step->other_target))
		return false;
	p->unfounded |= step->no_evidence << p->nr_endpoints++;
	*endpoint = p->next;
	endpoint->at.rip = step->other_target;
	if (!step->taken && has_room_for(b, endpoint, HVPMU_BRANCH_COND))
		endpoint->final_branch = from;
	return true;
}

/* Whether the stack is full, and the model's last step goes past where a precise sample must end. */
static bool overshoots(const struct hvpmu_sw_trace *b, const struct plan *p)
{
	const struct hvpmu_step *step = &p->model.step;

	if (p->next.nr_records < b->depth)
		return false;
	return (b->flags & HVPMU_WORK_END_AT_TARGET) ||
	       ((b->flags & HVPMU_WORK_END_IN_SAME_FRAME) && step->taken &&
		step->type >= HVPMU_BRANCH_CALL);
}

/*
 * Add the model's last step to the plan. Returns HVPMU_DROP_NONE if planning
 * can go on, or else why not. @is_new says whether the model's address is
 * visited for the first time: before the step on entry, and after it on return.
 */
static enum hvpmu_drop extend(struct hvpmu_sw_trace *b, struct plan *p,
			      bool *is_new)
{
	const struct hvpmu_model *m = &p->model;
	const struct hvpmu_step *step = &m->step;
	struct hvpmu_endpoint *next = &p->next;
	u64 from = next->at.rip;

	if (!is_cpl_requested(b, m->at.cpl))
		return HVPMU_DROP_RING;
	if ((step->pointer && !b->nr_debug_exits) || overshoots(b, p))
		return HVPMU_UNDECIDED;
	next->at = m->at;
	next->trusts_memory = m->trusts_memory;
	next->nr_accesses = m->trusts_memory ? m->log->nr : 0;
	if (*is_new) {
		if (!hvpmu_code_guard_add_instruction(&b->segment.code_guard,
						      m->guest, from,
						      step->insn->length))
			return HVPMU_UNDECIDED;
		depend_on(&b->segment, next, from, step->insn->bytes,
			  step->insn->length);
	}
	if ((step->other_target && !guard_other_target(b, p, from)) ||
	    other_endpoint(b, p, m->at.rip))
		return HVPMU_UNDECIDED;
	if (step->taken && has_room_for(b, next, step->type))
		b->record[next->nr_records++] =
			(struct hvpmu_record){ from, m->at.rip, step->type };

	*is_new = visit(p, m->at.rip);
	/* A processor may hold back a breakpoint in the shadow of STI. */
	if (*is_new && step->insn->mnemonic != ZYDIS_MNEMONIC_STI) {
		if (step->pointer)
			depend_on(&b->segment, next, step->pointer, &m->at.rip,
				  hvpmu_word_size(m->guest));
		b->segment.pointer = step->pointer;
		b->segment.endpoint[0] = *next;
		b->segment.nr_endpoints = p->nr_endpoints;
		b->segment.shared = p->shared;
		p->since_endpoint = 0;
	}
	return step->ends_segment ? HVPMU_UNDECIDED : HVPMU_DROP_NONE;
}

/* Whether the loop that the model is in ends soon, going by its guesses. */
static bool loop_ends(struct hvpmu_sw_trace *b, struct plan *p,
		      unsigned int most)
{
	struct hvpmu_loop *loop = &b->segment.loop;

	while (loop->state == LOOP_ITERATING) {
		u64 from = p->model.at.rip;

		if (!most--) {
			b->lookahead = SHORT_LOOKAHEAD;
			return false;
		}
		if (hvpmu_model_step(&p->model) != HVPMU_DROP_NONE)
			return false;
		hvpmu_loop_follow(loop, &p->model, from);
	}
	return loop->state == LOOP_JUST_LEFT && !p->model.step.no_evidence;
}

/*
 * Try to make the segment span the loop that the model is in, with the loop's
 * exits as its endpoints. That fails if an exit leads back into the loop.
 */
static bool span_loop(struct hvpmu_sw_trace *b, struct plan *p,
		      unsigned int most)
{
	struct hvpmu_segment *segment = &b->segment;
	const struct hvpmu_loop *loop = &segment->loop;
	struct hvpmu_endpoint endpoint = p->next;
	unsigned int i;

	for (i = 0; i < loop->nr_branches; i++) {
		u64 exit = loop->branch[i].exit;

		if (exit && (exit == segment->start || *slot_of(p, exit)))
			return false;
	}
	if (!loop_ends(b, p, most) || !hvpmu_loop_is_unambiguous(loop))
		return false;

	endpoint.nr_records = b->nr_records;
	endpoint.at.known_flags = 0;
	for (i = 0; i < NR_GPRS; i++)
		if (loop->written & BIT(i))
			endpoint.at.trust[i] = TRUST_NONE;
	segment->nr_endpoints = segment->shared = 0;
	for (i = 0; i < loop->nr_branches; i++) {
		endpoint.at.rip = loop->branch[i].exit;
		if (endpoint.at.rip)
			segment->endpoint[segment->nr_endpoints++] = endpoint;
	}
	return true;
}

/*
 * Run the model as far as one segment can reach. Returns HVPMU_UNDECIDED if the
 * trace can go on after this segment, or else what will end the trace there.
 */
static enum hvpmu_drop predict_segment(struct hvpmu_sw_trace *b, struct plan *p)
{
	enum hvpmu_drop drop = HVPMU_DROP_NONE;
	struct hvpmu_segment *segment = &b->segment;
	bool is_new = true;
	unsigned int i;

	/*
	 * After a stop, RFLAGS.RF suppresses a breakpoint at the first
	 * instruction, so the start can still be an endpoint. The first segment
	 * runs without RF.
	 */
	if (!b->nr_debug_exits)
		visit(p, segment->start);
	for (i = 0; drop == HVPMU_DROP_NONE; i++) {
		if (segment->endpoint->nr_records == b->depth ||
		    p->nr_visited == HVPMU_MAX_VISITED ||
		    segment->nr_ranges >= ARRAY_SIZE(segment->range) - 1)
			return HVPMU_UNDECIDED;
		if (i == HVPMU_MAX_SEGMENT_INSTRUCTIONS ||
		    p->since_endpoint++ == b->lookahead) {
			b->lookahead = SHORT_LOOKAHEAD;
			return HVPMU_UNDECIDED;
		}
		drop = hvpmu_model_step(&p->model);
		if (drop != HVPMU_DROP_NONE)
			break;
		hvpmu_loop_follow(&segment->loop, &p->model, p->next.at.rip);
		drop = extend(b, p, &is_new);
		if (drop == HVPMU_UNDECIDED)
			segment->spans_loop = span_loop(
				b, p,
				min_t(u32, b->lookahead,
				      HVPMU_MAX_SEGMENT_INSTRUCTIONS - 1 - i));
	}
	/*
	 * What stopped the model matters now only if it lies right at the
	 * endpoint. Otherwise a later segment will meet it.
	 */
	return p->since_endpoint > 1 ? HVPMU_UNDECIDED : drop;
}

/*
 * Plan the next segment from where the guest is. Returns false to end the
 * trace.
 */
static bool plan(struct hvpmu_sw_trace *b, struct hvpmu_guest *guest)
{
	struct hvpmu_segment *segment = &b->segment;
	struct hvpmu_endpoint here;
	enum hvpmu_drop drop;
	struct plan p;

	if (!guest->levels)
		return end(b, HVPMU_DROP_MODE);
	if (guest->rflags & X86_EFLAGS_TF)
		return end(b, HVPMU_DROP_DEBUG);
	if (!is_cpl_requested(b, guest->cpl))
		return end(b, HVPMU_DROP_RING);

	hvpmu_code_guard_init(&segment->code_guard, guest);
	/*
	 * Assume a disturbance in ring 0: devices write the kernel's memory,
	 * and the activity number does not show that.
	 */
	if (!guest->cpl || b->distrust_sw_traces || b->waits == MAX_WAITS)
		guest->activity = 0;
	memset(&p, 0, offsetof(struct plan, visited));
	hvpmu_model_init(&p.model, guest, &segment->log);
	p.next = (struct hvpmu_endpoint){ p.model.at,
					  .nr_records = b->nr_records };
	segment->endpoint[0] = here = p.next;
	segment->nr_endpoints = p.nr_endpoints = 1;
	segment->cr2 = guest->cr2;
	segment->cr3 = guest->cr3;
	segment->fs_base = guest->fs_base;
	segment->activity = guest->activity;
	segment->start = guest->rip;
	segment->start_rsp = guest->gpr[GPR_RSP];
	segment->start_cpl = guest->cpl;
	segment->pointer = 0;
	segment->nr_ranges = segment->shared = 0;
	segment->spans_loop = false;
	segment->loop = (struct hvpmu_loop){ 0 };
	/*
	 * When memory can be trusted, the model predicts loops without this
	 * help.
	 */
	if (!guest->activity && may_speculate(b) &&
	    !(b->flags & HVPMU_WORK_END_AT_TARGET))
		segment->loop.state = LOOP_FIRST_ITERATION;
	drop = predict_segment(b, &p);

	/*
	 * The segment trusts memory, but an interrupt is waiting or the vCPU
	 * has been disturbed already. Restarting at the endpoint would bias the
	 * samples towards the addresses where segments end. Plan an empty segment
	 * instead: the interrupt runs, and the guest stops here again.
	 */
	if (segment->endpoint->trusts_memory && guest->still_undisturbed &&
	    !guest->still_undisturbed(guest)) {
		segment->endpoint[0] = here;
		segment->nr_endpoints = 1;
		b->waits++;
		b->waiting = true;
		return true;
	}
	if (drop != HVPMU_UNDECIDED && segment->nr_endpoints == 1 &&
	    segment->endpoint->nr_records == b->nr_records)
		return end(b, drop);
	/*
	 * Only the first segment may be empty: its purpose is to get a first
	 * stop.
	 */
	if (!segment->endpoint->nr_bytes && b->nr_debug_exits)
		return end(b, HVPMU_DROP_INSTRUCTION);
	hvpmu_code_guard_arm(&segment->code_guard, guest);
	return true;
}

bool hvpmu_sw_trace_begin(struct hvpmu_sw_trace *b, struct hvpmu_guest *guest,
			  u32 filter, u32 depth)
{
	b->filter = filter;
	b->depth = min_t(u32, depth, ARRAY_SIZE(b->record));
	b->nr_debug_exits = b->other_context_exits = b->nr_records =
		b->restarts = b->waits = 0;
	b->lookahead = HVPMU_MAX_SEGMENT_INSTRUCTIONS;
	if (b->distrust_sw_traces)
		b->distrust_sw_traces--;
	return plan(b, guest);
}

unsigned int hvpmu_sw_trace_get_breakpoints(const struct hvpmu_sw_trace *b,
					    u64 address[HVPMU_BREAKPOINTS])
{
	unsigned int nr;

	for (nr = 0; nr < b->segment.nr_endpoints; nr++)
		address[nr] = b->segment.endpoint[nr].at.rip;
	/*
	 * If KVM emulates the branch, the watchpoint does not fire. A
	 * breakpoint at the start catches the guest if it comes round again.
	 */
	if (b->segment.pointer)
		address[nr++] = b->segment.start;
	return nr;
}

static bool is_at(const struct hvpmu_segment *segment,
		  const struct hvpmu_guest *guest, u64 rip, u64 rsp)
{
	return guest->rip == rip && guest->gpr[GPR_RSP] == rsp &&
	       guest->cpl == segment->endpoint->at.cpl &&
	       guest->cr3 == segment->cr3 && guest->fs_base == segment->fs_base;
}

static const struct hvpmu_endpoint *endpoint_reached(
	const struct hvpmu_segment *segment, const struct hvpmu_guest *guest)
{
	const struct hvpmu_endpoint *endpoint;

	for (endpoint = segment->endpoint;
	     endpoint < segment->endpoint + segment->nr_endpoints; endpoint++)
		if (is_at(segment, guest, endpoint->at.rip,
			  endpoint->at.gpr[GPR_RSP]))
			return endpoint;
	return NULL;
}

static bool matches_prediction(const struct hvpmu_prediction *at,
			       const struct hvpmu_guest *guest)
{
	unsigned int i;

	for (i = 0; i < NR_GPRS; i++)
		if (at->trust[i] == TRUST_SURE && at->gpr[i] != guest->gpr[i])
			return false;
	return at->guessed_flags ||
	       !((at->flags ^ guest->rflags) & at->known_flags);
}

/* The guest is at @endpoint. Returns HVPMU_DROP_NONE if it came as predicted. */
static enum hvpmu_drop check(struct hvpmu_sw_trace *b,
			     const struct hvpmu_endpoint *endpoint,
			     struct hvpmu_guest *guest)
{
	const struct hvpmu_segment *segment = &b->segment;

	/*
	 * After a page fault, the handler may have sent the guest along another
	 * path.
	 */
	if (guest->cr2 != segment->cr2)
		return HVPMU_DROP_FAULT;
	if (endpoint->trusts_memory && guest->activity != segment->activity)
		return HVPMU_DROP_DISTURBED;
	if ((segment->shared & BIT(endpoint - segment->endpoint)) ||
	    (segment->spans_loop &&
	     hvpmu_loop_exit_position(&segment->loop, guest) < 0))
		return HVPMU_DROP_DISTURBED;
	/*
	 * Skip the code check after a change of ring: that segment is one
	 * instruction, whose page may not be readable from the new ring.
	 */
	if (endpoint->at.cpl == segment->start_cpl &&
	    !code_unchanged(b, endpoint, guest))
		return HVPMU_DROP_DIVERGED;
	if (!matches_prediction(&endpoint->at, guest) ||
	    !hvpmu_log_matches(&segment->log, endpoint->nr_accesses, guest))
		return HVPMU_DROP_DIVERGED;
	/* After code_unchanged(), so that the pages were protected while it read them. */
	if (endpoint->nr_bytes &&
	    !hvpmu_code_guard_is_unmodified(&segment->code_guard, guest))
		return may_speculate(b) ? HVPMU_DROP_DISTURBED :
					  HVPMU_DROP_DIVERGED;
	return HVPMU_DROP_NONE;
}

/* Make the records of a spanned loop, from its start to where the guest left. */
static void record_iterations(struct hvpmu_sw_trace *b,
			      const struct hvpmu_guest *guest)
{
	const struct hvpmu_loop *loop = &b->segment.loop;
	s64 position, last = hvpmu_loop_exit_position(loop, guest);

	for (position = 0; position <= last && b->nr_records < b->depth;
	     position++) {
		const struct hvpmu_loop_branch *branch =
			&loop->branch[position % loop->nr_branches];
		struct hvpmu_record record = {
			branch->from,
			position == last ? branch->exit : branch->stay_target,
			branch->exit ? HVPMU_BRANCH_COND : HVPMU_BRANCH_JUMP,
		};

		if (branch->taken != (position == last) &&
		    (b->filter & HVPMU_FILTER_TYPE(record.type)))
			b->record[b->nr_records++] = record;
	}
}

bool hvpmu_sw_trace_handle_debug_exit(struct hvpmu_sw_trace *b,
				      struct hvpmu_guest *guest)
{
	const struct hvpmu_segment *segment = &b->segment;
	const struct hvpmu_endpoint *endpoint =
		endpoint_reached(segment, guest);
	enum hvpmu_drop drop;

	b->nr_debug_exits++;
	b->waiting = false;
	if (!endpoint) {
		if (segment->pointer ||
		    is_at(segment, guest, segment->start, segment->start_rsp))
			return end(b, HVPMU_DROP_DIVERGED);
		if (++b->other_context_exits == HVPMU_MAX_OTHER_CONTEXT_EXITS)
			return end(b, HVPMU_DROP_OTHER_CONTEXT);
		if (b->nr_debug_exits >= HVPMU_MAX_DEBUG_EXITS)
			return end(b, HVPMU_DROP_LIMIT);
		return true;
	}
	drop = check(b, endpoint, guest);
	if (drop == HVPMU_DROP_DISTURBED &&
	    b->nr_debug_exits < HVPMU_MAX_DEBUG_EXITS) {
		if (segment->activity)
			b->distrust_sw_traces = 1 + DISTRUST_SW_TRACES;
		b->restarts++;
		b->nr_records = 0;
		return plan(b, guest);
	}
	if (drop != HVPMU_DROP_NONE)
		return end(b, drop);

	b->nr_records = endpoint->nr_records;
	if (segment->spans_loop)
		record_iterations(b, guest);
	if (endpoint->final_branch)
		b->record[b->nr_records++] =
			(struct hvpmu_record){ endpoint->final_branch,
					       endpoint->at.rip,
					       HVPMU_BRANCH_COND };
	if (b->nr_records == b->depth)
		return end(b, b->restarts ? HVPMU_DROP_DISTURBED :
					    HVPMU_DROP_NONE);
	if (b->nr_debug_exits >= HVPMU_MAX_DEBUG_EXITS)
		return end(b, HVPMU_DROP_LIMIT);
	return plan(b, guest);
}
