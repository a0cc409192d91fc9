/* SPDX-License-Identifier: GPL-2.0 */
/* The notes in the summary of hvpmu record. */
#ifndef HVPMU_TOOL_NOTES_H
#define HVPMU_TOOL_NOTES_H

#include <glib.h>

#include "vmm/hvpmu.h"

/* Returns a message for each cause of lost or incomplete samples. The caller frees the array. */
GPtrArray *build_record_notes(const struct hvpmu_profile_summary *summary);

#endif
