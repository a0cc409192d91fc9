// SPDX-License-Identifier: GPL-2.0
/*
 * Read each VM's L3 occupancy and memory traffic from resctrl.
 *
 * A thread can be in only one monitor group, so moving it would corrupt the
 * counts of that group's owner. A vCPU thread that libvirt has put in a group
 * is therefore read from there. One that is in no monitor group joins
 * hvpmu-PID, which all hvpmu commands that monitor the VM share.
 *
 * libpqos is not used because it monitors only groups that it creates, named
 * after the calling process: it can neither read libvirt's group nor share one
 * between processes. It also probes the hardware with x86's CPUID, and this
 * command runs on arm64 too.
 */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/hvpmu/accounting/dir-refcount.h"
#include "tools/hvpmu/accounting/resctrl.h"

#define RESCTRL "/sys/fs/resctrl"

struct group {
	int ref_fd; /* from dir_ref_get(), or -1 for libvirt's group */
	gint64 traffic; /* at the last reading, or -1 */
};

static void free_group(void *pointer)
{
	struct group *group = pointer;

	if (group->ref_fd >= 0)
		close(group->ref_fd);
	g_free(group);
}

static bool is_libvirt_group(const struct vm *vm, const char *group)
{
	g_autofree char *prefix = g_strdup_printf("qemu-%d-", vm->domain_id);

	return g_str_has_prefix(group, prefix);
}

static const char *explain_errno(int error)
{
	if (error == ENOSPC)
		return "every RMID is in use";
	if (error == EBUSY)
		return "the free RMIDs are still draining";
	return g_strerror(error);
}

/* Add the group at @path to @vm, and free @path. Returns an error text, or nullptr. */
static const char *add_group(struct vm *vm, char *path, bool is_owned)
{
	g_autofree char *parent = g_path_get_dirname(path);
	g_autofree char *name = g_path_get_basename(path);
	g_autofree char *key = path;
	struct group group = { -1, -1 };

	if (g_hash_table_contains(vm->groups, key))
		return nullptr;
	if (is_owned) {
		group.ref_fd = dir_ref_get(parent, name);
		if (group.ref_fd < 0)
			return explain_errno(-group.ref_fd);
	}
	g_hash_table_insert(vm->groups, g_steal_pointer(&key),
			    g_memdup2(&group, sizeof(group)));
	return nullptr;
}

static const char *join_group(struct vm *vm, const char *control_group,
			      const char *tid)
{
	g_autofree char *path =
		g_strdup_printf(RESCTRL "/%s/mon_groups/" DIR_REF_PREFIX "%d",
				control_group, vm->pid);
	g_autofree char *tasks = g_build_filename(path, "tasks", nullptr);
	const char *error = add_group(vm, g_strdup(path), true);
	int fd;

	if (error)
		return error;
	fd = open(tasks, O_WRONLY | O_CLOEXEC);
	if (fd < 0 || (dprintf(fd, "%s\n", tid) < 0 && errno != ESRCH))
		error = explain_errno(errno);
	if (fd >= 0)
		close(fd);
	return error;
}

static char *read_task_file(pid_t pid, const char *tid, const char *name)
{
	g_autofree char *path =
		g_strdup_printf("/proc/%d/task/%s/%s", pid, tid, name);
	char *text = nullptr;

	g_file_get_contents(path, &text, nullptr, nullptr);
	return text ?: g_strdup("");
}

static const char *assign_thread_group(struct vm *vm, const char *tid,
				       bool may_create_group)
{
	g_autofree char *name = read_task_file(vm->pid, tid, "comm");
	g_autofree char *text =
		read_task_file(vm->pid, tid, "cpu_resctrl_groups");
	g_auto(GStrv) lines = g_strsplit(text, "\n", 3);
	const char *control_group, *monitor_group;

	if (!g_pattern_match_simple("CPU */KVM\n", name) ||
	    g_strv_length(lines) < 3)
		return nullptr;
	control_group = lines[0] + strlen("res:");
	monitor_group = lines[1] + strlen("mon:");
	/* A control group's counts include those of its monitor groups. */
	if (is_libvirt_group(vm, control_group))
		return add_group(
			vm, g_build_filename(RESCTRL, control_group, nullptr),
			false);
	if (is_libvirt_group(vm, monitor_group))
		return add_group(vm,
				 g_build_filename(RESCTRL, control_group,
						  "mon_groups", monitor_group,
						  nullptr),
				 false);
	if (*monitor_group && !g_str_has_prefix(monitor_group, DIR_REF_PREFIX))
		return "a vCPU is in a resctrl group of another program";
	return *monitor_group || may_create_group ?
		       join_group(vm, control_group, tid) :
		       nullptr;
}

/*
 * Sum @event over all L3 caches. Returns -1 if a counter is not ready, in which
 * case its file holds a word such as "Unavailable".
 */
static gint64 read_event(const char *group, const char *event)
{
	g_autofree char *data = g_build_filename(group, "mon_data", nullptr);
	g_autoptr(GDir) caches = g_dir_open(data, 0, nullptr);
	const char *cache;
	gint64 bytes, sum = 0;

	while (caches && (cache = g_dir_read_name(caches))) {
		g_autofree char *path =
			g_build_filename(data, cache, event, nullptr);
		g_autofree char *text = nullptr;

		if (!g_str_has_prefix(cache, "mon_L3_"))
			continue;
		if (!g_file_get_contents(path, &text, nullptr, nullptr) ||
		    !g_ascii_string_to_signed(g_strchomp(text), 10, 0,
					      G_MAXINT64, &bytes, nullptr))
			return -1;
		sum += bytes;
	}
	return caches ? sum : -1;
}

static void add_if_valid(gint64 *sum, gint64 addend)
{
	*sum = *sum < 0 || addend < 0 ? -1 : *sum + addend;
}

static void read_group(void *path, void *pointer, void *sums)
{
	gint64 traffic = read_event(path, "mbm_total_bytes");
	struct group *group = pointer;
	struct cache_usage *usage = sums;

	add_if_valid(&usage->occupancy, read_event(path, "llc_occupancy"));
	add_if_valid(&usage->total_traffic, traffic);
	add_if_valid(&usage->traffic, group->traffic < 0 || traffic < 0 ?
					      -1 :
					      traffic - group->traffic);
	group->traffic = traffic;
}

struct cache_usage read_cache_usage(struct vm *vm, bool may_create_group)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/task", vm->pid);
	g_autoptr(GDir) threads = g_dir_open(path, 0, nullptr);
	struct cache_usage usage = {}, unavailable_usage = { -1, -1, -1 };
	const char *tid;

	if (!threads || access(RESCTRL "/info/L3_MON", F_OK))
		return unavailable_usage;
	if (!vm->groups)
		vm->groups = g_hash_table_new_full(g_str_hash, g_str_equal,
						   g_free, free_group);
	while (!unavailable_usage.error && (tid = g_dir_read_name(threads)))
		unavailable_usage.error =
			assign_thread_group(vm, tid, may_create_group);
	if (unavailable_usage.error || !g_hash_table_size(vm->groups))
		return unavailable_usage;
	g_hash_table_foreach(vm->groups, read_group, &usage);
	return usage;
}

void release_cache_groups(struct vm *vm)
{
	if (!vm->groups)
		return;
	g_hash_table_destroy(vm->groups);
	remove_unused_cache_groups();
}

void remove_unused_cache_groups(void)
{
	glob_t glob_result;
	size_t i;

	glob(RESCTRL "/{,*/}mon_groups", GLOB_BRACE, nullptr, &glob_result);
	for (i = 0; i < glob_result.gl_pathc; i++)
		dir_remove_unreferenced(glob_result.gl_pathv[i]);
	globfree(&glob_result);
}
