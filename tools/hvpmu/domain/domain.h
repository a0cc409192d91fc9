/* SPDX-License-Identifier: GPL-2.0 */
/* Find, read and define libvirt domains. A function that cannot return an error exits on one. */
#ifndef HVPMU_TOOL_DOMAIN_H
#define HVPMU_TOOL_DOMAIN_H

#include <glib.h>
#include <libvirt/libvirt.h>
#include <libxml/tree.h>
#include <sys/types.h>

/* LIBVIRT_DEFAULT_URI, or qemu:///system. */
const char *get_default_uri(void);
/* On failure returns nullptr, with libvirt's last error set. */
[[nodiscard]] virConnect *try_connect(const char *uri, bool read_only);
/* @name is tried as a name, a UUID and an id, in that order. */
[[nodiscard]] virDomain *open_domain(const char *uri, const char *name,
				     bool read_only);
/* The array is sorted by name, and null-terminated. */
[[nodiscard]] virDomain **open_all_domains(const char *uri, bool read_only);

/* The pid of the domain's QEMU, or 0 if it does not run on this host. */
pid_t get_domain_pid(virDomain *domain);
/* Whether the URI of the domain's connection names this host. */
bool is_domain_local(virDomain *domain);
/* Whether it is running or saved, so that its next start needs a shutdown first. */
bool has_runtime_state(virDomain *domain);
/* Free the result with g_free(). */
[[nodiscard]] char *get_domain_log_path(virDomain *domain);

/* On failure returns nullptr, with libvirt's last error set. */
[[nodiscard]] xmlDoc *try_read_domain_xml(virDomain *domain,
					  unsigned int flags);
[[nodiscard]] xmlDoc *read_domain_xml(virDomain *domain, unsigned int flags);
/* Replace the persistent definition of @domain with @xml. */
[[nodiscard]] bool redefine_domain(virDomain *domain, xmlDoc *xml,
				   GError **error);

/* These two escape control characters. */
[[noreturn]] void exit_with_libvirt_error(void);
void warn_about_domain(virDomain *domain, const char *text);
/* Warn if a management stack will drop the configuration from @root, the domain's XML. */
void warn_if_managed(virDomain *domain, const xmlNode *root);

#endif
