// SPDX-License-Identifier: GPL-2.0
/*
 * reads [records]: the host's instructions for one trapped RDMSR. It prints
 * them for KVM's own DEBUGCTL with no hook installed; then with another vCPU attached;
 * and, given an argument, for a record of that vCPU's, for its LBR_CTL, and for a
 * WRMSR of a record.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shared/abi.h"
#include "shared/x86/registers.h"

#define NR_ACCESSES 20
#define NR_ITERATIONS 50

/* 1: rdmsr; dec %si; jnz 1b; out %al, $0x80; and then the same with wrmsr */
static const char code[] =
	"\x0f\x32\x4e\x75\xfb\xe6\x80\x0f\x30\x4e\x75\xfb\xe6\x80";
#define RDMSR_LOOP 0
#define WRMSR_LOOP 7
static int counter_fd;

static int check_syscall(int result)
{
	if (result < 0)
		err(1, "a system call");
	return result;
}

static int create_vcpu(void)
{
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct kvm_userspace_memory_region region = {
		.guest_phys_addr = 0xffff0000,
		.memory_size = 4096,
		.userspace_addr = (unsigned long)page,
	};
	int vm_fd = check_syscall(
		ioctl(open("/dev/kvm", O_RDWR), KVM_CREATE_VM, 0));

	memcpy(page, code, sizeof(code));
	check_syscall(ioctl(vm_fd, KVM_SET_USER_MEMORY_REGION, &region));
	check_syscall(ioctl(vm_fd, KVM_CREATE_IRQCHIP, 0));
	return check_syscall(ioctl(vm_fd, KVM_CREATE_VCPU, 0));
}

/* The minimum excludes the runs that were interrupted. */
static __u64 measure_min_instructions(int vcpu_fd, int loop_address, __u32 msr,
				      int nr_accesses)
{
	struct kvm_regs regs = { .rcx = msr, .rsi = nr_accesses, .rflags = 2 };
	__u64 initial_value, final_value, min_count = ~0ULL;

	for (int i = 0; i < NR_ITERATIONS; i++) {
		regs.rip = loop_address;
		check_syscall(ioctl(vcpu_fd, KVM_SET_REGS, &regs));
		check_syscall(read(counter_fd, &initial_value,
				   sizeof(initial_value)));
		check_syscall(ioctl(vcpu_fd, KVM_RUN, 0));
		check_syscall(
			read(counter_fd, &final_value, sizeof(final_value)));
		min_count = final_value - initial_value < min_count ?
				    final_value - initial_value :
				    min_count;
	}
	return min_count;
}

static void print_cost(int vcpu_fd, int loop_address, __u32 msr)
{
	printf("%llu\n",
	       (measure_min_instructions(vcpu_fd, loop_address, msr,
					 1 + NR_ACCESSES) -
		measure_min_instructions(vcpu_fd, loop_address, msr, 1)) /
		       NR_ACCESSES);
}

int main(int argc, char **argv)
{
	struct perf_event_attr attr = { .size = sizeof(attr),
					.config = PERF_COUNT_HW_INSTRUCTIONS,
					.exclude_guest = 1 };
	struct hvpmu_attach attach = {
		create_vcpu(),
		.settings = { HVPMU_FACE_ARCH_LBR,
			      .counters = HVPMU_COUNTERS_CLOCK, .depth = 32,
			      .budget = 10 },
	};
	int unattached_vcpu_fd = create_vcpu();

	counter_fd = check_syscall(
		syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0));
	print_cost(unattached_vcpu_fd, RDMSR_LOOP, IA32_DEBUGCTL);
	check_syscall(ioctl(open(HVPMU_DEVICE, O_RDWR), HVPMU_ATTACH, &attach));
	print_cost(unattached_vcpu_fd, RDMSR_LOOP, IA32_DEBUGCTL);
	if (argc == 1)
		return 0;
	/* Of the three MSR ranges, the vPMU model checks this one last. */
	print_cost(attach.vcpu_fd, RDMSR_LOOP, IA32_LBR_0_INFO + 31);
	print_cost(attach.vcpu_fd, RDMSR_LOOP, IA32_LBR_CTL);
	print_cost(attach.vcpu_fd, WRMSR_LOOP, IA32_LBR_0_INFO + 31);
	return 0;
}
