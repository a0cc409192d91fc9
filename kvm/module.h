/* SPDX-License-Identifier: GPL-2.0 */
/* The module's control path, from the top down. All of it may sleep. */
#ifndef HVPMU_MODULE_H
#define HVPMU_MODULE_H

#include "kvm/vcpus.h"

/* device.c */
int hvpmu_device_init(void);
void hvpmu_device_exit(void);

/* device-access.c */
bool hvpmu_is_perfmon_capable(void);
bool hvpmu_may_use_kvm(void);

/* status.c: HVPMU_GET_INFO, HVPMU_NEXT_VCPU and HVPMU_GET_PROFILE_OWNER. */
long hvpmu_get_info(void __user *argument);
long hvpmu_get_next_vcpu(struct hvpmu_vcpu_status __user *argument);
long hvpmu_get_profile_owner(struct hvpmu_profile_owner __user *argument);

/* vcpu-fd.c: HVPMU_ATTACH. Returns a descriptor, which owns the attached vCPU. */
long hvpmu_create_vcpu_fd(void __user *argument);

/* attach.c */
int hvpmu_attach_init(void);
void hvpmu_attach_exit(void);
struct hvpmu_vcpu *hvpmu_attach(const struct hvpmu_attach *request);
void hvpmu_detach(struct hvpmu_vcpu *v);
/* The bytes of kernel memory that @v itself takes. */
size_t hvpmu_vcpu_get_size(const struct hvpmu_vcpu *v);

/* switch.c: HVPMU_SWITCH. */
int hvpmu_set_records_enabled(bool enable);

/* hook-users.c. Call these with hvpmu_vcpus_lock held, */
int hvpmu_select_vcpu_hooks(bool is_off);
bool hvpmu_needs_more_hooks(const struct hvpmu_vcpu *v);
int hvpmu_get_hooks(const struct hvpmu_vcpu *v);
/* and these without. */
void hvpmu_put_hooks(const struct hvpmu_vcpu *v);
/* With vcpu->mutex held: put the entry and exit hooks in, if @v requests them. */
void hvpmu_install_entry_hooks(struct hvpmu_vcpu *v);
void hvpmu_hook_users_exit(void);

#endif
