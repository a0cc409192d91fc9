// SPDX-License-Identifier: GPL-2.0
/*
 * A wrapper that executes QEMU. It preloads the adapter if the VM's configuration has
 * state=on, or if QEMU will load a guest, which may have a vPMU. The configuration comes
 * from the libvirt hook, or else from HVPMU_CONFIG, or else from the policy file.
 */
#include <dlfcn.h>
#include <err.h>
#include <unistd.h>

#include "vmm/config/launcher.h"
#include "vmm/config/policy.h"
#include "vmm/config/qemu-options.h"
#include "vmm/config/runtime-files.h"

/* Log why the VM gets no branch records, and exit if it requires them. */
static void report_no_records(bool is_required, const char *reason)
{
	log_no_records(stderr, is_required, reason);
	if (is_required)
		exit(EXIT_FAILURE);
}

/* An incoming guest gets its vPMU from its saved state, so required=yes does not apply. */
static void report_config_error(const struct qemu_options *options,
				bool is_required, const GError *error)
{
	report_no_records(is_required && !options->is_incoming, error->message);
}

/* The attributes that the hook has written, or nullptr. A read error means state=off. */
static char *read_hook_config(const struct qemu_options *options)
{
	g_autoptr(GError) error = nullptr;
	char *text = nullptr;
	bool is_required;

	if (!options->has_uuid ||
	    runtime_read_config(options->uuid, &text, &is_required, &error))
		return text;
	report_config_error(options, is_required, error);
	return g_strdup("state=off");
}

static void read_policy_config(const struct qemu_options *options,
			       struct hvpmu_config *config)
{
	const struct policy_vm vm = {
		.uuid = options->has_uuid ? options->uuid : nullptr,
		.name = options->name,
	};
	g_autoptr(GError) error = nullptr;

	if (!policy_find_config(HVPMU_POLICY, &vm, config, &error) &&
	    (vm.uuid || vm.name))
		report_config_error(options, config->required, error);
}

static void load_config(const struct qemu_options *options,
			struct hvpmu_config *config)
{
	g_autofree char *hook_text = read_hook_config(options);
	const char *text = hook_text ?: getenv("HVPMU_CONFIG");

	hvpmu_config_init(config);
	if (!text) {
		read_policy_config(options, config);
	} else if (hvpmu_config_parse(config, text)) {
		log_invalid_config(hvpmu_error());
		exit(EXIT_FAILURE);
	}
}

/* The dynamic linker would not start QEMU if a dependency of the adapter is missing. */
static bool check_adapter(const struct hvpmu_config *config)
{
	unsetenv("HVPMU_CONFIG");
	if (dlopen(HVPMU_PRELOAD, RTLD_NOW))
		return true;
	if (config->on)
		report_no_records(config->required, dlerror());
	return false;
}

/* The value of HVPMU_ENV_INCOMING, or nullptr. Only required=yes would refuse a revert. */
static const char *get_incoming_mode(const struct qemu_options *options,
				     const struct hvpmu_config *config)
{
	if (options->is_incoming)
		return "1";
	if (config->required && options->has_uuid &&
	    runtime_has_snapshots(options->uuid))
		return HVPMU_INCOMING_OR_BOOT;
	return nullptr;
}

/* A null @value removes the variable. */
static void set_variable(const char *name, const char *value)
{
	if (value ? setenv(name, value, true) : unsetenv(name))
		err(EXIT_FAILURE, "cannot set the environment variable %s",
		    name);
}

static void set_adapter_environment(const struct qemu_options *options,
				    const struct hvpmu_config *config)
{
	g_autofree char *libraries =
		g_strjoin(":", HVPMU_PRELOAD, getenv("LD_PRELOAD"), nullptr);
	g_autofree char *pmu = g_strdup_printf("%d", options->pmu);
	char attributes[HVPMU_CONFIG_TEXT], uuid[UUID_STR_LEN] = "";

	hvpmu_config_format(config, attributes);
	if (options->has_uuid)
		uuid_unparse_lower(options->uuid, uuid);
	set_variable("LD_PRELOAD", libraries);
	set_variable("HVPMU_CONFIG", attributes);
	set_variable("HVPMU_UUID", uuid);
	set_variable(HVPMU_ENV_PMU, pmu);
	set_variable(HVPMU_ENV_INCOMING, get_incoming_mode(options, config));
}

/*
 * Returns @argv with pmu=on. On x86, QEMU exposes KVM's counters only with that property.
 * On arm64 the guest needs the PMU to take samples.
 */
static char **add_pmu_property(char **argv, struct qemu_options *options)
{
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

	if (options->pmu != QEMU_PMU_ON)
		options->pmu = QEMU_PMU_ADDED;
	if (options->cpu_argument)
		*options->cpu_argument =
			g_strconcat(*options->cpu_argument, ",pmu=on", nullptr);
	g_strv_builder_addv(builder, (const char **)argv);
	/* Without -cpu this is x86: a KVM guest on arm64 always names its CPU model. */
	if (!options->cpu_argument)
		g_strv_builder_add_many(builder, "-global", "x86_64-cpu.pmu=on",
					nullptr);
	return g_strv_builder_end(builder);
}

/* A domain's custom emulator may be another name for the diverted system QEMU. */
static const char *select_qemu(const char *custom_emulator)
{
	if (custom_emulator && !resolves_to_launcher(custom_emulator))
		return custom_emulator;
	return access(HVPMU_QEMU_DIVERTED, F_OK) ? HVPMU_QEMU :
						   HVPMU_QEMU_DIVERTED;
}

int main(int argc, char **argv)
{
	const char *custom_emulator = get_linked_emulator(argv[0]);
	const char *qemu = select_qemu(custom_emulator);
	struct qemu_options options;
	struct hvpmu_config config;

	if (argc < 1 || resolves_to_launcher(qemu))
		errx(EXIT_FAILURE, "cannot run %s: QEMU is not installed",
		     HVPMU_QEMU_DIVERTED);
	qemu_options_parse(argv, &options);
	load_config(&options, &config);
	if ((config.on || options.is_incoming) && check_adapter(&config)) {
		if (config.on)
			argv = add_pmu_property(argv, &options);
		set_adapter_environment(&options, &config);
	}
	/* If argv[0] ends in "kvm", QEMU's default accelerator is KVM. */
	if (custom_emulator || !g_str_has_suffix(argv[0], "kvm"))
		argv[0] = g_strdup(custom_emulator ?: HVPMU_QEMU);
	execv(qemu, argv);
	err(EXIT_FAILURE, "cannot run %s", qemu);
}
