// SPDX-License-Identifier: GPL-2.0
/* /dev/hvpmu, for VMMs and for monitoring tools. */
#include <fcntl.h>
#include <stdint.h>
#include <string.h>

#include "vmm/device.h"
#include "vmm/error.h"
#include "vmm/hvpmu.h"

int hvpmu_open(void)
{
	int fd = open(HVPMU_DEVICE, O_RDWR | O_CLOEXEC);

	if (fd < 0)
		fd = open(HVPMU_PROC_FILE, O_RDONLY | O_CLOEXEC);
	if (fd >= 0)
		return fd;
	if (errno == ENOENT)
		return hvpmu_set_error(ENOENT,
				       "the hvpmu module is not loaded");
	if (errno == EACCES)
		return hvpmu_set_error(
			EACCES,
			"cannot open %s: %m; it is for users of /dev/kvm",
			HVPMU_PROC_FILE);
	return hvpmu_set_error(errno, "cannot open %s: %m", HVPMU_PROC_FILE);
}

int hvpmu_get_info(int device, struct hvpmu_info *info)
{
	if (hvpmu_ioctl(device, HVPMU_GET_INFO, info))
		return hvpmu_set_error(
			errno,
			"the hvpmu module does not answer HVPMU_GET_INFO on descriptor %d: %m",
			device);
	if (info->abi_version < HVPMU_ABI_VERSION)
		return hvpmu_set_error(
			EOPNOTSUPP,
			"the hvpmu module has ABI version %u, and this library needs %u; reload the module",
			info->abi_version, HVPMU_ABI_VERSION);
	return 0;
}

int hvpmu_switch(int device, int on)
{
	int err = hvpmu_ioctl(device, HVPMU_SWITCH, (void *)(uintptr_t)!!on);

	if (err == -EBUSY)
		return hvpmu_set_error(
			EBUSY,
			"a livepatch holds a function that hvpmu hooks; see the kernel's log");
	return err ? hvpmu_set_error(-err, "cannot switch the module %s: %m",
				     on ? "on" : "off") :
		     0;
}

/* @number is the errno of HVPMU_ADJUST. */
static int set_adjust_error(const struct hvpmu_adjust *request, int number)
{
	int pid = request->pid;

	switch (number) {
	case EPERM:
		return hvpmu_set_error(
			number,
			"changing the running VM of pid %d needs root, or CAP_SYS_ADMIN",
			pid);
	case ESRCH:
		return hvpmu_set_error(
			number,
			"pid %d has no vCPU attached to hvpmu; its VM can get branch records only at its next start",
			pid);
	case EINVAL:
		return hvpmu_set_error(
			number,
			"invalid settings for pid %d: budget=%u recorder=%u paused=%u no_host_profile=%u",
			pid, request->budget, request->recorder,
			request->paused, request->no_host_profile);
	case EOPNOTSUPP:
		if (request->recorder == HVPMU_RECORDER_SOFTWARE)
			return hvpmu_set_error(
				number,
				"recorder=software is not available on this host, or lacks a feature that the guest of pid %d booted with, such as call stacks",
				pid);
		return hvpmu_set_error(
			number,
			"recorder=%s needs branch hardware with the features that the guest of pid %d booted with, which this host lacks",
			request->recorder == HVPMU_RECORDER_AUTO ? "auto" :
								   "hardware",
			pid);
	case EMEDIUMTYPE:
		return hvpmu_set_error(
			number,
			"the VM of pid %d uses KVM's own LBR, which hvpmu does not control",
			pid);
	default:
		return hvpmu_set_error(
			number, "cannot change the running VM of pid %d: %s",
			pid, strerror(number));
	}
}

int hvpmu_adjust(int device, int pid, const struct hvpmu_config *config)
{
	struct hvpmu_adjust request = {
		.pid = pid,
		.budget = config->budget,
		.recorder = config->recorder,
		.paused = config->paused,
		.no_host_profile = config->no_host_profile,
	};
	int err = hvpmu_ioctl(device, HVPMU_ADJUST, &request);

	return err ? set_adjust_error(&request, -err) : 0;
}

int hvpmu_next_vcpu(int device, struct hvpmu_vcpu_status *status)
{
	int err = hvpmu_ioctl(device, HVPMU_NEXT_VCPU, status);

	if (err == -ENOENT)
		return 0;
	return err ? hvpmu_set_error(-err, "cannot list the vCPUs: %m") : 1;
}

int hvpmu_get_profile_owner(int device, int vmm_pid,
			    struct hvpmu_profile_owner *owner)
{
	int err;

	*owner = (struct hvpmu_profile_owner){ .vmm_pid = vmm_pid };
	err = hvpmu_ioctl(device, HVPMU_GET_PROFILE_OWNER, owner);
	if (err == -ENOENT || err == -ESRCH)
		return 0;
	return err ? hvpmu_set_error(
			     -err,
			     "cannot get the owner of the profile of pid %d: %m",
			     vmm_pid) :
		     1;
}
