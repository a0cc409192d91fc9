// SPDX-License-Identifier: GPL-2.0
/*
 * The VM and the vCPUs that the preloaded adapter has attached, and what it does
 * when one cannot be attached.
 *
 * QEMU's first VM is the guest. QEMU keeps each vCPU's descriptor until it exits,
 * even after an unplug. So nothing is detached once the guest may have seen its
 * vPMU, unless the program closes that VM and makes another, as KVM's selftests do.
 *
 *              KVM_CREATE_VM               KVM_RUN, or a restored vPMU
 *   no VM yet ---------------> attaching -------------------------------> vPMU exposed
 *       |                          |
 *       +------ any failure -------+--> disabled: the guest runs without records,
 *                                       or QEMU exits if they are required
 *
 * For an incoming guest the configuration is only a first guess. Every vCPU is kept in
 * the table, attached or not, so that preload_attach_saved() can leave any of these
 * states once the stream has shown what the guest requires.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <urcu/urcu-bp.h>
#include <uuid/uuid.h>

#include "vmm/config/launcher.h"
#include "vmm/mediated-pmu.h"
#include "vmm/qemu/attachments.h"

struct attachment {
	struct hvpmu_vcpu *vcpu; /* or NULL */
	struct kvm_cpuid2 *stock_cpuid; /* on x86 */
	const struct preload_vcpu_ops
		*ops; /* NULL: this descriptor is no vCPU */
};

struct vcpus {
	int nr;
	struct attachment by_fd[];
};

static struct hvpmu_config config;
static uuid_t uuid;

struct preload_launch preload_launch;

/* Set before QEMU has a vCPU. NULL: there will be no records. */
static struct hvpmu_vm *vm;

/*
 * Once QEMU has a vCPU, the lock guards changes to the variables below it, except
 * vpmu_is_exposed and has_run, which any vCPU's thread may set.
 * QEMU's threads read the table under RCU. A vCPU in it is freed only before
 * any vCPU has run, or after the VM is closed.
 */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct vcpus *vcpus;
static bool records_disabled;
static bool vpmu_is_exposed; /* the guest has run with its vPMU, on any host */
static bool has_run; /* the guest has run in this process */
static char failure_reason[256] = "the configuration has state=off";
static bool failure_is_unlogged;

int preload_vm_fd = -1;

static void log_line(void *opaque, const char *line)
{
	fprintf(stderr, "hvpmu: %s\n", line);
}

/*
 * An incoming guest may yet get its vPMU from its state, so the line for the log waits
 * until it runs. Nor does required=yes apply: by then the source may have stopped.
 */
static void disable_records(const char *reason)
{
	snprintf(failure_reason, sizeof(failure_reason), "%s", reason);
	records_disabled = true;
	if (preload_launch.is_incoming) {
		failure_is_unlogged = config.on;
		return;
	}
	log_no_records(stderr, config.required, reason);
	if (config.required)
		_exit(EXIT_FAILURE);
}

static void log_failure(void)
{
	bool is_required = config.required && preload_launch.may_boot;

	if (!failure_is_unlogged)
		return;
	log_no_records(stderr, is_required, failure_reason);
	if (is_required)
		_exit(EXIT_FAILURE);
	failure_is_unlogged = false;
}

[[gnu::constructor]] static void read_environment(void)
{
	const char *incoming_mode = getenv(HVPMU_ENV_INCOMING);
	const char *pmu = getenv(HVPMU_ENV_PMU);

	hvpmu_config_init(&config);
	if (hvpmu_config_parse(&config, getenv("HVPMU_CONFIG") ?: "")) {
		log_line(nullptr, hvpmu_error());
		_exit(EXIT_FAILURE);
	}
	uuid_parse(getenv("HVPMU_UUID") ?: "", uuid);
	hvpmu_config_format(&config, preload_launch.config_text);
	preload_launch.is_incoming = incoming_mode;
	preload_launch.may_boot =
		incoming_mode && !strcmp(incoming_mode, HVPMU_INCOMING_OR_BOOT);
	preload_launch.pmu = pmu ? strtol(pmu, nullptr, 10) : QEMU_PMU_UNKNOWN;
}

struct hvpmu_vcpu *preload_find_vcpu(int fd)
{
	struct hvpmu_vcpu *vcpu = nullptr;
	const struct vcpus *table;

	urcu_bp_read_lock();
	table = rcu_dereference(vcpus);
	if (table && fd >= 0 && fd < table->nr)
		vcpu = rcu_dereference(table->by_fd[fd].vcpu);
	urcu_bp_read_unlock();
	return vcpu;
}

static void replace_table(struct vcpus *new_table)
{
	struct vcpus *old_table = vcpus;

	rcu_assign_pointer(vcpus, new_table);
	urcu_bp_synchronize_rcu();
	free(old_table);
}

/* Called under the lock. Returns false if there is no memory. */
static bool store_attachment(int fd, const struct attachment *a)
{
	int nr = vcpus && vcpus->nr > fd ? vcpus->nr : fd + 1;
	struct vcpus *new_table =
		calloc(1, sizeof(*new_table) + nr * sizeof(*new_table->by_fd));

	if (!new_table)
		return false;
	if (vcpus)
		memcpy(new_table->by_fd, vcpus->by_fd, vcpus->nr * sizeof(*a));
	free(new_table->by_fd[fd].stock_cpuid);
	new_table->by_fd[fd] = *a;
	new_table->nr = nr;
	replace_table(new_table);
	return true;
}

/*
 * Either no vCPU has run yet, and the caller holds the lock, or the VM is @is_vm_closed and
 * its threads are gone.
 */
static void detach_all(bool is_vm_closed)
{
	int fd;

	for (fd = 0; vcpus && fd < vcpus->nr; fd++) {
		struct attachment *a = &vcpus->by_fd[fd];
		struct hvpmu_vcpu *vcpu = a->vcpu;

		if (vcpu) {
			rcu_assign_pointer(a->vcpu, nullptr);
			hvpmu_vcpu_detach(vcpu);
			if (!is_vm_closed && a->ops->restore_vmm_settings)
				a->ops->restore_vmm_settings(fd,
							     a->stock_cpuid);
		}
		if (is_vm_closed)
			free(a->stock_cpuid);
	}
	if (is_vm_closed)
		replace_table(nullptr);
}

static void disable_and_detach(const char *reason)
{
	disable_records(reason);
	detach_all(false);
}

/*
 * Whatever the configuration says, an incoming guest may need a vPMU, and KVM's
 * counters: counters=clock would disable a mediated PMU permanently. Without a domain configuration,
 * the default counters=kvm must not bind a guest that accepts either source.
 */
static int create_incoming_vm(int fd)
{
	struct hvpmu_config permissive_config = config;

	permissive_config.on = true;
	if (pmu_is_mediated() ? config.counters == HVPMU_COUNTERS_CLOCK :
				!config.on)
		permissive_config.counters = HVPMU_COUNTERS_AUTO;
	if (!hvpmu_vm_new(&vm, fd, &permissive_config, uuid, log_line, nullptr))
		return 0;
	permissive_config.recorder = HVPMU_RECORDER_AUTO;
	permissive_config.counters = HVPMU_COUNTERS_KVM;
	return hvpmu_vm_new(&vm, fd, &permissive_config, uuid, log_line,
			    nullptr);
}

void preload_adopt_vm(int fd)
{
	if (vm && (fd == preload_vm_fd || fcntl(preload_vm_fd, F_GETFD) < 0)) {
		detach_all(true);
		hvpmu_vm_free(vm);
		vm = nullptr;
		preload_vm_fd = -1;
		records_disabled = vpmu_is_exposed = has_run = false;
	}
	if (vm || records_disabled ||
	    !(config.on || preload_launch.is_incoming))
		return;
	if (preload_launch.is_incoming ?
		    create_incoming_vm(fd) :
		    hvpmu_vm_new(&vm, fd, &config, uuid, log_line, nullptr)) {
		/* No state can change this, and no stream has been read yet. */
		if (config.on && config.required) {
			log_no_records(stderr, true, hvpmu_error());
			_exit(EXIT_FAILURE);
		}
		disable_records(hvpmu_error());
		return;
	}
	preload_vm_fd = fd;
	records_disabled = !config.on;
}

void preload_disable_records(const char *reason)
{
	if (vm && !records_disabled)
		disable_records(reason);
}

void preload_set_memory(const struct kvm_userspace_memory_region *region)
{
	if (vm && hvpmu_vm_set_memory(vm, region))
		log_line(nullptr, hvpmu_error());
}

/* Called under the lock. Returns NULL, or why the vCPU could not be attached. */
static const char *attach_vcpu(int fd,
			       const struct hvpmu_requirements *requirements)
{
	struct attachment *a = &vcpus->by_fd[fd];
	struct hvpmu_vcpu *vcpu;

	if (a->ops->prepare)
		a->ops->prepare(fd, a->stock_cpuid);
	if (hvpmu_vcpu_attach_saved(&vcpu, vm, fd, a->stock_cpuid,
				    requirements))
		return hvpmu_error();
	rcu_assign_pointer(a->vcpu, vcpu);
	return nullptr;
}

/*
 * Called under the lock. A guest that has not seen its vPMU yet loses it on
 * every vCPU. Otherwise this vCPU was hot-plugged.
 */
static void handle_attach_failure(const char *error)
{
	if (!preload_vpmu_is_exposed())
		disable_and_detach(error);
	else /* The guest expects a vPMU, but an error would end QEMU. */
		fprintf(stderr,
			"hvpmu: a new vCPU has no PMU, and the guest should not use it: %s\n",
			error);
}

bool preload_attach(int fd, struct kvm_cpuid2 *cpuid,
		    const struct preload_vcpu_ops *ops,
		    const char *refusal_reason)
{
	const struct attachment a = { .stock_cpuid = cpuid, .ops = ops };
	const char *error = nullptr;

	pthread_mutex_lock(&lock);
	if (!store_attachment(fd, &a)) {
		free(cpuid);
		refusal_reason = "out of memory";
	}
	if (!records_disabled)
		error = refusal_reason ?: attach_vcpu(fd, nullptr);
	if (error)
		handle_attach_failure(error);
	pthread_mutex_unlock(&lock);
	return preload_find_vcpu(fd);
}

/* Called under the lock. */
static bool get_requirements(struct hvpmu_requirements *requirements)
{
	int fd;

	for (fd = 0; vcpus && fd < vcpus->nr; fd++)
		if (vcpus->by_fd[fd].vcpu &&
		    hvpmu_vcpu_has_face(vcpus->by_fd[fd].vcpu))
			return !hvpmu_vcpu_get_requirements(
				vcpus->by_fd[fd].vcpu, requirements);
	return false;
}

bool preload_get_requirements(struct hvpmu_requirements *requirements)
{
	bool has_vpmu;

	pthread_mutex_lock(&lock);
	has_vpmu = get_requirements(requirements);
	pthread_mutex_unlock(&lock);
	return has_vpmu;
}

/* Called under the lock, before any vCPU has run. */
static void attach_all_saved(const struct hvpmu_requirements *requirements)
{
	const char *error = nullptr;
	int fd;

	detach_all(false);
	for (fd = 0; !error && fd < vcpus->nr; fd++)
		if (vcpus->by_fd[fd].ops)
			error = attach_vcpu(fd, requirements);
	if (error)
		preload_refuse_state(error);
	records_disabled = failure_is_unlogged = false;
}

void preload_attach_saved(const struct hvpmu_requirements *requirements)
{
	struct hvpmu_requirements current_requirements;
	bool has_vpmu;

	pthread_mutex_lock(&lock);
	has_vpmu = get_requirements(&current_requirements);
	if (!vm || !vcpus)
		preload_refuse_state(failure_reason);
	if (!CMM_LOAD_SHARED(has_run)) {
		if (!has_vpmu || memcmp(&current_requirements, requirements,
					sizeof(current_requirements)))
			attach_all_saved(requirements);
	} else if (!has_vpmu) {
		preload_refuse_state(
			"this QEMU has run without them; stop it, and then restore the guest");
	}
	preload_mark_vpmu_exposed();
	pthread_mutex_unlock(&lock);
}

void preload_prepare_run(bool is_attached)
{
	if (is_attached)
		preload_mark_vpmu_exposed();
	if (CMM_LOAD_SHARED(has_run))
		return;
	pthread_mutex_lock(&lock);
	log_failure();
	CMM_STORE_SHARED(has_run, true);
	pthread_mutex_unlock(&lock);
}

const struct kvm_cpuid2 *preload_get_stock_cpuid(int fd)
{
	const struct kvm_cpuid2 *cpuid;

	pthread_mutex_lock(&lock);
	cpuid = vcpus->by_fd[fd].stock_cpuid;
	pthread_mutex_unlock(&lock);
	return cpuid;
}

void preload_replace_cpuid(int fd, struct kvm_cpuid2 *cpuid)
{
	pthread_mutex_lock(&lock);
	free(vcpus->by_fd[fd].stock_cpuid);
	vcpus->by_fd[fd].stock_cpuid = cpuid;
	pthread_mutex_unlock(&lock);
}

void preload_report_attach_failure(const char *error)
{
	pthread_mutex_lock(&lock);
	handle_attach_failure(error);
	pthread_mutex_unlock(&lock);
}

bool preload_vpmu_is_exposed(void)
{
	return CMM_LOAD_SHARED(vpmu_is_exposed);
}

void preload_mark_vpmu_exposed(void)
{
	if (!preload_vpmu_is_exposed())
		CMM_STORE_SHARED(vpmu_is_exposed, true);
}

/* The guest's driver has probed another PMU, and must keep seeing that one. */
void preload_guest_booted_without_vpmu(void)
{
	pthread_mutex_lock(&lock);
	if (!records_disabled)
		disable_and_detach("the guest booted without them");
	log_failure();
	/* Its open device would pin the module. QEMU changes no memory slot meanwhile. */
	if (vm && preload_launch.is_incoming) {
		hvpmu_vm_free(vm);
		vm = nullptr;
	}
	pthread_mutex_unlock(&lock);
}

/*
 * Exit here: QEMU would treat a refused register as its own bug, and not say
 * why.
 */
void preload_refuse_state(const char *reason)
{
	fprintf(stderr,
		"hvpmu: this guest cannot run without branch records, but %s\n",
		reason);
	_exit(EXIT_FAILURE);
}
