// SPDX-License-Identifier: GPL-2.0
/* Accounting sessions for any KVM guest of the host, for monitoring tools. */
#include "shared/events.h"
#include "vmm/device.h"
#include "vmm/error.h"
#include "vmm/hvpmu.h"

static int set_event_error(int device, const struct hvpmu_watch *session_params,
			   int err)
{
	struct hvpmu_info info = {};
	char text[HVPMU_EVENT_TEXT_SIZE];
	const char *name = hvpmu_event_get_name(
		session_params->event[session_params->failed], text);

	if (err != -E2BIG || hvpmu_get_info(device, &info))
		return hvpmu_set_error(-err, "cannot count %s: %s; known: %s",
				       name, hvpmu_event_describe_error(err),
				       hvpmu_get_event_names);
	return hvpmu_set_error(
		E2BIG,
		"cannot count %s: %s: %u of hardware and %u in all, for all sessions; known: %s",
		name, hvpmu_event_describe_error(err),
		info.max_hardware_counters, HVPMU_MAX_HOST_COUNTERS,
		hvpmu_get_event_names);
}

/* @number is the errno of HVPMU_WATCH. */
static int set_session_error(const struct hvpmu_watch *session_params,
			     int number)
{
	switch (number) {
	case EPERM:
		return hvpmu_set_error(
			number, "vCPU accounting needs root, or CAP_PERFMON");
	case ESRCH:
		return hvpmu_set_error(number, "pid %d: no such process",
				       (int)session_params->pid);
	case ENODEV:
		return hvpmu_set_error(number, "KVM is not loaded");
	case ENOENT:
		return hvpmu_set_error(number, HVPMU_NO_HOOK);
	case EMFILE:
		return hvpmu_set_error(
			number,
			"the limit of %d accounting sessions, or that of open files, is reached",
			HVPMU_MAX_WATCHERS);
	default:
		return hvpmu_set_error(
			number,
			"cannot start accounting for pid %d, vcpu_id %d: %s",
			(int)session_params->pid, session_params->vcpu_id,
			strerror(number));
	}
}

int hvpmu_watch(int device, int pid, int vcpu_id, const char *events,
		struct hvpmu_watch *session_params)
{
	struct hvpmu_events set = {};
	const char *invalid_text = hvpmu_events_parse(&set, events ?: "");
	int fd;

	if (invalid_text)
		return hvpmu_set_error(
			EINVAL,
			"unknown or excess event '%.*s'; give at most %d of: %s",
			min_t(int, strcspn(invalid_text, ", \t\r\n"), 40),
			invalid_text, HVPMU_MAX_HOST_COUNTERS,
			hvpmu_get_event_names);
	*session_params = (struct hvpmu_watch){
		.pid = pid,
		.vcpu_id = vcpu_id,
		.nr_events = set.nr,
		.failed = -1,
	};
	memcpy(session_params->event, set.number,
	       sizeof(session_params->event));
	fd = hvpmu_ioctl(device, HVPMU_WATCH, session_params);
	if (fd >= 0)
		return fd;
	return session_params->failed >= 0 ?
		       set_event_error(device, session_params, fd) :
		       set_session_error(session_params, -fd);
}

int hvpmu_next_usage(int session_fd, struct hvpmu_usage *status)
{
	int err = hvpmu_ioctl(session_fd, HVPMU_NEXT_USAGE, status);

	if (err == -ENOENT)
		return 0;
	return err ? hvpmu_set_error(-err, "cannot list the vCPUs' usage: %m") :
		     1;
}
