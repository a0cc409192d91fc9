/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The attributes of a domain configuration. The table is defined in a header because both
 * libhvpmu, which does not export it, and libconfig.a use it.
 *
 * tests/unit/test-attributes.c checks the schema and the bash completion against it.
 */
#ifndef HVPMU_ATTRIBUTE_TABLE_H
#define HVPMU_ATTRIBUTE_TABLE_H

#include <stddef.h>

#include "shared/base.h"
#include "vmm/hvpmu.h"

/* Whether an attribute can change while the VM runs. */
enum config_live_mode : u8 {
	CONFIG_FIXED_AT_BOOT, /* no: it determines the vPMU that the guest has probed */
	CONFIG_START_ONLY, /* no: it is read only when the VM starts */
	CONFIG_LIVE, /* yes: hvpmu_adjust() applies it */
	CONFIG_LIVE_AS_PAUSED, /* yes: the change is applied to "paused" instead */
};

struct config_keyword {
	const char *text;
	u8 value;
};

struct config_attribute {
	const char *name;
	size_t offset; /* of its one-byte field in struct hvpmu_config */
	struct config_keyword
		keywords[5]; /* the default first; ends at a null text */
	u8 max_number; /* if not 0, the numbers from 1 to this are values too */
	u8 default_value;
	bool omit_if_zero; /* from the text of hvpmu_config_format() */
	enum config_live_mode live_mode;
	const char *help;
};

/* In the order of hvpmu_config_format(). */
static const struct config_attribute config_attributes[] = {
	{
		.name = "state",
		.offset = offsetof(struct hvpmu_config, on),
		.keywords = { { "on", true }, { "off", false } },
		.default_value = true,
		.live_mode = CONFIG_LIVE_AS_PAUSED,
		.help = "off, when live, means paused=yes",
	},
	{
		.name = "recorder",
		.offset = offsetof(struct hvpmu_config, recorder),
		.keywords = { { "auto", HVPMU_RECORDER_AUTO },
			      { "hardware", HVPMU_RECORDER_HARDWARE },
			      { "software", HVPMU_RECORDER_SOFTWARE } },
		.default_value = HVPMU_RECORDER_AUTO,
		.live_mode = CONFIG_LIVE,
		.help = "the source of branch records",
	},
	{
		.name = "counters",
		.offset = offsetof(struct hvpmu_config, counters),
		.keywords = { { "kvm", HVPMU_COUNTERS_KVM },
			      { "auto", HVPMU_COUNTERS_AUTO },
			      { "clock", HVPMU_COUNTERS_CLOCK } },
		.default_value = HVPMU_COUNTERS_KVM,
		.live_mode = CONFIG_FIXED_AT_BOOT,
		.help = "KVM's counters, or timer-based ones",
	},
	{
		.name = "features",
		.offset = offsetof(struct hvpmu_config, features),
		.keywords = { { "portable", HVPMU_FEATURES_PORTABLE },
			      { "hardware", HVPMU_FEATURES_HARDWARE } },
		.default_value = HVPMU_FEATURES_PORTABLE,
		.live_mode = CONFIG_FIXED_AT_BOOT,
		.help = "hardware adds Arch LBR call stacks",
	},
	{
		.name = "depth",
		.offset = offsetof(struct hvpmu_config, depth),
		.keywords = { { "8", 8 },
			      { "16", 16 },
			      { "32", 32 },
#ifdef __aarch64__
			      { "64", 64 }
#endif
		},
		.default_value = 0,
		.omit_if_zero = true,
		.live_mode = CONFIG_FIXED_AT_BOOT,
		.help = "records per sample; default: the maximum",
	},
	{
		.name = "budget",
		.offset = offsetof(struct hvpmu_config, budget),
		.keywords = { { "off", HVPMU_BUDGET_OFF } },
		.max_number = 99,
		.default_value = 10,
		.omit_if_zero = true,
		.live_mode = CONFIG_LIVE,
		.help = "overhead limit, in percent of vCPU time",
	},
	{
		.name = "access",
		.offset = offsetof(struct hvpmu_config, access),
		.keywords = { { "auto", HVPMU_ACCESS_AUTO },
			      { "emulated", HVPMU_ACCESS_EMULATED } },
		.default_value = HVPMU_ACCESS_AUTO,
		.omit_if_zero = true,
		.live_mode = CONFIG_FIXED_AT_BOOT,
		.help = "emulated disables LBR passthrough",
	},
	{
		.name = "precise",
		.offset = offsetof(struct hvpmu_config, precise),
		.keywords = { { "auto", HVPMU_PRECISE_AUTO },
			      { "emulated", HVPMU_PRECISE_EMULATED },
			      { "off", HVPMU_PRECISE_OFF } },
		.default_value = HVPMU_PRECISE_AUTO,
		.omit_if_zero = true,
		.live_mode = CONFIG_FIXED_AT_BOOT,
		.help = "PEBS, for an Intel CPU model",
	},
	{
		.name = "paused",
		.offset = offsetof(struct hvpmu_config, paused),
		.keywords = { { "no", false }, { "yes", true } },
		.default_value = false,
		.omit_if_zero = true,
		.live_mode = CONFIG_LIVE,
		.help = "keep the vPMU, but record no branches",
	},
	{
		.name = "host-profile",
		.offset = offsetof(struct hvpmu_config, no_host_profile),
		.keywords = { { "yes", false }, { "no", true } },
		.default_value = false,
		.omit_if_zero = true,
		.live_mode = CONFIG_LIVE,
		.help = "whether hvpmu record may profile the guest",
	},
	{
		.name = "required",
		.offset = offsetof(struct hvpmu_config, required),
		.keywords = { { "no", false }, { "yes", true } },
		.default_value = false,
		.live_mode = CONFIG_START_ONLY,
		.help = "refuse to start without branch records",
	},
};

#define for_each_config_attribute(attribute)                                \
	for (const struct config_attribute *attribute = config_attributes;  \
	     attribute < config_attributes + ARRAY_SIZE(config_attributes); \
	     attribute++)

#define for_each_config_keyword(keyword, attribute)                        \
	for (const struct config_keyword *keyword = (attribute)->keywords; \
	     keyword->text; keyword++)

/* Returns nullptr if no attribute has @name. */
static inline const struct config_attribute *config_find_attribute(
	const char *name)
{
	for_each_config_attribute(attribute)
		if (!strcmp(attribute->name, name))
			return attribute;
	return nullptr;
}

/* Returns nullptr if @attribute has no keyword for @value. */
static inline const char *config_find_keyword(
	const struct config_attribute *attribute, u8 value)
{
	for_each_config_keyword(keyword, attribute)
		if (keyword->value == value)
			return keyword->text;
	return nullptr;
}

static inline u8 config_get_field(const struct hvpmu_config *config,
				  const struct config_attribute *attribute)
{
	return ((const u8 *)config)[attribute->offset];
}

static inline void config_set_field(struct hvpmu_config *config,
				    const struct config_attribute *attribute,
				    u8 value)
{
	((u8 *)config)[attribute->offset] = value;
}

#endif
