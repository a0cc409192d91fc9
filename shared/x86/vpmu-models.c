// SPDX-License-Identifier: GPL-2.0
/* The list of x86's vPMU models. */
#include "shared/x86/vpmu-models.h"

const struct hvpmu_vpmu_ops *hvpmu_get_vpmu_ops(enum hvpmu_face_id id)
{
	switch (id) {
	case HVPMU_FACE_ARCH_LBR:
		return &hvpmu_arch_lbr_vpmu_ops;
	case HVPMU_FACE_AMD_LBR_V2:
		return &hvpmu_amd_vpmu_ops;
	case HVPMU_FACE_LEGACY_16:
		return &hvpmu_legacy_16_vpmu_ops;
	case HVPMU_FACE_LEGACY_32:
		return &hvpmu_legacy_32_vpmu_ops;
	default:
		return NULL;
	}
}
