/* SPDX-License-Identifier: GPL-2.0 */
/* A GPtrArray of diagnostics, which owns them. */
#ifndef HVPMU_TOOL_DIAGNOSTIC_LIST_H
#define HVPMU_TOOL_DIAGNOSTIC_LIST_H

#include <glib.h>

enum impact : unsigned char {
	IMPACT_DEGRADED,
	IMPACT_NO_RECORDS,
	IMPACT_UNKNOWN, /* the caller lacks permission, or the domain is remote */
};

struct diagnostic {
	const char *cause; /* a stable key, for programs: docs/statistics.md */
	enum impact impact;
	char *message; /* the cause, and after a semicolon advice */
	char *message_without_counts; /* the same without counts, so that it can be a label */
};

[[nodiscard]] GPtrArray *new_diagnostic_list(void);
/* @format gives the description and advice. */
G_GNUC_PRINTF(4, 5)
void add_diagnostic(GPtrArray *diagnostics, const char *cause,
		    enum impact impact, const char *format, ...);
/* @counts_text may be null, and so may @advice if @description includes one. */
void add_diagnostic_with_counts(GPtrArray *diagnostics, const char *cause,
				enum impact impact, const char *description,
				const char *counts_text, const char *advice);

#endif
