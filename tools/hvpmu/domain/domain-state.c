// SPDX-License-Identifier: GPL-2.0
/* Read a VM's state from the module, libvirt, the policy file and the domain's log. */
#include <errno.h>
#include <glib.h>
#include <libvirt/virterror.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/hvpmu/domain/domain-state.h"
#include "tools/hvpmu/domain/domain.h"
#include "tools/hvpmu/host/kvm-counters.h"
#include "vmm/config/policy.h"

#define LOG_TAIL_BYTES (1 << 20)
/* libvirt logs this each time that it starts QEMU. */
#define LOG_START_MARKER ": starting up libvirt version"
#define LOG_ATTACH_ERROR_MARKER "\nhvpmu: " HVPMU_NO_RECORDS " "

#define copy_text(field, text) g_strlcpy(field, text, sizeof(field))

void domain_state_init(struct domain_state *state)
{
	int device = hvpmu_open();

	*state = (struct domain_state){ .is_module_denied = device == -EACCES,
					.can_list_vcpus = !geteuid(),
					.kvm_lacks_counters =
						kvm_lacks_counters() };
	if (device < 0 || hvpmu_get_info(device, &state->info))
		copy_text(state->module_error, hvpmu_error());
	state->is_module_outdated = device >= 0 && *state->module_error;
	if (device >= 0)
		close(device);
}

void domain_state_add_vcpu(struct domain_state *state,
			   const struct hvpmu_settings *settings,
			   __u32 missing_event, const struct hvpmu_stats *stats)
{
	size_t i;

	state->nr_vcpus++;
	state->can_list_vcpus = true;
	state->settings = *settings;
	state->missing_event = missing_event ?: state->missing_event;
	for (i = 0; i < HVPMU_NR_STATS; i++)
		state->stats.count[i] += stats->count[i];
	for (i = 0; i < HVPMU_NR_DROPS; i++)
		state->stats.drops[i] += stats->drops[i];
}

bool read_policy_config(virDomain *domain, struct hvpmu_config *config,
			GError **error)
{
	unsigned char uuid[VIR_UUID_BUFLEN];
	const struct policy_vm vm = { .uuid = uuid,
				      .name = virDomainGetName(domain) };

	virDomainGetUUID(domain, uuid);
	return policy_find_config(HVPMU_POLICY, &vm, config, error);
}

static bool read_xml_config(const xmlNode *root, struct hvpmu_config *config,
			    GError **error)
{
	return config_read_xml(root, config, error) &&
	       config_check_namespace(root, error);
}

static bool has_stock_emulator(const xmlNode *root)
{
	const char *emulator = xml_get_text(
		xml_find_child(xml_find_child(root, "devices"), "emulator"));

	return !g_strcmp0(emulator, HVPMU_QEMU) ||
	       !g_strcmp0(emulator, QEMU_ALIAS);
}

/* The UUID replaces a name that would need escaping for a shell, getopt or a terminal. */
static void add_enable_command(struct domain_state *state, virDomain *domain)
{
	g_autofree char *uri = virConnectGetURI(virDomainGetConnect(domain));
	g_autofree char *quoted_uri = g_shell_quote(uri ?: "");
	bool is_default_uri = !uri || !g_strcmp0(uri, get_default_uri());
	const char *name = virDomainGetName(domain);
	char uuid[VIR_UUID_STRING_BUFLEN];

	virDomainGetUUIDString(domain, uuid);
	snprintf(state->enable_command, sizeof(state->enable_command),
		 "hvpmu%s%s enable %s", is_default_uri ? "" : " -c ",
		 is_default_uri ? "" : quoted_uri,
		 g_regex_match_simple("^\\w[\\w.+-]*\\z", name, 0, 0) ? name :
									uuid);
}

static void add_next_config(struct domain_state *state, virDomain *domain,
			    const xmlNode *root)
{
	g_autoptr(GError) emulator_error = nullptr;
	g_autoptr(GError) error = nullptr;
	bool is_valid = read_xml_config(root, &state->next_config, &error);

	if (config_find_element(root)) {
		state->source = CONFIG_SOURCE_XML;
	} else if (!state->is_remote && policy_is_access_denied(HVPMU_POLICY)) {
		state->is_policy_denied = is_valid;
	} else if (!state->is_remote && is_valid) {
		state->is_policy_error = !read_policy_config(
			domain, &state->next_config, &error);
		state->source = state->next_config.on ? CONFIG_SOURCE_POLICY :
							CONFIG_SOURCE_NONE;
	}
	if (error)
		copy_text(state->config_error, error->message);
	state->next_config.on &= !error;
	if (!config_check_emulator(root, &emulator_error))
		copy_text(state->emulator_error, emulator_error->message);
	state->needs_diversion =
		emulator_error && state->source == CONFIG_SOURCE_POLICY &&
		!g_strcmp0(xml_get_attribute(root, "type"), "kvm") &&
		has_stock_emulator(root);
	state->cpu = parse_cpu_model(root);
}

/*
 * The configuration that the launcher passed to QEMU. The policy file may have changed since, so
 * this is the only record of a rule that applied. Returns false if it cannot be read.
 */
static bool read_launcher_config(pid_t pid, struct hvpmu_config *config)
{
	static const char name[] = "HVPMU_CONFIG=";
	g_autofree char *path = g_strdup_printf("/proc/%d/environ", pid);
	g_autofree char *text = nullptr;
	const char *entry;
	gsize size;

	if (!g_file_get_contents(path, &text, &size, nullptr))
		return false;
	for (entry = text; entry < text + size; entry += strlen(entry) + 1) {
		if (!g_str_has_prefix(entry, name))
			continue;
		hvpmu_config_init(config);
		return !hvpmu_config_parse(config, entry + strlen(name));
	}
	return true;
}

/* The module's settings override the attributes that can change live. */
static void apply_settings(struct hvpmu_config *config,
			   const struct hvpmu_settings *settings)
{
	config->on = true;
	if (settings->recorder == HVPMU_RECORDER_KVM)
		return;
	config->budget = settings->budget;
	config->recorder = settings->recorder;
	config->paused = settings->paused;
	config->no_host_profile = settings->no_host_profile;
}

/* The end of the domain's log, to g_free(). It is empty if the log cannot be read. */
static char *read_log_tail(virDomain *domain)
{
	g_autofree char *path = get_domain_log_path(domain);
	char *text = g_malloc0(LOG_TAIL_BYTES + 1);
	FILE *log = fopen(path, "re");

	if (log) {
		/* This fails for a shorter log, which is then read whole. */
		fseek(log, -LOG_TAIL_BYTES, SEEK_END);
		text[fread(text, 1, LOG_TAIL_BYTES, log)] = 0;
		fclose(log);
	}
	return text;
}

static void add_attach_error(struct domain_state *state, virDomain *domain)
{
	g_autofree char *log = read_log_tail(domain);
	const char *line = strstr(g_strrstr(log, LOG_START_MARKER) ?: log,
				  LOG_ATTACH_ERROR_MARKER);

	if (!line)
		return;
	copy_text(state->attach_error, line + strlen(LOG_ATTACH_ERROR_MARKER));
	state->attach_error[strcspn(state->attach_error, "\n")] = 0;
}

static void add_live_config(struct domain_state *state, virDomain *domain,
			    const xmlNode *root)
{
	struct hvpmu_config *live_config = &state->live_config;
	bool is_valid = read_xml_config(root, live_config, nullptr);

	if (is_valid && !config_find_element(root) && !state->is_remote &&
	    !read_launcher_config(get_domain_pid(domain), live_config))
		is_valid = read_policy_config(domain, live_config, nullptr);
	live_config->on &= is_valid && config_check_emulator(root, nullptr);
	if (state->nr_vcpus)
		apply_settings(live_config, &state->settings);
	else if (live_config->on)
		add_attach_error(state, domain);
}

static bool add_from_xml(struct domain_state *state, virDomain *domain,
			 unsigned int flags,
			 void (*add_config_fn)(struct domain_state *,
					       virDomain *, const xmlNode *))
{
	xmlDoc *xml = try_read_domain_xml(domain, flags);

	if (!xml)
		return false;
	add_config_fn(state, domain, xmlDocGetRootElement(xml));
	xmlFreeDoc(xml);
	return true;
}

bool domain_state_add_domain(struct domain_state *state, virDomain *domain)
{
	add_enable_command(state, domain);
	state->is_remote = !is_domain_local(domain);
	state->is_running = virDomainIsActive(domain) > 0;
	return add_from_xml(state, domain, VIR_DOMAIN_XML_INACTIVE,
			    add_next_config) &&
	       (!state->is_running ||
		add_from_xml(state, domain, 0, add_live_config));
}

/* vCPUs are matched by pid, because a VMM can claim any UUID. */
static void add_vcpus(struct domain_state *state, pid_t pid,
		      vcpu_callback_fn *vcpu_callback, void *opaque)
{
	struct hvpmu_vcpu_status status = {};
	int result, device = hvpmu_open();

	if (device < 0)
		return;
	while ((result = hvpmu_next_vcpu(device, &status)) > 0) {
		if ((pid_t)status.pid != pid)
			continue;
		domain_state_add_vcpu(state, &status.settings,
				      status.missing_event, &status.stats);
		if (vcpu_callback)
			vcpu_callback(&status, opaque);
	}
	if (result)
		copy_text(state->module_error, hvpmu_error());
	close(device);
}

bool domain_state_try_read(struct domain_state *state, virDomain *domain,
			   vcpu_callback_fn *vcpu_callback, void *opaque)
{
	pid_t pid = get_domain_pid(domain);

	domain_state_init(state);
	if (pid)
		add_vcpus(state, pid, vcpu_callback, opaque);
	if (domain_state_add_domain(state, domain))
		return true;
	if (virGetLastErrorCode() != VIR_ERR_NO_DOMAIN)
		exit_with_libvirt_error();
	return false;
}

void domain_state_read(struct domain_state *state, virDomain *domain)
{
	if (!domain_state_try_read(state, domain, nullptr, nullptr))
		exit_with_libvirt_error();
}
