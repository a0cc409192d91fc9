/* SPDX-License-Identifier: GPL-2.0 */
/* Diagnostics: why a guest gets less than it requested, and advice. */
#ifndef HVPMU_TOOL_DIAGNOSTICS_H
#define HVPMU_TOOL_DIAGNOSTICS_H

#include "tools/hvpmu/domain/diagnostic-list.h"
#include "tools/hvpmu/domain/domain-state.h"

/* Both return the diagnostics, the most severe first. Free with g_ptr_array_unref(). */
GPtrArray *diagnose_domain(const struct domain_state *state);
/* The diagnostics for the domain's next start, even if it is running now. */
GPtrArray *diagnose_next_start(const struct domain_state *state);

/* The message that says why the guest has no records, or may have none; or nullptr. */
const char *get_blocking_message(const GPtrArray *diagnostics);

/* Whether a running guest that asks for records now would get some. */
bool is_recording_available(const struct domain_state *state);

/* Whether the domain runs with another configuration than it would start with. */
bool is_change_pending(const struct domain_state *state);

#endif
