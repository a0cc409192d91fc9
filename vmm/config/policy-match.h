/* SPDX-License-Identifier: GPL-2.0 */
/* Match a rule of the policy file against a VM. Each rule must have at least one word. */
#ifndef HVPMU_POLICY_MATCH_H
#define HVPMU_POLICY_MATCH_H

#include "vmm/config/policy-rule.h"
#include "vmm/config/policy.h"

bool policy_rule_matches(const struct policy_rule *rule,
			 const struct policy_vm *vm);

/*
 * Heuristics for a rule that policy_rule_parse() has refused, so that a syntax error
 * neither drops required=yes nor lets @vm fall through to a later rule.
 */
bool policy_invalid_rule_matches(const struct policy_rule *rule,
				 const struct policy_vm *vm);
bool policy_invalid_rule_is_required(const struct policy_rule *rule);

#endif
