/* SPDX-License-Identifier: GPL-2.0 */
/* Between vendor-independent records and filters, and each vendor's registers. */
#ifndef HVPMU_X86_LBR_FORMAT_H
#define HVPMU_X86_LBR_FORMAT_H

#include "shared/vpmu.h"
#include "shared/x86/registers.h"

struct hvpmu_slot hvpmu_arch_lbr_encode(const struct hvpmu_record *record);
struct hvpmu_record hvpmu_arch_lbr_decode(const struct hvpmu_slot *slot);
u32 hvpmu_arch_lbr_ctl_to_filter(u64 control);
u64 hvpmu_arch_lbr_filter_to_ctl(u32 filter);

struct hvpmu_slot hvpmu_lbrv2_encode(const struct hvpmu_record *record);
struct hvpmu_record hvpmu_lbrv2_decode(const struct hvpmu_slot *slot);
u32 hvpmu_lbrv2_select_to_filter(u64 select);
u64 hvpmu_lbrv2_filter_to_select(u32 filter);

static inline u32 hvpmu_make_plm(bool kernel, bool user)
{
	return (kernel ? HVPMU_RING_KERNEL : 0) | (user ? HVPMU_RING_USER : 0);
}

#endif
