// SPDX-License-Identifier: GPL-2.0
/*
 * Predict a guest's vPMU model from the name and vendor of its CPU model.
 *
 * The library decides by CPUID, which exists only once QEMU runs. So this knows QEMU's
 * models by name, and takes any other to be supported.
 */
#include <glib.h>

#include "tools/hvpmu/domain/cpu-model.h"

#ifdef __aarch64__

struct cpu_model parse_cpu_model(const xmlNode *domain)
{
	return (struct cpu_model){
		.max_depth = 64,
		.features = HVPMU_FEATURE_MISPREDICT | HVPMU_FEATURE_CYCLES,
	};
}

#else

/* Their CPUID ends below leaf 0xA, which QEMU needs in order to save a vPMU's state. */
#define MODELS_WITHOUT_PERFMON_LEAF \
	"486|pentium[23]?|athlon|phenom|kvm32|qemu32|Opteron_G[123]"
/* With Intel's vendor, Linux would drive an LBR that no vPMU model has. */
#define MODELS_WITH_UNSUPPORTED_LBR \
	"coreduo|core2duo|n270|Conroe|Penryn|KnightsMill"
/* Intel's models with 16 records. */
#define MODELS_WITH_16_LBRS \
	"(Nehalem|Westmere|SandyBridge|IvyBridge|Haswell|Broadwell)(-.*)?"
/* And those with 32 records, but without Arch LBR. */
#define MODELS_WITH_32_LEGACY_LBRS \
	"(Skylake|Cascadelake|Cooperlake|Icelake|Snowridge|Denverton)(-.*)?"

static bool matches_model(const char *name, const char *alternatives)
{
	g_autofree char *pattern =
		g_strdup_printf("^(%s)(-v\\d+)?$", alternatives);

	return name && g_regex_match_simple(pattern, name, 0, 0);
}

/* Arguments in <qemu:commandline> can give a named model another number. */
static bool has_qemu_arguments(const xmlNode *domain)
{
	for (xmlNode *node = xmlFirstElementChild((xmlNode *)domain); node;
	     node = xmlNextElementSibling(node))
		if (!g_strcmp0((const char *)node->name, "commandline") &&
		    xmlFirstElementChild(node))
			return true;
	return false;
}

/* Under KVM, QEMU gives every CPU model the host's vendor unless the domain names another. */
struct cpu_model parse_cpu_model(const xmlNode *domain)
{
	const xmlNode *model =
		xml_find_child(xml_find_child(domain, "cpu"), "model");
	const char *name = xml_get_text(model),
		   *vendor = xml_get_attribute(model, "vendor_id");
	bool is_intel = vendor ? !g_strcmp0(vendor, "GenuineIntel") :
				 __builtin_cpu_is("intel");
	bool is_amd = vendor ? !g_strcmp0(vendor, "AuthenticAMD") :
			       __builtin_cpu_is("amd");

	return (struct cpu_model){
		.is_unsupported =
			(!is_intel && !is_amd) ||
			matches_model(name, MODELS_WITHOUT_PERFMON_LEAF) ||
			(is_intel &&
			 matches_model(name, MODELS_WITH_UNSUPPORTED_LBR)),
		.is_intel = is_intel,
		.legacy_lbr = is_intel &&
			      matches_model(name, MODELS_WITH_16_LBRS
					    "|" MODELS_WITH_32_LEGACY_LBRS) &&
			      !has_qemu_arguments(domain),
		.other_vendor = is_intel != !!__builtin_cpu_is("intel"),
		.max_depth =
			is_intel && !matches_model(name, MODELS_WITH_16_LBRS) ?
				32 :
				16,
		.features = is_intel ? HVPMU_ALL_FEATURES :
				       HVPMU_FEATURE_MISPREDICT,
	};
}

#endif
