// SPDX-License-Identifier: GPL-2.0
/*
 * switcher VCPUS [attached]: create a VM that never runs. For each number on standard
 * input, load and put each vCPU that many times, and print the minimum instruction
 * count of one load and put, averaged over the vCPUs; or 0 if there is no counter. An
 * input of 0 reattaches the vCPUs.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shared/abi.h"

#define MAX_VCPUS 1024

static int vcpu_fds[MAX_VCPUS], handle_fds[MAX_VCPUS], nr_vcpus, counter_fd;

static __u64 read_instruction_count(void)
{
	__u64 count;

	return read(counter_fd, &count, sizeof(count)) > 0 ? count : 0;
}

/*
 * The ioctl must not allocate. KVM_GET_REGS does, and the cost of charging that to a
 * cgroup differs from one process to the next by as much as the hooks cost.
 */
static __u64 measure_min_switch_cost(int vcpu_fd, int nr_iterations)
{
	__u64 initial_value, cost, min_cost = ~0ULL;

	while (nr_iterations--) {
		initial_value = read_instruction_count();
		if (ioctl(vcpu_fd, KVM_GET_TSC_KHZ, 0) < 0)
			err(1, "KVM_GET_TSC_KHZ");
		cost = read_instruction_count() - initial_value;
		min_cost = cost < min_cost ? cost : min_cost;
	}
	return min_cost;
}

static void reattach_vcpus(void)
{
	struct hvpmu_attach request = {
		.settings = { HVPMU_FACE_ARCH_LBR,
			      .counters = HVPMU_COUNTERS_CLOCK, .depth = 32,
			      .budget = 10 }
	};
	int i, device_fd = open(HVPMU_DEVICE, O_RDWR);

	for (i = 0; i < nr_vcpus; i++) {
		if (handle_fds[i])
			close(handle_fds[i]);
		request.vcpu_fd = vcpu_fds[i];
		handle_fds[i] = ioctl(device_fd, HVPMU_ATTACH, &request);
		if (handle_fds[i] < 0)
			err(1, "HVPMU_ATTACH");
	}
	close(device_fd);
}

int main(int argc, char **argv)
{
	struct perf_event_attr attr = { .size = sizeof(attr),
					.config = PERF_COUNT_HW_INSTRUCTIONS };
	int i, nr_iterations,
		vm_fd = ioctl(open("/dev/kvm", O_RDWR), KVM_CREATE_VM, 0);

	nr_vcpus = argc > 1 ? atoi(argv[1]) : 0;
	if (ioctl(vm_fd, KVM_CREATE_IRQCHIP, 0) || nr_vcpus < 1 ||
	    nr_vcpus > MAX_VCPUS)
		errx(1, "cannot create a VM with VCPUS=%d", nr_vcpus);
	for (i = 0; i < nr_vcpus; i++) {
		vcpu_fds[i] = ioctl(vm_fd, KVM_CREATE_VCPU, i);
		if (vcpu_fds[i] < 0)
			err(1, "KVM_CREATE_VCPU");
	}
	if (argc > 2)
		reattach_vcpus();
	counter_fd = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
	setlinebuf(stdout);
	while (scanf("%d", &nr_iterations) == 1) {
		__u64 total_cost = 0;

		if (!nr_iterations)
			reattach_vcpus();
		for (i = 0; nr_iterations && i < nr_vcpus; i++)
			total_cost += measure_min_switch_cost(vcpu_fds[i],
							      nr_iterations);
		printf("%llu\n", total_cost / nr_vcpus);
	}
	return 0;
}
