// SPDX-License-Identifier: GPL-2.0
/*
 * hvpmu set: change the configuration of a running domain, of its next start, or of both.
 *
 * A live change is written twice. The module applies it, and the live XML
 * carries it to the next QEMU after a migration or a save. Everything is checked before
 * anything is changed, and if a later step still fails, the earlier ones are undone.
 */
#include <err.h>
#include <fcntl.h>
#include <libvirt/virterror.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/hvpmu/command.h"
#include "tools/hvpmu/domain/diagnostics.h"
#include "tools/hvpmu/domain/domain-report.h"
#include "tools/hvpmu/domain/domain.h"
#include "tools/hvpmu/edit.h"
#include "tools/hvpmu/output/escape.h"
#include "vmm/config/attributes.h"

#define LOCK_FILE "/run/hvpmu.lock"

[[noreturn, gnu::format(printf, 2, 3)]]
static void exit_with_domain_error(virDomain *domain, const char *format, ...)
{
	va_list arguments;
	char *reason;

	va_start(arguments, format);
	reason = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	warn_about_domain(domain, reason);
	exit(EXIT_FAILURE);
}

/*
 * Two commands at once would each write back the other's old values. The lock is one
 * byte for each domain, and lasts until the command exits. Only root can take it, so no
 * other user can block a change.
 */
static void lock_domain(virDomain *domain)
{
	char uuid[VIR_UUID_STRING_BUFLEN];
	struct flock lock = { .l_type = F_WRLCK, .l_len = 1 };
	int fd;

	virDomainGetUUIDString(domain, uuid);
	lock.l_start = g_str_hash(uuid);
	fd = open(LOCK_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	if (fd >= 0)
		fcntl(fd, F_SETLKW, &lock);
}

/*
 * The live XML has been sent by then, so the change would not go with the guest. On a
 * migration's destination, libvirt refuses to give the statistics.
 */
static bool is_migrating(virDomain *domain)
{
	int type = VIR_DOMAIN_JOB_NONE, operation = 0, stat_count = 0;
	virTypedParameter *stats = nullptr;

	if (virDomainGetJobStats(domain, &type, &stats, &stat_count, 0))
		return virGetLastErrorCode() == VIR_ERR_OPERATION_UNSUPPORTED;
	virTypedParamsGetInt(stats, stat_count, VIR_DOMAIN_JOB_OPERATION,
			     &operation);
	virTypedParamsFree(stats, stat_count);
	return type != VIR_DOMAIN_JOB_NONE &&
	       operation != VIR_DOMAIN_JOB_OPERATION_BACKUP;
}

static struct hvpmu_config build_live_config(virDomain *domain,
					     const struct domain_state *state,
					     char *const *assignments)
{
	struct hvpmu_config config = state->live_config;
	GError *error = nullptr;

	if (!state->is_running)
		exit_with_domain_error(
			domain,
			"it is not running; use --config for its next start");
	if (state->is_remote)
		exit_with_domain_error(
			domain,
			"only the host that it runs on can change it live; run this there");
	if (!state->live_config.on)
		exit_with_domain_error(
			domain, "%s",
			get_blocking_message(diagnose_domain(state)) ?:
				"it was started without the flag; run hvpmu enable, then shut it down and start it");
	for (; *assignments; assignments++)
		if (!config_assign_live(&config, *assignments, &error))
			exit_with_domain_error(
				domain, "%s%s", error->message,
				g_error_matches(error, CONFIG_ERROR,
						CONFIG_ERROR_NOT_LIVE) ?
					"; set it with --config, then shut the domain down and start it" :
					"");
	if (is_migrating(domain))
		exit_with_domain_error(
			domain,
			"it is being migrated or saved; try again when that has ended");
	return config;
}

static struct hvpmu_config build_next_config(virDomain *domain,
					     const struct domain_state *state,
					     char *const *assignments)
{
	struct hvpmu_config config = state->next_config;
	GError *error = nullptr;

	if (virDomainIsPersistent(domain) <= 0)
		exit_with_domain_error(
			domain,
			"it is transient, and so has no next start; leave out --config");
	if (*state->config_error)
		exit_with_domain_error(domain, "%s", state->config_error);
	if (state->is_policy_denied)
		exit_with_domain_error(domain, "you may not read " HVPMU_POLICY
					       "; run this as root");
	if (state->source == CONFIG_SOURCE_NONE)
		exit_with_domain_error(domain,
				       "it has no flag; run hvpmu enable");
	for (; *assignments; assignments++)
		if (!config_assign(&config, *assignments, &error))
			exit_with_domain_error(domain, "%s", error->message);
	return config;
}

/* These two return an error, to g_free(); or nullptr. */
static char *adjust_module(virDomain *domain, const struct hvpmu_config *config)
{
	int device = hvpmu_open();
	int err = device < 0 ?
			  device :
			  hvpmu_adjust(device, get_domain_pid(domain), config);

	if (device >= 0)
		close(device);
	return err ? g_strdup(hvpmu_error()) : nullptr;
}

static char *write_config_metadata(virDomain *domain,
				   const struct hvpmu_config *config, bool live)
{
	xmlDoc *xml =
		try_read_domain_xml(domain, live ? 0 : VIR_DOMAIN_XML_INACTIVE);
	g_autofree char *text =
		xml ? format_config_metadata(xmlDocGetRootElement(xml),
					     config) :
		      nullptr;
	bool is_written =
		text &&
		!virDomainSetMetadata(domain, VIR_DOMAIN_METADATA_ELEMENT, text,
				      CONFIG_XML_PREFIX, CONFIG_XML_NAMESPACE,
				      live ? VIR_DOMAIN_AFFECT_LIVE :
					     VIR_DOMAIN_AFFECT_CONFIG);

	if (is_written && !live)
		warn_if_managed(domain, xmlDocGetRootElement(xml));
	xmlFreeDoc(xml);
	return is_written ? nullptr : g_strdup(virGetLastErrorMessage());
}

/* Either of @live and @next_config may be nullptr. */
static void apply_configs(virDomain *domain,
			  const struct hvpmu_config *old_config,
			  const struct hvpmu_config *live,
			  const struct hvpmu_config *next_config)
{
	sigset_t all_signals;
	char *error;

	/* A signal must not leave the module and the XML inconsistent. */
	sigfillset(&all_signals);
	sigprocmask(SIG_BLOCK, &all_signals, nullptr);
	error = live ? adjust_module(domain, live) : nullptr;
	if (error)
		exit_with_domain_error(domain, "%s", error);
	error = live ? write_config_metadata(domain, live, true) : nullptr;
	if (!error && next_config) {
		error = write_config_metadata(domain, next_config, false);
		if (error && live)
			g_free(write_config_metadata(domain, old_config, true));
	}
	if (error && live)
		g_free(adjust_module(domain, old_config));
	if (error)
		exit_with_domain_error(domain, "%s", error);
}

static void describe_change(json_object *report, virDomain *domain, bool live,
			    bool config)
{
	g_autoptr(GPtrArray) diagnostics = nullptr;
	struct domain_state state;

	/* The counts are from before the change, and say nothing of it. */
	domain_state_read(&state, domain);
	state.stats = (struct hvpmu_stats){};
	state.missing_event = 0;
	diagnostics = live ? diagnose_domain(&state) :
			     diagnose_next_start(&state);
	add_string(report, "domain", virDomainGetName(domain));
	add_bool(report, "live", live);
	add_bool(report, "config", config);
	add_bool(report, "needs_restart", !live && has_runtime_state(domain));
	add_config(report, "flag", &state.next_config);
	add_config(report, "live_flag",
		   state.is_running ? &state.live_config : nullptr);
	add_diagnostics(report, state.is_remote ? nullptr : diagnostics);
}

static int run_set(const struct options *options, json_object *report)
{
	virDomain *domain = open_domain(options->uri, options->domain, false);
	bool live = options->live, config = options->config;
	struct hvpmu_config live_config, next_config;
	struct domain_state state;

	lock_domain(domain);
	domain_state_read(&state, domain);
	if (!live && !config) {
		live = state.is_running;
		config = !live;
	}
	if (live)
		live_config =
			build_live_config(domain, &state, options->assignments);
	if (config)
		next_config =
			build_next_config(domain, &state, options->assignments);
	apply_configs(domain, &state.live_config, live ? &live_config : nullptr,
		      config ? &next_config : nullptr);
	if (config && state.source == CONFIG_SOURCE_POLICY)
		warnx("the domain now has a flag of its own, which overrides " HVPMU_POLICY);
	describe_change(report, domain, live, config);
	virDomainFree(domain);
	return EXIT_SUCCESS;
}

static void print_change(json_object *report)
{
	const char *effective_time = "from its next start";

	if (get_bool(report, "live"))
		effective_time = get_bool(report, "config") ?
					 "now, and for its later starts" :
					 "now, until it shuts down";
	else if (get_bool(report, "needs_restart"))
		effective_time = "from its next start, after a full shutdown";
	print_escaped(get_string(report, "domain"));
	printf(": changed %s\n", effective_time);
	print_diagnostics("note: ", report);
}

enum : int {
	KEY_LIVE = KEY_FIRST_PRIVATE,
	KEY_CONFIG,
	KEY_CURRENT,
};

static const struct argp_option option_table[] = {
	{ "live", KEY_LIVE, nullptr, 0, "change the running domain" },
	{ "config", KEY_CONFIG, nullptr, 0, "change its next start" },
	{ "current", KEY_CURRENT, nullptr, 0,
	  "--live if it is running, else --config (default)" },
	OPTION_CONNECT,
	OPTION_JSON,
	{},
};

static error_t parse_option(int key, char *argument, struct argp_state *parser)
{
	struct options *options = parser->input;

	switch (key) {
	case KEY_LIVE:
		options->live = true;
		return 0;
	case KEY_CONFIG:
		options->config = true;
		return 0;
	case KEY_CURRENT:
		options->current = true;
		return 0;
	case ARGP_KEY_END:
		if (options->current && (options->live || options->config))
			argp_error(parser,
				   "--current excludes --live and --config");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

const struct command set_command = {
	.name = "set",
	.summary = "Change a domain's attributes, live or for its next start",
	.operands = OPERANDS_ASSIGNMENTS,
	.option_table = option_table,
	.parse_option = parse_option,
	.run = run_set,
	.print = print_change,
};
