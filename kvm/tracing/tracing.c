// SPDX-License-Identifier: GPL-2.0
/* Initialisation and teardown of tracing, and the sessions of enabled tracepoints. */
#include "kvm/tracing/tracing.h"

/* Called when the set of enabled tracepoints has changed. */
static void update_tracepoint_sessions(bool trace_switches, bool trace_counters)
{
	static struct hvpmu_scope *scope;
	static struct hvpmu_session counters_session;

	if (trace_switches && IS_ERR_OR_NULL(scope)) {
		scope = hvpmu_scope_get(0, HVPMU_ALL_VCPUS);
		if (IS_ERR(scope))
			pr_err("cannot start vCPU accounting: error %ld\n",
			       PTR_ERR(scope));
	} else if (!trace_switches && !IS_ERR_OR_NULL(scope)) {
		hvpmu_scope_put(scope);
		scope = NULL;
	}
	if (!trace_counters ||
	    (!counters_session.scope &&
	     hvpmu_session_start_host_wide(&counters_session)))
		hvpmu_session_stop(&counters_session);
}

int __init hvpmu_tracing_init(void)
{
	int err;

	hvpmu_tracepoints_restrict();
	hvpmu_vcpu_reload_init();
	err = hvpmu_host_counters_init(hvpmu_accounts_clear_slot);
	if (err)
		return err;
	err = hvpmu_pmu_init();
	if (err) {
		hvpmu_host_counters_exit();
		return err;
	}
	hvpmu_mediation_init(hvpmu_counters_param_set_mediated);
	hvpmu_tracepoints_init(update_tracepoint_sessions);
	err = hvpmu_counters_param_init();
	if (err)
		hvpmu_tracing_exit();
	return err;
}

/* Every other session holds a reference to the module. */
void hvpmu_tracing_exit(void)
{
	hvpmu_mediation_exit();
	hvpmu_counters_param_exit();
	hvpmu_tracepoints_exit();
	hvpmu_pmu_exit();
	hvpmu_host_counters_exit();
	hvpmu_vcpu_reload_exit();
	rcu_barrier(); /* waits for free_account() */
}
