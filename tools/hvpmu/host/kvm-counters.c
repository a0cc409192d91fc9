// SPDX-License-Identifier: GPL-2.0
/* See kvm-counters.h. The module makes the same checks on a vCPU, when it is attached. */
#include "tools/hvpmu/host/kvm-counters.h"

#ifdef __aarch64__

bool kvm_lacks_counters(void)
{
	return false;
}

#else

#include <fcntl.h>
#include <linux/kvm.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "shared/counters.h"
#include "shared/x86/registers.h"

#define MAX_CPUID_ENTRIES 256
#define PERFMON_MIN_VERSION 2
#define AMD_PERFCTR_CORE BIT(23)

static bool advertises_counters(const struct kvm_cpuid_entry2 *entry)
{
	if (__builtin_cpu_is("intel"))
		return entry->function == LEAF_PERFMON &&
		       (u8)entry->eax >= PERFMON_MIN_VERSION &&
		       (u8)(entry->eax >> 16) == HVPMU_COUNTER_BITS;
	return entry->function == LEAF_EXTENDED_FEATURES &&
	       (entry->ecx & AMD_PERFCTR_CORE);
}

static bool probe_missing_counters(int kvm_fd)
{
	union {
		struct kvm_cpuid2 header;
		u8 bytes[sizeof(struct kvm_cpuid2) +
			 MAX_CPUID_ENTRIES * sizeof(struct kvm_cpuid_entry2)];
	} buffer = { .bytes = {} };
	struct kvm_cpuid2 *cpuid = &buffer.header;

	/* KVM has this capability only with enable_pmu=1. */
	if (!ioctl(kvm_fd, KVM_CHECK_EXTENSION, KVM_CAP_PMU_CAPABILITY))
		return true;
	cpuid->nent = MAX_CPUID_ENTRIES;
	if (ioctl(kvm_fd, KVM_GET_SUPPORTED_CPUID, cpuid))
		return false;
	for (u32 i = 0; i < cpuid->nent; i++)
		if (advertises_counters(&cpuid->entries[i]))
			return false;
	return true;
}

bool kvm_lacks_counters(void)
{
	int kvm_fd = open("/dev/kvm", O_RDWR | O_CLOEXEC);
	bool lacks_counters = kvm_fd >= 0 && probe_missing_counters(kvm_fd);

	if (kvm_fd >= 0)
		close(kvm_fd);
	return lacks_counters;
}

#endif
