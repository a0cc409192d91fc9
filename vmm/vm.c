// SPDX-License-Identifier: GPL-2.0
/* A VM: its configuration, its memory slots and its log. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "vmm/arch-ops.h"
#include "vmm/device.h"
#include "vmm/error.h"

int hvpmu_vm_new(struct hvpmu_vm **result, int vm_fd,
		 const struct hvpmu_config *config, const __u8 uuid[16],
		 hvpmu_log_fn *log, void *opaque)
{
	struct hvpmu_info info;
	struct hvpmu_vm *vm;
	int err, device;

	if (!config->on)
		return hvpmu_set_error(EINVAL,
				       "the configuration has state=off");
	device = hvpmu_open();
	if (device < 0)
		return device;
	err = hvpmu_get_info(device, &info) ?:
		      hvpmu_arch.prepare_vm(vm_fd, config, &info);
	vm = err ? nullptr : malloc(sizeof(*vm));
	if (!vm) {
		close(device);
		return err ?: hvpmu_set_error(ENOMEM, "out of memory");
	}
	*vm = (struct hvpmu_vm){
		.device = device,
		.info = info,
		.config = *config,
		.log = log,
		.opaque = opaque,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	if (uuid)
		memcpy(vm->uuid, uuid, sizeof(vm->uuid));
	hvpmu_memory_init(&vm->memory);
	*result = vm;
	return 0;
}

void hvpmu_vm_free(struct hvpmu_vm *vm)
{
	while (vm->nr_lines)
		free(vm->line[--vm->nr_lines]);
	hvpmu_memory_destroy(&vm->memory);
	close(vm->device);
	free(vm);
}

bool hvpmu_vm_was_restored(struct hvpmu_vm *vm)
{
	bool was_restored;

	pthread_mutex_lock(&vm->lock);
	was_restored = vm->restored_settings.face;
	pthread_mutex_unlock(&vm->lock);
	return was_restored;
}

int hvpmu_check_has_vpmu(const struct hvpmu_vcpu *vcpu)
{
	if (hvpmu_has_vpmu(vcpu))
		return 0;
	return hvpmu_set_error(
		EOPNOTSUPP,
		"vcpu_fd %d uses KVM's own LBR, and has no vPMU state to save",
		vcpu->fd);
}

int hvpmu_vm_set_memory(struct hvpmu_vm *vm,
			const struct kvm_userspace_memory_region *region)
{
	if (hvpmu_memory_set(&vm->memory, region))
		return hvpmu_set_error(ENOMEM, "out of memory");
	return 0;
}

/*
 * Returns true, and takes ownership of @line, if it is new and the log has
 * room.
 */
static bool add_log_line(struct hvpmu_vm *vm, char *line)
{
	unsigned int i = 0;
	bool is_added;

	pthread_mutex_lock(&vm->lock);
	while (i < vm->nr_lines && strcmp(vm->line[i], line))
		i++;
	is_added = i == vm->nr_lines && i < ARRAY_SIZE(vm->line);
	if (is_added)
		vm->line[vm->nr_lines++] = line;
	pthread_mutex_unlock(&vm->lock);
	return is_added;
}

void hvpmu_vm_log(struct hvpmu_vm *vm, const char *format, ...)
{
	va_list arguments;
	char *line;
	int length;

	va_start(arguments, format);
	length = vasprintf(&line, format, arguments);
	va_end(arguments);
	if (length < 0)
		return;
	if (!add_log_line(vm, line))
		free(line);
	else if (vm->log)
		vm->log(vm->opaque, line);
}
