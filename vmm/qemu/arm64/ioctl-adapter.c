// SPDX-License-Identifier: GPL-2.0
/*
 * The ioctls of arm64's QEMU. It saves every register that KVM lists, so it is
 * told of some more, which never reach KVM and hold the vPMU: docs/dev/state-format.md. A
 * QEMU that does not list them refuses such a state. So they are listed for every
 * incoming guest, and removed again for one that turns out to have no vPMU.
 *
 * QEMU makes and sets up a vCPU on that vCPU's own thread, and always reads or
 * writes the whole list on one thread, in rising order.
 */
#include <assert.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "shared/base.h"
#include "vmm/device.h"
#include "vmm/qemu/attachments.h"
#include "vmm/qemu/ioctl-adapter.h"
#include "vmm/qemu/arm64/register-list.h"
#include "vmm/state-format.h"

/*
 * The extra registers use the last coprocessor number. KVM assigns those from
 * the first, so they do not collide.
 */
#define FIRST_WORD (KVM_REG_ARM64 | KVM_REG_SIZE_U64 | KVM_REG_ARM_COPROC_MASK)
#define NR_WORDS (sizeof(struct payload) / sizeof(u64))
#define VBAR_EL1 ARM64_SYS_REG(3, 0, 12, 0, 0)

/*
 * The start of a struct hvpmu_state, whose rest is zero; BRBE's needs about half of it. A
 * later release can append registers, since QEMU accepts a stream that has fewer.
 */
struct payload {
	u8 state[HVPMU_FIXED_STATE_BYTES];
	u64 vpmu_is_exposed;
};

static thread_local union {
	struct payload fields;
	u64 word[NR_WORDS];
} payload;

static thread_local int new_vcpu = -1; /* created, but not yet initialised */
static thread_local bool
	has_run; /* inferred from the VBAR_EL1 that QEMU last wrote */

static atomic_bool has_pmu; /* QEMU has asked for PMUv3 */
static atomic_bool booted_without_vpmu; /* known from a loaded state */
static atomic_uint
	nr_register_lists; /* of vCPUs, with the extra registers in them */

static int get_list(int fd, struct kvm_reg_list *list)
{
	u64 i, capacity = list->n;
	int result = hvpmu_ioctl(fd, KVM_GET_REG_LIST, list);

	if (result && result != -E2BIG)
		return result;
	list->n += NR_WORDS;
	if (capacity < list->n)
		return -E2BIG;
	for (i = 0; i < NR_WORDS; i++)
		list->reg[list->n - NR_WORDS + i] = FIRST_WORD + i;
	nr_register_lists++;
	return 0;
}

static void save_to_payload(struct hvpmu_vcpu *vcpu)
{
	struct payload *fields = &payload.fields;
	struct hvpmu_state state = {};

	/* The guest keeps running. A QEMU that loads this state reports it as missing. */
	if (vcpu && hvpmu_vcpu_save(vcpu, &state))
		fprintf(stderr, "hvpmu: %s\n", hvpmu_error());
	assert(hvpmu_state_get_size(&state) <= sizeof(fields->state));
	fields->vpmu_is_exposed = vcpu && preload_vpmu_is_exposed();
	memcpy(fields->state, &state, sizeof(fields->state));
}

static void restore_from_payload(struct hvpmu_vcpu *vcpu, int fd)
{
	struct hvpmu_state state = {};
	struct hvpmu_requirements requirements;
	struct hvpmu_state current_state;

	if (!payload.fields.vpmu_is_exposed) {
		if (has_run && !preload_vpmu_is_exposed()) {
			preload_guest_booted_without_vpmu();
			booted_without_vpmu = true;
		}
		return;
	}
	memcpy(&state, payload.fields.state, sizeof(payload.fields.state));
	/* A stream of an earlier release has no header. */
	if (!vcpu) {
		if (hvpmu_state_get_requirements(&state, &requirements))
			preload_refuse_state(hvpmu_error());
		preload_attach_saved(&requirements);
		vcpu = preload_find_vcpu(fd);
	}
	if (!vcpu)
		preload_refuse_state("one of its vCPUs is not attached");
	preload_mark_vpmu_exposed();
	/*
	 * QEMU usually just writes back what it has read. Skip the restore
	 * then, since it would lose the records.
	 */
	if (!hvpmu_vcpu_save(vcpu, &current_state) &&
	    !memcmp(&current_state, &state, sizeof(state)))
		return;
	if (hvpmu_vcpu_restore(vcpu, &state))
		preload_refuse_state(hvpmu_error());
}

static int access_register(struct hvpmu_vcpu *vcpu, int fd,
			   unsigned int request, const struct kvm_one_reg *reg)
{
	u64 *value = (u64 *)(uintptr_t)reg->addr, i = reg->id - FIRST_WORD;

	if (request == KVM_SET_ONE_REG && reg->id == VBAR_EL1)
		has_run = *value;
	if (i >= NR_WORDS)
		return hvpmu_ioctl(fd, request, reg);
	if (request == KVM_GET_ONE_REG) {
		if (!i)
			save_to_payload(vcpu);
		*value = payload.word[i];
	} else {
		payload.word[i] = *value;
		if (i < NR_WORDS - 1)
			return 0;
		restore_from_payload(vcpu, fd);
		if (booted_without_vpmu && qemu_shorten_list(value, NR_WORDS))
			nr_register_lists--;
	}
	return 0;
}

bool adapter_extend_stream(void)
{
	return true;
}

void adapter_describe_guest(struct stream_header *header)
{
	if (has_pmu)
		header->flags |= STREAM_USES_KVM_PMU;
	if (nr_register_lists)
		header->flags |= STREAM_HAS_REGISTERS;
}

const char *adapter_expect_guest(const struct stream_header *header)
{
	return nr_register_lists ? nullptr :
				   "this QEMU has started without them";
}

int adapter_ioctl(struct hvpmu_vcpu *vcpu, int fd, unsigned int request,
		  void *argument)
{
	static const struct preload_vcpu_ops no_ops;
	int result;

	if (request == KVM_GET_ONE_REG || request == KVM_SET_ONE_REG)
		return access_register(vcpu, fd, request, argument);
	if (request == KVM_GET_REG_LIST && (vcpu || preload_launch.is_incoming))
		return get_list(fd, argument);
	result = hvpmu_ioctl(fd, request, argument);
	/* QEMU also makes other VMs, to see what KVM can do. */
	if (request == KVM_CREATE_VCPU && fd == preload_vm_fd)
		new_vcpu = result;
	if (request != KVM_ARM_VCPU_INIT || result)
		return result;
	/* The last of these calls is for one of the guest's own vCPUs. */
	has_pmu = ((struct kvm_vcpu_init *)argument)->features[0] &
		  BIT(KVM_ARM_VCPU_PMU_V3);
	if (fd == new_vcpu) {
		new_vcpu = -1;
		preload_attach(fd, nullptr, &no_ops, nullptr);
	}
	return result;
}
