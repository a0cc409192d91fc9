// SPDX-License-Identifier: GPL-2.0
/* The MSR scripts with which the built-in guest programs each x86 vPMU model. */
#include "shared/x86/registers.h"
#include "tools/hvpmu/selftest/trial.h"
#include "tools/hvpmu/selftest/x86/guest.h"

#define PERIOD 1000003
#define SAMPLE_USER (PERFEVTSEL_ENABLE | PERFEVTSEL_INT | PERFEVTSEL_USR)
#define NR_PROLOGUE_OPS 2
#define ADDRESS_MASK GENMASK_ULL(47, 0)

#define WRITE(msr, value) { MSR_OP_WRITE, msr, value }
#define ENABLE_X2APIC WRITE(0x1b, 0xfee00d00), WRITE(0x80f, 0x1ff)
#define SET_LVTPC_NMI WRITE(0x834, 0x400)
#define RELOAD(counter) WRITE(counter, -PERIOD &GENMASK_ULL(47, 0))
#define RELOAD_INTEL WRITE(IA32_PMC0, (u32) - PERIOD)

static const struct driver {
	const char *vendor;
	u32 signature;
	u32 depth, from, to;
	int stride;
	struct msr_op setup[4];
	struct msr_op rearm[6]; /* rearm[0] stops the counter */
} user_drivers[] = {
	[HVPMU_FACE_AMD_LBR_V2] = {
		"AuthenticAMD", 0xa10f11, 16, LBRV2_FROM, LBRV2_TO, 2,
		{ WRITE(AMD_PERF_CTL0, SAMPLE_USER | 0x76),
		  WRITE(LBRV2_SELECT, LBRV2_SELECT_NO_KERNEL),
		  WRITE(AMD_DBG_EXTN_CFG, AMD_DBG_EXTN_CFG_LBRV2EN) },
		{ WRITE(AMD_GLOBAL_CTL, 0), RELOAD(AMD_PERF_CTR0),
		  WRITE(AMD_GLOBAL_STATUS_CLR, -1), WRITE(AMD_GLOBAL_CTL, 1) },
	},
	[HVPMU_FACE_ARCH_LBR] = {
		"GenuineIntel", 0x806f8, 32, IA32_LBR_0_FROM_IP, IA32_LBR_0_TO_IP, 1,
		{ WRITE(IA32_PERFEVTSEL0, SAMPLE_USER | 0x3c) },
		{ WRITE(IA32_PERF_GLOBAL_CTRL, 0), RELOAD_INTEL,
		  WRITE(IA32_PERF_GLOBAL_OVF_CTRL, 1), WRITE(IA32_LBR_CTL, 0x7f0005),
		  WRITE(IA32_PERF_GLOBAL_CTRL, 1) },
	},
	/* The legacy LBR is a ring. With TOS at 31, record n is in slot 31 - n. */
	[HVPMU_FACE_LEGACY_32] = {
		"GenuineIntel", 0x50654, 32, LEGACY_LBR_FROM_0 + 31, LEGACY_LBR_TO_0 + 31, -1,
		{ WRITE(IA32_PERFEVTSEL0, SAMPLE_USER | 0x3c), WRITE(LEGACY_LBR_TOS, 31),
		  WRITE(LEGACY_LBR_SELECT, LBRV2_SELECT_NO_KERNEL) },
		{ WRITE(IA32_PERF_GLOBAL_CTRL, 0), RELOAD_INTEL,
		  WRITE(IA32_PERF_GLOBAL_OVF_CTRL, 1), WRITE(IA32_DEBUGCTL, DEBUGCTL_LBR),
		  WRITE(IA32_PERF_GLOBAL_CTRL, 1) },
	},
};

/*
 * The kernel-mode trial counts instructions, so that its length is the same on any
 * processor.
 */
#define KERNEL_PERIOD 401
#define SAMPLE_KERNEL \
	(PERFEVTSEL_ENABLE | PERFEVTSEL_INT | PERFEVTSEL_OS | 0xc0)
#define FREEZE_LBRS_ON_PMI WRITE(IA32_DEBUGCTL, DEBUGCTL_FREEZE_LBRS_ON_PMI)

static const struct driver kernel_drivers[] = {
	[HVPMU_FACE_AMD_LBR_V2] = {
		"AuthenticAMD", 0xa10f11, 16, LBRV2_FROM, LBRV2_TO, 2,
		{ WRITE(AMD_PERF_CTL0, SAMPLE_KERNEL), FREEZE_LBRS_ON_PMI,
		  WRITE(AMD_DBG_EXTN_CFG, AMD_DBG_EXTN_CFG_LBRV2EN) },
		{ WRITE(AMD_GLOBAL_CTL, 0), WRITE(AMD_PERF_CTR0, (1ULL << 48) - KERNEL_PERIOD),
		  WRITE(AMD_GLOBAL_STATUS_CLR, -1), WRITE(AMD_GLOBAL_CTL, 1) },
	},
	[HVPMU_FACE_ARCH_LBR] = {
		"GenuineIntel", 0x806f8, 32, IA32_LBR_0_FROM_IP, IA32_LBR_0_TO_IP, 1,
		{ WRITE(IA32_PERFEVTSEL0, SAMPLE_KERNEL), FREEZE_LBRS_ON_PMI },
		{ WRITE(IA32_PERF_GLOBAL_CTRL, 0), WRITE(IA32_PMC0, (u32)-KERNEL_PERIOD),
		  WRITE(IA32_PERF_GLOBAL_OVF_CTRL, 1), WRITE(IA32_LBR_CTL, 0x7f0007),
		  WRITE(IA32_PERF_GLOBAL_CTRL, 1) },
	},
};

static struct msr_op *append_ops(struct msr_op *script,
				 const struct msr_op *ops)
{
	while (ops->type != MSR_OP_END)
		*script++ = *ops++;
	return script;
}

/* After its prologue the handler reads the records, alternating FROM and TO. */
static void write_scripts(char *memory, const struct driver *driver)
{
	const struct msr_op setup_prologue[] = {
		ENABLE_X2APIC, SET_LVTPC_NMI, driver->rearm[0], {}
	};
	const struct msr_op handler_prologue[NR_PROLOGUE_OPS + 1] = {
		SET_LVTPC_NMI, driver->rearm[0], {}
	};
	struct msr_op *records = append_ops((void *)(memory + GUEST_PMI_SCRIPT),
					    handler_prologue);
	u32 i;

	append_ops(append_ops(append_ops((void *)(memory + GUEST_SETUP_SCRIPT),
					 setup_prologue),
			      driver->setup),
		   driver->rearm + 1);
	for (i = 0; i < driver->depth; i++) {
		records[2 * i] =
			(struct msr_op){ MSR_OP_READ,
					 driver->from + i * driver->stride };
		records[2 * i + 1] =
			(struct msr_op){ MSR_OP_READ,
					 driver->to + i * driver->stride };
	}
	append_ops(records + 2 * i, driver->rearm + 1);
}

const enum hvpmu_face_id driver_vpmu_models[] = { HVPMU_FACE_AMD_LBR_V2,
						  HVPMU_FACE_ARCH_LBR,
						  HVPMU_FACE_LEGACY_32, 0 };

const char *driver_create(struct machine *machine,
			  const struct hvpmu_config *config,
			  enum hvpmu_face_id vpmu_model, bool in_kernel)
{
	static const u8 out_instruction[] = { 0xe6, GUEST_LOOP_PORT };
	const struct driver *driver =
		&(in_kernel ? kernel_drivers : user_drivers)[vpmu_model];
	const char *error_message = machine_create(
		machine, config, driver->vendor, driver->signature);

	if (error_message)
		return error_message;
	write_scripts(machine->memory, driver);
	machine->memory[GUEST_KERNEL_MODE_FLAG] = in_kernel;
	if (in_kernel)
		memcpy(machine->memory + GUEST_CODE +
			       (guest_loop_nop - guest_code),
		       out_instruction, sizeof(out_instruction));
	return nullptr;
}

static bool is_iret(u64 from)
{
	u64 offset = (from - GUEST_KERNEL_BASE - GUEST_CODE) & ADDRESS_MASK;

	return offset == (u64)(guest_first_iret - guest_code) ||
	       offset == (u64)(guest_pmi_iret - guest_code);
}

/*
 * The hardware's CPL filter tests a branch's target, so with LBR passthrough an IRET to
 * the loop is recorded too. An early sample still contains it, and is truncated there.
 */
unsigned int driver_read_records(const struct machine *machine,
				 enum hvpmu_face_id vpmu_model,
				 struct branch *records)
{
	const struct msr_op *op =
		(struct msr_op *)(machine->memory + GUEST_PMI_SCRIPT) +
		NR_PROLOGUE_OPS;
	unsigned int i;

	for (i = 0; i < user_drivers[vpmu_model].depth && !is_iret(op[0].value);
	     i++, op += 2)
		records[i] = (struct branch){ op[0].value & ADDRESS_MASK,
					      op[1].value & ADDRESS_MASK };
	return i;
}
