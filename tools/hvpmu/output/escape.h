/* SPDX-License-Identifier: GPL-2.0 */
/* Escape the control characters in untrusted text, for a terminal. */
#ifndef HVPMU_TOOL_ESCAPE_H
#define HVPMU_TOOL_ESCAPE_H

/*
 * Escape @text, and truncate it to @max_width terminal cells. Sets @width to the cells
 * used. Free the result with g_free().
 */
[[nodiscard]] char *escape_and_truncate(const char *text, int max_width,
					int *width);
/* The same without a limit. */
[[nodiscard]] char *escape_text(const char *text);
void print_escaped(const char *text);

#endif
