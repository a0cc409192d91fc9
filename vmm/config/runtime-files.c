// SPDX-License-Identifier: GPL-2.0
/* Write and read the files through which the libvirt hook configures the launcher. */
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "vmm/config/runtime-files.h"

static const char SYSTEM_DIRECTORY[] = "/run/hvpmu";
/* Relative to HOME, which libvirt passes to both the hook and QEMU, unlike XDG_CACHE_HOME. */
static const char SESSION_DIRECTORY[] = ".cache/hvpmu";

/* The launcher runs as QEMU's user. */
static constexpr mode_t DIRECTORY_MODE = 0755;
static constexpr mode_t FILE_MODE = 0644;

enum runtime_file {
	RUNTIME_CONFIG, /* the text of hvpmu_config_format() */
	RUNTIME_OPTIONAL, /* empty; exists unless that has state=on and required=yes */
	RUNTIME_SNAPSHOTS, /* empty; exists if the domain has snapshots */
	RUNTIME_FILE_COUNT,
};

static const char *const file_suffixes[RUNTIME_FILE_COUNT] = {
	[RUNTIME_CONFIG] = "",
	[RUNTIME_OPTIONAL] = ".optional",
	[RUNTIME_SNAPSHOTS] = ".snapshots",
};

static bool is_unprivileged(void)
{
	return geteuid() != 0;
}

static char *build_path(bool is_session, const uuid_t uuid,
			enum runtime_file file)
{
	char uuid_text[UUID_STR_LEN];
	g_autofree char *name = nullptr;

	uuid_unparse_lower(uuid, uuid_text);
	name = g_strconcat(uuid_text, file_suffixes[file], nullptr);
	return is_session ? g_build_filename(g_get_home_dir(),
					     SESSION_DIRECTORY, name, nullptr) :
			    g_build_filename(SYSTEM_DIRECTORY, name, nullptr);
}

static bool file_exists(bool is_session, const uuid_t uuid,
			enum runtime_file file)
{
	g_autofree char *path = build_path(is_session, uuid, file);

	return g_file_test(path, G_FILE_TEST_EXISTS);
}

static bool write_file(const uuid_t uuid, enum runtime_file file,
		       const char *text, GError **error)
{
	g_autofree char *path = build_path(is_unprivileged(), uuid, file);
	g_autofree char *directory = g_path_get_dirname(path);

	umask(S_IWGRP | S_IWOTH);
	if (g_mkdir_with_parents(directory, DIRECTORY_MODE)) {
		int number = errno;

		g_set_error(error, G_FILE_ERROR,
			    g_file_error_from_errno(number),
			    "cannot create %s: %s", directory,
			    g_strerror(number));
		return false;
	}
	return g_file_set_contents_full(
		path, text, -1,
		G_FILE_SET_CONTENTS_CONSISTENT |
			G_FILE_SET_CONTENTS_ONLY_EXISTING,
		FILE_MODE, error);
}

void runtime_remove_files(const uuid_t uuid)
{
	for (enum runtime_file file = 0; file < RUNTIME_FILE_COUNT; file++) {
		g_autofree char *path =
			build_path(is_unprivileged(), uuid, file);

		unlink(path);
	}
	if (!is_unprivileged())
		chmod(SYSTEM_DIRECTORY, DIRECTORY_MODE);
}

bool runtime_write_config(const uuid_t uuid, const struct hvpmu_config *config,
			  GError **error)
{
	char text[HVPMU_CONFIG_TEXT];

	hvpmu_config_format(config, text);
	if (write_file(uuid, RUNTIME_CONFIG, text, error) &&
	    ((config->on && config->required) ||
	     write_file(uuid, RUNTIME_OPTIONAL, "", error)))
		return true;
	g_prefix_error(error, "cannot write the domain configuration: ");
	runtime_remove_files(uuid);
	return false;
}

void runtime_mark_snapshots(const uuid_t uuid)
{
	write_file(uuid, RUNTIME_SNAPSHOTS, "", nullptr);
}

/* QEMU is unprivileged under qemu:///system too, where its HOME may be inaccessible. */
static bool is_in_session_directory(const uuid_t uuid, enum runtime_file file)
{
	return is_unprivileged() && file_exists(true, uuid, file);
}

bool runtime_read_config(const uuid_t uuid, char **text, bool *is_required,
			 GError **error)
{
	bool is_session = is_in_session_directory(uuid, RUNTIME_CONFIG);
	g_autofree char *path = build_path(is_session, uuid, RUNTIME_CONFIG);
	g_autoptr(GError) read_error = nullptr;

	if (g_file_get_contents(path, text, nullptr, &read_error) ||
	    g_error_matches(read_error, G_FILE_ERROR, G_FILE_ERROR_NOENT) ||
	    g_error_matches(read_error, G_FILE_ERROR, G_FILE_ERROR_NOTDIR))
		return true;
	*is_required = !file_exists(is_session, uuid, RUNTIME_OPTIONAL);
	g_propagate_prefixed_error(error, g_steal_pointer(&read_error),
				   "cannot read the domain configuration: ");
	return false;
}

bool runtime_has_snapshots(const uuid_t uuid)
{
	return is_in_session_directory(uuid, RUNTIME_SNAPSHOTS) ||
	       file_exists(false, uuid, RUNTIME_SNAPSHOTS);
}
