/* SPDX-License-Identifier: GPL-2.0 */
/* The VM and the vCPUs that the preloaded adapter has attached. */
#ifndef HVPMU_ATTACHMENTS_H
#define HVPMU_ATTACHMENTS_H

#include "vmm/config/launcher.h"
#include "vmm/hvpmu.h"

/* What the launcher has put in the environment. */
struct preload_launch {
	char config_text[HVPMU_CONFIG_TEXT];
	bool is_incoming; /* QEMU will load a guest instead of booting one */
	bool may_boot; /* unless libvirt, which does not say so, is booting it */
	enum qemu_pmu pmu;
};

extern struct preload_launch preload_launch;

/* The VM's descriptor, set before it has a vCPU; -1 if it gets no records. */
extern int preload_vm_fd;

/* After KVM_CREATE_VM. Ignores any VM but the first that is still open. */
void preload_adopt_vm(int fd);

/* Before the VM has a vCPU: it can have no records, for this @reason. */
void preload_disable_records(const char *reason);

/* After KVM_SET_USER_MEMORY_REGION. */
void preload_set_memory(const struct kvm_userspace_memory_region *region);

/* NULL unless @fd is an attached vCPU. */
struct hvpmu_vcpu *preload_find_vcpu(int fd);

/* Either may be NULL. */
struct preload_vcpu_ops {
	/* Runs before each attempt to attach the vCPU. It may edit @stock_cpuid. */
	void (*prepare)(int fd, struct kvm_cpuid2 *stock_cpuid);
	/* Gives KVM the VMM's own settings for a vCPU that is detached before it ran. */
	void (*restore_vmm_settings)(int fd, struct kvm_cpuid2 *stock_cpuid);
};

/*
 * Add a vCPU to the table and attach it, unless the caller knows of an @refusal_reason. A
 * failure is logged. Returns whether it is attached. Takes ownership of @cpuid, which
 * is NULL on arm64.
 */
bool preload_attach(int fd, struct kvm_cpuid2 *cpuid,
		    const struct preload_vcpu_ops *ops,
		    const char *refusal_reason);

/* Returns false if the guest has no vPMU. The vCPUs may be running. */
bool preload_get_requirements(struct hvpmu_requirements *requirements);

/*
 * QEMU is loading a guest that has a vPMU: attach every vCPU as it requires, or exit.
 * Once a vCPU has run here, only hvpmu_vcpu_restore() can tell if the vPMU is compatible.
 */
void preload_attach_saved(const struct hvpmu_requirements *requirements);

/* Before each KVM_RUN. */
void preload_prepare_run(bool is_attached);

/* The CPUID that the VMM last gave an attached vCPU, without the vPMU. */
const struct kvm_cpuid2 *preload_get_stock_cpuid(int fd);
void preload_replace_cpuid(int fd, struct kvm_cpuid2 *cpuid);

/* A vCPU that has not run could not be attached again. */
void preload_report_attach_failure(const char *error);

/* Whether the guest has run with its vPMU, here or before it was saved. */
bool preload_vpmu_is_exposed(void);
void preload_mark_vpmu_exposed(void);

/* The incoming state is of a guest that has no vPMU: detach every vCPU. */
void preload_guest_booted_without_vpmu(void);
/* The incoming state needs a vPMU that cannot be given: log @reason and exit. */
[[noreturn]] void preload_refuse_state(const char *reason);

#endif
