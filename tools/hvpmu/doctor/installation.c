// SPDX-License-Identifier: GPL-2.0
/* See installation.h. */
#include <libvirt/virterror.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/hvpmu/doctor/checks.h"
#include "tools/hvpmu/doctor/installation.h"
#include "tools/hvpmu/domain/domain.h"
#include "vmm/config/launcher.h"
#include "vmm/config/policy.h"

#define LIBVIRT_HOOK "/etc/libvirt/hooks/qemu.d/hvpmu"
#define REDHAT_QEMU "/usr/libexec/qemu-kvm"
#define REINSTALL_FIX "install hvpmu again"

#ifdef __aarch64__
#define QEMU_FIX "install qemu-system-arm"
#else
#define QEMU_FIX "install qemu-system-x86"
#endif

static bool file_contains(const char *path, const char *substring)
{
	g_autofree char *text = nullptr;

	return g_file_get_contents(path, &text, nullptr, nullptr) &&
	       strstr(text, substring);
}

/* An AppArmor profile that is not installed needs no rules. */
static bool profile_has_rules(const char *profile)
{
	g_autofree char *path =
		g_build_filename("/etc/apparmor.d", profile, nullptr);
	g_autofree char *drop_in = g_strconcat(path, ".d/hvpmu", nullptr);
	g_autofree char *drop_in_include = g_strdup_printf("<%s.d>", profile);
	g_autofree char *local_profile_path =
		g_build_filename("/etc/apparmor.d/local", profile, nullptr);
	g_autofree char *local_include = g_strdup_printf("<local/%s>", profile);

	return access(path, F_OK) ||
	       (file_contains(path, drop_in_include) &&
		file_contains(drop_in, "hvpmu")) ||
	       (file_contains(path, local_include) &&
		file_contains(local_profile_path, "hvpmu"));
}

static void check_apparmor(json_object *checks)
{
	static const char *const profiles[] = { "abstractions/libvirt-qemu",
						"usr.sbin.libvirtd",
						"usr.sbin.virtqemud" };
	bool has_rules = true;
	size_t i;

	if (!file_contains("/sys/module/apparmor/parameters/enabled", "Y") ||
	    access("/etc/apparmor.d/abstractions/libvirt-qemu", F_OK))
		return;
	for (i = 0; i < G_N_ELEMENTS(profiles); i++)
		has_rules &= profile_has_rules(profiles[i]);
	if (has_rules)
		add_check(checks, "apparmor", "ok", nullptr,
			  "libvirt's profiles include hvpmu's rules");
	else
		add_check(checks, "apparmor", "fail", HVPMU_SETUP " install",
			  "libvirt's profiles lack hvpmu's rules");
}

/* Returns whether libvirt answers. */
static bool check_libvirt(json_object *checks, const char *uri)
{
	virConnect *connection = try_connect(uri, true);

	if (!connection) {
		add_check(checks, "libvirt", "warn",
			  "start libvirtd; without it, use " HVPMU_POLICY
			  " and hvpmu divert",
			  "%s", virGetLastErrorMessage());
		return false;
	}
	add_check(checks, "libvirt", "ok", nullptr, "%s", uri);
	virConnectClose(connection);
	check_file(checks, "hook", LIBVIRT_HOOK, X_OK, REINSTALL_FIX);
	check_apparmor(checks);
	return true;
}

static void check_policy(json_object *checks)
{
	struct hvpmu_config config;
	g_autoptr(GError) error = nullptr;
	bool is_valid = policy_find_config(HVPMU_POLICY, &(struct policy_vm){},
					   &config, &error);

	if (!is_valid && !policy_is_access_denied(HVPMU_POLICY))
		add_check(
			checks, "policy", "fail",
			"fix that line; until then the VMs that it names get no records",
			"%s", error->message);
	else if (!is_valid || !policy_is_world_readable(HVPMU_POLICY))
		add_check(
			checks, "policy", "warn",
			"chmod a+rX " HVPMU_POLICY_DIRECTORY " " HVPMU_POLICY,
			"not all users can read it, so no rule applies to their VMs, unless libvirt's system daemon starts them");
	else
		add_check(checks, "policy", "ok", nullptr,
			  "no error; the system's QEMU is %sdiverted",
			  access(HVPMU_QEMU_DIVERTED, F_OK) ? "not " : "");
}

/*
 * Warn of policy rules that apply to no domain. A mistyped name is valid
 * syntax, but its domain silently falls through to a later rule.
 */
static void check_unused_rules(json_object *checks, const char *uri)
{
	virDomain **domains = open_all_domains(uri, true);
	size_t i, domain_count = g_strv_length((char **)domains);
	g_autofree struct policy_vm *vms =
		g_new(struct policy_vm, domain_count);
	g_autofree unsigned char *uuids =
		g_malloc_n(domain_count, VIR_UUID_BUFLEN);
	g_autofree char *lines = nullptr;

	for (i = 0; i < domain_count; i++) {
		unsigned char *uuid = uuids + i * VIR_UUID_BUFLEN;

		virDomainGetUUID(domains[i], uuid);
		vms[i] = (struct policy_vm){
			.uuid = uuid, .name = virDomainGetName(domains[i])
		};
	}
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it ignores g_autofree */
	lines = policy_find_unused_rules(HVPMU_POLICY, vms, domain_count);
	if (lines)
		add_check(
			checks, "rules", "warn",
			"compare them with virsh list --all; the first rule that matches counts",
			"these lines of " HVPMU_POLICY
			" apply to no domain: %s",
			lines);
	while (domain_count--)
		virDomainFree(domains[domain_count]);
	free(domains);
}

void check_installation(json_object *checks, const char *uri)
{
	check_file(checks, "qemu",
		   access(REDHAT_QEMU, X_OK) ? HVPMU_QEMU : REDHAT_QEMU, X_OK,
		   QEMU_FIX);
	check_file(checks, "launcher", HVPMU_LAUNCHER, X_OK, REINSTALL_FIX);
	check_file(checks, "adapter", HVPMU_PRELOAD, R_OK, REINSTALL_FIX);
	if (check_libvirt(checks, uri))
		check_unused_rules(checks, uri);
	check_policy(checks);
}
