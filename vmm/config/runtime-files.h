/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The files through which the libvirt hook passes a domain's configuration to the launcher.
 * They are named after the domain's UUID, and are in /run/hvpmu or, for qemu:///session, in
 * ~/.cache/hvpmu.
 */
#ifndef HVPMU_RUNTIME_FILES_H
#define HVPMU_RUNTIME_FILES_H

#include <glib.h>
#include <uuid/uuid.h>

#include "vmm/hvpmu.h"

/* For the hook. */

/* Remove the domain's files, and restore the permissions of /run/hvpmu. */
void runtime_remove_files(const uuid_t uuid);

/* After an error, the domain has no files. */
[[nodiscard]] bool runtime_write_config(const uuid_t uuid,
					const struct hvpmu_config *config,
					GError **error);

/*
 * Record that the domain has snapshots. Recent versions of libvirt load a snapshot through
 * QMP, so QEMU's command line does not distinguish a revert from a boot. Errors are
 * ignored: the launcher then assumes a boot.
 */
void runtime_mark_snapshots(const uuid_t uuid);

/* For the launcher. */

/*
 * Set @text to the domain's attributes, to be freed with g_free(), or to nullptr if the hook
 * has written none. After an error, @is_required tells whether they may have required=yes.
 */
[[nodiscard]] bool runtime_read_config(const uuid_t uuid, char **text,
				       bool *is_required, GError **error);

bool runtime_has_snapshots(const uuid_t uuid);

#endif
