/* SPDX-License-Identifier: GPL-2.0 */
/* The architecture's part of the preloaded adapter. */
#ifndef HVPMU_IOCTL_ADAPTER_H
#define HVPMU_IOCTL_ADAPTER_H

#include "vmm/hvpmu.h"
#include "vmm/qemu/stream-header.h"

static inline bool disables_pmu(const struct kvm_enable_cap *cap)
{
	return cap->cap == KVM_CAP_PMU_CAPABILITY &&
	       (cap->args[0] & KVM_PMU_CAP_DISABLE);
}

/*
 * Handle one of KVM's ioctls, or pass it to the kernel. @vcpu is NULL unless @fd
 * is an attached vCPU. Returns the ioctl's result, or a negative errno.
 */
int adapter_ioctl(struct hvpmu_vcpu *vcpu, int fd, unsigned int request,
		  void *argument);

/* Add the architecture's subsections to QEMU's stream. Returns false on failure. */
[[nodiscard]] bool adapter_extend_stream(void);

/* Fill in the flags and the capabilities of this guest's @header. */
void adapter_describe_guest(struct stream_header *header);

/*
 * QEMU has begun to load a stream with this @header. Returns NULL, or why this QEMU
 * cannot restore the vPMU in it.
 */
const char *adapter_expect_guest(const struct stream_header *header);

#endif
