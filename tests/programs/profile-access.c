// SPDX-License-Identifier: GPL-2.0
/*
 * profile-access VMM_PID [COMMAND...]: start a profile of that VM, and print whether its
 * descriptor gives guest memory and samples. Then execute COMMAND, with the descriptor as
 * standard input. With "-" for VMM_PID, use standard input instead of a new profile.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "shared/abi.h"

/* EAGAIN means an empty queue, not a denial. */
static void print_result(const char *operation, long result)
{
	printf("%s=%s\n", operation,
	       result >= 0 || errno == EAGAIN ? "ok" : strerrorname_np(errno));
	fflush(stdout);
}

static void start_profile(pid_t vmm_pid)
{
	struct hvpmu_profile_request request = { vmm_pid, HVPMU_RINGS, 10 };
	int device_fd = open(HVPMU_PROC_FILE, O_RDONLY), fd;

	if (device_fd < 0)
		err(1, HVPMU_PROC_FILE);
	fd = ioctl(device_fd, HVPMU_PROFILE, &request);
	print_result("profile", fd);
	close(device_fd);
	if (fd < 0)
		exit(0);
	dup2(fd, STDIN_FILENO);
}

int main(int argc, char **argv)
{
	struct hvpmu_host_sample sample;
	char bytes[8];
	struct hvpmu_read_guest request = { 0, (uintptr_t)bytes,
					    sizeof(bytes) };

	if (argc < 2)
		errx(2, "usage: profile-access VMM_PID|- [COMMAND...]");
	if (strcmp(argv[1], "-"))
		start_profile(atoi(argv[1]));
	print_result("memory", ioctl(STDIN_FILENO, HVPMU_READ_GUEST, &request));
	print_result("samples", read(STDIN_FILENO, &sample, sizeof(sample)));
	if (argc > 2 && execvp(argv[2], argv + 2))
		err(1, "%s", argv[2]);
}
