/* SPDX-License-Identifier: GPL-2.0 */
/* Whether KVM on this host uses its mediated PMU, for the library and the adapter. */
#ifndef HVPMU_MEDIATED_PMU_H
#define HVPMU_MEDIATED_PMU_H

#include <fcntl.h>
#include <unistd.h>

static inline bool parameter_is_on(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	char value;
	bool is_on = fd >= 0 && read(fd, &value, 1) == 1 && value == 'Y';

	if (fd >= 0)
		close(fd);
	return is_on;
}

static inline bool pmu_is_mediated(void)
{
	return parameter_is_on(
		       "/sys/module/kvm_amd/parameters/enable_mediated_pmu") ||
	       parameter_is_on(
		       "/sys/module/kvm_intel/parameters/enable_mediated_pmu");
}

#endif
