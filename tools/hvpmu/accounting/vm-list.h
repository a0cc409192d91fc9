/* SPDX-License-Identifier: GPL-2.0 */
/* The host's VMs, by the pid of their VMM. */
#ifndef HVPMU_TOOL_VM_LIST_H
#define HVPMU_TOOL_VM_LIST_H

#include <glib.h>
#include <libvirt/libvirt.h>

#include "tools/hvpmu/command.h"

struct vm {
	pid_t pid;
	char *name; /* the domain's, or pid/PID */
	int domain_id; /* libvirt's, or -1 */
	virDomain *domain; /* or nullptr */
	GHashTable *groups; /* its resctrl groups, by path */
};

struct vm_list {
	const struct options *options;
	GHashTable *by_pid;
	pid_t filter_pid; /* that of the requested domain, or 0 for all */
};

void vm_list_init(struct vm_list *vms, const struct options *options);
void vm_list_free(struct vm_list *vms);
void vm_list_add_new(struct vm_list *vms);
void vm_list_remove_exited(struct vm_list *vms);
bool has_process_exited(pid_t pid);
struct vm *vm_list_find(struct vm_list *vms, pid_t pid);

#endif
