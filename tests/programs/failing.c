// SPDX-License-Identifier: GPL-2.0
/*
 * failing [attach]: call HVPMU_WATCH with a hardware and a software counter, or
 * HVPMU_ATTACH. Fault injection fails the first allocation, then the second, and so on
 * until the call makes no more. For each error, print errno and the numbers of scopes
 * and host counters that remain.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "shared/events.h"

static int exchange_fail_nth(int fail_nth_fd, int n)
{
	char text[16] = "";

	if (pread(fail_nth_fd, text, sizeof(text) - 1, 0) < 0 ||
	    dprintf(fail_nth_fd, "%d", n) < 0)
		err(1, "fail-nth");
	return atoi(text);
}

static int create_vcpu(void)
{
	int vm_fd = ioctl(open("/dev/kvm", O_RDWR), KVM_CREATE_VM, 0);

	ioctl(vm_fd, KVM_CREATE_IRQCHIP, 0);
	return ioctl(vm_fd, KVM_CREATE_VCPU, 0);
}

int main(int argc, char **argv)
{
	int fail_nth_fd = open("/proc/thread-self/fail-nth", O_RDWR);
	int device_fd = open(HVPMU_DEVICE, O_RDWR), n, nr_remaining = 0;
	struct hvpmu_attach attach = {
		create_vcpu(), .settings = { HVPMU_FACE_ARCH_LBR,
					     .counters = HVPMU_COUNTERS_CLOCK,
					     .depth = 32, .budget = 10 }
	};

	for (n = 1; !nr_remaining; n++) {
		struct hvpmu_watch session_params = {
			0, HVPMU_ALL_VCPUS, 2,
			.event = { HVPMU_CPU_CLOCK,
				   HVPMU_EVENT(PERF_TYPE_HARDWARE,
					       PERF_COUNT_HW_INSTRUCTIONS) }
		};
		struct hvpmu_info info;
		int fd, error;

		exchange_fail_nth(fail_nth_fd, n);
		fd = argc > 1 ? ioctl(device_fd, HVPMU_ATTACH, &attach) :
				ioctl(device_fd, HVPMU_WATCH, &session_params);
		error = errno;
		nr_remaining = exchange_fail_nth(fail_nth_fd, 0);
		if (fd >= 0)
			close(fd);
		/* A detach removes the hooks one RCU grace period later. */
		sleep(argc - 1);
		if (fd < 0 && !ioctl(device_fd, HVPMU_GET_INFO, &info))
			printf("%d %u %u\n", error, info.monitors,
			       info.host_counters);
	}
	return 0;
}
