// SPDX-License-Identifier: GPL-2.0
/* Finding which kind of LBR this host has. */
#include "kvm/hardware/x86/lbr-backends.h"

const struct hvpmu_branch_hw *__init hvpmu_arch_probe_branch_hw(void)
{
	const struct hvpmu_branch_hw *branch_hw = hvpmu_probe_arch_lbr();

	if (!branch_hw)
		branch_hw = hvpmu_probe_lbr_v2();
	return branch_hw ?: hvpmu_probe_legacy_lbr();
}
