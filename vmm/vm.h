/* SPDX-License-Identifier: GPL-2.0 */
/* The definitions of the library's opaque types. */
#ifndef HVPMU_VM_H
#define HVPMU_VM_H

#include "vmm/hvpmu.h"
#include "vmm/memory-slots.h"

#ifndef __aarch64__
#include "vmm/x86/arch-vcpu.h"
#endif

/* The most lines that one VM's log gets, whatever its guest does. */
constexpr unsigned int HVPMU_MAX_LOG_LINES = 32;

struct hvpmu_vm {
	int device;
	struct hvpmu_info info;
	struct hvpmu_config config;
	u8 uuid[16];
	struct hvpmu_memory memory;

	hvpmu_log_fn *log;
	void *opaque;
	pthread_mutex_t lock; /* guards the rest */
	/*
	 * The settings that a restored guest booted with, which every later
	 * vCPU must get too. All zero until a state is restored.
	 */
	struct hvpmu_settings restored_settings;
	u8 restored_counter_policy;
	unsigned int nr_lines;
	char *line[HVPMU_MAX_LOG_LINES];
};

struct hvpmu_vcpu {
	struct hvpmu_vm *vm;
	int fd; /* KVM's descriptor, which the VMM owns */
	/*
	 * The module's descriptor from HVPMU_ATTACH; negative if there is none.
	 */
	int handle;
	struct hvpmu_settings settings;
	/* enum hvpmu_counter_source: the source that the guest must have, or AUTO. */
	u8 counter_policy;
	bool is_restored; /* its guest booted in another process */
#ifndef __aarch64__
	struct hvpmu_arch_vcpu arch;
#endif
};

/*
 * False if KVM passes the LBR through itself. Such a vCPU is attached only so that
 * hvpmu status can show it.
 */
static inline bool hvpmu_has_vpmu(const struct hvpmu_vcpu *vcpu)
{
	return vcpu->settings.recorder != HVPMU_RECORDER_KVM;
}

/* Log a line, unless this VM has logged the same line before. */
[[gnu::format(printf, 2, 3)]] void hvpmu_vm_log(struct hvpmu_vm *vm,
						const char *format, ...);

/* EOPNOTSUPP, with the error text, unless hvpmu_has_vpmu(). */
[[nodiscard]] int hvpmu_check_has_vpmu(const struct hvpmu_vcpu *vcpu);

/* Whether a vCPU has been restored. */
bool hvpmu_vm_was_restored(struct hvpmu_vm *vm);

/*
 * Attach the vCPU again with other settings, which works only before it has
 * run. After an error it has the old settings, and its vPMU may have been
 * reset.
 */
[[nodiscard]] int hvpmu_vcpu_reattach(struct hvpmu_vcpu *vcpu,
				      const struct hvpmu_settings *settings);

/*
 * Give the vCPU the settings that meet @requirements, attaching it again if they
 * differ. vCPUs that are plugged in later get the same.
 */
[[nodiscard]] int hvpmu_vcpu_adopt_settings(
	struct hvpmu_vcpu *vcpu, const struct hvpmu_requirements *requirements);

#endif
