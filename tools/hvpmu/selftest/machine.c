// SPDX-License-Identifier: GPL-2.0
/* Create and run the self-test's one-vCPU VM: the architecture-neutral part. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tools/hvpmu/selftest/machine.h"

static constexpr unsigned int TIMEOUT_SECONDS = 5;

static volatile sig_atomic_t timed_out;

const char *format_errno_message(const char *operation)
{
	static char message[128];

	snprintf(message, sizeof(message), "%s: %m", operation);
	return message;
}

static const char *add_memory(struct machine *machine)
{
	struct kvm_userspace_memory_region region = { .memory_size =
							      MACHINE_MEMORY };

	machine->memory = mmap(nullptr, MACHINE_MEMORY, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	region.userspace_addr = (uintptr_t)machine->memory;
	if (machine->memory == MAP_FAILED ||
	    ioctl(machine->vm_fd, KVM_SET_USER_MEMORY_REGION, &region))
		return format_errno_message("mapping guest memory");
	return hvpmu_vm_set_memory(machine->vm, &region) ? hvpmu_error() :
							   nullptr;
}

const char *machine_create(struct machine *machine,
			   const struct hvpmu_config *config,
			   const char *vendor, __u32 signature)
{
	*machine = (struct machine){
		.kvm_fd = -1,
		.vm_fd = -1,
		.vcpu_fd = -1,
		.memory = MAP_FAILED,
		.run = MAP_FAILED,
	};
	machine->kvm_fd = open("/dev/kvm", O_RDWR | O_CLOEXEC);
	if (machine->kvm_fd < 0)
		return format_errno_message("/dev/kvm");
	machine->vm_fd = ioctl(machine->kvm_fd, KVM_CREATE_VM, BOARD_VM_TYPE);
	if (machine->vm_fd < 0 || board_create_irqchip(machine))
		return format_errno_message("KVM_CREATE_VM");
	if (hvpmu_vm_new(&machine->vm, machine->vm_fd, config, nullptr, nullptr,
			 nullptr))
		return hvpmu_error();
	machine->vcpu_fd = ioctl(machine->vm_fd, KVM_CREATE_VCPU, 0);
	if (machine->vcpu_fd >= 0)
		machine->run = mmap(nullptr, sizeof(*machine->run), PROT_READ,
				    MAP_SHARED, machine->vcpu_fd, 0);
	if (machine->run == MAP_FAILED)
		return format_errno_message("KVM_CREATE_VCPU");
	return add_memory(machine) ?: board_boot(machine, vendor, signature);
}

static void handle_alarm(int signal_number)
{
	timed_out = 1;
	/* Re-arm, in case this signal came just before KVM_RUN and was missed. */
	alarm(1);
}

/* VMX's exit reasons for a failed entry, and the errors of VMLAUNCH itself. */
static const char *get_entry_failure_text(__u64 reason)
{
	switch (reason) {
	case 0x80000021:
		return "invalid guest state";
	case 0x80000022:
		return "an MSR could not be loaded";
	case 0x80000029:
		return "a machine check";
	case 7:
		return "invalid control fields";
	case 8:
		return "invalid host state";
	case UINT32_MAX:
	case UINT64_MAX:
		return "an invalid VMCB";
	default:
		return "see the processor's manual";
	}
}

static const char *format_unexpected_exit(const struct kvm_run *run)
{
	__u64 reason = run->fail_entry.hardware_entry_failure_reason;
	static char message[128];

	if (run->exit_reason == KVM_EXIT_SHUTDOWN)
		return "the guest shut down (KVM_EXIT_SHUTDOWN)";
	if (run->exit_reason == KVM_EXIT_FAIL_ENTRY)
		snprintf(message, sizeof(message),
			 "VM entry failed on CPU %u, with reason %#llx: %s",
			 run->fail_entry.cpu, reason,
			 get_entry_failure_text(reason));
	else if (run->exit_reason == KVM_EXIT_INTERNAL_ERROR)
		snprintf(message, sizeof(message),
			 "KVM_EXIT_INTERNAL_ERROR with suberror %u",
			 run->internal.suberror);
	else
		snprintf(message, sizeof(message),
			 "KVM_RUN ended with exit reason %u", run->exit_reason);
	return message;
}

const char *machine_run(struct machine *machine)
{
	struct sigaction action = { .sa_handler = handle_alarm };
	int err;

	sigaction(SIGALRM, &action, nullptr);
	timed_out = 0;
	alarm(TIMEOUT_SECONDS);
	do
		err = board_run(machine);
	while (err == -EINTR && !timed_out);
	alarm(0);

	errno = -err;
	if (err)
		return timed_out ? "timeout: the guest received no PMI" :
				   format_errno_message("KVM_RUN");
	return machine->run->exit_reason == BOARD_EXIT_REASON ?
		       nullptr :
		       format_unexpected_exit(machine->run);
}

void machine_destroy(struct machine *machine)
{
	if (machine->vcpu)
		hvpmu_vcpu_detach(machine->vcpu);
	if (machine->vm)
		hvpmu_vm_free(machine->vm);
	if (machine->run != MAP_FAILED)
		munmap(machine->run, sizeof(*machine->run));
	if (machine->memory != MAP_FAILED)
		munmap(machine->memory, MACHINE_MEMORY);
	close(machine->vcpu_fd);
	close(machine->vm_fd);
	close(machine->kvm_fd);
}
