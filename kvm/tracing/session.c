// SPDX-License-Identifier: GPL-2.0
/*
 * Accounting sessions that have host counters, and the descriptor that HVPMU_WATCH
 * returns for one.
 */
#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "kvm/tracing/tracing.h"

static int start_session(struct hvpmu_session *session, pid_t pid, int vcpu_id,
			 int *failed_index)
{
	struct hvpmu_scope *scope = hvpmu_scope_get(pid, vcpu_id);
	int err;

	*failed_index = -1;
	if (IS_ERR(scope))
		return PTR_ERR(scope);
	err = hvpmu_host_counters_get(&session->counters, failed_index);
	if (err)
		hvpmu_scope_put(scope);
	else
		session->scope = scope;
	return err;
}

void hvpmu_session_stop(struct hvpmu_session *session)
{
	if (session->scope) {
		hvpmu_host_counters_put(&session->counters);
		hvpmu_scope_put(session->scope);
	}
	*session = (struct hvpmu_session){};
}

/* Start a session for all vCPUs. There is no user-space caller, so errors are logged. */
int hvpmu_session_start_host_wide(struct hvpmu_session *session)
{
	char text[HVPMU_EVENT_TEXT_SIZE];
	int failed_index,
		err = start_session(session, 0, HVPMU_ALL_VCPUS, &failed_index);

	if (err && failed_index < 0)
		pr_err("cannot start vCPU accounting: error %d\n", err);
	else if (err)
		pr_err("cannot count %s: %s; known: %s\n",
		       hvpmu_event_get_name(
			       session->counters.events.number[failed_index],
			       text),
		       hvpmu_event_describe_error(err), hvpmu_get_event_names);
	return err;
}

static long session_ioctl(struct file *file, unsigned int command,
			  unsigned long argument)
{
	struct hvpmu_usage __user *user_accounting = (void __user *)argument;
	struct hvpmu_usage accounting = {};
	struct hvpmu_session *session = file->private_data;
	int err;

	if (command != HVPMU_NEXT_USAGE)
		return -ENOTTY;
	if (get_user(accounting.id, &user_accounting->id))
		return -EFAULT;
	err = hvpmu_accounts_read_next(&session->scope->target,
				       &session->counters, &accounting);
	if (err)
		return err;
	return copy_to_user(user_accounting, &accounting, sizeof(accounting)) ?
		       -EFAULT :
		       0;
}

static int session_release(struct inode *inode, struct file *file)
{
	hvpmu_session_stop(file->private_data);
	kfree(file->private_data);
	return 0;
}

static const struct file_operations session_fops = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = session_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.release = session_release,
};

static bool parse_request(const struct hvpmu_watch *request,
			  struct hvpmu_events *events)
{
	unsigned int i;

	if (request->nr_events > ARRAY_SIZE(request->event) ||
	    request->pid > INT_MAX ||
	    memchr_inv(request->reserved, 0, sizeof(request->reserved)))
		return false;
	for (i = 0; i < request->nr_events; i++) {
		if (!hvpmu_event_is_valid(request->event[i]))
			return false;
		hvpmu_events_add(events, request->event[i]);
	}
	return true;
}

long hvpmu_watch(struct hvpmu_watch __user *argument)
{
	struct hvpmu_watch request;
	struct hvpmu_events events = {};
	struct hvpmu_session *session;
	int result;

	if (!perfmon_capable())
		return -EPERM;
	if (copy_from_user(&request, argument, sizeof(request)))
		return -EFAULT;
	if (!parse_request(&request, &events))
		return -EINVAL;
	session = kzalloc(sizeof(*session), GFP_KERNEL_ACCOUNT);
	if (!session)
		return -ENOMEM;

	session->counters.events = events;
	result = start_session(session, request.pid, request.vcpu_id,
			       &request.failed);
	request.nr_events = session->counters.events.nr;
	memcpy(request.event, session->counters.events.number,
	       sizeof(request.event));
	if (copy_to_user(argument, &request, sizeof(request)))
		result = -EFAULT;
	if (!result)
		result = anon_inode_getfd("hvpmu-watcher", &session_fops,
					  session, O_RDONLY | O_CLOEXEC);
	if (result < 0) {
		hvpmu_session_stop(session);
		kfree(session);
	}
	return result;
}
