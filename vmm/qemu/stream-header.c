// SPDX-License-Identifier: GPL-2.0
/* What the stream's header says on the source, and what the destination does with it. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "vmm/qemu/attachments.h"
#include "vmm/qemu/ioctl-adapter.h"
#include "vmm/qemu/subsection.h"

static_assert(sizeof(struct stream_header) == 48);

static struct stream_header transfer_buffer;

/*
 * A pmu=on that is on QEMU's own command line reaches the destination by itself, so a
 * guest without a vPMU needs a header only for the launcher's.
 */
static bool fill_header(struct stream_header *header)
{
	*header = (struct stream_header){};
	adapter_describe_guest(header);
	if (preload_launch.pmu != QEMU_PMU_ADDED)
		header->flags &= ~STREAM_USES_KVM_PMU;
	return preload_get_requirements(&header->requirements) ||
	       (header->flags & (STREAM_USES_KVM_PMU | STREAM_HAS_REGISTERS));
}

static void check_kvm_pmu(const struct stream_header *header)
{
	struct stream_header local_header = {};

	adapter_describe_guest(&local_header);
	if (!(header->flags & ~local_header.flags & STREAM_USES_KVM_PMU))
		return;
	fprintf(stderr,
		"hvpmu: this guest's counters would stop counting: it booted with KVM's PMU, which needs a host that has one, and the flag or pmu=on\n");
	_exit(EXIT_FAILURE);
}

static void *prepare_save(void *)
{
	return fill_header(&transfer_buffer) ? &transfer_buffer : nullptr;
}

static void *prepare_load(void *)
{
	return &transfer_buffer;
}

static void clear_header(void)
{
	transfer_buffer = (struct stream_header){};
}

/* The header is all zeros if the stream has none. */
static void accept_header(void)
{
	const struct stream_header *header = &transfer_buffer;
	const char *refusal_reason = adapter_expect_guest(header);

	if (!header->requirements.face)
		check_kvm_pmu(header);
	else if (refusal_reason)
		preload_refuse_state(refusal_reason);
	else
		preload_attach_saved(&header->requirements);
}

bool stream_header_install(void)
{
	static const struct subsection subsection = {
		.name = "configuration/hvpmu",
		.size = sizeof(transfer_buffer),
		.prepare_save = prepare_save,
		.prepare_load = prepare_load,
	};

	return subsection_add_to_configuration(&subsection, clear_header,
					       accept_header);
}

bool stream_header_is_needed(void)
{
	struct stream_header header;

	return fill_header(&header);
}
