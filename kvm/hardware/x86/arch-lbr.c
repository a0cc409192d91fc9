// SPDX-License-Identifier: GPL-2.0
/*
 * Intel's Architectural LBR, through XSAVE component 15 or its registers.
 *
 * That component is no part of a task's FPU state, so these instructions need
 * no kernel_fpu_begin(). KVM swaps XSS only around the entry itself.
 */
#include <asm/asm.h>
#include <asm/extable_fixup_types.h>
#include <linux/bitops.h>

#include "kvm/hardware/x86/lbr-backends.h"

#define XSTATE_COMPACTED BIT_ULL(63)

/* A compacted XSAVE area that holds this one component. */
struct image {
	u8 legacy_region[512];
	u64 xstate_bv;
	u64 xcomp_bv;
	u64 reserved[6];
	u64 control;
	u64 depth;
	struct hvpmu_slot last_exception_record;
	struct hvpmu_slot entry[];
};

static struct hvpmu_branch_hw branch_hw;
static bool has_types __ro_after_init;

/* Returns whether it ran without a fault. */
/* clang-format off */
#define XSTATE_OP(instruction, image) ({				\
	int err = 0;							\
									\
	asm volatile("1: " instruction " (%[at])\n2:\n"			\
		     _ASM_EXTABLE_TYPE_REG(1b, 2b, EX_TYPE_EFAULT_REG,	\
					   %[err])			\
		     : [err] "+r"(err)					\
		     : [at] "r"(image), "a"((u32)ALBR_XSTATE), "d"(0)	\
		     : "memory");					\
	!WARN_ON_ONCE(err);						\
})
/* clang-format on */

static bool is_recording(void)
{
	return hvpmu_rdmsr(IA32_LBR_CTL) & LBR_CTL_LBREN;
}

/* A #DB in the guest clears the enable bit. */
static bool control_matches_filter(u32 filter)
{
	return hvpmu_rdmsr(IA32_LBR_CTL) ==
	       hvpmu_arch_lbr_filter_to_ctl(filter);
}

static void set_control(u32 filter)
{
	wrmsrq(IA32_LBR_CTL, hvpmu_arch_lbr_filter_to_ctl(filter));
}

/* Writing the depth clears the records. Host perf uses this same, largest, depth. */
static void clear_records(void)
{
	wrmsrq(IA32_LBR_DEPTH, branch_hw.depth);
}

static void clear_image(struct image *image)
{
	memset(&image->xstate_bv, 0,
	       branch_hw.image_size - offsetof(struct image, xstate_bv));
	image->xstate_bv = ALBR_XSTATE;
	image->xcomp_bv = ALBR_XSTATE | XSTATE_COMPACTED;
	image->depth = branch_hw.depth;
}

/* XSAVES may skip a component in its initial state, and leave old bytes. */
static bool save_image(struct image *image, u32 filter)
{
	if (!XSTATE_OP("xsaves64", image))
		return false;
	if (!(image->xstate_bv & ALBR_XSTATE))
		clear_image(image);
	return image->control == hvpmu_arch_lbr_filter_to_ctl(filter) &&
	       image->depth == branch_hw.depth;
}

static struct hvpmu_slot read_entry(unsigned int i)
{
	struct hvpmu_slot slot = { hvpmu_rdmsr(IA32_LBR_0_FROM_IP + i) };

	if (slot.from) {
		slot.to = hvpmu_rdmsr(IA32_LBR_0_TO_IP + i);
		slot.info = hvpmu_rdmsr(IA32_LBR_0_INFO + i);
	}
	return slot;
}

/*
 * The return from a host's SMI is recorded as a far branch to itself. On a part
 * that gives no types, a true jump to itself is dropped with it.
 */
static bool is_rsm(const struct hvpmu_record *record)
{
	return record->from == record->to && record->type >= HVPMU_BRANCH_FAR &&
	       record->from != HVPMU_SENTINEL;
}

static enum hvpmu_read_result read_records(
	struct hvpmu_branch_stack *live_stack, void *image_buffer, u32 filter)
{
	struct image *image = image_buffer;
	unsigned int i;

	live_stack->nr = 0;
	if (image ? !save_image(image, filter) :
		    !control_matches_filter(filter))
		return HVPMU_READ_INVALID;
	for (i = 0; i < branch_hw.depth; i++) {
		struct hvpmu_slot slot = image ? image->entry[i] :
						 read_entry(i);
		struct hvpmu_record record = hvpmu_arch_lbr_decode(&slot);

		if (!slot.from)
			return HVPMU_READ_SHORT;
		if (!has_types)
			record.type = HVPMU_BRANCH_UNKNOWN;
		if (!is_rsm(&record))
			live_stack->record[live_stack->nr++] = record;
		if (slot.from == HVPMU_SENTINEL)
			break;
	}
	return HVPMU_READ_ALL;
}

/* After a fault the control stays off, and the next read finds that. */
static void load_image(struct image *image, u32 filter)
{
	image->control = hvpmu_arch_lbr_filter_to_ctl(filter);
	XSTATE_OP("xrstors64", image);
}

static struct hvpmu_slot encode_records(const struct hvpmu_record *record)
{
	struct hvpmu_slot slot = hvpmu_arch_lbr_encode(record);

	slot.from = hvpmu_make_canonical(slot.from);
	slot.to = hvpmu_make_canonical(slot.to);
	return slot;
}

static void write_records(const struct hvpmu_branch_stack *call_stack,
			  void *image_buffer, u32 filter)
{
	unsigned int i,
		nr = min_t(unsigned int, call_stack->nr, branch_hw.depth);
	struct image *image = image_buffer;

	if (image) {
		clear_image(image);
		for (i = 0; i < nr; i++)
			image->entry[i] =
				encode_records(&call_stack->record[i]);
		load_image(image, filter);
		return;
	}
	clear_records();
	for (i = 0; i < nr; i++) {
		struct hvpmu_slot slot = encode_records(&call_stack->record[i]);

		wrmsrq(IA32_LBR_0_FROM_IP + i, slot.from);
		wrmsrq(IA32_LBR_0_TO_IP + i, slot.to);
		wrmsrq(IA32_LBR_0_INFO + i, slot.info);
	}
	set_control(filter);
}

static void restore_records(const struct hvpmu_branch_stack *saved_stack,
			    void *image_buffer, u32 filter)
{
	struct image *image = image_buffer;

	if (image) {
		if (!(filter & HVPMU_FILTER_CALL_STACK))
			image->entry[0].from = HVPMU_SENTINEL;
		load_image(image, filter);
	} else if (filter & HVPMU_FILTER_CALL_STACK) {
		write_records(saved_stack, NULL, filter);
	} else {
		clear_records();
		wrmsrq(IA32_LBR_0_FROM_IP, HVPMU_SENTINEL);
		set_control(filter);
	}
}

/* A vCPU with LBR passthrough keeps its records in its vPMU, so it needs no image of its own. */
struct passthrough_image {
	u8 bytes[sizeof(struct image) +
		 HVPMU_MAX_DEPTH * sizeof(struct hvpmu_slot)];
} __aligned(HVPMU_IMAGE_ALIGN);

static DEFINE_PER_CPU_ALIGNED(struct passthrough_image, passthrough_image);

/* In the entry hook, XSS may be the guest's already. Returns what to put back. */
static u64 enable_component(void)
{
	u64 xss = hvpmu_rdmsr(IA32_XSS);

	if (!(xss & ALBR_XSTATE))
		wrmsrq(IA32_XSS, xss | ALBR_XSTATE);
	return xss;
}

static void restore_xss(u64 xss)
{
	if (!(xss & ALBR_XSTATE))
		wrmsrq(IA32_XSS, xss);
}

void hvpmu_arch_lbr_load(const struct hvpmu_slot *slots)
{
	struct image *image = (void *)this_cpu_ptr(&passthrough_image);
	u64 xss = enable_component();
	unsigned int i;

	clear_image(image);
	for (i = 0; i < branch_hw.depth; i++)
		image->entry[i] = (struct hvpmu_slot){
			hvpmu_make_canonical(slots[i].from),
			hvpmu_make_canonical(slots[i].to),
			slots[i].info & ALBR_INFO_VALID_MASK
		};
	/* The guest must not find what was there before. */
	if (!XSTATE_OP("xrstors64", image))
		clear_records();
	restore_xss(xss);
}

bool hvpmu_arch_lbr_save(struct hvpmu_slot *slots)
{
	struct image *image = (void *)this_cpu_ptr(&passthrough_image);
	u64 xss = enable_component();
	bool is_saved = save_image(image, 0);

	restore_xss(xss);
	if (is_saved)
		memcpy(slots, image->entry, branch_hw.depth * sizeof(*slots));
	return is_saved;
}

static struct hvpmu_branch_hw branch_hw __ro_after_init = {
	.id = HVPMU_UNIT_ARCH_LBR,
	.plm_mask = HVPMU_RING_USER,
	.host_calls_per_event = true,
	.host_add_function = "intel_pmu_lbr_add",
	.host_del_function = "intel_pmu_lbr_del",
	.is_recording = is_recording,
	.control_matches_filter = control_matches_filter,
	.set_control = set_control,
	.clear_records = clear_records,
	.read = read_records,
	.write = write_records,
	.restore = restore_records,
	.get_nested_run_count = hvpmu_guest_get_nested_run_count,
};

static u32 __init probe_image_size(void)
{
	u32 size = sizeof(struct image) +
		   branch_hw.depth * sizeof(struct hvpmu_slot);
	u32 component, unused;

	if (!boot_cpu_has(X86_FEATURE_XSAVES) ||
	    !(hvpmu_rdmsr(IA32_XSS) & ALBR_XSTATE))
		return 0;
	cpuid_count(LEAF_XSAVE, ilog2(ALBR_XSTATE), &component, &unused,
		    &unused, &unused);
	return component == size - offsetof(struct image, control) ? size : 0;
}

const struct hvpmu_branch_hw *__init hvpmu_probe_arch_lbr(void)
{
	u32 eax, ebx, ecx, edx;

	if (!boot_cpu_has(X86_FEATURE_ARCH_LBR))
		return NULL;
	cpuid(LEAF_ARCH_LBR, &eax, &ebx, &ecx, &edx);
	branch_hw.depth = 8 * fls(eax & ALBR_EAX_DEPTHS);
	if (!branch_hw.depth || (ebx & ALBR_EBX_FILTERS) != ALBR_EBX_FILTERS)
		return NULL;
	/*
	 * Linux's driver looks for a cleared call stack only on a part that can
	 * lose it in idle. On another, sharing would cost the host its own.
	 */
	if (boot_cpu_data.x86_vendor == X86_VENDOR_INTEL &&
	    !(eax & ALBR_EAX_DEEP_C_RESET))
		return NULL;

	has_types = ecx & ALBR_ECX_BR_TYPE;
	branch_hw.features =
		(ebx & ALBR_EBX_CALL_STACK ? HVPMU_FEATURE_CALL_STACK : 0) |
		(ecx & ALBR_ECX_MISPREDICT ? HVPMU_FEATURE_MISPREDICT : 0) |
		(ecx & ALBR_ECX_TIMED_LBR ? HVPMU_FEATURE_CYCLES : 0);
	branch_hw.image_size = probe_image_size();
	return &branch_hw;
}
