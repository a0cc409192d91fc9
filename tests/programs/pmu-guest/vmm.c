// SPDX-License-Identifier: GPL-2.0
/*
 * pmu-vmm IMAGE MODEL ATTRIBUTES [TASK [GUEST_INDEX SWITCHES]]: run the bare-metal
 * guest on the self-test's VMM. Instead of GUEST_INDEX SWITCHES, the sysfs file of a
 * PCI BAR may be given to pass through. With state=off the guest runs on stock KVM, and
 * the vendor of the vPMU MODEL must be the host's.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/programs/pmu-guest/protocol.h"
#include "tools/hvpmu/selftest/machine.h"
#include "vmm/vm.h"

#define REAL_MODE_CODE 0xa000

struct registers {
	struct kvm_regs regs;
	struct kvm_sregs sregs;
};

static const struct {
	const char *vendor;
	u32 signature;
} models[] = {
	[HVPMU_FACE_ARCH_LBR] = { "GenuineIntel", 0x806f8 },
	[HVPMU_FACE_AMD_LBR_V2] = { "AuthenticAMD", 0xa10f11 },
	[HVPMU_FACE_LEGACY_16] = { "GenuineIntel", 0x306c3 },
	[HVPMU_FACE_LEGACY_32] = { "GenuineIntel", 0x50654 },
};

static const char *const task_names[NR_TASKS] = {
	"usual",	"worst",     "counters",    "counters-recording",
	"counters-off", "unsampled", "detach",	    "direct",
	"last-branch",	"spy",	     "debug-store",
};

static struct machine machine;
static struct mailbox *mailbox;
static long nr_switches;
static void *bar;

static struct registers get_registers(void)
{
	struct registers registers;

	if (ioctl(machine.vcpu_fd, KVM_GET_REGS, &registers.regs) ||
	    ioctl(machine.vcpu_fd, KVM_GET_SREGS, &registers.sregs))
		err(1, "reading the registers");
	return registers;
}

static void set_registers(const struct registers *registers)
{
	if (ioctl(machine.vcpu_fd, KVM_SET_SREGS, &registers->sregs) ||
	    ioctl(machine.vcpu_fd, KVM_SET_REGS, &registers->regs))
		err(1, "writing the registers");
}

static void run_vcpu(void)
{
	int result;

	do
		result = machine.vcpu ? hvpmu_vcpu_run(machine.vcpu) :
			 ioctl(machine.vcpu_fd, KVM_RUN, 0) ? -errno :
							      0;
	while (result == -EINTR);
	if (result)
		errx(1, "KVM_RUN: %s", strerror(-result));
}

static void read_stats(void)
{
	struct hvpmu_vcpu_status status = {};
	int device_fd = hvpmu_open();

	while (hvpmu_next_vcpu(device_fd, &status) > 0)
		if (status.pid == (u32)getpid())
			mailbox->stats = status.stats;
	close(device_fd);
}

static void set_hvpmu_enabled(bool enable)
{
	int device_fd = hvpmu_open();

	if (hvpmu_switch(device_fd, enable))
		errx(1, "cannot switch hvpmu");
	close(device_fd);
}

static void filter_msr(bool deny)
{
	u8 allow_bitmap[8] = { !deny };
	struct kvm_msr_filter filter = {
		.ranges[0] = { KVM_MSR_FILTER_READ, 1,
			       mailbox->vpmu_model == HVPMU_FACE_ARCH_LBR ?
				       0x1500 :
				       0xc0010300,
			       allow_bitmap },
	};

	if (ioctl(machine.vm_fd, KVM_X86_SET_MSR_FILTER, &filter))
		err(1, "KVM_X86_SET_MSR_FILTER");
}

static void yield_cpu(void)
{
	struct rusage usage;

	sched_yield();
	getrusage(RUSAGE_SELF, &usage);
	mailbox->switch_target_reached = usage.ru_nivcsw >= nr_switches;
}

/* Run a loop in real mode, and then resume the guest at the address in its RDX. */
static void run_real_mode(void)
{
	/* 1: dec %ecx; jnz 1b; out %al, $0x80 */
	static const char code[] = "\x66\x49\x75\xfc\xe6\x80";
	struct registers saved_registers = get_registers(),
			 real_mode = saved_registers;

	memcpy(machine.memory + REAL_MODE_CODE, code, sizeof(code));
	real_mode.sregs.cr0 = 0x30;
	real_mode.sregs.efer &= ~0x500;
	real_mode.sregs.cs = (struct kvm_segment){ 0, 0xffff, .type = 11,
						   .present = 1, .s = 1 };
	real_mode.regs.rip = REAL_MODE_CODE;
	real_mode.regs.rcx = 50000000;
	set_registers(&real_mode);
	run_vcpu();
	/* KVM may or may not have stepped over the guest's OUT already. */
	saved_registers.regs.rip = saved_registers.regs.rdx;
	set_registers(&saved_registers);
}

static void read_image(const char *path)
{
	FILE *file = fopen(path, "r");

	if (!file || !fread(machine.memory + PMU_GUEST_IMAGE, 1,
			    GUEST_MEMORY - PMU_GUEST_IMAGE, file))
		err(1, "%s", path);
	fclose(file);
}

static void pass_bar_through(const char *path)
{
	struct kvm_userspace_memory_region region = { 1, 0, PMU_GUEST_BAR,
						      HVPMU_PAGE };
	int fd = open(path, O_RDWR);

	bar = mmap(nullptr, HVPMU_PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
		   0);
	region.userspace_addr = (uintptr_t)bar;
	if (bar == MAP_FAILED ||
	    ioctl(machine.vm_fd, KVM_SET_USER_MEMORY_REGION, &region) ||
	    hvpmu_vm_set_memory(machine.vm, &region))
		err(1, "%s", path);
	close(fd);
	mailbox->has_bar = true;
}

static void handle_exits(void)
{
	struct registers boot_registers = get_registers();

	boot_registers.regs.rip = PMU_GUEST_IMAGE;
	boot_registers.regs.rsp = PMU_GUEST_STACK - 8;
	set_registers(&boot_registers);
	for (;;) {
		run_vcpu();
		if (machine.run->exit_reason == KVM_EXIT_MMIO) {
			mailbox->mmio_accesses++;
		} else if (machine.run->exit_reason != KVM_EXIT_IO) {
			/* The guest has sent itself an INIT, or jumped into MMIO. */
			if (++mailbox->boot_count > 2)
				errx(1, "exit %u at %#llx",
				     machine.run->exit_reason,
				     get_registers().regs.rip);
			boot_registers.sregs.apic_base =
				get_registers().sregs.apic_base;
			set_registers(&boot_registers);
		} else if (machine.run->io.port == PORT_PRINT) {
			putchar(get_registers().regs.rax);
		} else if (machine.run->io.port == PORT_STATS) {
			read_stats();
		} else if (machine.run->io.port == PORT_SWITCH) {
			set_hvpmu_enabled((u8)get_registers().regs.rax);
		} else if (machine.run->io.port == PORT_FILTER) {
			filter_msr((u8)get_registers().regs.rax);
		} else if (machine.run->io.port == PORT_YIELD) {
			yield_cpu();
		} else if (machine.run->io.port == PORT_REAL_MODE) {
			run_real_mode();
		} else {
			return;
		}
	}
}

static void detach_from_hvpmu(void)
{
	if (ioctl(machine.vcpu_fd, KVM_SET_CPUID2, machine.vcpu->arch.cpuid))
		err(1, "KVM_SET_CPUID2");
	hvpmu_vcpu_detach(machine.vcpu);
	machine.vcpu = nullptr;
}

static void pin_to_cpu(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	sched_setaffinity(0, sizeof(set), &set);
}

static bool is_cpu1_lbr_enabled(int msr_fd)
{
	bool is_amd = machine.vm->info.unit == HVPMU_UNIT_AMD_LBR_V2;
	u64 control;

	if (pread(msr_fd, &control, sizeof(control),
		  is_amd ? 0xc000010f : 0x14ce) < 0)
		err(1, "the MSRs of CPU 1");
	return control & (is_amd ? 0x40 : 1);
}

static void *detach_while_recording(void *unused)
{
	int msr_fd = open("/dev/cpu/1/msr", O_RDONLY);

	pin_to_cpu(0);
	while (!is_cpu1_lbr_enabled(msr_fd))
		;
	close(machine.vcpu->handle);
	printf("%s the detach disables the host LBR\n",
	       is_cpu1_lbr_enabled(msr_fd) ? "not ok" : "ok");
	exit(0);
}

int main(int argc, char **argv)
{
	unsigned int task = 0, vpmu_model = argc > 3 ? atoi(argv[2]) : 0;
	struct hvpmu_config config;
	const char *error_message;
	pthread_t thread;
	bool use_stock_kvm;

	while (argc > 4 && task < NR_TASKS && strcmp(argv[4], task_names[task]))
		task++;
	hvpmu_config_init(&config);
	config.counters = HVPMU_COUNTERS_AUTO;
	if (!vpmu_model || vpmu_model >= ARRAY_SIZE(models) ||
	    task == NR_TASKS || hvpmu_config_parse(&config, argv[3]))
		errx(2,
		     "usage: pmu-vmm IMAGE MODEL ATTRIBUTES [TASK [GUEST_INDEX SWITCHES]]");
	use_stock_kvm = !config.on;
	config.on = true;
	error_message = machine_create(&machine, &config,
				       models[vpmu_model].vendor,
				       models[vpmu_model].signature);
	if (error_message)
		errx(1, "%s", error_message);
	if (use_stock_kvm)
		detach_from_hvpmu();
	read_image(argv[1]);
	mailbox = (struct mailbox *)(machine.memory + MAILBOX);
	*mailbox = (struct mailbox){ vpmu_model, task,
				     argc > 6 ? atoi(argv[5]) : 0 };
	nr_switches = argc > 6 ? atol(argv[6]) : 0;
	if (argc == 6)
		pass_bar_through(argv[5]);
	setlinebuf(stdout);
	if (task == TASK_DETACH) {
		pin_to_cpu(1);
		pthread_create(&thread, nullptr, detach_while_recording,
			       nullptr);
	}
	handle_exits();
	machine_destroy(&machine);
	return 0;
}
