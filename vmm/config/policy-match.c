// SPDX-License-Identifier: GPL-2.0
/* Match a rule of the policy file against a VM's name or UUID. */
#include <uuid/uuid.h>

#include "vmm/config/policy-match.h"

/* The most code points in the canonical decomposition of one code point. */
static constexpr size_t MAX_DECOMPOSITION_LENGTH = 4;

/* Whether @pattern, without its '*', is longer than any normalization of @name. */
static bool is_pattern_too_long(const char *pattern, const char *name)
{
	size_t length = 0;

	for (; *pattern; pattern = g_utf8_next_char(pattern))
		length += *pattern != '*';
	return length > MAX_DECOMPOSITION_LENGTH * strlen(name);
}

/*
 * Match in Unicode NFC, so that composed and decomposed accents are equal. GLib's
 * normalization takes quadratic time, so it gets only patterns that could match.
 */
static bool glob_matches(const char *pattern, const char *name)
{
	g_autofree char *normalized_pattern = nullptr;
	g_autofree char *valid_name = nullptr;
	g_autofree char *normalized_name = nullptr;

	if (is_pattern_too_long(pattern, name))
		return false;
	if (g_str_is_ascii(pattern) && g_str_is_ascii(name))
		return g_pattern_match_simple(pattern, name);
	normalized_pattern = g_utf8_normalize(pattern, -1, G_NORMALIZE_NFC);
	valid_name = g_utf8_make_valid(name, -1);
	normalized_name = g_utf8_normalize(valid_name, -1, G_NORMALIZE_NFC);
	return g_pattern_match_simple(normalized_pattern, normalized_name);
}

/* A pattern with unquoted commas matches as a whole, or by any item of the list. */
static bool pattern_matches(const char *pattern, const char *name)
{
	g_auto(GStrv) items = nullptr;
	g_autofree char *joined_pattern = nullptr;

	if (!strstr(pattern, POLICY_LIST_SEPARATOR))
		return glob_matches(pattern, name);
	items = g_strsplit_set(pattern, POLICY_LIST_SEPARATOR, 0);
	for (char **item = items; *item; item++)
		if (glob_matches(*item, name))
			return true;
	joined_pattern = g_strjoinv(",", items);
	return glob_matches(joined_pattern, name);
}

bool policy_rule_matches(const struct policy_rule *rule,
			 const struct policy_vm *vm)
{
	const char *pattern = rule->words[POLICY_PATTERN];
	uuid_t uuid;

	if (policy_rule_has_keyword(rule, "name"))
		return vm->name && pattern_matches(pattern, vm->name);
	return vm->uuid && !uuid_parse(pattern, uuid) &&
	       !uuid_compare(uuid, vm->uuid);
}

/* Whether @word has the first or the last group of @uuid; one typo cannot alter both. */
static bool partially_matches_uuid(const char *word, const unsigned char *uuid)
{
	char text[UUID_STR_LEN];
	uuid_t parsed_uuid;

	if (!uuid_parse(word, parsed_uuid))
		return !uuid_compare(parsed_uuid, uuid);
	uuid_unparse(uuid, text);
	return strcasestr(word, strrchr(text, '-') + 1) ||
	       !g_ascii_strncasecmp(word, text, strcspn(text, "-"));
}

/* Whether the first of @words matches @vm, or all that precede an attribute do. */
static bool words_match(char **words, const struct policy_vm *vm)
{
	g_autoptr(GString) joined_pattern = nullptr;

	if (!*words)
		return false;
	if (vm->uuid && partially_matches_uuid(*words, vm->uuid))
		return true;
	if (!vm->name)
		return false;
	if (pattern_matches(*words, vm->name))
		return true;
	joined_pattern = g_string_new(*words);
	while (*++words && !strchr(*words, '='))
		g_string_append(g_string_append_c(joined_pattern, ' '), *words);
	return pattern_matches(joined_pattern->str, vm->name);
}

/* The keyword may be misspelt or missing, and a pattern with spaces may be unquoted. */
bool policy_invalid_rule_matches(const struct policy_rule *rule,
				 const struct policy_vm *vm)
{
	bool has_keyword = policy_rule_has_keyword(rule, "name") ||
			   policy_rule_has_keyword(rule, "uuid");

	return words_match(rule->words + POLICY_PATTERN, vm) ||
	       (!has_keyword && words_match(rule->words, vm));
}

/* Any value but "no" counts, and so does a misspelt attribute name after the pattern. */
bool policy_invalid_rule_is_required(const struct policy_rule *rule)
{
	for (size_t i = 0; rule->words[i]; i++) {
		const char *word = rule->words[i];

		if ((strcasestr(word, "required=") ||
		     (i >= POLICY_FIRST_ATTRIBUTE &&
		      !g_ascii_strncasecmp(word, "req", strlen("req")))) &&
		    !g_str_has_suffix(word, "=no"))
			return true;
	}
	return false;
}
