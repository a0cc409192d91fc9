// SPDX-License-Identifier: GPL-2.0
/* See domain.h. */
#include <err.h>
#include <glib.h>
#include <libvirt/virterror.h>
#include <stdlib.h>
#include <string.h>

#include "tools/hvpmu/domain/domain.h"
#include "tools/hvpmu/edit.h"
#include "tools/hvpmu/output/escape.h"

static void ignore_error(void *opaque, virError *error)
{
}

/* libvirt's messages quote the domain's name. */
void exit_with_libvirt_error(void)
{
	errx(EXIT_FAILURE, "%s", escape_text(virGetLastErrorMessage()));
}

void warn_about_domain(virDomain *domain, const char *text)
{
	g_autofree char *line =
		g_strdup_printf("%s: %s", virDomainGetName(domain), text);
	g_autofree char *escaped_text = escape_text(line);

	warnx("%s", escaped_text);
}

const char *get_default_uri(void)
{
	return getenv("LIBVIRT_DEFAULT_URI") ?: "qemu:///system";
}

virConnect *try_connect(const char *uri, bool read_only)
{
	virSetErrorFunc(nullptr, ignore_error);
	return virConnectOpenAuth(uri, virConnectAuthPtrDefault,
				  read_only ? VIR_CONNECT_RO : 0);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(virDomainGetName(*(virDomain *const *)a),
		      virDomainGetName(*(virDomain *const *)b));
}

virDomain **open_all_domains(const char *uri, bool read_only)
{
	virConnect *connection = try_connect(uri, read_only);
	virDomain **domains;
	int count = connection ?
			    virConnectListAllDomains(connection, &domains, 0) :
			    -1;

	if (count < 0)
		exit_with_libvirt_error();
	qsort(domains, count, sizeof(*domains), compare_names);
	virConnectClose(connection);
	return domains;
}

static virDomain *find_by_id(virConnect *connection, const char *text)
{
	guint64 id;

	return g_ascii_string_to_unsigned(text, 10, 0, G_MAXINT, &id, nullptr) ?
		       virDomainLookupByID(connection, id) :
		       nullptr;
}

virDomain *open_domain(const char *uri, const char *name, bool read_only)
{
	virConnect *connection = try_connect(uri, read_only);
	virDomain *domain;

	if (!connection)
		exit_with_libvirt_error();
	domain = virDomainLookupByName(connection, name);
	if (!domain && virGetLastErrorCode() != VIR_ERR_NO_DOMAIN)
		exit_with_libvirt_error();
	domain = domain ?: virDomainLookupByUUIDString(connection, name);
	domain = domain ?: find_by_id(connection, name);
	if (!domain)
		errx(EXIT_FAILURE,
		     "there is no domain '%s'; see virsh list --all", name);
	virConnectClose(connection);
	return domain;
}

/* Returns nullptr if the connection's URI is unknown or invalid. */
static GUri *parse_connection_uri(virDomain *domain)
{
	g_autofree char *text = virConnectGetURI(virDomainGetConnect(domain));

	return text ? g_uri_parse(text, G_URI_FLAGS_PARSE_RELAXED, nullptr) :
		      nullptr;
}

bool is_domain_local(virDomain *domain)
{
	g_autoptr(GUri) uri = parse_connection_uri(domain);
	const char *scheme, *host;

	if (!uri || g_uri_get_userinfo(uri))
		return false;
	scheme = g_uri_get_scheme(uri);
	host = g_uri_get_host(uri) ?: "";
	return (!strcmp(scheme, "qemu") || g_str_has_prefix(scheme, "qemu+")) &&
	       (!*host || !strcmp(host, "localhost"));
}

static bool is_session_domain(virDomain *domain)
{
	g_autoptr(GUri) uri = parse_connection_uri(domain);

	return uri && !strcmp(g_uri_get_path(uri), "/session");
}

bool has_runtime_state(virDomain *domain)
{
	return virDomainIsActive(domain) > 0 ||
	       virDomainHasManagedSaveImage(domain, 0) > 0;
}

char *get_domain_log_path(virDomain *domain)
{
	const char *name = virDomainGetName(domain);

	return is_session_domain(domain) ?
		       g_strdup_printf("%s/libvirt/qemu/log/%s.log",
				       g_get_user_cache_dir(), name) :
		       g_strdup_printf("/var/log/libvirt/qemu/%s.log", name);
}

/*
 * Read the pid from libvirt's pid file. The API does not expose it, and any
 * process could imitate QEMU's command line. A domain on another host has none here.
 */
pid_t get_domain_pid(virDomain *domain)
{
	/*
	 * libvirt XML-escapes exactly these in the file's name. g_markup_escape_text()
	 * would also escape C1 controls, and libxml2 would leave the apostrophe.
	 */
	static const char *const entities[][2] = {
		{ "&", "&amp;" },   { "<", "&lt;" },   { ">", "&gt;" },
		{ "\"", "&quot;" }, { "'", "&apos;" },
	};
	g_autoptr(GString) name = g_string_new(virDomainGetName(domain));
	g_autofree char *path = nullptr;
	g_autofree char *text = nullptr;
	guint64 pid;

	if (!is_domain_local(domain))
		return 0;
	for (size_t i = 0; i < G_N_ELEMENTS(entities); i++)
		g_string_replace(name, entities[i][0], entities[i][1], 0);
	if (is_session_domain(domain))
		path = g_strdup_printf("%s/libvirt/qemu/run/%s.pid",
				       g_get_user_runtime_dir(), name->str);
	else
		path = g_strdup_printf("/run/libvirt/qemu/%s.pid", name->str);
	if (!g_file_get_contents(path, &text, nullptr, nullptr) ||
	    !g_ascii_string_to_unsigned(g_strstrip(text), 10, 1, G_MAXINT, &pid,
					nullptr))
		return 0;
	return pid;
}

xmlDoc *try_read_domain_xml(virDomain *domain, unsigned int flags)
{
	char *text = virDomainGetXMLDesc(domain, flags);
	xmlDoc *xml;

	if (!text)
		return nullptr;
	xml = xmlReadDoc(BAD_CAST text, nullptr, "UTF-8",
			 CONFIG_XML_PARSE_OPTIONS);
	if (!xml)
		errx(EXIT_FAILURE, "cannot parse the domain's XML: %s",
		     xmlGetLastError()->message);
	free(text);
	return xml;
}

xmlDoc *read_domain_xml(virDomain *domain, unsigned int flags)
{
	xmlDoc *xml = try_read_domain_xml(domain, flags);

	if (!xml)
		exit_with_libvirt_error();
	return xml;
}

bool redefine_domain(virDomain *domain, xmlDoc *xml, GError **error)
{
	virDomain *defined_domain;
	xmlChar *text;
	int size;

	if (!virDomainIsPersistent(domain))
		return config_set_error(
			error, CONFIG_ERROR_UNSUPPORTED,
			"the domain is transient; define it first");
	xmlDocDumpMemory(xml, &text, &size);
	defined_domain =
		virDomainDefineXML(virDomainGetConnect(domain), (char *)text);
	xmlFree(text);
	if (!defined_domain)
		return config_set_error(error, CONFIG_ERROR_INVALID, "%s",
					virGetLastErrorMessage());
	virDomainFree(defined_domain);
	return true;
}

void warn_if_managed(virDomain *domain, const xmlNode *root)
{
	const char *manager = find_management_stack(root);
	g_autofree char *text = nullptr;

	if (!manager)
		return;
	text = g_strdup_printf(
		"%s regenerates this domain's XML, and will drop the flag; use %s and hvpmu divert",
		manager, HVPMU_POLICY);
	warn_about_domain(domain, text);
}
