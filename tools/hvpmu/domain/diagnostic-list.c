// SPDX-License-Identifier: GPL-2.0
/* See diagnostic-list.h. */
#include "tools/hvpmu/domain/diagnostic-list.h"

static void free_diagnostic(void *pointer)
{
	struct diagnostic *diagnostic = pointer;

	g_free(diagnostic->message);
	g_free(diagnostic->message_without_counts);
	g_free(diagnostic);
}

GPtrArray *new_diagnostic_list(void)
{
	return g_ptr_array_new_with_free_func(free_diagnostic);
}

void add_diagnostic_with_counts(GPtrArray *diagnostics, const char *cause,
				enum impact impact, const char *description,
				const char *counts_text, const char *advice)
{
	struct diagnostic *diagnostic = g_new(struct diagnostic, 1);
	g_autofree char *full_description =
		counts_text ?
			g_strdup_printf("%s (%s)", description, counts_text) :
			g_strdup(description);

	*diagnostic = (struct diagnostic){
		cause, impact,
		g_strjoin("; ", full_description, advice, nullptr),
		g_strjoin("; ", description, advice, nullptr)
	};
	g_ptr_array_add(diagnostics, diagnostic);
}

void add_diagnostic(GPtrArray *diagnostics, const char *cause,
		    enum impact impact, const char *format, ...)
{
	g_autofree char *message = nullptr;
	va_list arguments;

	va_start(arguments, format);
	message = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	add_diagnostic_with_counts(diagnostics, cause, impact, message, nullptr,
				   nullptr);
}
