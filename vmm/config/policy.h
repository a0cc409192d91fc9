/* SPDX-License-Identifier: GPL-2.0 */
/* The policy file, which configures VMs that have no configuration in their XML. */
#ifndef HVPMU_POLICY_H
#define HVPMU_POLICY_H

#include "vmm/config/error.h"
#include "vmm/hvpmu.h"

static constexpr size_t POLICY_MAX_BYTES = 1024 * 1024;

/* Either member may be nullptr. */
struct policy_vm {
	const unsigned char *uuid;
	const char *name;
};

/*
 * Set @config from the first rule that matches @vm. Without such a rule, or without a
 * file at @path, @config has state=off.
 *
 * Fails with "FILE:LINE: CAUSE" for an invalid line that matches @vm above that rule or,
 * without such a rule, for the first invalid line. @config then has state=off, and has
 * required=yes if the invalid line or that rule does: the VM must not start.
 */
[[nodiscard]] bool policy_find_config(const char *path,
				      const struct policy_vm *vm,
				      struct hvpmu_config *config,
				      GError **error);

/* Also true if there is no file at @path. */
bool policy_is_world_readable(const char *path);

/* Whether reading @path fails with EACCES for the caller. */
bool policy_is_access_denied(const char *path);

/*
 * The line numbers of the rules that are the first match for none of @vms, as "3, 7"; or
 * nullptr if there is no such rule. Free the result with g_free().
 */
[[nodiscard]] char *policy_find_unused_rules(const char *path,
					     const struct policy_vm *vms,
					     size_t vm_count);

#endif
