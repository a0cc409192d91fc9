/* SPDX-License-Identifier: GPL-2.0 */
/* Who is running hvpmu record on a VM, for status, top and metrics. */
#ifndef HVPMU_TOOL_PROFILE_OWNER_H
#define HVPMU_TOOL_PROFILE_OWNER_H

#include <sys/types.h>

#include "tools/hvpmu/output/json.h"

/*
 * Add "recording" to @domain, whose VMM is @vmm_pid: the recorder's "pid", "uid" and
 * "user", or null if there is none. Returns the new member.
 */
json_object *add_profile_owner(json_object *domain, pid_t vmm_pid);

/* That member as a phrase, to g_free(); or nullptr. It is not escaped. */
char *format_profile_owner(json_object *domain);

#endif
