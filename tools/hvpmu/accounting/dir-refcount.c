// SPDX-License-Identifier: GPL-2.0
/*
 * Reference-count a directory across processes: a resctrl monitor group, or a
 * tracefs instance.
 *
 * A reference is a shared flock() on the directory's lock file in LOCK_DIR, so
 * the kernel drops it even if the process is killed. Whoever gets an exclusive
 * lock on that file knows that the directory is unused, and may remove it.
 *
 * A lock on LOCK_DIR itself keeps a directory from being removed between its
 * mkdir() and its first reference. Only root can open these files, so no other
 * user can block them. Running commands of older releases use the same
 * LOCK_DIR, so its path must not change.
 */
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/hvpmu/accounting/dir-refcount.h"

#define LOCK_DIR "/run/hvpmu-leases"

static int open_locked(const char *path, int flags, int operation)
{
	int error, fd = open(path, flags | O_CLOEXEC, 0600);

	if (fd < 0)
		return -errno;
	if (!flock(fd, operation))
		return fd;
	error = errno;
	close(fd);
	return -error;
}

static int lock_directory(void)
{
	if (mkdir(LOCK_DIR, 0700) && errno != EEXIST)
		return -errno;
	return open_locked(LOCK_DIR, O_DIRECTORY, LOCK_EX);
}

static char *get_lock_path(const char *directory)
{
	g_autofree char *name = g_uri_escape_string(directory, nullptr, true);

	return g_build_filename(LOCK_DIR, name, nullptr);
}

int dir_ref_get(const char *parent, const char *name)
{
	g_autofree char *directory = g_canonicalize_filename(name, parent);
	g_autofree char *lock_file = get_lock_path(directory);
	int fd, directory_lock_fd = lock_directory();

	if (directory_lock_fd < 0)
		return directory_lock_fd;
	fd = mkdir(directory, 0755) && errno != EEXIST ?
		     -errno :
		     open_locked(lock_file, O_CREAT, LOCK_SH);
	close(directory_lock_fd);
	return fd;
}

static void remove_if_unreferenced(const char *parent, const char *name)
{
	g_autofree char *directory = g_canonicalize_filename(name, parent);
	g_autofree char *lock_file = get_lock_path(directory);
	int fd = open_locked(lock_file, O_CREAT, LOCK_EX | LOCK_NB);

	if (fd < 0)
		return;
	rmdir(directory);
	unlink(lock_file);
	close(fd);
}

void dir_remove_unreferenced(const char *parent)
{
	int directory_lock_fd = lock_directory();
	g_autoptr(GDir) dir = g_dir_open(parent, 0, nullptr);
	const char *name;

	if (directory_lock_fd < 0)
		return;
	while (dir && (name = g_dir_read_name(dir)))
		if (g_str_has_prefix(name, DIR_REF_PREFIX))
			remove_if_unreferenced(parent, name);
	close(directory_lock_fd);
}
