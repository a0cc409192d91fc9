// SPDX-License-Identifier: GPL-2.0
/*
 * libhvpmu for stock QEMU: a wrapper around ioctl(), linked with the library's objects.
 * The launcher preloads it, with the domain configuration in HVPMU_CONFIG and HVPMU_UUID.
 *
 * This file handles what is the same on every architecture, and passes KVM's other
 * ioctls to ARCH/ioctl-adapter.c. Both keep their state in attachments.c.
 */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "vmm/config/launcher.h"
#include "vmm/device.h"
#include "vmm/qemu/attachments.h"
#include "vmm/qemu/ioctl-adapter.h"
#include "vmm/qemu/stream-header.h"

/* From Linux 6.8. Its argument begins like KVM_SET_USER_MEMORY_REGION's. */
#define SET_USER_MEMORY_REGION2 _IOW(KVMIO, 0x49, __u8[160])

/*
 * Remove the adapter from the environment, so that programs that QEMU starts,
 * such as network scripts, do not load it. This waits until a VM is created,
 * because the emulator may be a wrapper script that has yet to start QEMU.
 */
static void clean_environment(void)
{
	const char *preloads = getenv("LD_PRELOAD") ?: "";

	if (!strncmp(preloads, HVPMU_PRELOAD ":", sizeof(HVPMU_PRELOAD)))
		setenv("LD_PRELOAD", preloads + sizeof(HVPMU_PRELOAD), true);
	else if (!strcmp(preloads, HVPMU_PRELOAD))
		unsetenv("LD_PRELOAD");
	unsetenv("HVPMU_CONFIG");
	unsetenv("HVPMU_UUID");
	unsetenv(HVPMU_ENV_INCOMING);
	unsetenv(HVPMU_ENV_PMU);
}

/* KVM's selftests, which preload the adapter themselves, migrate nothing. */
static void adopt_vm(int fd)
{
	clean_environment();
	preload_adopt_vm(fd);
	if (preload_launch.pmu != QEMU_PMU_UNKNOWN &&
	    !(stream_header_install() && adapter_extend_stream()))
		preload_disable_records(
			"this QEMU's migration stream cannot take hvpmu's subsections");
}

static int kvm_ioctl(int fd, unsigned int request, void *argument)
{
	struct hvpmu_vcpu *vcpu = preload_find_vcpu(fd);
	int result;

	if (request == KVM_RUN)
		preload_prepare_run(vcpu);
	if (vcpu && request == KVM_RUN)
		return hvpmu_vcpu_run(vcpu);
	if (vcpu && request == KVM_SET_GUEST_DEBUG)
		return hvpmu_vcpu_set_guest_debug(vcpu, argument);

	result = adapter_ioctl(vcpu, fd, request, argument);
	if (result < 0)
		return result;
	switch (request) {
	case KVM_CREATE_VM:
		adopt_vm(result);
		break;
	case KVM_ENABLE_CAP:
		if (disables_pmu(argument))
			preload_disable_records(
				"the VMM has turned the guest's PMU off");
		break;
	case KVM_MEMORY_ENCRYPT_OP:
		preload_disable_records("the guest is encrypted");
		break;
	case KVM_SET_USER_MEMORY_REGION:
	case SET_USER_MEMORY_REGION2:
		preload_set_memory(argument);
		break;
	}
	return result;
}

[[gnu::visibility("default")]] int ioctl(int fd, unsigned long request, ...)
{
	va_list arguments;
	void *argument;
	int result;

	va_start(arguments, request);
	argument = va_arg(arguments, void *);
	va_end(arguments);
	if (_IOC_TYPE(request) != KVMIO)
		return syscall(SYS_ioctl, fd, request, argument);

	/*
	 * QEMU passes the request as a signed int. Use 32 bits, as the kernel
	 * does.
	 */
	result = kvm_ioctl(fd, request, argument);
	if (result >= 0)
		return result;
	errno = -result;
	return -1;
}
