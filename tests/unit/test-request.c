// SPDX-License-Identifier: GPL-2.0
/* The request path alone, between mock clients and mock branch sources. */
#include "shared/vmm-request.h"
#include "tests/unit/lib/suite.h"

constexpr u32 FILTER = HVPMU_FILTER_TYPES | HVPMU_RING_USER;
constexpr u32 DEPTH = 16;
constexpr u64 TIMEOUT_NS = HVPMU_REQUEST_TIMEOUT_NS;

struct mock_client {
	struct hvpmu_branch_request request;
	unsigned int defer_count, complete_count, abort_count;
	struct hvpmu_branch_result result;
};

static struct hvpmu_request_context context;
static struct mock_client clients[HVPMU_NR_CLIENTS];
static struct hvpmu_time now;
static unsigned int decline_count;

static struct mock_client *request_to_client(
	struct hvpmu_branch_request *request)
{
	return container_of(request, struct mock_client, request);
}

static u64 get_run_time(struct hvpmu_branch_request *request)
{
	return now.run_ns;
}

static void count_deferral(struct hvpmu_branch_request *request)
{
	request_to_client(request)->defer_count++;
}

static void store_result(struct hvpmu_branch_request *request,
			 const struct hvpmu_branch_result *result)
{
	request_to_client(request)->complete_count++;
	request_to_client(request)->result = *result;
}

static void store_abort(struct hvpmu_branch_request *request,
			struct hvpmu_time t, enum hvpmu_drop drop)
{
	request_to_client(request)->abort_count++;
	request_to_client(request)->result.drop = drop;
}

static enum hvpmu_collect_status decline_request(
	struct hvpmu_branch_request *request, u32 plm,
	struct hvpmu_branch_result *result)
{
	decline_count++;
	result->drop = HVPMU_DROP_RING;
	return HVPMU_COLLECT_DECLINED;
}

static enum hvpmu_collect_status return_records(
	struct hvpmu_branch_request *request, u32 plm,
	struct hvpmu_branch_result *result)
{
	result->nr_records = 3;
	result->drop = HVPMU_DROP_NONE;
	return HVPMU_COLLECT_DONE;
}

static enum hvpmu_collect_status start_trace(
	struct hvpmu_branch_request *request, u32 plm,
	struct hvpmu_branch_result *result)
{
	hvpmu_vmm_start_sw_trace(request);
	return HVPMU_COLLECT_DEFERRED;
}

static const struct hvpmu_branch_source declining_source = { "declining",
							     decline_request },
					immediate_source = { "immediate",
							     return_records },
					deferring_source = { "deferring",
							     start_trace };

static void init_clients(void)
{
	static struct hvpmu_client_ops ops[HVPMU_NR_CLIENTS];

	context = (struct hvpmu_request_context){ .budget = 10 };
	now = (struct hvpmu_time){ .run_ns = 1000, .busy_ns = 5000 };
	decline_count = 0;
	for (enum hvpmu_client_id id = 0; id < HVPMU_NR_CLIENTS; id++) {
		ops[id] = (struct hvpmu_client_ops){
			.id = id,
			.get_run_time = get_run_time,
			.defer = count_deferral,
			.complete = store_result,
			.abort = store_abort,
		};
		clients[id] = (struct mock_client){};
		hvpmu_request_init(&clients[id].request, &context, &ops[id]);
	}
}

static void advance_time(u64 ns)
{
	now.run_ns += ns;
	now.busy_ns += ns;
}

static bool collect_branches(struct mock_client *client)
{
	hvpmu_request_begin(&client->request, now, FILTER, DEPTH);
	return hvpmu_request_collect(&client->request, HVPMU_RING_USER,
				     &client->result);
}

static struct hvpmu_work get_vmm_request(void)
{
	struct hvpmu_work vmm_request;

	hvpmu_vmm_get_request(&context, &vmm_request);
	return vmm_request;
}

/* Returns the id of the client's software trace, which the VMM has been told of. */
static u64 defer_request(struct mock_client *client)
{
	context.sources[0] = &deferring_source;
	ck_assert(!collect_branches(client));
	ck_assert(context.exit_to_vmm);
	get_vmm_request();
	return client->request.vmm_id;
}

static void submit_result(u64 vmm_id, enum hvpmu_drop drop)
{
	static const struct hvpmu_record records[2];
	const struct hvpmu_submit submit = {
		.burst = vmm_id, .nr = 2, .drop = drop, .stops = 7
	};

	ck_assert(hvpmu_vmm_submit_result(&context, &submit, records));
}

static void check_timeout_after(struct mock_client *client, u64 ns)
{
	advance_time(ns);
	hvpmu_request_check_timeout(&client->request, now);
}

START_TEST(first_accepting_source_serves_the_request)
{
	context.sources[0] = context.sources[2] = &declining_source;
	context.sources[1] = &immediate_source;
	ck_assert(collect_branches(&clients[_i]));
	ck_assert_ptr_eq(clients[_i].request.source, &immediate_source);
	ck_assert_uint_eq(decline_count, 1);
	ck_assert_uint_eq(clients[_i].result.nr_records, 3);
	ck_assert_uint_eq(clients[_i].result.depth, DEPTH);
	ck_assert(!hvpmu_get_deferred_request(&context) &&
		  !context.exit_to_vmm);
}

START_TEST(result_is_empty_if_no_source_accepts)
{
	ck_assert(collect_branches(&clients[_i]));
	ck_assert_int_eq(clients[_i].result.drop, HVPMU_DROP_HOST);

	context.sources[0] = &declining_source;
	ck_assert(collect_branches(&clients[_i]));
	ck_assert_int_eq(clients[_i].result.drop, HVPMU_DROP_RING);
	ck_assert(!clients[_i].result.nr_records &&
		  !clients[_i].request.source);
}

START_TEST(deferred_request_completes_once)
{
	struct mock_client *client = &clients[_i];
	u64 vmm_id = defer_request(client);
	struct hvpmu_work vmm_request = get_vmm_request();

	ck_assert(vmm_request.burst == vmm_id && vmm_request.filter == FILTER &&
		  vmm_request.depth == DEPTH && !vmm_request.flags);
	submit_result(vmm_id + 1, HVPMU_DROP_NONE);
	submit_result(0, HVPMU_DROP_NONE);
	ck_assert_uint_eq(client->complete_count, 0);
	submit_result(vmm_id, HVPMU_DROP_FAULT);
	submit_result(vmm_id, HVPMU_DROP_NONE);
	ck_assert(client->defer_count == 1 && client->complete_count == 1);
	ck_assert(client->result.nr_records == 2 &&
		  client->result.depth == DEPTH);
	ck_assert(client->result.drop == HVPMU_DROP_FAULT &&
		  client->result.nr_debug_exits == 7);
	ck_assert(!context.exit_to_vmm && !get_vmm_request().burst);
}

START_TEST(timeout_has_two_stages)
{
	struct mock_client *client = &clients[_i];

	defer_request(client);
	check_timeout_after(client, TIMEOUT_NS - 1);
	ck_assert(!context.exit_to_vmm && !get_vmm_request().flags);
	check_timeout_after(client, 1);
	ck_assert(context.exit_to_vmm);
	ck_assert_uint_eq(get_vmm_request().flags, HVPMU_WORK_OVERDUE);
	check_timeout_after(client, TIMEOUT_NS - 1);
	hvpmu_request_extend_timeout(&client->request, now);
	ck_assert_uint_eq(client->abort_count, 0);
	check_timeout_after(client, 1);
	ck_assert(client->abort_count == 1 &&
		  client->result.drop == HVPMU_DROP_TIMEOUT);
	ck_assert(context.exit_to_vmm && !get_vmm_request().burst);

	defer_request(client);
	ck_assert_uint_eq(get_vmm_request().flags, 0);
}

START_TEST(progress_extends_the_timeout_up_to_the_maximum_cost)
{
	struct mock_client *client = &clients[_i];

	defer_request(client);
	check_timeout_after(client, TIMEOUT_NS - 1);
	hvpmu_request_extend_timeout(&client->request, now);
	check_timeout_after(client, TIMEOUT_NS - 1);
	ck_assert(!hvpmu_request_is_overdue(&client->request));
	now.busy_ns += HVPMU_REQUEST_MAX_COST_NS;
	hvpmu_request_extend_timeout(&client->request, now);
	check_timeout_after(client, 0);
	ck_assert(hvpmu_request_is_overdue(&client->request));
}

START_TEST(overdue_result_reports_the_first_cause)
{
	struct mock_client *client = &clients[_i];
	u64 vmm_id = defer_request(client);

	hvpmu_request_set_overdue(&client->request, now,
				  HVPMU_DROP_TASK_SWITCH);
	hvpmu_request_set_overdue(&client->request, now, HVPMU_DROP_DEBUG);
	submit_result(vmm_id, HVPMU_DROP_TIMEOUT);
	ck_assert_int_eq(client->result.drop, HVPMU_DROP_TASK_SWITCH);
}

START_TEST(cancel_notifies_only_the_vmm)
{
	struct mock_client *client = &clients[_i];
	u64 vmm_id = defer_request(client);

	hvpmu_request_cancel(&client->request);
	ck_assert(context.exit_to_vmm && !get_vmm_request().burst);
	hvpmu_request_cancel(&client->request);
	submit_result(vmm_id, HVPMU_DROP_NONE);
	ck_assert(!context.exit_to_vmm && !client->abort_count &&
		  !client->complete_count);
}

START_TEST(guest_request_is_served_first)
{
	u64 first_id = defer_request(&clients[_i]);
	u64 second_id = defer_request(&clients[!_i]);
	u64 guest_id = _i == HVPMU_CLIENT_GUEST ? first_id : second_id;

	ck_assert_uint_ne(first_id, second_id);
	ck_assert_uint_eq(get_vmm_request().burst, guest_id);
	submit_result(guest_id, HVPMU_DROP_NONE);
	ck_assert_uint_eq(clients[HVPMU_CLIENT_GUEST].complete_count, 1);
	ck_assert_ptr_eq(hvpmu_get_deferred_request(&context),
			 &clients[HVPMU_CLIENT_HOST].request);
	ck_assert_uint_eq(get_vmm_request().burst,
			  clients[HVPMU_CLIENT_HOST].request.vmm_id);
}

START_TEST(throttle_follows_the_budget_for_each_client)
{
	struct hvpmu_branch_request *request = &clients[_i].request;

	hvpmu_request_charge(request, 1000);
	context.budget = 50;
	hvpmu_request_charge(request, 1000);
	context.budget = HVPMU_BUDGET_OFF;
	hvpmu_request_charge(request, 1000);
	ck_assert_uint_eq(request->throttle_ns, 9000 + 1000);
	ck_assert_uint_eq(clients[!_i].request.throttle_ns, 0);
	ck_assert_uint_eq(context.stats.count[HVPMU_STAT_COST_NS], 3000);
	hvpmu_request_reduce_throttle(request, 9999);
	ck_assert_uint_eq(request->throttle_ns, 1);
	hvpmu_request_reduce_throttle(request, 2);
	ck_assert_uint_eq(request->throttle_ns, 0);
}

START_TEST(cost_is_clamped)
{
	struct hvpmu_branch_request *request = &clients[_i].request;

	hvpmu_request_begin(request, now, FILTER, DEPTH);
	now.busy_ns--;
	ck_assert_uint_eq(hvpmu_request_get_cost(request, now), 0);
	advance_time(101);
	ck_assert_uint_eq(hvpmu_request_get_cost(request, now), 100);
	advance_time(HVPMU_REQUEST_MAX_COST_NS);
	ck_assert_uint_eq(hvpmu_request_get_cost(request, now),
			  HVPMU_REQUEST_MAX_COST_NS);
}

#define add_test_of_each_client(tests, test) \
	tcase_add_loop_test(tests, test, 0, HVPMU_NR_CLIENTS)

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, init_clients, nullptr);
	add_test_of_each_client(tests,
				first_accepting_source_serves_the_request);
	add_test_of_each_client(tests, result_is_empty_if_no_source_accepts);
	add_test_of_each_client(tests, deferred_request_completes_once);
	add_test_of_each_client(tests, timeout_has_two_stages);
	add_test_of_each_client(
		tests, progress_extends_the_timeout_up_to_the_maximum_cost);
	add_test_of_each_client(tests, overdue_result_reports_the_first_cause);
	add_test_of_each_client(tests, cancel_notifies_only_the_vmm);
	add_test_of_each_client(tests, guest_request_is_served_first);
	add_test_of_each_client(tests,
				throttle_follows_the_budget_for_each_client);
	add_test_of_each_client(tests, cost_is_clamped);
}
