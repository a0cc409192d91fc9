// SPDX-License-Identifier: GPL-2.0
/*
 * Registers that Linux assumes to exist, and that the emulators lack. They
 * have no effect, and are here because an unknown register faults.
 */
#include "parts.h"

#define MSR_MICROCODE 0x8b
#define MSR_MISC_ENABLE 0x1a0
#define MISC_ENABLE_NO_PEBS BIT(12)

static const struct {
	bool intel;
	uint32_t msr;
	uint64_t initial, writable;
} registers[PMU_MAX_PLATFORM_MSRS] = {
	{ true, 0x17 }, /* PLATFORM_ID */
	{ true, MSR_MICROCODE, 0x7f00000000 },
	{ true, 0xce }, /* PLATFORM_INFO */
	{ true, 0x140 }, /* MISC_FEATURES_ENABLES */
	{ true, 0x179 }, /* MCG_CAP: no banks */
	{ true, 0x17a, 0, 7 }, /* MCG_STATUS */
	{ true, MSR_MISC_ENABLE, 0x881, 0x400001 }, /* no BTS */
	{ false, 0xc0010010 }, /* SYSCFG */
	{ false, 0xc0010015, 0, LOW_BITS(32) }, /* HWCR */
	{ false, 0xc001001f, 0, UINT64_MAX }, /* NB_CFG */
	{ false, 0xc0010058 }, /* MMIO_CONF_BASE */
	{ false, 0xc0010114 }, /* VM_CR */
	{ false, 0xc0011029, 0, UINT64_MAX }, /* DE_CFG */
};

enum pmu_access pmu_platform_access_msr(struct pmu *pmu, uint32_t msr,
					uint64_t *value, bool write)
{
	size_t i;

	for (i = 0; i < ARRAY_SIZE(registers) && registers[i].msr; i++) {
		uint64_t initial = registers[i].initial, change;
		enum pmu_access result;

		if (registers[i].msr != msr ||
		    registers[i].intel != pmu->model.intel)
			continue;
		if (msr == MSR_MISC_ENABLE && !pmu->model.pebs)
			initial |= MISC_ENABLE_NO_PEBS;
		change = *value ^ initial;
		/* Software writes a zero before it reads the revision. */
		if (msr == MSR_MICROCODE && write)
			change = *value;
		result = access_checked_register(&pmu->platform_flipped_bits[i],
						 registers[i].writable, &change,
						 write);
		*value = change ^ initial;
		return result;
	}
	return PMU_UNKNOWN;
}
