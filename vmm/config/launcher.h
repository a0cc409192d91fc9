/* SPDX-License-Identifier: GPL-2.0 */
/* The launcher's paths, the environment that it sets for the adapter, and its log messages. */
#ifndef HVPMU_LAUNCHER_H
#define HVPMU_LAUNCHER_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "paths.h"

#define HVPMU_LAUNCHER HVPMU_LIBEXEC "/qemu-system-" HVPMU_MACHINE
#define HVPMU_PRELOAD HVPMU_LIBEXEC "/preload.so"
#define HVPMU_SETUP HVPMU_LIBEXEC "/setup"
#define HVPMU_QEMU "/usr/bin/qemu-system-" HVPMU_MACHINE
/* Debian's link to HVPMU_QEMU. */
#define QEMU_ALIAS "/usr/bin/kvm"
/* The path of the system's QEMU after hvpmu divert has replaced it with the launcher. */
#define HVPMU_QEMU_DIVERTED HVPMU_QEMU ".distrib"
/*
 * A domain with a custom QEMU at PATH uses a link to the launcher at
 * HVPMU_LINKS/PATH. Each QEMU thus has its own path, and libvirt probes it
 * separately.
 */
#define HVPMU_LINKS "/var/lib/hvpmu/launch"
#define HVPMU_POLICY_DIRECTORY "/etc/hvpmu"
#define HVPMU_POLICY HVPMU_POLICY_DIRECTORY "/policy"

/* Set for the adapter if QEMU will load a guest instead of booting one. */
#define HVPMU_ENV_INCOMING "HVPMU_INCOMING"
/* Its value if QEMU may do either. */
#define HVPMU_INCOMING_OR_BOOT "maybe"
/* Set for the adapter to an enum qemu_pmu, in decimal. */
#define HVPMU_ENV_PMU "HVPMU_QEMU_PMU"

/* The property "pmu" of QEMU's vCPUs. */
enum qemu_pmu : int {
	QEMU_PMU_UNKNOWN, /* the launcher has not started this program */
	QEMU_PMU_ON,
	QEMU_PMU_OFF,
	QEMU_PMU_DEFAULT_OFF,
	QEMU_PMU_ADDED, /* on, but only because the launcher has added pmu=on */
};

/* The custom QEMU for a link under HVPMU_LINKS, or nullptr for any other @path. */
static inline const char *get_linked_emulator(const char *path)
{
	return path && !strncmp(path, HVPMU_LINKS "/", sizeof(HVPMU_LINKS)) ?
		       path + strlen(HVPMU_LINKS) :
		       nullptr;
}

/* Whether @path is a link to the launcher, as the system's QEMU is after hvpmu divert. */
static inline bool resolves_to_launcher(const char *path)
{
	char *target = realpath(path, nullptr);
	bool is_equal = target && !strcmp(target, HVPMU_LAUNCHER);

	free(target);
	return is_equal;
}

#define HVPMU_NO_RECORDS "no branch records:"

/* Write to a domain's log why it gets no branch records. */
static inline void log_no_records(FILE *log, bool is_required,
				  const char *reason)
{
	fprintf(log, "hvpmu: %s %s\n",
		is_required ? "branch records are required, but" :
			      HVPMU_NO_RECORDS,
		reason);
}

static inline void log_invalid_config(const char *reason)
{
	fprintf(stderr, "hvpmu: invalid domain configuration: %s\n", reason);
}

#endif
