// SPDX-License-Identifier: GPL-2.0
/*
 * Format tables as aligned text or as CSV.
 *
 * libsmartcols is not used because cells hold untrusted domain names, and the
 * command often runs in the C locale. There its escaping turns every non-ASCII
 * byte into \xNN, and with escaping off, version 2.38 hangs on a non-ASCII
 * cell. It has no CSV output either. escape_and_truncate() escapes and measures UTF-8 in
 * the same way in every locale.
 */
#include <stdio.h>

#include "tools/hvpmu/output/escape.h"
#include "tools/hvpmu/output/table.h"

GPtrArray *table_new(void)
{
	return g_ptr_array_new_with_free_func(
		(GDestroyNotify)g_ptr_array_unref);
}

GPtrArray *table_add_row(GPtrArray *table)
{
	GPtrArray *row = g_ptr_array_new_with_free_func(g_free);

	g_ptr_array_add(table, row);
	return row;
}

void row_add_cell(GPtrArray *row, const char *text)
{
	g_ptr_array_add(row, g_strdup(text));
}

void row_add_cells(GPtrArray *row, const char *const *texts, size_t count)
{
	for (size_t i = 0; i < count; i++)
		row_add_cell(row, texts[i]);
}

static const char *get_cell(const GPtrArray *table, unsigned int row,
			    unsigned int column)
{
	return ((GPtrArray *)table->pdata[row])->pdata[column];
}

static unsigned int count_columns(const GPtrArray *table)
{
	return ((GPtrArray *)table->pdata[0])->len;
}

static int measure_column(const GPtrArray *table, unsigned int column,
			  int limit)
{
	int width, max_width = 0;
	unsigned int row;

	for (row = 0; row < table->len; row++) {
		g_free(escape_and_truncate(get_cell(table, row, column) ?: "-",
					   limit, &width));
		max_width = MAX(max_width, width);
	}
	return max_width;
}

/* A left-aligned last column gets no padding. */
static char *format_row(const GPtrArray *table, unsigned int row,
			const int *widths, const char *alignments)
{
	GString *line = g_string_new(nullptr);

	for (unsigned int i = 0; i < count_columns(table); i++) {
		bool is_left = alignments[MIN(i, strlen(alignments) - 1)] ==
			       'l';
		bool is_last = i + 1 == count_columns(table);
		int width;
		g_autofree char *text = escape_and_truncate(
			get_cell(table, row, i) ?: "-", widths[i], &width);
		int padding = widths[i] - width;

		g_string_append_printf(line, "%*s%s%*s",
				       !!i + (is_left ? 0 : padding), "", text,
				       is_left && !is_last ? padding : 0, "");
	}
	return g_string_free(line, false);
}

char **table_format_lines(const GPtrArray *table, const char *alignments,
			  int max_first_width)
{
	g_autofree int *widths = g_new(int, count_columns(table));
	char **lines = g_new0(char *, table->len + 1);

	for (unsigned int i = 0; i < count_columns(table); i++)
		widths[i] = measure_column(table, i,
					   i ? G_MAXINT : max_first_width);
	for (unsigned int row = 0; row < table->len; row++)
		lines[row] = format_row(table, row, widths, alignments);
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it ignores g_autofree */
	return lines;
}

void table_print(const GPtrArray *table, const char *alignments)
{
	g_auto(GStrv) lines = table_format_lines(table, alignments, G_MAXINT);

	for (char **line = lines; *line; line++)
		puts(*line);
}

/* A spreadsheet would run a cell that begins like a formula. */
static void print_csv_cell(const char *raw_value)
{
	g_autofree char *escaped_text = escape_text(raw_value);
	g_autoptr(GString) text = g_string_new(escaped_text);
	char first = escaped_text[strspn(escaped_text, " ")];

	if (first && strchr("=+-@", first))
		g_string_prepend_c(text, '\'');
	g_string_replace(text, "\"", "\"\"", 0);
	printf(strpbrk(text->str, "\",; ") ? "\"%s\"" : "%s", text->str);
}

void table_print_csv(const GPtrArray *table, unsigned int first_row)
{
	unsigned int row, i;

	for (row = first_row; row < table->len; row++) {
		for (i = 0; i < count_columns(table); i++) {
			print_csv_cell(get_cell(table, row, i) ?: "");
			putchar(i + 1 < count_columns(table) ? ',' : '\n');
		}
	}
}
