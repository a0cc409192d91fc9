/* SPDX-License-Identifier: GPL-2.0 */
/*
 * libhvpmu: branch records for the guests of any KVM VMM.
 *
 * A VMM makes one hvpmu_vm, tells it of each memory slot, attaches each vCPU in
 * place of KVM_SET_CPUID2, and calls hvpmu_vcpu_run() in place of KVM_RUN.
 *
 * A vCPU's vPMU model, "face" in identifiers, is the PMU that its guest sees, such
 * as Intel's architectural LBR. A recorder supplies the records: the host's branch
 * hardware, or software in this library.
 *
 * A function that returns int gives 0 or more, or a negative errno, and then
 * hvpmu_error() has the cause. The caller serialises the calls on one vCPU;
 * those on a VM may come from any thread, while its vCPUs run.
 */
#ifndef HVPMU_H
#define HVPMU_H

#include <linux/kvm.h>

#include "shared/abi.h"

#ifdef __cplusplus
extern "C" {
#endif

#if (defined(__cplusplus) && __cplusplus >= 201703L) || \
	(defined(__STDC_VERSION__) && __STDC_VERSION__ > 201710L)
#define HVPMU_NODISCARD [[nodiscard]]
#else
#define HVPMU_NODISCARD
#endif

#pragma GCC visibility push(default)

/* Why this thread's last call failed: one line, with no newline. */
const char *hvpmu_error(void);

enum hvpmu_features {
	HVPMU_FEATURES_PORTABLE = 0,
	HVPMU_FEATURES_HARDWARE = 1,
};

enum hvpmu_precise {
	HVPMU_PRECISE_AUTO = 0,
	HVPMU_PRECISE_EMULATED = 1,
	HVPMU_PRECISE_OFF = 2,
};

/* A VM's configuration: the attributes of the flag in docs/flag.md. */
struct hvpmu_config {
	__u8 on;
	__u8 required;
	__u8 recorder; /* enum hvpmu_recorder */
	__u8 counters; /* enum hvpmu_counter_source */
	__u8 features; /* enum hvpmu_features */
	__u8 depth; /* 0: the model's maximum */
	__u8 budget; /* per cent, or HVPMU_BUDGET_OFF */
	__u8 access; /* enum hvpmu_access_mode */
	__u8 precise; /* enum hvpmu_precise */
	__u8 paused;
	__u8 no_host_profile;
	__u8 reserved[21];
};

/* On, with every default. */
void hvpmu_config_init(struct hvpmu_config *config);

/* Set one attribute. EINVAL changes nothing, and names what is accepted. */
int hvpmu_config_set(struct hvpmu_config *config, const char *name,
		     const char *value);

/* The most bytes that the attributes take as text, with the NUL. */
#define HVPMU_CONFIG_TEXT 256

/* Set the attributes in "NAME=VALUE NAME=VALUE", all or none. */
int hvpmu_config_parse(struct hvpmu_config *config, const char *text);

/* Write the attributes in the form that hvpmu_config_parse() reads. */
void hvpmu_config_format(const struct hvpmu_config *config,
			 char text[HVPMU_CONFIG_TEXT]);

struct hvpmu_vm;
struct hvpmu_vcpu;
struct kvm_cpuid2;

/* Gets one line for the VM's log, on any thread; a few dozen in a VM's life. */
typedef void hvpmu_log_fn(void *opaque, const char *line);

/*
 * Call before the VM has a vCPU. @uuid labels the vCPUs for hvpmu_next_vcpu();
 * it and @log may be NULL. The caller still owns @vm_fd. ENOENT: the module is
 * not loaded. EOPNOTSUPP: it is older than HVPMU_ABI_VERSION.
 */
HVPMU_NODISCARD int hvpmu_vm_new(struct hvpmu_vm **vm, int vm_fd,
				 const struct hvpmu_config *config,
				 const __u8 uuid[16], hvpmu_log_fn *log,
				 void *opaque);

/* Call once the VM's vCPUs are detached. */
void hvpmu_vm_free(struct hvpmu_vm *vm);

/*
 * Call after each KVM_SET_USER_MEMORY_REGION that succeeds. When it returns,
 * even with an error, the library no longer reads the slot's old memory.
 */
int hvpmu_vm_set_memory(struct hvpmu_vm *vm,
			const struct kvm_userspace_memory_region *region);

/*
 * Choose the vPMU model for @cpuid, and give KVM a copy that advertises it. This
 * comes before the vCPU first runs. After a failure the vCPU is not attached,
 * and its CPUID advertises no vPMU. EOPNOTSUPP: this host or this CPU
 * model cannot meet the configuration.
 *
 * On arm64 @cpuid is NULL, and it comes after a KVM_ARM_VCPU_INIT with PMUv3.
 */
HVPMU_NODISCARD int hvpmu_vcpu_attach(struct hvpmu_vcpu **vcpu,
				      struct hvpmu_vm *vm, int vcpu_fd,
				      const struct kvm_cpuid2 *cpuid);

/*
 * In place of the VMM's write of IA32_PERF_CAPABILITIES, which KVM may refuse
 * beside the vPMU's CPUID. It comes before the vCPU first runs. Only x86 has it.
 *
 * If @value asks for the host's legacy LBR, and KVM can pass that through, then
 * with recorder=auto the vCPU is left to KVM, which also records ring 0 and
 * traps no read. If it asks for PEBS, and KVM has that, the guest gets KVM's in
 * place of the emulated one.
 *
 * EINVAL changes nothing: KVM would refuse @value without hvpmu too. After any
 * other error, detach the vCPU.
 */
HVPMU_NODISCARD int hvpmu_vcpu_set_capabilities(struct hvpmu_vcpu *vcpu,
						__u64 value);

/*
 * Returns 0 if hvpmu_vcpu_set_capabilities() has left the vCPU to KVM's own
 * LBR. The VMM then saves KVM's counters as usual, and no struct hvpmu_state.
 * Restoring such a state attaches the vPMU again.
 */
HVPMU_NODISCARD int hvpmu_vcpu_has_face(const struct hvpmu_vcpu *vcpu);

/* Call only once the guest has stopped permanently: it may be using the vPMU. */
void hvpmu_vcpu_detach(struct hvpmu_vcpu *vcpu);

/*
 * The next three replace KVM's ioctls, and give their results. They do not set
 * hvpmu_error().
 */

/* KVM_RUN. It can give EINTR without a signal. */
int hvpmu_vcpu_run(struct hvpmu_vcpu *vcpu);

/* KVM_SET_CPUID2, should the VMM repeat it. Only x86 has it. */
int hvpmu_vcpu_set_cpuid(struct hvpmu_vcpu *vcpu,
			 const struct kvm_cpuid2 *cpuid);

/* KVM_SET_GUEST_DEBUG. While it is enabled, the software recorder is paused. */
int hvpmu_vcpu_set_guest_debug(struct hvpmu_vcpu *vcpu,
			       const struct kvm_guest_debug *debug);

/* Call when the VMM resets the vCPU. The module notices an INIT by itself. */
int hvpmu_vcpu_reset(struct hvpmu_vcpu *vcpu);

/* The same, for a VMM that does not reset KVM's counters: they keep running. */
int hvpmu_vcpu_reset_records(struct hvpmu_vcpu *vcpu);

/*
 * A guest that has detected a vPMU must never run without it. So a VMM
 * saves this with each vCPU, and refuses to go on where restoring fails.
 */
HVPMU_NODISCARD int hvpmu_vcpu_save(struct hvpmu_vcpu *vcpu,
				    struct hvpmu_state *state);

/*
 * The state's requirements override the configuration, which works only before the
 * vCPU first runs. EOPNOTSUPP: this host cannot meet them, or the state needs a
 * later release. After an error the vCPU is still attached, though
 * its vPMU may have been reset.
 */
HVPMU_NODISCARD int hvpmu_vcpu_restore(struct hvpmu_vcpu *vcpu,
				       const struct hvpmu_state *state);

/*
 * What a guest needs from a host that restores it; the same for all of its vCPUs. A VMM
 * sends this before the guest's memory, so that a destination that cannot meet it
 * refuses while the source still runs.
 */
struct hvpmu_requirements {
	__u8 version; /* the format of its state */
	__u8 face; /* from here to pebs, as in struct hvpmu_settings */
	__u8 depth;
	__u8 features;
	__u8 nr_general;
	__u8 nr_fixed;
	__u8 pebs;
	__u8 counters; /* enum hvpmu_counter_source; AUTO accepts either source */
	__u8 reserved[16]; /* for later releases; refused unless zero */
};

/* It may be called while the vCPU runs. EOPNOTSUPP: the vCPU has no vPMU. */
HVPMU_NODISCARD int hvpmu_vcpu_get_requirements(
	const struct hvpmu_vcpu *vcpu, struct hvpmu_requirements *requirements);

/* EINVAL: @state is not from hvpmu_vcpu_save(). EOPNOTSUPP: it needs a later release. */
HVPMU_NODISCARD int hvpmu_state_get_requirements(
	const struct hvpmu_state *state,
	struct hvpmu_requirements *requirements);

/*
 * hvpmu_vcpu_attach() for a vCPU that is about to be restored: @requirements override
 * the configuration, and the module may be switched off. With NULL it is the same as
 * hvpmu_vcpu_attach().
 */
HVPMU_NODISCARD int hvpmu_vcpu_attach_saved(
	struct hvpmu_vcpu **vcpu, struct hvpmu_vm *vm, int vcpu_fd,
	const struct kvm_cpuid2 *cpuid,
	const struct hvpmu_requirements *requirements);

/* Open the module's device; close() the result. ENOENT: it is not loaded. */
HVPMU_NODISCARD int hvpmu_open(void);

/* EOPNOTSUPP: the module is older than HVPMU_ABI_VERSION; @info is still filled in. */
HVPMU_NODISCARD int hvpmu_get_info(int device, struct hvpmu_info *info);

/* Turn branch records off or on for the whole host: see HVPMU_SWITCH. */
int hvpmu_switch(int device, int on);

/*
 * Give the running VM of process @pid the budget, recorder, paused and host-profile of
 * @config: see HVPMU_ADJUST. Its other attributes are ignored.
 */
HVPMU_NODISCARD int hvpmu_adjust(int device, int pid,
				 const struct hvpmu_config *config);

/*
 * Step to the host's next attached vCPU, starting from a zeroed @status.
 * Returns 1, or 0 after the last.
 */
HVPMU_NODISCARD int hvpmu_next_vcpu(int device,
				    struct hvpmu_vcpu_status *status);

/*
 * Who is recording the VM of process @vmm_pid from the host. Returns 1 and fills @owner,
 * or 0 if nobody is or that VM is gone.
 */
HVPMU_NODISCARD int hvpmu_get_profile_owner(int device, int vmm_pid,
					    struct hvpmu_profile_owner *owner);

/*
 * HVPMU_WATCH: returns a descriptor, to close(). @events is "NAME,rHEX,...", or
 * NULL for the default ones; @watch then has their numbers.
 */
HVPMU_NODISCARD int hvpmu_watch(int device, int pid, int vcpu_id,
				const char *events, struct hvpmu_watch *watch);

/* Step through the usage of each watched vCPU, as hvpmu_next_vcpu() does. */
HVPMU_NODISCARD int hvpmu_next_usage(int watcher, struct hvpmu_usage *status);

/*
 * Profiling a guest from the host, into a perf.data: see docs/recording.md.
 *
 * Open a profile, call hvpmu_profile_process() whenever its descriptor is
 * readable, and close it. The caller serialises the calls on one profile.
 */
struct hvpmu_profile;

#define HVPMU_BUILD_ID_BYTES 20
#define HVPMU_BUILD_ID_TEXT (2 * HVPMU_BUILD_ID_BYTES + 1)
#define HVPMU_NAME_TEXT 128
#define HVPMU_PATH_TEXT 192

/* A program, a library or the kernel, as the guest's memory describes it. */
struct hvpmu_binary {
	__u64 samples;
	__u8 is_kernel;
	__u8 build_id_size;
	__u8 build_id[HVPMU_BUILD_ID_BYTES];
	char build_id_text[HVPMU_BUILD_ID_TEXT]; /* in hexadecimal */
	char name[HVPMU_NAME_TEXT]; /* only letters, digits and "._+-" */
	char path[HVPMU_PATH_TEXT]; /* its path in the perf.data */
};

struct hvpmu_profile_summary {
	/* Its samples, full and hardware stacks, records and stretched are of those processed. */
	struct hvpmu_profile_stats module;
	__u64 user_samples, kernel_samples; /* processed so far */
	__u64 unknown_user, unknown_kernel; /* of those, in no known binary */
	__u64 written; /* of those, in the file */
	__u64 file_bytes;
	__u64 reserved[10];
};

/*
 * Begin to sample the VM that @request names. The file at @path is made readable
 * only by its owner. An earlier one gets the suffix ".old", unless there is an error.
 * The errors are hvpmu_get_info()'s, HVPMU_PROFILE's, the file system's, and EEXIST if
 * something other than a regular file is at @path.
 * The caller still owns @device.
 */
HVPMU_NODISCARD int hvpmu_profile_open(
	struct hvpmu_profile **profile, int device,
	const struct hvpmu_profile_request *request, const char *path);

/* For poll(). It belongs to the profile. */
HVPMU_NODISCARD int hvpmu_profile_fd(const struct hvpmu_profile *profile);

/*
 * Symbolise the available samples, and add them to the file. It never waits for
 * one. Call it promptly, since the names are read from the running guest.
 *
 * Returns 1, or 0 once the VM is gone or forbids the profile. After an error,
 * such as ENOSPC, the file is still readable, and no more is added to it.
 */
HVPMU_NODISCARD int hvpmu_profile_process(struct hvpmu_profile *profile);

/* Write out what has been processed. hvpmu_profile_process() does so once a second. */
int hvpmu_profile_flush(struct hvpmu_profile *profile);

int hvpmu_profile_summarise(const struct hvpmu_profile *profile,
			    struct hvpmu_profile_summary *summary);

/*
 * The binaries seen so far, from @index 0 on, and NULL after the last. They are
 * valid until the profile is closed. A name and a path change if another build of
 * that name appears; the file has the new ones throughout once it is closed.
 */
const struct hvpmu_binary *hvpmu_profile_binary(
	const struct hvpmu_profile *profile, unsigned int index);

/* Stop sampling, flush, and free the profile, even if that gives an error. */
int hvpmu_profile_close(struct hvpmu_profile *profile);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
