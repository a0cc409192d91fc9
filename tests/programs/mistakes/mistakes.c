// SPDX-License-Identifier: GPL-2.0
/* mistakes TRIAL: a VMM whose calls of the library fail. It prints the resulting state. */
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <uuid/uuid.h>

#include "shared/base.h"
#include "tools/hvpmu/selftest/trial.h"
#include "vmm/vm.h"

static struct hvpmu_config config;
static struct machine machine;

static void exit_on_error(const char *error)
{
	if (error)
		errx(1, "%s", error);
}

/* On an AMD host, KVM has no counters for an Intel guest. */
static void test_attach_errors(void)
{
	struct {
		u32 nent, padding;
		struct kvm_cpuid_entry2 entries[256];
	} cpuid = { 256 };
	bool is_advertised = false;

	config.counters = HVPMU_COUNTERS_KVM;
	if (!driver_create(&machine, &config, HVPMU_FACE_ARCH_LBR, false) ||
	    ioctl(machine.vcpu_fd, KVM_GET_CPUID2, &cpuid))
		errx(1, "attaching succeeded, or KVM_GET_CPUID2 failed");
	while (cpuid.nent--)
		is_advertised |= cpuid.entries[cpuid.nent].function == 0x1c;
	puts(is_advertised ? "a face is announced" : "no face is announced");
}

/* A state in format 1, of an Arch LBR guest whose last fixed counter is 77. */
static struct hvpmu_state make_format_1_state(u8 depth)
{
	constexpr size_t LBR_DEPTH_OFFSET = 4;
	constexpr size_t LAST_VALUE_OFFSET = 112;

	return (struct hvpmu_state){
		.magic = HVPMU_STATE_MAGIC,
		.version = 1,
		.data = { HVPMU_FACE_ARCH_LBR, depth,
			  [LBR_DEPTH_OFFSET] = depth,
			  [LAST_VALUE_OFFSET] = 77 },
	};
}

/* Another depth needs another CPUID, which KVM refuses once the vCPU has run. */
static void test_restore_errors(void)
{
	struct hvpmu_state state = make_format_1_state(8);

	exit_on_error(
		driver_create(&machine, &config, HVPMU_FACE_ARCH_LBR, false) ?:
			machine_run(&machine));
	if (!hvpmu_vcpu_restore(machine.vcpu, &state))
		errx(1, "hvpmu_vcpu_restore() accepted depth=8");
	exit_on_error(machine_run(&machine));
	puts(machine.vm->restored_settings.face ?
		     "the VM keeps the refused depth" :
		     "it runs on");
}

/* On an Intel host, where the vCPU has more counters than format 1 has. */
static void revert_to_format_1(void)
{
	struct hvpmu_state state = make_format_1_state(32);
	struct hvpmu_requirements requirements;
	struct {
		u32 nr, padding;
		struct kvm_msr_entry msr;
	} fixed_counter = { .nr = 1, .msr.index = 0x30b };

	exit_on_error(
		driver_create(&machine, &config, HVPMU_FACE_ARCH_LBR, false) ?:
			machine_run(&machine));
	if (hvpmu_vcpu_restore(machine.vcpu, &state) ||
	    hvpmu_vcpu_save(machine.vcpu, &state) ||
	    hvpmu_state_get_requirements(&state, &requirements))
		errx(1, "%s", hvpmu_error());
	if (ioctl(machine.vcpu_fd, KVM_GET_MSRS, &fixed_counter) != 1)
		errx(1, "cannot read MSR %#x", fixed_counter.msr.index);
	printf("%u counters, and the last fixed one has %llu\n",
	       requirements.nr_general, fixed_counter.msr.data);
}

/* The first vCPU has KVM's counters, and one with timer-based counters needs another hook. */
static void attach_while_off(void)
{
	struct hvpmu_attach request = {
		.settings = { HVPMU_FACE_ARCH_LBR,
			      .counters = HVPMU_COUNTERS_CLOCK, .depth = 32,
			      .budget = 10 }
	};
	int handle;

	exit_on_error(
		driver_create(&machine, &config, HVPMU_FACE_AMD_LBR_V2, false));
	request.vcpu_fd = ioctl(machine.vm_fd, KVM_CREATE_VCPU, 1);
	hvpmu_switch(machine.vm->device, false);
	handle = ioctl(machine.vm->device, HVPMU_ATTACH, &request);
	printf("%s\n", handle < 0 ? strerrorname_np(errno) : "attached");
	hvpmu_switch(machine.vm->device, true);
}

static void attach_with_uuid(const char *uuid)
{
	struct hvpmu_vcpu *second_vcpu;

	exit_on_error(
		driver_create(&machine, &config, HVPMU_FACE_AMD_LBR_V2, false));
	uuid_parse(uuid, machine.vm->uuid);
	if (hvpmu_vcpu_attach(&second_vcpu, machine.vm,
			      ioctl(machine.vm_fd, KVM_CREATE_VCPU, 1),
			      machine.vcpu->arch.cpuid))
		errx(1, "%s", hvpmu_error());
	pause();
}

int main(int argc, char **argv)
{
	hvpmu_config_init(&config);
	config.counters = HVPMU_COUNTERS_AUTO;
	if (argc == 3 && !strcmp(argv[1], "pose"))
		attach_with_uuid(argv[2]);
	else if (argc == 2 && !strcmp(argv[1], "attach"))
		test_attach_errors();
	else if (argc == 2 && !strcmp(argv[1], "restore"))
		test_restore_errors();
	else if (argc == 2 && !strcmp(argv[1], "revert"))
		revert_to_format_1();
	else if (argc == 2 && !strcmp(argv[1], "off"))
		attach_while_off();
	else
		errx(2,
		     "usage: mistakes attach | restore | revert | off | pose UUID");
	return 0;
}
