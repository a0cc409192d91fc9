/* SPDX-License-Identifier: GPL-2.0 */
/* Rows of text, as aligned lines or as CSV. The first row is the header. */
#ifndef HVPMU_TOOL_TABLE_H
#define HVPMU_TOOL_TABLE_H

#include <glib.h>

/* A table and each of its rows are GPtrArrays, which free what they hold. */
GPtrArray *table_new(void);
GPtrArray *table_add_row(GPtrArray *table);
/* @text may be untrusted, or nullptr for no value. */
void row_add_cell(GPtrArray *row, const char *text);
void row_add_cells(GPtrArray *row, const char *const *texts, size_t count);

/* Add a row with a cell for each further argument. */
#define table_add_cells(table, ...)                         \
	row_add_cells(table_add_row(table),                 \
		      (const char *const[]){ __VA_ARGS__ }, \
		      G_N_ELEMENTS(((const char *const[]){ __VA_ARGS__ })))

/*
 * @alignments has an 'l' or an 'r' for each column, and its last letter also applies to
 * any further columns. The first column is truncated to @max_first_width terminal cells.
 * Free the result with g_strfreev().
 */
[[nodiscard]] char **table_format_lines(const GPtrArray *table,
					const char *alignments,
					int max_first_width);
void table_print(const GPtrArray *table, const char *alignments);
void table_print_csv(const GPtrArray *table, unsigned int first_row);

#endif
