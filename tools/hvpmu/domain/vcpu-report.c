// SPDX-License-Identifier: GPL-2.0
/* See vcpu-report.h. */
#include "tools/hvpmu/domain/vcpu-report.h"
#include "tools/hvpmu/host/host.h"
#include "tools/hvpmu/output/names.h"

static void add_counts(json_object *object, const char *key,
		       const char *const *names, const u64 *counts,
		       size_t count)
{
	json_object *table = json_object_new_object();

	while (count--)
		add_uint(table, *names++, *counts++);
	json_object_object_add(object, key, table);
}

const char *explain_access_mode(u32 passthrough_state)
{
	static const char *const reasons[HVPMU_NR_DIRECT_STATES] = {
		[HVPMU_DIRECT_UNKNOWN] = "the vCPU has not been attached",
		[HVPMU_DIRECT_YES] =
			"the guest reads the branch hardware itself, in user and kernel mode",
		[HVPMU_NO_DIRECT_UNIT] =
			"LBR passthrough needs AMD's LbrExtV2 or Intel's Architectural LBR, which this host lacks",
		[HVPMU_NO_DIRECT_PROCESSOR] =
			"this processor cannot switch its branch records at VM entry and exit",
		[HVPMU_NO_DIRECT_HYPERV] =
			"this host is itself a guest of Hyper-V",
		[HVPMU_NO_DIRECT_FLAG] =
			"the flag has access=emulated or recorder=software",
		[HVPMU_NO_DIRECT_FACE] =
			"the guest's CPU model or depth differs from the host's; use a model with the host's kind of LBR, and no depth",
		[HVPMU_NO_DIRECT_KERNEL] =
			"this kernel's KVM has an unexpected structure layout, or cannot be hooked; see the kernel's log, and upgrade hvpmu",
		[HVPMU_NO_DIRECT_CHECK] =
			"the processor failed hvpmu's check that it isolates a guest's records from the host's; run hvpmu selftest, and report its output",
		[HVPMU_NO_DIRECT_FILTER] =
			"the VMM's MSR filter denies the guest an LBR register",
		[HVPMU_NO_DIRECT_CALL_STACK] =
			"the guest records call stacks, which are always emulated",
		[HVPMU_NO_DIRECT_HOST] =
			"perf on the host has the branch hardware; LBR passthrough resumes when that ends",
		[HVPMU_NO_DIRECT_OFF] = "hvpmu is switched off; run hvpmu on",
		[HVPMU_NO_DIRECT_LBRV] = "kvm_amd was loaded with lbrv=0",
		[HVPMU_NO_DIRECT_FREEZE] =
			"this processor cannot freeze its LBR, which LBR passthrough needs with the mediated PMU; load kvm_amd with enable_mediated_pmu=0",
		[HVPMU_NO_DIRECT_SMI] =
			"hvpmu could not show that an SMI leaves no firmware address in the records; see the kernel's log",
	};

	return lookup_name(passthrough_state, reasons, ARRAY_SIZE(reasons));
}

void describe_access_mode(json_object *object, u32 passthrough_state)
{
	add_string(object, "access",
		   passthrough_state == HVPMU_DIRECT_YES ? "direct" :
							   "emulated");
	add_string(object, "why_emulated",
		   passthrough_state == HVPMU_DIRECT_YES ?
			   nullptr :
			   get_passthrough_state_name(passthrough_state));
	add_string(object, "access_reason",
		   explain_access_mode(passthrough_state));
}

/* The HVPMU_FEATURE_* that the guest's records have on this host. */
static u8 get_effective_features(const struct hvpmu_settings *settings)
{
	struct hvpmu_info info;
	u8 features;

	if (settings->recorder == HVPMU_RECORDER_SOFTWARE ||
	    query_module(&info))
		return 0;
	features = info.unit_features;
	if (settings->face == HVPMU_FACE_AMD_LBR_V2)
		return features & HVPMU_FEATURE_MISPREDICT;
	/* Linux finds no mispredict bit in this vPMU model's PEBS records. */
	if (settings->face == HVPMU_FACE_LEGACY_16)
		return features &
		       (HVPMU_FEATURE_CALL_STACK |
			(settings->pebs ? 0 : HVPMU_FEATURE_MISPREDICT));
	if (settings->face == HVPMU_FACE_ARCH_LBR)
		return features &
		       (settings->features | ~HVPMU_FEATURE_CALL_STACK);
	return features;
}

void describe_vcpu(json_object *vcpu, const struct hvpmu_vcpu_status *status)
{
	const struct hvpmu_settings *settings = &status->settings;
	u8 features = get_effective_features(settings);

	add_uint(vcpu, "id", status->vcpu_id);
	add_string(vcpu, "face", get_vpmu_model_name(settings->face));
	add_string(vcpu, "recorder",
		   LOOKUP_NAME(settings->recorder, "auto", "hardware",
			       "software", "kvm"));
	add_string(vcpu, "counters",
		   LOOKUP_NAME(settings->counters, "auto", "kvm", "clock"));
	add_string(vcpu, "taken_branches",
		   settings->counters == HVPMU_COUNTERS_KVM ? "counted" :
		   settings->estimates			    ? "estimated" :
							      "no");
	add_string(vcpu, "precise",
		   LOOKUP_NAME(settings->pebs, "no", "emulated", "kvm"));
	if (settings->recorder != HVPMU_RECORDER_KVM)
		describe_access_mode(vcpu, status->direct);
	if (settings->paused && status->direct == HVPMU_NO_DIRECT_OFF)
		add_string(vcpu, "access_reason", "its records are paused");
	add_bool(vcpu, "call_stack", features & HVPMU_FEATURE_CALL_STACK);
	add_bool(vcpu, "mispredict", features & HVPMU_FEATURE_MISPREDICT);
	add_bool(vcpu, "cycles", features & HVPMU_FEATURE_CYCLES);
	add_uint(vcpu, "depth", settings->depth);
	add_uint(vcpu, "budget", settings->budget);
	add_bool(vcpu, "paused", settings->paused);
	add_bool(vcpu, "host_profile", !settings->no_host_profile);
	add_uint(vcpu, "state_bytes", status->state_size);
	add_uint(vcpu, "area_bytes", status->area_size);
	add_counts(vcpu, "stats", stat_names, status->stats.count,
		   HVPMU_NR_STATS);
	add_counts(vcpu, "drops", drop_names, status->stats.drops,
		   HVPMU_NR_DROPS);
}

void print_vcpu_counts(json_object *vcpu)
{
	print_members("  counts:", json_object_object_get(vcpu, "stats"));
	print_members("  drops:", json_object_object_get(vcpu, "drops"));
}
