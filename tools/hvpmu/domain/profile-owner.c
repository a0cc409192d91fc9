// SPDX-License-Identifier: GPL-2.0
/* See profile-owner.h. */
#include <glib.h>
#include <pwd.h>
#include <unistd.h>

#include "tools/hvpmu/domain/profile-owner.h"
#include "vmm/hvpmu.h"

json_object *add_profile_owner(json_object *domain, pid_t vmm_pid)
{
	int device = vmm_pid ? hvpmu_open() : -1;
	struct hvpmu_profile_owner owner;
	json_object *recording = nullptr;

	if (device >= 0 &&
	    hvpmu_get_profile_owner(device, vmm_pid, &owner) > 0) {
		const struct passwd *user = getpwuid(owner.uid);

		recording = json_object_new_object();
		add_uint(recording, "pid", owner.pid);
		add_uint(recording, "uid", owner.uid);
		add_string(recording, "user", user ? user->pw_name : nullptr);
	}
	if (device >= 0)
		close(device);
	json_object_object_add(domain, "recording", recording);
	return recording;
}

char *format_profile_owner(json_object *domain)
{
	json_object *recording = json_object_object_get(domain, "recording");

	if (!recording)
		return nullptr;
	return g_strdup_printf(
		"hvpmu record is running, as pid %s of %s (uid %s)",
		get_string(recording, "pid"),
		get_string(recording, "user") ?: "an unnamed user",
		get_string(recording, "uid"));
}
