// SPDX-License-Identifier: GPL-2.0
/* The module's "counters" parameter: a host-wide session with the events that it lists. */
#include <linux/module.h>

#include "kvm/tracing/tracing.h"

/*
 * Protects param_session and param_is_active, and nests outside scopes_lock and
 * host_counters_lock. The parameter can be set before the module is initialised.
 */
static DEFINE_MUTEX(param_lock);
static struct hvpmu_session param_session;
static bool param_is_active;

/*
 * There may be too few counters for both the old events and @events. So release the old
 * ones first, and acquire them again on error.
 */
static int set_param_events(const struct hvpmu_events *events)
{
	struct hvpmu_events old_events = param_session.counters.events;
	struct hvpmu_scope *scope = param_session.scope;
	int err = 0;

	/* Hold the old scope until the end, so that the vCPUs' accounts are not freed. */
	if (scope)
		hvpmu_host_counters_put(&param_session.counters);
	param_session = (struct hvpmu_session){ .counters.events = *events };
	/*
	 * An error here would fail the module's load, and so disable every guest's
	 * records.
	 */
	if (hvpmu_host_counters_replace_unavailable(
		    &param_session.counters.events))
		pr_warn("counters: KVM's PMU is mediated, so cpu-clock replaces the hardware events\n");
	if (events->nr)
		err = hvpmu_session_start_host_wide(&param_session);
	if (err) {
		param_session.counters.events = old_events;
		if (!scope || hvpmu_session_start_host_wide(&param_session))
			hvpmu_session_stop(&param_session);
	}
	if (scope)
		hvpmu_scope_put(scope);
	hvpmu_host_counters_set_default(&param_session.counters.events);
	return err;
}

static int set_counters_param(const char *text,
			      const struct kernel_param *param)
{
	struct hvpmu_events events = {};
	const char *invalid_event = hvpmu_events_parse(&events, text);
	int err = 0;

	if (invalid_event) {
		pr_err("counters: cannot take '%.*s'; give at most %d of: %s\n",
		       (int)strcspn(invalid_event, ",\n"), invalid_event,
		       HVPMU_MAX_HOST_COUNTERS, hvpmu_get_event_names);
		return -EINVAL;
	}
	mutex_lock(&param_lock);
	if (param_is_active)
		err = set_param_events(&events);
	else
		param_session.counters.events = events;
	mutex_unlock(&param_lock);
	return err;
}

static int get_counters_param(char *buffer, const struct kernel_param *param)
{
	const struct hvpmu_events *events = &param_session.counters.events;
	char text[HVPMU_EVENT_TEXT_SIZE];
	int i, length = 0;

	mutex_lock(&param_lock);
	for (i = 0; i < events->nr; i++)
		length +=
			sprintf(buffer + length, "%s%s", i ? "," : "",
				hvpmu_event_get_name(events->number[i], text));
	mutex_unlock(&param_lock);
	return length + sprintf(buffer + length, "\n");
}

static const struct kernel_param_ops counters_ops = {
	.set = set_counters_param,
	.get = get_counters_param,
};

module_param_cb(counters, &counters_ops, NULL, 0644);
MODULE_PARM_DESC(
	counters,
	"host counters to charge to every vCPU from now on, such as cycles,r00c0");

void hvpmu_counters_param_set_mediated(bool is_mediated)
{
	struct hvpmu_events events;

	mutex_lock(&param_lock);
	hvpmu_host_counters_set_mediated(is_mediated);
	events = param_session.counters.events;
	if (param_is_active && is_mediated)
		set_param_events(&events);
	mutex_unlock(&param_lock);
}

int hvpmu_counters_param_init(void)
{
	struct hvpmu_events events;
	int err;

	mutex_lock(&param_lock);
	events = param_session.counters.events;
	err = set_param_events(&events);
	param_is_active = !err;
	mutex_unlock(&param_lock);
	return err;
}

void hvpmu_counters_param_exit(void)
{
	mutex_lock(&param_lock);
	param_is_active = false;
	hvpmu_session_stop(&param_session);
	mutex_unlock(&param_lock);
}
