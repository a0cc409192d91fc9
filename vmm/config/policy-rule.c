// SPDX-License-Identifier: GPL-2.0
/*
 * Parse one line of the policy file.
 *
 * The line is split in one pass, and g_shell_unquote() removes the shell's quoting.
 * g_shell_parse_argv() cannot split it: that does not report whether a comma was quoted,
 * and knows neither Unicode spaces nor a comment after a tab.
 */
#include <ctype.h>
#include <uuid/uuid.h>

#include "vmm/config/policy-rule.h"

/* An error message quotes at most this many characters of a word. */
static constexpr long MAX_QUOTED_CHARS = 40;

static const char CURLY_QUOTES[] =
	"\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb";
/* Zero-width space, direction marks, word joiner, byte order mark and soft hyphen. */
static const char IGNORED_CHARS[] = "\u200b\u200e\u200f\u2060\ufeff\u00ad";

/* Whether the character at @text is in @set, which has only non-ASCII characters. */
static bool is_in_set(const char *text, const char *set)
{
	return !isascii(*text) && g_utf8_strchr(set, -1, g_utf8_get_char(text));
}

static bool is_shell_quote(char c)
{
	return c == '\'' || c == '"' || c == '\\';
}

/*
 * Append the quoted text or the escaped character that starts at @start. Returns its end,
 * or nullptr if the line ends first.
 */
static const char *append_quoted(GString *word, const char *start)
{
	const char *content = g_utf8_next_char(start), *end = content;
	bool is_curly = !is_shell_quote(*start);
	g_autofree char *quoted_word = nullptr;
	g_autofree char *unquoted_word = nullptr;

	while (*end && *start != '\\' &&
	       !(is_curly ? is_in_set(end, CURLY_QUOTES) : *end == *start))
		end = g_utf8_next_char(
			end + (*start == '"' && *end == '\\' && end[1]));
	if (!*end)
		return nullptr;
	if (is_curly) {
		g_string_append_len(word, content, end - content);
	} else {
		quoted_word = g_strndup(start, g_utf8_next_char(end) - start);
		unquoted_word = g_shell_unquote(quoted_word, nullptr);
		g_string_append(word, unquoted_word);
	}
	return g_utf8_next_char(end);
}

/*
 * A name may contain a non-ASCII space, so one ends the pattern only before an attribute,
 * a comment, an ASCII space or the end of the line. @delimiter caches the next space, tab
 * or '=', which keeps the time linear.
 */
static bool space_ends_pattern(const char *space, const char **delimiter)
{
	const char *next = g_utf8_next_char(space);

	if (isascii(*space) || *next == '#')
		return true;
	if (*delimiter < next)
		*delimiter = next + strcspn(next, " \t=");
	return *delimiter == next || **delimiter == '=';
}

/* Add the word at @start to @words. Returns its end, or nullptr if its quoting is invalid. */
static const char *read_word(struct policy_rule *rule, GPtrArray *words,
			     const char *start)
{
	GString *word = g_string_new(nullptr);
	bool is_pattern = words->len == POLICY_PATTERN;
	const char *c = start, *delimiter = start;

	while (c && *c) {
		const char *next = g_utf8_next_char(c);

		if (g_unichar_isspace(g_utf8_get_char(c)) &&
		    (!is_pattern || space_ends_pattern(c, &delimiter)))
			break;
		if (is_shell_quote(*c) || (is_in_set(c, CURLY_QUOTES) &&
					   (c == start || c[-1] == '='))) {
			rule->is_pattern_quoted |= is_pattern;
			next = append_quoted(word, c);
		} else if (is_pattern && *c == ',') {
			g_string_append(word, POLICY_LIST_SEPARATOR);
		} else if (!is_in_set(c, IGNORED_CHARS)) {
			g_string_append_len(word, c, next - c);
		}
		c = next;
	}
	g_ptr_array_add(words, g_string_free(word, false));
	return c;
}

/* Set @rule->words. Fails for an unclosed quote or a final backslash. */
static bool split_words(struct policy_rule *rule, const char *line)
{
	GPtrArray *words = g_ptr_array_new();

	while (line && *line && *line != '#')
		line = g_unichar_isspace(g_utf8_get_char(line)) ||
				       is_in_set(line, IGNORED_CHARS) ?
			       g_utf8_next_char(line) :
			       read_word(rule, words, line);
	g_ptr_array_add(words, nullptr);
	g_strfreev(rule->words);
	rule->words = (GStrv)g_ptr_array_free(words, false);
	return line;
}

static bool set_word_error(GError **error, const char *prefix, const char *word,
			   const char *suffix)
{
	g_autofree char *quoted_word = g_utf8_substring(
		word, 0, MIN(g_utf8_strlen(word, -1), MAX_QUOTED_CHARS));

	return config_set_error(
		error, CONFIG_ERROR_INVALID, "%s'%s'%s", prefix,
		g_strdelimit(quoted_word, POLICY_LIST_SEPARATOR, ','), suffix);
}

static bool check_selector(const struct policy_rule *rule, GError **error)
{
	const char *pattern = rule->words[POLICY_PATTERN];
	bool is_uuid = policy_rule_has_keyword(rule, "uuid");
	uuid_t uuid;

	if (!is_uuid && !policy_rule_has_keyword(rule, "name"))
		return set_word_error(error, "unknown rule ",
				      rule->words[POLICY_KEYWORD],
				      "; accepted: uuid, name");
	if (!pattern)
		return set_word_error(error,
				      is_uuid ? "a UUID must follow " :
						"a pattern must follow ",
				      rule->words[POLICY_KEYWORD], "");
	if (is_uuid && uuid_parse(pattern, uuid))
		return set_word_error(error, "", pattern, " is not a UUID");
	if (!rule->is_pattern_quoted && (strcasestr(pattern, "state=on") ||
					 strcasestr(pattern, "state=off") ||
					 strcasestr(pattern, "required=yes")))
		return set_word_error(
			error, "the pattern ", pattern,
			" has an attribute in it; separate the two with a space");
	return true;
}

static bool parse_attributes(struct policy_rule *rule, GError **error)
{
	hvpmu_config_init(&rule->config);
	for (char **word = rule->words + POLICY_FIRST_ATTRIBUTE; *word; word++)
		if (hvpmu_config_parse(&rule->config, *word))
			return config_set_error(error, CONFIG_ERROR_INVALID,
						"%s", hvpmu_error());
	return true;
}

/*
 * A valid UTF-8 copy of @line. An invalid byte becomes the wildcard '?', since it is
 * probably one character of a name in an 8-bit encoding. NULs, as in UTF-16, are dropped.
 */
static char *copy_as_utf8(const char *line, size_t length)
{
	GString *text = g_string_sized_new(length);
	const char *end = line + length, *valid_end;

	for (const char *start = line; start < end; start = valid_end + 1) {
		g_utf8_validate(start, end - start, &valid_end);
		g_string_append_len(text, start, valid_end - start);
		if (valid_end < end && *valid_end)
			g_string_append_c(text, '?');
	}
	return g_string_free(text, false);
}

/* Replace each quote and backslash in @text with spaces. */
static char *erase_quotes(char *text)
{
	for (char *c = text; *c; c = g_utf8_next_char(c))
		if (is_shell_quote(*c) || is_in_set(c, CURLY_QUOTES))
			memset(c, ' ', g_utf8_next_char(c) - c);
	return text;
}

bool policy_rule_parse(struct policy_rule *rule, const char *line,
		       size_t length, GError **error)
{
	g_autofree char *text = g_strstrip(copy_as_utf8(line, length));
	const char *invalid_text;
	bool is_quoting_valid;

	*rule = (struct policy_rule){};
	is_quoting_valid = split_words(rule, text);
	if (!is_quoting_valid)
		split_words(rule, erase_quotes(text));
	if (!g_utf8_validate(line, length, &invalid_text))
		return config_set_error(
			error, CONFIG_ERROR_INVALID,
			"the line is not UTF-8 text: byte %td is 0x%02x",
			invalid_text - line + 1, (unsigned char)*invalid_text);
	if (!is_quoting_valid)
		return config_set_error(
			error, CONFIG_ERROR_INVALID,
			"a quote is not closed, or the line ends in a backslash");
	if (!*rule->words)
		return true;
	return check_selector(rule, error) && parse_attributes(rule, error);
}
