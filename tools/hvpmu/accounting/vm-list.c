// SPDX-License-Identifier: GPL-2.0
/* The list of VMs, which maps each VMM's pid to its libvirt domain. */
#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "tools/hvpmu/accounting/resctrl.h"
#include "tools/hvpmu/accounting/vm-list.h"
#include "tools/hvpmu/domain/domain.h"

static void free_vm(void *pointer)
{
	struct vm *vm = pointer;

	release_cache_groups(vm);
	if (vm->domain)
		virDomainFree(vm->domain);
	g_free(vm->name);
	g_free(vm);
}

static struct vm *add_vm(struct vm_list *vms, pid_t pid)
{
	struct vm *vm = g_hash_table_lookup(vms->by_pid, GINT_TO_POINTER(pid));

	if (!vm) {
		vm = g_new(struct vm, 1);
		*vm = (struct vm){ pid, g_strdup_printf("pid/%d", pid), -1 };
		g_hash_table_insert(vms->by_pid, GINT_TO_POINTER(pid), vm);
	}
	return vm;
}

static pid_t add_domain(struct vm_list *vms, virDomain *domain)
{
	pid_t pid = get_domain_pid(domain);

	if (pid > 0) {
		struct vm *vm = add_vm(vms, pid);

		g_free(vm->name);
		vm->name = g_strdup(virDomainGetName(domain));
		vm->domain_id = virDomainGetID(domain);
		if (vm->domain)
			virDomainFree(vm->domain);
		vm->domain = domain;
	} else {
		virDomainFree(domain);
	}
	return pid;
}

/* If libvirt does not answer, the VMs keep their pid/PID names. */
static void add_domains(struct vm_list *vms)
{
	virConnect *connection = try_connect(vms->options->uri, true);
	virDomain **domains = nullptr;
	int count;

	if (!connection)
		return;
	count = virConnectListAllDomains(connection, &domains,
					 VIR_CONNECT_LIST_DOMAINS_ACTIVE);
	while (count-- > 0)
		add_domain(vms, domains[count]);
	free(domains);
	virConnectClose(connection);
}

void vm_list_init(struct vm_list *vms, const struct options *options)
{
	*vms = (struct vm_list){ options,
				 g_hash_table_new_full(nullptr, nullptr,
						       nullptr, free_vm) };
	if (!options->domain) {
		add_domains(vms);
		return;
	}
	vms->filter_pid = add_domain(vms, open_domain(options->uri,
						      options->domain, true));
	if (vms->filter_pid <= 0)
		errx(EXIT_FAILURE, "domain '%s' is not running on this host",
		     options->domain);
}

void vm_list_free(struct vm_list *vms)
{
	g_hash_table_destroy(vms->by_pid);
}

bool has_process_exited(pid_t pid)
{
	return kill(pid, 0) && errno == ESRCH;
}

static gboolean has_vm_exited(void *pid, void *vm, void *unused)
{
	return has_process_exited(GPOINTER_TO_INT(pid));
}

void vm_list_remove_exited(struct vm_list *vms)
{
	g_hash_table_foreach_remove(vms->by_pid, has_vm_exited, nullptr);
}

void vm_list_add_new(struct vm_list *vms)
{
	if (!vms->filter_pid)
		add_domains(vms);
}

struct vm *vm_list_find(struct vm_list *vms, pid_t pid)
{
	if (!g_hash_table_contains(vms->by_pid, GINT_TO_POINTER(pid)))
		vm_list_add_new(vms);
	return add_vm(vms, pid);
}
