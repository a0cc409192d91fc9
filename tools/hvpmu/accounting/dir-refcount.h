/* SPDX-License-Identifier: GPL-2.0 */
/* Directories that are reference-counted across processes. */
#ifndef HVPMU_TOOL_DIR_REFCOUNT_H
#define HVPMU_TOOL_DIR_REFCOUNT_H

#define DIR_REF_PREFIX "hvpmu-"

/*
 * Take a reference on @parent/@name, creating it if needed. Returns a
 * descriptor, to close() when done, or a negative errno.
 */
int dir_ref_get(const char *parent, const char *name);
/* Remove the DIR_REF_PREFIX directories in @parent that have no reference. */
void dir_remove_unreferenced(const char *parent);

#endif
