/* SPDX-License-Identifier: GPL-2.0 */
/* The options on QEMU's command line that the launcher uses. */
#ifndef HVPMU_QEMU_OPTIONS_H
#define HVPMU_QEMU_OPTIONS_H

#include <uuid/uuid.h>

#include "vmm/config/launcher.h"

struct qemu_options {
	char *name; /* or nullptr; free it with g_free() */
	bool has_uuid;
	uuid_t uuid;
	bool is_incoming; /* QEMU will load a guest instead of booting one */
	char **cpu_argument; /* the element of argv with the value of -cpu, or nullptr */
	enum qemu_pmu pmu;
};

/* Where an option is repeated, the result is the value that QEMU would use. */
void qemu_options_parse(char **argv, struct qemu_options *options);

#endif
