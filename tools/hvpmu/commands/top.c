// SPDX-License-Identifier: GPL-2.0
/* hvpmu top: rates for each domain and vCPU, live. */
#include <curses.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/hvpmu/accounting/rate-table.h"
#include "tools/hvpmu/accounting/session.h"
#include "tools/hvpmu/accounting/timer.h"
#include "tools/hvpmu/domain/profile-owner.h"
#include "tools/hvpmu/output/escape.h"
#include "tools/hvpmu/output/table.h"

static constexpr unsigned int DEFAULT_INTERVAL_MS = 2000;
static constexpr int MAX_NAME_WIDTH = 24;

static unsigned int scroll_offset;
static json_object *report; /* the latest snapshot */

static void add_domain_line(GPtrArray *lines, json_object *domain,
			    const char *text)
{
	g_autofree char *line =
		g_strconcat(get_string(domain, "domain"), ": ", text, nullptr);

	g_ptr_array_add(lines, escape_text(line));
}

/* A line for each recording, and then for each diagnostic of each domain, escaped. */
static GPtrArray *list_diagnostics(void)
{
	json_object *domain, *diagnostic,
		*domains = json_object_object_get(report, "domains");
	GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);

	for_each_item(domain, domains) {
		g_autofree char *owner = format_profile_owner(domain);

		if (owner)
			add_domain_line(lines, domain, owner);
	}
	for_each_item(domain, domains)
		for_each_item(diagnostic,
			      json_object_object_get(domain, "findings"))
			add_domain_line(lines, domain,
					get_string(diagnostic, "text"));
	return lines;
}

/* Add @text, which is escaped already, in lines that fit the screen. */
static void wrap_line(void *text, void *lines)
{
	const char *remaining_text = text;
	int width;

	while (*remaining_text) {
		char *line = escape_and_truncate(remaining_text, MAX(COLS, 2),
						 &width);
		char *space = strrchr(line, ' ');

		if (space && remaining_text[strlen(line)])
			space[1] = 0;
		remaining_text += strlen(line);
		g_ptr_array_add(lines, line);
	}
}

static void draw_line(int y, const char *line, attr_t attributes)
{
	int width;
	g_autofree char *truncated_line =
		escape_and_truncate(line, COLS, &width);

	attrset(attributes);
	mvaddstr(y, 0, truncated_line);
	if (width < COLS)
		hline(' ' | attributes, COLS - width);
}

/* Draw above the last line, in at most half of the screen. Returns the line count. */
static int draw_diagnostics(void)
{
	g_autoptr(GPtrArray) diagnostics = list_diagnostics();
	g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
	int y, height;

	g_ptr_array_foreach(diagnostics, wrap_line, lines);
	height = MIN((int)lines->len, MAX(LINES / 2 - 2, 0));
	for (y = 0; y < height; y++)
		draw_line(LINES - 1 - height + y,
			  y == height - 1 && height < (int)lines->len ?
				  "... hvpmu list has the rest" :
				  lines->pdata[y],
			  A_NORMAL);
	return height;
}

static void draw_screen(void)
{
	g_autoptr(GPtrArray) table = rate_table_build(report);
	g_auto(GStrv) lines = table_format_lines(
		table, "lr", MAX(MIN(MAX_NAME_WIDTH, COLS / 5), 7));
	g_autofree char *help = g_strconcat(
		"q quit   < > sort   r reverse   arrows scroll",
		find_cache_error(report) ? "   no cache statistics: " : nullptr,
		find_cache_error(report), nullptr);
	int y, row_count;

	erase();
	row_count = LINES - 2 - draw_diagnostics();
	row_count = MAX(row_count, 0);
	scroll_offset = MIN((int)scroll_offset,
			    MAX((int)table->len - 1 - row_count, 0));
	for (y = 1; y <= row_count && y + scroll_offset < table->len; y++)
		draw_line(y, lines[y + scroll_offset],
			  *lines[y + scroll_offset] == ' ' ? A_NORMAL : A_BOLD);
	draw_line(LINES - 1, help, A_DIM);
	draw_line(0, lines[0], A_REVERSE);
	refresh();
}

/* Returns whether to quit. */
static bool handle_keys(void)
{
	int key;

	while ((key = getch()) != ERR) {
		if (key == 'q')
			return true;
		if (key == '>' || key == KEY_RIGHT)
			rate_table_move_sort_column(1);
		if (key == '<' || key == KEY_LEFT)
			rate_table_move_sort_column(-1);
		if (key == 'r')
			rate_table_reverse_order();
		scroll_offset += (key == KEY_DOWN) -
				 (key == KEY_UP && scroll_offset);
	}
	return false;
}

static void print_text(void)
{
	g_autoptr(GPtrArray) table = rate_table_build(report);
	g_autoptr(GPtrArray) diagnostics = list_diagnostics();
	unsigned int i;

	table_print(table, "lr");
	for (i = 0; i < diagnostics->len; i++)
		puts(diagnostics->pdata[i]);
	putchar('\n');
}

static void show_snapshot(const struct options *options, bool on_screen)
{
	if (on_screen)
		draw_screen();
	else if (options->json)
		print_json_line(report);
	else
		print_text();
}

static bool open_screen(const struct options *options)
{
	if (options->json || !isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO) ||
	    !newterm(nullptr, stdout, stdin))
		return false;
	cbreak();
	noecho();
	nodelay(stdscr, true);
	keypad(stdscr, true);
	curs_set(0);
	return true;
}

static void run_refresh_loop(const struct options *options,
			     struct accounting_session *session,
			     struct timer *timer)
{
	gint64 interval_us = (options->interval_ms ?: DEFAULT_INTERVAL_MS) *
			     1000LL;
	bool on_screen = open_screen(options);
	gint64 deadline_us = timer->start + (on_screen ?
						     MIN(interval_us, 300000) :
						     interval_us);

	while (!timer->is_done) {
		if (timer_wait(timer, deadline_us,
			       on_screen ? STDIN_FILENO : -1)) {
			json_object_put(report);
			report = session_take_snapshot(session);
			deadline_us = MAX(deadline_us + interval_us,
					  g_get_monotonic_time());
		} else if (!on_screen) {
			continue;
		}
		timer->is_done |= on_screen && handle_keys();
		if (report)
			show_snapshot(options, on_screen);
	}
	if (on_screen)
		endwin();
	json_object_put(report);
}

static int run_top(const struct options *options, json_object *unused)
{
	struct accounting_session session;
	struct timer timer;
	bool has_sort_column;

	timer_init(&timer);
	session_open(&session, options, SCOPE_ACCOUNTING_AND_CACHE);
	session.with_diagnostics = true;
	has_sort_column = rate_table_init(&session.session_params,
					  options->sort_column ?: "run");
	timer_start(&timer, options->duration_s);
	if (has_sort_column)
		run_refresh_loop(options, &session, &timer);
	session_close(&session);
	return has_sort_column ? EXIT_SUCCESS : EXIT_USAGE;
}

static const struct argp_option option_table[] = {
	{ "sort", 's', "COLUMN", 0, "the column to sort by (default: run)" },
	OPTION_EVENTS,
	OPTION_INTERVAL,
	OPTION_DURATION,
	OPTION_CONNECT,
	OPTION_JSON,
	{},
};

static error_t parse_option(int key, char *argument, struct argp_state *parser)
{
	struct options *options = parser->input;

	switch (key) {
	case 's':
		options->sort_column = argument;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

const struct command top_command = {
	.name = "top",
	.summary = "Show each vCPU's activity and sampling cost, live",
	.operands = OPERANDS_OPTIONAL_DOMAIN,
	.option_table = option_table,
	.parse_option = parse_option,
	.run = run_top,
};
