// SPDX-License-Identifier: GPL-2.0
/* hvpmu doctor: check the host, and report what guests get and what to fix. */
#include <errno.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tools/hvpmu/doctor/capabilities.h"
#include "tools/hvpmu/doctor/checks.h"
#include "tools/hvpmu/doctor/installation.h"
#include "tools/hvpmu/doctor/perf-commands.h"
#include "tools/hvpmu/host/host.h"
#include "paths.h"

#define PERMISSION_FIX "run this as root, or as a member of the group kvm"

#ifdef __aarch64__
#define ON_ARM64 true
#define KVM_FIX "boot the kernel at EL2"
#else
#define ON_ARM64 false
#define KVM_FIX \
	"turn on virtualization in the firmware, and load kvm_amd or kvm_intel"
#endif

/* If so, neither KVM nor the module can be checked, and the fix is a permission. */
static bool is_kvm_denied(void)
{
	return access("/dev/kvm", R_OK | W_OK) && errno == EACCES;
}

static bool check_module(json_object *checks, json_object *host,
			 struct hvpmu_info *info)
{
	const char *error = query_module(info),
		   *version = get_string(host, "module");

	if (error && version && is_kvm_denied())
		add_check(checks, "module", "fail", PERMISSION_FIX, "%s",
			  error);
	else if (error && info->abi_version)
		add_check(checks, "module", "fail", RELOAD_ADVICE, "%s", error);
	else if (error)
		add_check(
			checks, "module", "fail",
			"modprobe hvpmu. If it is missing, install this kernel's headers and hvpmu-dkms; if its key is rejected, sign it for Secure Boot",
			"%s", error);
	else if (info->flags & HVPMU_INFO_OFF)
		add_check(checks, "module", "fail", "hvpmu on",
			  "it is switched off");
	else if (g_strcmp0(version, HVPMU_VERSION))
		add_check(checks, "module", "warn",
			  "reload it when no flagged guest runs",
			  "version %s is loaded, and this is %s", version,
			  HVPMU_VERSION);
	else
		add_check(checks, "module", "ok", nullptr, "version %s",
			  version);
	return !error && !(info->flags & HVPMU_INFO_OFF);
}

/*
 * The host's pinned per-CPU events take priority over KVM's. If one more pinned
 * event can be scheduled on @cpu, a counter is left for guests.
 */
static bool has_free_counter(int cpu)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.config = ON_ARM64 ? PERF_COUNT_HW_INSTRUCTIONS :
				     PERF_COUNT_HW_BRANCH_INSTRUCTIONS,
		.pinned = true,
		/* Otherwise KVM could create no vCPU with a mediated PMU meanwhile. */
		.exclude_guest = true,
	};
	int fd = syscall(SYS_perf_event_open, &attr, -1, cpu, -1,
			 PERF_FLAG_FD_CLOEXEC);
	__u64 count;
	bool is_scheduled;

	/* The CPU is offline, or we lack permission: assume a free counter. */
	if (fd < 0)
		return true;
	is_scheduled = read(fd, &count, sizeof(count)) > 0;
	close(fd);
	return is_scheduled;
}

static bool check_free_counters(json_object *checks)
{
	int cpu, exhausted_cpu_count = 0;

	for (cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); cpu++)
		exhausted_cpu_count += !has_free_counter(cpu);
	if (exhausted_cpu_count)
		add_check(
			checks, "free counters", "warn",
			ON_ARM64 ?
				"stop the host's pinned perf events" :
				"stop the host's pinned perf events, or give domains counters=clock",
			"the host's own events leave guests no counter on %d of its CPUs",
			exhausted_cpu_count);
	return !exhausted_cpu_count;
}

/* The capabilities of the built-in guest are reported unless a domain is requested. */
static void check_guest(json_object *checks, const struct options *options,
			const struct hvpmu_info *info, json_object *report)
{
	bool is_intel =
		!g_strcmp0(get_string(json_object_object_get(report, "host"),
				      "virtualization"),
			   "vmx");
	struct hvpmu_config config, unlimited_config;
	struct trial trial;

	hvpmu_config_init(&config);
	config.counters = check_free_counters(checks) || ON_ARM64 ?
				  HVPMU_COUNTERS_AUTO :
				  HVPMU_COUNTERS_CLOCK;
	/* With a budget, most of the test guest's samples would be empty. */
	unlimited_config = config;
	unlimited_config.budget = HVPMU_BUDGET_OFF;
	trial_run(&trial, &unlimited_config,
		  is_intel ? HVPMU_FACE_ARCH_LBR : driver_vpmu_models[0],
		  false);
	if (*trial.error_message) {
		add_check(checks, "guest", "fail",
			  "run hvpmu selftest, and report its output", "%s",
			  trial.error_message);
		return;
	}
	add_check(checks, "guest", "ok", nullptr,
		  "a built-in guest gets valid records");
	if (!options->domain)
		report_host_capabilities(checks, report, info, &config, &trial);
	else if (!get_string(report, "problem"))
		report_domain_capabilities(checks, report, options);
}

/* arm64 has no software recorder. */
static bool check_brbe(json_object *checks, const struct hvpmu_info *info)
{
	const char *reason =
		"this processor has no BRBE, or this kernel no driver for it";
	const char *fix =
		"use a processor with BRBE, and a kernel with CONFIG_ARM64_BRBE";

	if (info->unit)
		return true;
	if (info->flags & HVPMU_INFO_PROTECTED) {
		reason =
			"KVM is protected, so the host cannot see its guests' registers";
		fix = "boot without kvm-arm.mode=protected";
	} else if (info->flags & HVPMU_INFO_NO_VHE) {
		reason = "the kernel does not run at EL2, with VHE";
		fix = "boot without kvm-arm.mode=nvhe, on a processor with VHE";
	}
	add_check(checks, "brbe", "fail", fix, "%s; only host tracing works",
		  reason);
	return false;
}

static int run_doctor(const struct options *options, json_object *report)
{
	json_object *host, *checks = add_array(report, "checks");
	struct hvpmu_info info;
	bool can_run, has_perf_commands, is_ok;

	describe_host(report);
	has_perf_commands = !options->domain ||
			    describe_perf_commands(options, report);
	host = json_object_object_get(report, "host");
	add_string(report, "counters", nullptr);
	add_string(report, "rate_hz", nullptr);
	add_string(report, "access", nullptr);
	add_string(report, "recorder", nullptr);

	can_run = check_file(checks, "kvm", "/dev/kvm", R_OK | W_OK,
			     is_kvm_denied() ? PERMISSION_FIX : KVM_FIX);
	can_run &= check_module(checks, host, &info);
	if (ON_ARM64 && can_run)
		can_run = check_brbe(checks, &info);
	check_installation(checks, options->uri);
	if (can_run) {
		check_guest(checks, options, &info, report);
		add_check(
			checks, "untested", "warn", "run hvpmu selftest",
			"hvpmu has been tested only on an emulated processor, never on silicon");
	}
	is_ok = !has_failed_check(checks);
	add_bool(report, "fit", is_ok);
	add_bool(report, "denied", is_kvm_denied());
	return is_ok && has_perf_commands ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void print_doctor(json_object *report)
{
	print_checks(json_object_object_get(report, "checks"));
	if (get_bool(report, "denied"))
		puts("This user may not check whether this host is ready for branch records.");
	else
		printf("This host is %sready for branch records.\n",
		       get_bool(report, "fit") ? "" : "not ");
	if (get_string(report, "domain"))
		print_perf_commands(report);
}

const struct command doctor_command = {
	.name = "doctor",
	.summary =
		"Check this host, and list the perf commands that work in a domain",
	.operands = OPERANDS_OPTIONAL_DOMAIN,
	.run = run_doctor,
	.print = print_doctor,
};
