/* SPDX-License-Identifier: GPL-2.0 */
#ifndef HVPMU_DEVICE_H
#define HVPMU_DEVICE_H

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

/*
 * ioctl(), but with a negative errno as its result. It makes the system call
 * itself, because the adapter for QEMU replaces libc's ioctl().
 */
static inline int hvpmu_ioctl(int fd, unsigned long request,
			      const void *argument)
{
	long result = syscall(SYS_ioctl, fd, request, argument);

	return result < 0 ? -errno : result;
}

#endif
