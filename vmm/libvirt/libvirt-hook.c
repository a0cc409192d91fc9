// SPDX-License-Identifier: GPL-2.0
/*
 * libvirt's QEMU hook. Its arguments are NAME OPERATION ..., and its standard input is the
 * domain's XML. It validates the domain configuration, and writes it for the launcher.
 *
 * It runs for every domain on the host, and a failure prevents that domain from starting. So
 * it fails only if the configuration is invalid, or has required=yes and cannot be applied.
 */
#include <sys/stat.h>
#include <unistd.h>

#include "vmm/config/policy.h"
#include "vmm/config/runtime-files.h"
#include "vmm/config/xml.h"

struct domain {
	const xmlNode *xml;
	const char *name;
	uuid_t uuid;
};

/*
 * The path of one of libvirt's files. Under qemu:///session the hook runs as the user, and
 * @session_directory is relative to HOME.
 */
static char *build_libvirt_path(const char *system_directory,
				const char *session_directory, const char *name)
{
	return geteuid() ? g_build_filename(g_get_home_dir(), session_directory,
					    name, nullptr) :
			   g_build_filename(system_directory, name, nullptr);
}

static bool has_snapshots(const struct domain *domain)
{
	g_autofree char *path = build_libvirt_path(
		"/var/lib/libvirt/qemu/snapshot",
		".config/libvirt/qemu/snapshot", domain->name);
	g_autoptr(GDir) directory = g_dir_open(path, 0, nullptr);

	return directory && g_dir_read_name(directory);
}

/* libvirt discards the standard error of a hook that succeeds. */
static void append_to_domain_log(const struct domain *domain,
				 const GError *error)
{
	g_autofree char *name = g_strconcat(domain->name, ".log", nullptr);
	g_autofree char *path = build_libvirt_path(
		"/var/log/libvirt/qemu", ".cache/libvirt/qemu/log", name);
	FILE *log;

	umask(S_IRWXG | S_IRWXO);
	log = strchr(name, '/') ? nullptr : fopen(path, "a");
	if (log) {
		log_no_records(log, false, error->message);
		fclose(log);
	}
}

/* Report why the domain gets no branch records. Returns whether it may start. */
static bool report_error(const struct domain *domain, bool is_required,
			 const GError *error)
{
	if (is_required)
		log_no_records(stderr, true, error->message);
	else
		append_to_domain_log(domain, error);
	return !is_required;
}

/* The launcher runs as QEMU's user, who cannot read this policy file. */
static bool apply_private_policy(const struct domain *domain)
{
	const struct policy_vm vm = { .uuid = domain->uuid,
				      .name = domain->name };
	g_autoptr(GError) error = nullptr;
	struct hvpmu_config config;
	bool is_valid = policy_find_config(HVPMU_POLICY, &vm, &config, &error);
	bool is_required = config.required && (config.on || !is_valid);
	bool is_written = runtime_write_config(domain->uuid, &config,
					       is_valid ? &error : nullptr);

	return (is_valid && is_written) ||
	       report_error(domain, is_required, error);
}

/* For a domain whose XML has no configuration, or has state=off. */
static bool prepare_disabled_launch(const struct domain *domain,
				    const struct hvpmu_config *config)
{
	g_autoptr(GError) namespace_error = nullptr;
	g_autoptr(GError) error = nullptr;

	if (!config_check_namespace(domain->xml, &namespace_error))
		append_to_domain_log(domain, namespace_error);
	/* Both cases override the policy file. */
	if (namespace_error || config_find_element(domain->xml))
		return runtime_write_config(domain->uuid, config, &error) ||
		       report_error(domain, false, error);
	if (config_check_emulator(domain->xml, nullptr) &&
	    !policy_is_world_readable(HVPMU_POLICY))
		return apply_private_policy(domain);
	return true;
}

static bool prepare_config(const struct domain *domain)
{
	g_autoptr(GError) error = nullptr;
	struct hvpmu_config config;

	if (!config_read_xml(domain->xml, &config, &error)) {
		log_invalid_config(error->message);
		return false;
	}
	if (!config.on)
		return prepare_disabled_launch(domain, &config);
	return (config_check_emulator(domain->xml, &error) &&
		runtime_write_config(domain->uuid, &config, &error)) ||
	       report_error(domain, config.required, error);
}

/* Returns whether the domain may start. A restore and an incoming migration also get here. */
static bool prepare_domain(const struct domain *domain)
{
	runtime_remove_files(domain->uuid);
	if (!prepare_config(domain))
		return false;
	if (has_snapshots(domain))
		runtime_mark_snapshots(domain->uuid);
	return true;
}

int main(int argc, char **argv)
{
	xmlDoc *document = xmlReadFd(STDIN_FILENO, nullptr, nullptr,
				     CONFIG_XML_PARSE_OPTIONS);
	struct domain domain = { .xml = xmlDocGetRootElement(document) };
	const char *uuid = xml_get_text(xml_find_child(domain.xml, "uuid"));
	bool may_start = true;

	if (argc > 2 && uuid && !uuid_parse(uuid, domain.uuid)) {
		domain.name = argv[1];
		if (!strcmp(argv[2], "prepare"))
			may_start = prepare_domain(&domain);
		else if (!strcmp(argv[2], "release"))
			runtime_remove_files(domain.uuid);
	}
	xmlFreeDoc(document);
	return may_start ? EXIT_SUCCESS : EXIT_FAILURE;
}
