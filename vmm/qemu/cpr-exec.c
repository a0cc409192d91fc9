// SPDX-License-Identifier: GPL-2.0
/*
 * In the migration mode cpr-exec, QEMU saves the guest and replaces itself by the command
 * that its manager has set. There is no source to return to, so that command is run
 * through the launcher, with this VM's configuration.
 */
#include <errno.h>
#include <glib.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "vmm/qemu/attachments.h"
#include "vmm/qemu/stream-header.h"

/* QEMU sets this variable just before the exec, for its successor. */
#define CPR_EXEC_STATE "QEMU_CPR_EXEC_STATE"

/* Installed beside the adapter, and named after the ABI version that it needs. */
#define ABI_MARKER HVPMU_LIBEXEC "/abi-" G_STRINGIFY(HVPMU_ABI_VERSION)

/* The launcher runs the program PATH if it is called by the name HVPMU_LINKS/PATH. */
static int exec_through_launcher(const char *path, char *const argv[])
{
	g_autofree char *absolute_path = g_canonicalize_filename(path, nullptr);
	g_auto(GStrv) arguments = g_strdupv((char **)argv);
	g_auto(GStrv) environment =
		g_environ_setenv(g_get_environ(), "HVPMU_CONFIG",
				 preload_launch.config_text, true);

	g_free(arguments[0]);
	arguments[0] = g_strconcat(HVPMU_LINKS, absolute_path, nullptr);
	return execve(HVPMU_LAUNCHER, arguments, environment);
}

/* If this returns, QEMU resumes the guest. */
[[gnu::visibility("default")]] int execvp(const char *file, char *const argv[])
{
	g_autofree char *path = nullptr;

	if (!getenv(CPR_EXEC_STATE) || !stream_header_is_needed())
		return execvpe(file, argv, environ);
	/* An upgraded adapter would refuse the module that this guest keeps loaded. */
	if (access(ABI_MARKER, F_OK)) {
		fprintf(stderr,
			"hvpmu: cpr-exec is refused: %s is missing, so the installed hvpmu needs another module\n",
			ABI_MARKER);
		errno = ENOEXEC;
		return -1;
	}
	path = g_find_program_in_path(file);
	if (path)
		return exec_through_launcher(path, argv);
	errno = ENOENT;
	return -1;
}
