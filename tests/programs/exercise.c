// SPDX-License-Identifier: GPL-2.0
/*
 * exercise SEED ITERATIONS: a stress test of /dev/hvpmu. It checks the errors that the
 * ABI specifies. Then threads call random ioctls, on descriptors that other threads
 * close, with arguments that another thread modifies concurrently.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shared/events.h"

#define NR_VCPUS 4
#define NR_THREADS 3
#define FD_POOL_SIZE 8
/*
 * HVPMU_READ_GUEST writes to the address in its argument. A few flipped bits cannot
 * turn this one into the address of a variable of this program.
 */
#define READ_BUFFER_ADDRESS ((void *)0x2a5a5a5a5000)

union argument {
	struct hvpmu_attach attach;
	struct hvpmu_submit submit;
	struct hvpmu_vpmu_state state;
	struct hvpmu_watch watch;
	struct hvpmu_vcpu_status status;
	struct hvpmu_adjust adjust;
	struct hvpmu_profile_request profile;
	struct hvpmu_profile_owner owner;
	struct hvpmu_read_guest read;
	u8 bytes[1024];
};

static const unsigned long commands[] = {
	HVPMU_GET_INFO,	    HVPMU_ATTACH,
	HVPMU_NEXT_VCPU,    HVPMU_WATCH,
	HVPMU_GET_WORK,	    HVPMU_SUBMIT,
	HVPMU_RESET,	    HVPMU_GET_STATE,
	HVPMU_SET_STATE,    HVPMU_GET_ACTIVITY,
	HVPMU_NEXT_USAGE,   HVPMU_SET_BREAKPOINTS,
	HVPMU_ADJUST,	    HVPMU_PROFILE,
	HVPMU_READ_GUEST,   HVPMU_GET_PROFILE_OWNER,
	HVPMU_PROTECT_CODE,
};

static const struct hvpmu_settings settings = {
	HVPMU_FACE_ARCH_LBR, .counters = HVPMU_COUNTERS_CLOCK, .depth = 32,
	.budget = 10
};

static int device_fd, vm_fd, vcpu_fds[NR_VCPUS], nr_iterations;
static _Atomic int fd_pool[FD_POOL_SIZE], nr_successes, stop_requested;
static union argument arguments[NR_THREADS];
static void *read_buffer;

static void expect_errno(const char *description, int result,
			 int expected_errno)
{
	if (result >= 0 ? expected_errno : errno != expected_errno)
		errx(1, "%s: %s; expected: %s", description,
		     strerror(result >= 0 ? 0 : errno),
		     strerror(expected_errno));
}

static int attach_vcpu(int vcpu_fd, u32 flags)
{
	struct hvpmu_attach request = { vcpu_fd, flags, settings };

	return ioctl(device_fd, HVPMU_ATTACH, &request);
}

static int adjust_settings(u8 budget, u8 paused, u8 no_host_profile)
{
	struct hvpmu_adjust request = { getpid(), budget, HVPMU_RECORDER_AUTO,
					paused, no_host_profile };

	return ioctl(device_fd, HVPMU_ADJUST, &request);
}

static int start_profile(u32 frequency)
{
	struct hvpmu_profile_request request = { getpid(), HVPMU_RING_USER,
						 frequency };

	return ioctl(device_fd, HVPMU_PROFILE, &request);
}

/* The VM has one page, at 0. */
static void test_read_guest(int fd)
{
	char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct kvm_userspace_memory_region slot = {
		.memory_size = 4096, .userspace_addr = (uintptr_t)page
	};
	char text[8] = "";
	struct hvpmu_read_guest request = { 4088, (uintptr_t)text,
					    sizeof(text) };

	strcpy(page + 4088, "guest's");
	expect_errno("add a memory slot",
		     ioctl(vm_fd, KVM_SET_USER_MEMORY_REGION, &slot), 0);
	expect_errno("read guest memory", ioctl(fd, HVPMU_READ_GUEST, &request),
		     0);
	if (strcmp(text, "guest's"))
		errx(1, "HVPMU_READ_GUEST returned '%s'", text);
	request.physical++;
	expect_errno("read across pages", ioctl(fd, HVPMU_READ_GUEST, &request),
		     EINVAL);
	request.physical = 4096;
	expect_errno("read outside RAM", ioctl(fd, HVPMU_READ_GUEST, &request),
		     ENXIO);
}

static void test_profile(void)
{
	struct hvpmu_read_guest empty_request = {};
	struct hvpmu_host_sample sample;
	int fd = start_profile(1000);

	expect_errno("start a profile", fd, 0);
	expect_errno("start a second profile", start_profile(1000), EBUSY);
	expect_errno("frequency above the maximum",
		     start_profile(HVPMU_MAX_FREQUENCY + 1), EINVAL);
	expect_errno("read an empty queue", read(fd, &sample, sizeof(sample)),
		     EAGAIN);
	expect_errno("read with a short buffer", read(fd, &sample, 8), EINVAL);
	test_read_guest(fd);
	expect_errno("budget=0", adjust_settings(0, false, false), EINVAL);
	expect_errno("no_host_profile=1", adjust_settings(10, false, true), 0);
	expect_errno("read an ended profile", read(fd, &sample, sizeof(sample)),
		     0);
	expect_errno("read memory of an ended profile",
		     ioctl(fd, HVPMU_READ_GUEST, &empty_request), ESRCH);
	expect_errno("profile with no_host_profile=1", start_profile(1000),
		     EACCES);
	expect_errno("paused=1", adjust_settings(10, true, false), 0);
	expect_errno("profile with paused=1", start_profile(1000), ESHUTDOWN);
	expect_errno("paused=0", adjust_settings(10, false, false), 0);
	close(fd);
}

static void test_other_process(int handle_fd)
{
	struct hvpmu_vcpu_status status = {};
	struct hvpmu_watch session_params = { 0, HVPMU_ALL_VCPUS };
	int result;

	if (!fork()) {
		expect_errno("attach another process's vCPU",
			     attach_vcpu(vcpu_fds[1], 0), EPERM);
		expect_errno("use another process's handle",
			     ioctl(handle_fd, HVPMU_RESET), EPERM);
		expect_errno("setuid", setuid(65534), 0);
		expect_errno("unprivileged HVPMU_NEXT_VCPU",
			     ioctl(device_fd, HVPMU_NEXT_VCPU, &status),
			     ENOENT);
		expect_errno("unprivileged HVPMU_WATCH",
			     ioctl(device_fd, HVPMU_WATCH, &session_params),
			     EPERM);
		expect_errno("unprivileged HVPMU_PROFILE", start_profile(1000),
			     EPERM);
		expect_errno("unprivileged HVPMU_ADJUST",
			     adjust_settings(10, false, false), EPERM);
		expect_errno("unprivileged HVPMU_SWITCH",
			     ioctl(device_fd, HVPMU_SWITCH, 0), EPERM);
		_exit(0);
	}
	if (wait(&result) < 0 || result)
		exit(1);
}

static void test_breakpoints(int handle_fd)
{
	struct kvm_guest_debug guest_debug = { KVM_GUESTDBG_ENABLE |
					       KVM_GUESTDBG_SINGLESTEP };
	struct hvpmu_breakpoints invalid_dr7 = { .dr7 = 1ULL << 32 };
	struct hvpmu_breakpoints nonzero_reserved = { .reserved[2] = 1 };
	struct hvpmu_breakpoints breakpoint = { .address = { 0x5000 },
						.dr7 = 2 };
	struct kvm_debugregs guest_registers = {
		{ 0x1000, 0x2000, 0x3000, 0x4000 }, 0xffff0ff1, 0x10400
	};

	expect_errno("DR7 above 32 bits",
		     ioctl(handle_fd, HVPMU_SET_BREAKPOINTS, &invalid_dr7),
		     EINVAL);
	expect_errno("nonzero reserved field",
		     ioctl(handle_fd, HVPMU_SET_BREAKPOINTS, &nonzero_reserved),
		     EINVAL);
	expect_errno("enable single-stepping",
		     ioctl(vcpu_fds[0], KVM_SET_GUEST_DEBUG, &guest_debug), 0);
	expect_errno("breakpoint during guest debugging",
		     ioctl(handle_fd, HVPMU_SET_BREAKPOINTS, &breakpoint),
		     EBUSY);
	guest_debug.control = 0;
	expect_errno("disable single-stepping",
		     ioctl(vcpu_fds[0], KVM_SET_GUEST_DEBUG, &guest_debug), 0);
	expect_errno("KVM_SET_DEBUGREGS",
		     ioctl(vcpu_fds[0], KVM_SET_DEBUGREGS, &guest_registers),
		     0);
	/* The second call must not report the first call's breakpoint as the guest's. */
	expect_errno("set a breakpoint",
		     ioctl(handle_fd, HVPMU_SET_BREAKPOINTS, &breakpoint), 0);
	expect_errno("set the breakpoint again",
		     ioctl(handle_fd, HVPMU_SET_BREAKPOINTS, &breakpoint), 0);
	if (memcmp(breakpoint.guest_address, guest_registers.db,
		   sizeof(guest_registers.db)) ||
	    breakpoint.guest_dr6 != guest_registers.dr6 ||
	    breakpoint.guest_dr7 != guest_registers.dr7)
		errx(1,
		     "HVPMU_SET_BREAKPOINTS returned wrong guest debug registers");
}

static void test_kvm_recorder(void)
{
	struct hvpmu_attach request = { vcpu_fds[2], 0, settings };
	int handle_fd;

	request.settings.recorder = HVPMU_RECORDER_KVM;
	expect_errno("recorder=kvm with Arch LBR",
		     ioctl(device_fd, HVPMU_ATTACH, &request), EINVAL);
	request.settings.face = HVPMU_FACE_LEGACY_32;
	handle_fd = ioctl(device_fd, HVPMU_ATTACH, &request);
	expect_errno("recorder=kvm with legacy LBR", handle_fd, 0);
	expect_errno("attach after recorder=kvm", attach_vcpu(vcpu_fds[2], 0),
		     EEXIST);
	expect_errno("HVPMU_RESET with recorder=kvm",
		     ioctl(handle_fd, HVPMU_RESET), ENOTTY);
	close(handle_fd);
}

/* Returns a vCPU handle, which keeps the hooks installed. */
static int test_invalid_requests(void)
{
	struct hvpmu_submit submit = { .nr = HVPMU_MAX_DEPTH + 1 };
	struct hvpmu_watch session_params = {
		.nr_events = HVPMU_MAX_HOST_COUNTERS + 1
	};
	struct hvpmu_vpmu_state state = {};
	int handle_fd = attach_vcpu(vcpu_fds[0], 0);

	expect_errno("attach", handle_fd, 0);
	expect_errno("attach twice", attach_vcpu(vcpu_fds[0], 0), EEXIST);
	expect_errno("an unknown flag", attach_vcpu(vcpu_fds[1], 1U << 31),
		     EINVAL);
	expect_errno("vcpu_fd=-1", attach_vcpu(-1, 0), EBADF);
	expect_errno("vcpu_fd is a VM", attach_vcpu(vm_fd, 0), EBADF);
	expect_errno("vcpu_fd is a handle", attach_vcpu(handle_fd, 0), EBADF);
	expect_errno("NULL argument", ioctl(device_fd, HVPMU_ATTACH, NULL),
		     EFAULT);
	expect_errno("wrong argument size",
		     ioctl(device_fd, HVPMU_ATTACH + (1 << _IOC_SIZESHIFT),
			   &state),
		     ENOTTY);
	expect_errno("too many records",
		     ioctl(handle_fd, HVPMU_SUBMIT, &submit), E2BIG);
	expect_errno("zeroed state", ioctl(handle_fd, HVPMU_SET_STATE, &state),
		     EINVAL);
	expect_errno("too many events",
		     ioctl(device_fd, HVPMU_WATCH, &session_params), EINVAL);
	test_breakpoints(handle_fd);
	test_profile();
	test_kvm_recorder();
	test_other_process(handle_fd);
	return handle_fd;
}

static void prepare_argument(union argument *argument, unsigned long command,
			     int fd, unsigned int *seed)
{
	memset(argument, 0, sizeof(*argument));
	if (command == HVPMU_ATTACH)
		argument->attach = (struct hvpmu_attach){
			vcpu_fds[rand_r(seed) % NR_VCPUS], 0, settings
		};
	else if (command == HVPMU_SUBMIT)
		argument->submit =
			(struct hvpmu_submit){ 1, (uintptr_t)argument + 128,
					       rand_r(seed) % 34 };
	else if (command == HVPMU_WATCH)
		argument->watch =
			(struct hvpmu_watch){ getpid(), rand_r(seed) % 3 - 1 };
	else if (command == HVPMU_ADJUST)
		argument->adjust = (struct hvpmu_adjust){ getpid(), 10 };
	else if (command == HVPMU_PROFILE)
		argument->profile = (struct hvpmu_profile_request){ getpid(),
								    HVPMU_RINGS,
								    1000 };
	else if (command == HVPMU_GET_PROFILE_OWNER)
		argument->owner = (struct hvpmu_profile_owner){ getpid() };
	else if (command == HVPMU_READ_GUEST)
		argument->read =
			(struct hvpmu_read_guest){ 0, (uintptr_t)read_buffer,
						   64 };
	else if (command == HVPMU_SET_STATE)
		ioctl(fd, HVPMU_GET_STATE, argument);
	while (rand_r(seed) % 2)
		argument->bytes[rand_r(seed) % (_IOC_SIZE(command) ?: 1)] ^=
			1 << rand_r(seed) % 8;
}

static void *call_random_ioctls(void *initial_seed)
{
	union argument *argument = &arguments[(long)initial_seed % NR_THREADS];
	unsigned int seed = (long)initial_seed;
	struct kvm_regs regs;

	for (int i = 0; i < nr_iterations; i++) {
		unsigned long command =
			commands[rand_r(&seed) % ARRAY_SIZE(commands)];
		int result, fd = _IOC_NR(command) < 8 ?
					 device_fd :
					 fd_pool[rand_r(&seed) % FD_POOL_SIZE];

		prepare_argument(argument, command, fd, &seed);
		result = ioctl(fd, command,
			       rand_r(&seed) % 16 ? argument : (void *)-4096);
		nr_successes += result >= 0;
		if (result > 0 || rand_r(&seed) % 32 == 0)
			close(atomic_exchange(
				&fd_pool[rand_r(&seed) % FD_POOL_SIZE],
				result > 0 ? result : -1));
		ioctl(vcpu_fds[rand_r(&seed) % NR_VCPUS], KVM_GET_REGS, &regs);
	}
	return NULL;
}

static void *mutate_arguments(void *initial_seed)
{
	for (unsigned int seed = (long)initial_seed; !stop_requested;
	     usleep(20))
		((volatile u8 *)arguments[rand_r(&seed) % NR_THREADS]
			 .bytes)[rand_r(&seed) % 256] ^= 1;
	return NULL;
}

int main(int argc, char **argv)
{
	struct hvpmu_watch session_params = { 0, HVPMU_ALL_VCPUS };
	long seed = argc > 2 ? atol(argv[1]) * NR_THREADS : 0;
	pthread_t threads[NR_THREADS], mutator_thread;

	nr_iterations = argc > 2 ? atoi(argv[2]) : 0;
	device_fd = open(HVPMU_DEVICE, O_RDWR);
	vm_fd = ioctl(open("/dev/kvm", O_RDWR), KVM_CREATE_VM, 0);
	expect_errno("KVM_CREATE_IRQCHIP", ioctl(vm_fd, KVM_CREATE_IRQCHIP, 0),
		     0);
	for (int i = 0; i < NR_VCPUS; i++)
		vcpu_fds[i] = ioctl(vm_fd, KVM_CREATE_VCPU, i);
	fd_pool[0] = dup(test_invalid_requests());
	expect_errno("HVPMU_WATCH",
		     ioctl(device_fd, HVPMU_WATCH, &session_params), 0);

	read_buffer = mmap(READ_BUFFER_ADDRESS, 4096, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE,
			   -1, 0);
	if (read_buffer == MAP_FAILED)
		err(1, "mmap at %p", READ_BUFFER_ADDRESS);
	for (int i = 1; i < FD_POOL_SIZE; i++)
		fd_pool[i] = -1;
	pthread_create(&mutator_thread, NULL, mutate_arguments, (void *)seed);
	for (long i = 0; i < NR_THREADS; i++)
		pthread_create(&threads[i], NULL, call_random_ioctls,
			       (void *)(seed + i));
	for (int i = 0; i < NR_THREADS; i++)
		pthread_join(threads[i], NULL);
	stop_requested = 1;
	pthread_join(mutator_thread, NULL);
	printf("%d\n", nr_successes);
	return 0;
}
