// SPDX-License-Identifier: GPL-2.0
/* Tests of each vPMU model's registers. */
#include "tests/programs/pmu-guest/bare.h"

#define MODEL_ARCH_LBR BIT(HVPMU_FACE_ARCH_LBR)
#define MODEL_AMD_LBR_V2 BIT(HVPMU_FACE_AMD_LBR_V2)
#define MODELS_LEGACY (BIT(HVPMU_FACE_LEGACY_16) | BIT(HVPMU_FACE_LEGACY_32))
#define MODELS_INTEL (MODEL_ARCH_LBR | MODELS_LEGACY)
/* The bits of DEBUGCTL that KVM validates, not hvpmu. */
#define KVM_DEBUGCTL_BITS \
	(mailbox->vpmu_model == HVPMU_FACE_AMD_LBR_V2 ? ~0x1800ULL : 0x8006)
#define X86_CR4_PCE 0x100
#define MSR_ARCH_LBR_DEPTH 0x14cf

/* For each MSR, the bits that a write accepts, and those that then read back. */
static const struct {
	const char *name;
	u32 model_mask, msr;
	u64 accepted_bits, stored_bits;
} control_msrs[] = {
	{ "PERFEVTSEL3", MODELS_INTEL, 0x189, 0x4ffffffff, 0x4ffffffff },
	{ "PMC3", MODELS_INTEL, 0xc4, ~0ULL, 0x7fffffff },
	{ "FIXED_CTR2", MODELS_INTEL, 0x30b, 0xffffffffffff, 0xffffffffffff },
	{ "FIXED_CTR_CTRL", MODELS_INTEL, 0x38d, 0x11100000bbb, 0x11100000bbb },
	{ "GLOBAL_CTRL", MODEL_ARCH_LBR, 0x38f, 0x1000f0000000f, 0x70000000f },
	{ "GLOBAL_CTRL", MODELS_LEGACY, 0x38f, 0x70000000f, 0x70000000f },
	{ "GLOBAL_STATUS", MODELS_INTEL, 0x38e },
	{ "GLOBAL_OVF_CTRL", MODELS_INTEL, 0x390, 0xe00000070000000f },
	{ "DEBUGCTL", MODEL_ARCH_LBR, 0x1d9, 0x1801, 0x1800 },
	{ "LBR_CTL", MODEL_ARCH_LBR, 0x14ce, 0x7f0007, 0x7f0007 },
	{ "LBR_DEPTH", MODEL_ARCH_LBR, 0x14cf, 0x38, 0x38 },
	{ "LBR_31_FROM", MODEL_ARCH_LBR, 0x151f, ~0ULL, (1ULL << 56) - 1 },
	{ "LBR_31_TO", MODEL_ARCH_LBR, 0x161f, ~0ULL, (1ULL << 56) - 1 },
	{ "LBR_31_INFO", MODEL_ARCH_LBR, 0x121f, ~0ULL, ~0ULL },
	{ "DEBUGCTL", MODELS_LEGACY, 0x1d9, 0x1801, 0x1801 },
	{ "LBR_SELECT", MODELS_LEGACY, 0x1c8, 0x3ff, 0x3ff },
	{ "LBR_TOS", BIT(HVPMU_FACE_LEGACY_16), 0x1c9, ~0ULL, 0xf },
	{ "LBR_TOS", BIT(HVPMU_FACE_LEGACY_32), 0x1c9, ~0ULL, 0x1f },
	{ "PERF_CAPABILITIES", MODELS_LEGACY, 0x345 },
	{ "PERF_CTL5", MODEL_AMD_LBR_V2, 0xc001020a, ~0ULL, 0x30fffd7ffff },
	{ "PERF_CTR5", MODEL_AMD_LBR_V2, 0xc001020b, ~0ULL, 0xffffffffffff },
	{ "GLOBAL_CTL", MODEL_AMD_LBR_V2, 0xc0000301, ~0ULL, 0x3f },
	{ "GLOBAL_STATUS", MODEL_AMD_LBR_V2, 0xc0000300 },
	{ "DEBUGCTL", MODEL_AMD_LBR_V2, 0x1d9, 0x1800, 0x1800 },
	{ "LBR_SELECT", MODEL_AMD_LBR_V2, 0xc000010e, ~0ULL, 0x1ff },
	{ "DBG_EXTN_CFG", MODEL_AMD_LBR_V2, 0xc000010f, ~0ULL, 0x40 },
};

/* Reading these faults. */
static const struct {
	const char *name;
	u32 model_mask, msr;
} absent_msrs[] = {
	{ "no PMC4", MODELS_INTEL, 0xc5 },
	{ "no PERFEVTSEL4", MODELS_INTEL, 0x18a },
	{ "no FIXED_CTR3", MODELS_INTEL, 0x30c },
	{ "no LBR_32_FROM", MODEL_ARCH_LBR, 0x1520 },
	{ "no LBR_63_INFO", MODEL_ARCH_LBR, 0x123f },
	{ "no LBR_16_FROM", BIT(HVPMU_FACE_LEGACY_16), 0x690 },
	{ "no LBR_CTL", MODELS_LEGACY | MODEL_AMD_LBR_V2, 0x14ce },
	{ "no reading GLOBAL_STATUS_CLR", MODEL_AMD_LBR_V2, 0xc0000302 },
};

static void test_control_msr(const char *name, u32 msr, u64 accepted_bits,
			     u64 stored_bits)
{
	u64 bit, value, actual_accepted_bits = 0, actual_stored_bits = 0,
			initial_value = rdmsr(msr);

	for (bit = 1; bit; bit <<= 1) {
		if ((msr == MSR_IA32_DEBUGCTLMSR &&
		     (bit & KVM_DEBUGCTL_BITS)) ||
		    wrmsr_safe(msr, bit))
			continue;
		actual_accepted_bits |= bit;
		if (!rdmsr_safe(msr, &value) && value == bit)
			actual_stored_bits |= bit;
	}
	wrmsr_safe(msr, initial_value);
	expect_equal(name, actual_accepted_bits, accepted_bits);
	expect_equal(name, actual_stored_bits, stored_bits);
}

static void test_lbr_depth(void)
{
	u64 value;

	expect_equal("no depth 0", wrmsr_safe(MSR_ARCH_LBR_DEPTH, 0),
		     GP_VECTOR);
	expect_equal("no depth 24", wrmsr_safe(MSR_ARCH_LBR_DEPTH, 24),
		     GP_VECTOR);
	wrmsr(0x1500, 1ULL << 56);
	expect_equal("an address is made canonical", rdmsr(0x1500),
		     0xffULL << 56);
	wrmsr(MSR_ARCH_LBR_DEPTH, 8);
	expect_equal("a depth clears", rdmsr(0x1500), 0);
	expect_equal("no record past the depth", rdmsr_safe(0x1508, &value),
		     GP_VECTOR);
	wrmsr(MSR_ARCH_LBR_DEPTH, 32);
}

static void rdpmc(u32 index)
{
	asm volatile("rdpmc" : : "c"(index) : "eax", "edx");
}

static void test_rdpmc(void)
{
	expect_equal("RDPMC", call_catching_fault((u64)rdpmc, 3), 0);
	expect_equal("RDPMC of no counter", call_catching_fault((u64)rdpmc, 6),
		     GP_VECTOR);
	expect_equal("RDPMC in ring 3", call_at_cpl3((u64)rdpmc, 0), GP_VECTOR);
	asm volatile("mov %%cr4, %%rax; or %0, %%rax; mov %%rax, %%cr4"
		     :
		     : "i"(X86_CR4_PCE)
		     : "rax");
	expect_equal("RDPMC in ring 3, with PCE", call_at_cpl3((u64)rdpmc, 0),
		     0);
}

/* May return false if the host stalls between the overflow and the unmasking. */
static bool is_masked_pmi_delivered(void)
{
	wrmsr(MSR_X2APIC_LVTPC, APIC_DM_NMI | APIC_LVT_MASKED);
	start_sampling(1000, false);
	while (!(rdmsr(driver->global_status_msr) & 1))
		;
	wrmsr(MSR_X2APIC_LVTPC, APIC_DM_NMI);
	for (int i = 0; i < 100000 && !pmi_count; i++)
		rdmsr(driver->global_status_msr);
	stop_sampling();
	return pmi_count;
}

static void test_interrupts(void)
{
	bool was_delivered = false;

	wrmsr(MSR_X2APIC_LVTPC, APIC_DM_NMI | APIC_LVT_MASKED);
	start_sampling(1000, false);
	while (!(rdmsr(driver->global_status_msr) & 1))
		;
	stop_sampling();
	expect_equal("a masked LVTPC gives no PMI", pmi_count, 0);
	wrmsr(MSR_X2APIC_LVTPC, APIC_DM_NMI);
	for (int i = 0; i < 10000; i++)
		rdmsr(driver->global_status_msr);
	expect_equal("no PMI after unmasking with the counter off", pmi_count,
		     0);
	for (int i = 0; i < 3 && !was_delivered; i++)
		was_delivered = is_masked_pmi_delivered();
	expect_equal("a PMI just before the unmasking comes later",
		     was_delivered, true);

	start_sampling(1, false);
	while (pmi_count < 20)
		;
	for (int i = 0; i < 1000; i++)
		wrmsr(driver->global_ctrl_msr, i & 1);
	for (u32 target_pmi_count = pmi_count + 2;
	     pmi_count < target_pmi_count;)
		;
	stop_sampling();
	expect_equal("a period of 1, and a tight loop of on and off",
		     !!records[0].from, true);
}

/* The vCPU does not run while hvpmu is switched. */
static void disable_hvpmu_mid_record(void)
{
	u64 from, to;

	if (!records[0].to || !records[1].to ||
	    !read_lbr_address(driver->lbr_from_msr, 0))
		return;
	set_hvpmu_enabled(false);
	to = read_lbr_address(driver->lbr_to_msr, 0);
	from = read_lbr_address(driver->lbr_from_msr, 1);
	set_hvpmu_enabled(true);
	expect_equal("a record read across a switch-off is complete", to,
		     records[0].to);
	expect_equal("the rest of that sample is complete", from,
		     records[1].from);
	pmi_callback = NULL;
}

static void test_switch_off(void)
{
	pmi_callback = disable_hvpmu_mid_record;
	start_sampling(1000, false);
	while (pmi_callback)
		;
	stop_sampling();
}

void test_registers(void)
{
	u64 value;

	for (size_t i = 0; i < ARRAY_SIZE(control_msrs); i++)
		if (control_msrs[i].model_mask & BIT(mailbox->vpmu_model))
			test_control_msr(control_msrs[i].name,
					 control_msrs[i].msr,
					 control_msrs[i].accepted_bits,
					 control_msrs[i].stored_bits);
	for (size_t i = 0; i < ARRAY_SIZE(absent_msrs); i++)
		if (absent_msrs[i].model_mask & BIT(mailbox->vpmu_model))
			expect_equal(absent_msrs[i].name,
				     rdmsr_safe(absent_msrs[i].msr, &value),
				     GP_VECTOR);
	if (mailbox->vpmu_model == HVPMU_FACE_ARCH_LBR)
		test_lbr_depth();
	test_rdpmc();
	test_interrupts();
	test_switch_off();
}

/* Each reset of the records cancels a software trace, and starts another. */
void run_worst_case(void)
{
	start_sampling(1, true);
	while (true)
		for (volatile int i = 0; i < 1000; i++)
			;
}
