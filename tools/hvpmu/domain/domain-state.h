/* SPDX-License-Identifier: GPL-2.0 */
/* One VM's state: its configuration, its vCPUs' settings, and the host's capabilities. */
#ifndef HVPMU_TOOL_DOMAIN_STATE_H
#define HVPMU_TOOL_DOMAIN_STATE_H

#include <libvirt/libvirt.h>

#include "tools/hvpmu/domain/cpu-model.h"

#define STATE_TEXT_SIZE 768

enum config_source : unsigned char {
	CONFIG_SOURCE_NONE,
	CONFIG_SOURCE_XML,
	CONFIG_SOURCE_POLICY,
};

/* A text is empty where it does not apply. */
struct domain_state {
	/* The host. */
	char module_error[STATE_TEXT_SIZE];
	bool is_module_outdated; /* it is loaded, but has an older ABI */
	bool is_module_denied; /* that error is the caller's lack of permission */
	bool can_list_vcpus; /* the caller may see those of other processes */
	struct hvpmu_info info;
	bool kvm_lacks_counters; /* even for a CPU model of the host's vendor */
	bool is_remote; /* the domain is on another host, to which the fields above do not apply */

	/* The domain's next start. For a VM that libvirt does not know, these stay zero. */
	/* "hvpmu enable NAME", quoted for a shell. */
	char enable_command[STATE_TEXT_SIZE];
	enum config_source source;
	struct hvpmu_config next_config;
	char config_error[STATE_TEXT_SIZE];
	bool is_policy_error; /* and not the XML */
	bool is_policy_denied; /* its XML has no configuration, and the policy file is unreadable */
	char emulator_error[STATE_TEXT_SIZE]; /* from config_check_emulator() */
	bool needs_diversion; /* hvpmu divert would fix emulator_error */
	struct cpu_model cpu;

	/* The running domain. */
	bool is_running;
	struct hvpmu_config live_config;
	/* Why it started without records, from its log. */
	char attach_error[STATE_TEXT_SIZE];

	/* Its attached vCPUs, together. */
	unsigned int nr_vcpus;
	struct hvpmu_settings settings;
	__u32 missing_event;
	struct hvpmu_stats stats;
};

/* policy_find_config() for @domain, in the host's policy file. */
[[nodiscard]] bool read_policy_config(virDomain *domain,
				      struct hvpmu_config *config,
				      GError **error);

/* Initialise @state with the host's part. Then add the vCPUs, and last the domain. */
void domain_state_init(struct domain_state *state);
void domain_state_add_vcpu(struct domain_state *state,
			   const struct hvpmu_settings *settings,
			   __u32 missing_event,
			   const struct hvpmu_stats *stats);
/* Returns false, with libvirt's last error set, if the domain cannot be read. */
bool domain_state_add_domain(struct domain_state *state, virDomain *domain);

typedef void vcpu_callback_fn(const struct hvpmu_vcpu_status *status,
			      void *opaque);

/*
 * All of those steps. @vcpu_callback may be nullptr. Returns false if the domain no longer
 * exists, and exits on any other error.
 */
bool domain_state_try_read(struct domain_state *state, virDomain *domain,
			   vcpu_callback_fn *vcpu_callback, void *opaque);
/* The same, but it exits on every error. */
void domain_state_read(struct domain_state *state, virDomain *domain);

#endif
