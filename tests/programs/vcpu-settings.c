// SPDX-License-Identifier: GPL-2.0
/* vcpu-settings PID: the settings of each attached vCPU of that VMM, as lines of JSON. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "shared/abi.h"

int main(int argc, char **argv)
{
	struct hvpmu_vcpu_status status = { 0 };
	const struct hvpmu_settings *settings = &status.settings;
	int device_fd = open(HVPMU_DEVICE, O_RDWR);

	if (argc != 2 || device_fd < 0)
		return EXIT_FAILURE;
	while (!ioctl(device_fd, HVPMU_NEXT_VCPU, &status))
		if (status.pid == strtoul(argv[1], NULL, 10))
			printf("{\"depth\": %u, \"counters\": \"%s\", \"paused\": %u}\n",
			       settings->depth,
			       settings->counters == HVPMU_COUNTERS_KVM ?
				       "kvm" :
				       "clock",
			       settings->paused);
	return EXIT_SUCCESS;
}
