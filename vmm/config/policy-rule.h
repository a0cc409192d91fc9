/* SPDX-License-Identifier: GPL-2.0 */
/* One line of the policy file: "name PATTERN|uuid UUID [ATTRIBUTE=VALUE]... [# COMMENT]". */
#ifndef HVPMU_POLICY_RULE_H
#define HVPMU_POLICY_RULE_H

#include "vmm/config/error.h"
#include "vmm/hvpmu.h"

/* Replaces each unquoted comma in the pattern. A line cannot contain it. */
#define POLICY_LIST_SEPARATOR "\n"

enum policy_word_index {
	POLICY_KEYWORD,
	POLICY_PATTERN, /* or the UUID */
	POLICY_FIRST_ATTRIBUTE,
};

struct policy_rule {
	GStrv words; /* unquoted; empty for a blank line or a comment */
	bool is_pattern_quoted; /* it has a quote or a backslash */
	struct hvpmu_config config;
};

/*
 * Parse the @length bytes at @line, which exclude the line terminator. After an error
 * @rule->words is still set, as an approximation from which the caller can tell the VMs
 * that the line refers to.
 */
[[nodiscard]] bool policy_rule_parse(struct policy_rule *rule, const char *line,
				     size_t length, GError **error);

static inline bool policy_rule_has_keyword(const struct policy_rule *rule,
					   const char *keyword)
{
	return !g_ascii_strcasecmp(rule->words[POLICY_KEYWORD], keyword);
}

static inline void policy_rule_clear(struct policy_rule *rule)
{
	g_clear_pointer(&rule->words, g_strfreev);
}

typedef struct policy_rule PolicyRule;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PolicyRule, policy_rule_clear)

#endif
