// SPDX-License-Identifier: GPL-2.0
/* The lab's processors, and how CPUID advertises their PMUs. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "parts.h"

enum {
	EAX,
	EBX,
	ECX,
	EDX
};

#define INTEL_COUNTERS PMU_INTEL_COUNTERS, 5, 8, 4
#define NO_COUNTERS PMU_NO_COUNTERS, 0, 0, 0

static const struct pmu_model models[] = {
	{ "plain" },
	{ "amd-zen3", PMU_AMD_COUNTERS, 1, 6 },
	{ "amd-lbr", PMU_AMD_COUNTERS, 2, 6, 0, PMU_AMD_LBR, 16, 57,
	  .v_lbr = true },
	{ "arch-lbr", NO_COUNTERS, PMU_ARCH_LBR, 32, 57, .xsaves = true },
	{ "intel-lbr", INTEL_COUNTERS, PMU_ARCH_LBR, 32, 57, .intel = true,
	  .xsaves = true },
	{ "vmx-plain", .intel = true },
	{ "vmx-arch-lbr", INTEL_COUNTERS, PMU_ARCH_LBR, 32, 48, .intel = true,
	  .xsaves = true, .pebs = true },
	{ "vmx-legacy-lbr", INTEL_COUNTERS, PMU_LEGACY_LBR, 32, 48,
	  .intel = true },
};

/* tools/lab/run has checked that the processor supports the switch. */
static void apply_switch(struct pmu_model *model, const char *token)
{
	if (!strcmp(token, "corrupt"))
		model->corrupt = true;
	else if (!strcmp(token, "idle-clears"))
		model->idle_clears = true;
	else if (!strcmp(token, "leaky"))
		model->leaky = true;
	else if (!strcmp(token, "leaky-injection"))
		model->leaky_injection = true;
	else if (!strcmp(token, "leaky-control"))
		model->leaky_control = true;
	else if (!strcmp(token, "leaky-smm"))
		model->leaky_smm = true;
	else if (!strcmp(token, "fused"))
		model->fused = true;
	else if (!strcmp(token, "no-freeze"))
		model->no_freeze = true;
	else if (!strcmp(token, "three-fixed"))
		model->nr_fixed_counters = 3;
	else if (!strcmp(token, "no-pebs"))
		model->pebs = false;
	else if (!strcmp(token, "no-v-lbr"))
		model->v_lbr = false;
	else if (!strcmp(token, "v-lbr-skips-stack"))
		model->v_lbr_skips_stack = true;
	else if (!strcmp(token, "no-xsaves"))
		model->xsaves = false;
	else if (!strcmp(token, "xsaves-skips-init"))
		model->xsaves_skips_init = true;
	else if (sscanf(token, "depth=%hhu", &model->depth) != 1 ||
		 !model->depth || model->depth > PMU_MAX_DEPTH)
		errx(EXIT_FAILURE, "LAB_PROCESSOR: unknown switch '%s'", token);
}

struct pmu_model pmu_chosen_model(void)
{
	char text[256], *rest = text, *token;
	struct pmu_model model;
	size_t i = 0;

	snprintf(text, sizeof(text), "%s", getenv("LAB_PROCESSOR") ?: "plain");
	token = strsep(&rest, ",");
	while (strcmp(token, models[i].name))
		if (++i == ARRAY_SIZE(models))
			errx(EXIT_FAILURE, "LAB_PROCESSOR: unknown name '%s'",
			     token);
	model = models[i];
	while (rest)
		apply_switch(&model, strsep(&rest, ","));

	/* A legacy LBR of 16 records makes it a Haswell, with its counters. */
	if (model.lbr == PMU_LEGACY_LBR && !has_legacy_info(&model)) {
		model.version = 3;
		model.nr_gp_counters = 4;
		model.nr_fixed_counters = 3;
	}
	return model;
}

static void set_amd_cpuid(const struct pmu_model *model, uint32_t leaf,
			  uint32_t regs[4])
{
	if (leaf == 0x80000001) {
		regs[ECX] |= BIT(23); /* core counters */
	} else if (leaf == 0x8000000a && model->v_lbr) {
		regs[EDX] |= BIT(1);
	} else if (leaf == 0x80000022 && model->version == 2) {
		/* PerfMonV2, LbrExtV2, freeze on PMI */
		regs[EAX] = model->no_freeze ? 3 : 7;
		regs[EBX] = model->depth << 4 | model->nr_gp_counters;
	}
}

static void set_intel_cpuid(const struct pmu_model *model, uint32_t leaf,
			    uint32_t regs[4])
{
	if (leaf == 1)
		regs[ECX] |= BIT(15); /* PERF_CAPABILITIES */
	if (leaf == 1 && model->pebs) {
		regs[ECX] |= BIT(2); /* the debug store has 64-bit fields */
		regs[EDX] |= BIT(21);
	}
	if (leaf != 0xa)
		return;
	/* Seven events are listed, of which the two cache events are missing. */
	regs[EAX] = 7 << 24 | COUNTER_WIDTH << 16 | model->nr_gp_counters << 8 |
		    model->version;
	regs[EBX] = BIT(3) | BIT(4);
	regs[ECX] = 0;
	regs[EDX] = COUNTER_WIDTH << 5 | model->nr_fixed_counters;
	if (model->version >= 5) {
		regs[ECX] = LOW_BITS(model->nr_fixed_counters);
		regs[EDX] |= BIT(15); /* no AnyThread */
	}
}

static void set_arch_lbr_cpuid(const struct pmu_model *model, uint32_t leaf,
			       uint32_t subleaf, uint32_t regs[4])
{
	if (leaf == 7 && !subleaf)
		regs[EDX] |= BIT(19);
	if (leaf != 0x1c)
		return;
	/* Sapphire Rapids warns of deep C-states, which the lab never enters. */
	regs[EAX] = get_arch_lbr_depth_mask(model) |
		    (model->idle_clears || model->intel ? BIT(30) : 0);
	regs[EBX] = 7; /* CPL filter, type filter, call stack */
	regs[ECX] = 7; /* mispredict bit, cycles, type field */
}

void pmu_cpuid(const struct pmu_model *model, uint32_t leaf, uint32_t subleaf,
	       uint32_t regs[4])
{
	if (model->counters == PMU_AMD_COUNTERS)
		set_amd_cpuid(model, leaf, regs);
	if (model->counters == PMU_INTEL_COUNTERS)
		set_intel_cpuid(model, leaf, regs);
	if (model->lbr == PMU_ARCH_LBR)
		set_arch_lbr_cpuid(model, leaf, subleaf, regs);
}
