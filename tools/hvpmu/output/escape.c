// SPDX-License-Identifier: GPL-2.0
/* See escape.h. */
#include <glib.h>
#include <stdio.h>

#include "tools/hvpmu/output/escape.h"

char *escape_and_truncate(const char *text, int max_width, int *width)
{
	g_autofree char *valid_utf8 = g_utf8_make_valid(text, -1);
	GString *escaped_text = g_string_new(nullptr);
	const char *cursor;

	for (*width = 0, cursor = valid_utf8; *cursor;
	     cursor = g_utf8_next_char(cursor)) {
		gunichar c = g_utf8_get_char(cursor);
		int char_width = g_unichar_iscntrl(c) ? (int)strlen("\\x00") :
				 g_unichar_iszerowidth(c) ?
							0 :
							1 + g_unichar_iswide(c);

		if (char_width > max_width - *width)
			break;
		*width += char_width;
		if (g_unichar_iscntrl(c))
			g_string_append_printf(escaped_text, "\\x%02x", c);
		else
			g_string_append_unichar(escaped_text, c);
	}
	return g_string_free(escaped_text, false);
}

char *escape_text(const char *text)
{
	int width;

	return escape_and_truncate(text, G_MAXINT, &width);
}

void print_escaped(const char *text)
{
	g_autofree char *escaped_text = escape_text(text);

	fputs(escaped_text, stdout);
}
