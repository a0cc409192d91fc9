// SPDX-License-Identifier: GPL-2.0
/*
 * Compare the instruction model with the processor, on random instructions of the kinds
 * that compilers emit. Every value that the model marks as known must match.
 */
#include <stdio.h>
#include <sys/mman.h>

#include "tests/unit/lib/suite.h"
#include "tests/unit/lib/tracee.h"
#include "vmm/software/insn-model.h"

#define X86_EFLAGS_ARITH_MASK 0x8d5
#define NR_ITERATIONS 5000

/* Shared with the child, and mapped below 4 GiB for 32-bit addressing. */
static u8 *code, *data;
static bool compat;

static void do_nothing(void)
{
}

static u8 *map_shared_page(int protection)
{
	u8 *page = mmap(nullptr, HVPMU_PAGE,
			PROT_READ | PROT_WRITE | protection,
			MAP_SHARED | MAP_ANONYMOUS | MAP_32BIT, -1, 0);

	ck_assert_ptr_ne(page, MAP_FAILED);
	return page;
}

static void fill_random_bytes(u8 *bytes, size_t size, u64 *seed)
{
	while (size--)
		*bytes++ = next_random(seed);
}

/* Locked accesses are left out: across cache lines they stall every CPU. */
static bool is_comparable(const ZydisDecodedInstruction *decoded_insn)
{
	if ((decoded_insn->attributes &
	     (ZYDIS_ATTRIB_IS_PRIVILEGED | ZYDIS_ATTRIB_HAS_LOCK)) ||
	    (decoded_insn->mnemonic == ZYDIS_MNEMONIC_XCHG &&
	     (decoded_insn->attributes & ZYDIS_ATTRIB_HAS_MODRM) &&
	     decoded_insn->raw.modrm.mod != 3))
		return false;
	switch (decoded_insn->meta.category) {
	case ZYDIS_CATEGORY_INTERRUPT:
	case ZYDIS_CATEGORY_IO:
	case ZYDIS_CATEGORY_IOSTRINGOP:
	case ZYDIS_CATEGORY_SYSCALL:
	case ZYDIS_CATEGORY_SYSRET:
	case ZYDIS_CATEGORY_SYSTEM:
		return false;
	default:
		break;
	}
	switch (decoded_insn->meta.isa_ext) {
	case ZYDIS_ISA_EXT_BASE:
	case ZYDIS_ISA_EXT_LONGMODE:
	case ZYDIS_ISA_EXT_SSE:
	case ZYDIS_ISA_EXT_SSE2:
		return decoded_insn->meta.branch_type !=
			       ZYDIS_BRANCH_TYPE_FAR &&
		       decoded_insn->meta.isa_set != ZYDIS_ISA_SET_FXSAVE &&
		       decoded_insn->meta.isa_set != ZYDIS_ISA_SET_FXSAVE64 &&
		       decoded_insn->mnemonic != ZYDIS_MNEMONIC_IRETQ &&
		       decoded_insn->mnemonic != ZYDIS_MNEMONIC_POPF &&
		       decoded_insn->mnemonic != ZYDIS_MNEMONIC_POPFD &&
		       decoded_insn->mnemonic != ZYDIS_MNEMONIC_POPFQ;
	default:
		return false;
	}
}

static void write_instruction(u64 *seed)
{
	static const u8 prefixes[] = { 0x66, 0x67, 0xf2, 0xf3 };
	u64 random_bits = next_random(seed);
	u8 *cursor = code;

	fill_random_bytes(code, ZYDIS_MAX_INSTRUCTION_LENGTH, seed);
	if (random_bits % 4 == 0)
		*cursor++ = prefixes[random_bits >> 8 & 3];
	if ((random_bits & BIT(16)) && !compat)
		*cursor++ = 0x40 | (random_bits >> 24 & 15);
	if ((random_bits >> 32) % 4 == 0)
		*cursor = 0x0f;
}

static struct hvpmu_guest create_random_state(u64 *seed)
{
	struct hvpmu_guest guest = tracee_get_state();
	unsigned int i;

	for (i = 0; i < NR_GPRS; i++) {
		u64 kind = i == GPR_RSP ? 0 : next_random(seed) % 4;
		u64 bits = next_random(seed);

		if (kind < 2)
			bits = (u64)data + HVPMU_PAGE / 2 + bits % 256;
		guest.gpr[i] = kind == 2 ? bits % 4 : compat ? (u32)bits : bits;
	}
	guest.compat = compat;
	guest.rip = (u64)code;
	guest.rflags = next_random(seed) & X86_EFLAGS_ARITH_MASK;
	return guest;
}

static void check_registers(const struct hvpmu_model *model, const char *name,
			    bool is_string_op)
{
	struct hvpmu_guest guest = tracee_get_state();
	unsigned int i;

	/* A repeated string instruction traps after its first iteration. */
	require(guest.rip == model->at.rip ||
			(guest.rip == (u64)code && is_string_op),
		"%s: at %#llx, not %#llx", name, guest.rip, model->at.rip);
	require(!((model->at.flags ^ guest.rflags) & model->at.known_flags),
		"%s: flags are %#llx, not %#x", name, guest.rflags,
		model->at.flags);
	for (i = 0; i < (compat ? 8U : NR_GPRS); i++)
		require(!model->at.trust[i] || model->at.gpr[i] == guest.gpr[i],
			"%s: register %u is %#llx, not %#llx", name, i,
			guest.gpr[i], model->at.gpr[i]);
}

/*
 * @initial_memory is the data page before the instruction; the model's stores are applied to
 * it.
 */
static void check_memory(const struct hvpmu_model *model, const char *name,
			 u8 *initial_memory)
{
	const struct hvpmu_log_entry *access;

	for (access = model->log->access;
	     access < model->log->access + model->log->nr; access++) {
		u64 offset = access->address - (u64)data;

		if (!access->store)
			continue;
		if (offset > HVPMU_PAGE - access->size)
			return;
		memcpy(initial_memory + offset,
		       access->trust ? (const u8 *)&access->bits :
				       data + offset,
		       access->size);
	}
	require(model->unknown_store ||
			!memcmp(initial_memory, data, HVPMU_PAGE),
		"%s: a store was not predicted", name);
}

/* Returns whether the instruction was comparable and ran without a fault. */
static bool compare_random_instruction(u64 *seed)
{
	struct hvpmu_guest guest = create_random_state(seed);
	u8 initial_memory[HVPMU_PAGE];
	static struct hvpmu_log log;
	ZydisDecodedInstruction decoded_insn;
	ZydisDecoder decoder;
	struct hvpmu_model model;
	char name[64];

	write_instruction(seed);
	tracee_set_state(&guest);
	guest.activity = next_random(seed) % 2;
	hvpmu_model_init(&model, &guest, &log);
	ZydisDecoderInit(&decoder,
			 compat ? ZYDIS_MACHINE_MODE_LONG_COMPAT_32 :
				  ZYDIS_MACHINE_MODE_LONG_64,
			 compat ? ZYDIS_STACK_WIDTH_32 : ZYDIS_STACK_WIDTH_64);
	ZydisDecoderDecodeInstruction(&decoder, nullptr, code,
				      ZYDIS_MAX_INSTRUCTION_LENGTH,
				      &decoded_insn);
	if (hvpmu_model_step(&model) != HVPMU_DROP_NONE ||
	    !is_comparable(&decoded_insn))
		return false;
	snprintf(name, sizeof(name), "%s (%016llx)",
		 ZydisMnemonicGetString(decoded_insn.mnemonic),
		 (u64)__builtin_bswap64(*(u64 *)code));
	memcpy(initial_memory, data, sizeof(initial_memory));
	if (!tracee_step())
		return false;
	check_registers(&model, name,
			decoded_insn.meta.category == ZYDIS_CATEGORY_STRINGOP);
	check_memory(&model, name, initial_memory);
	return true;
}

START_TEST(known_values_match_the_processor)
{
	unsigned int i, nr_compared = 0;
	u64 seed = _i;

	compat = _i >= 8;
	code = map_shared_page(PROT_EXEC);
	data = map_shared_page(0);
	fill_random_bytes(data, HVPMU_PAGE, &seed);
	tracee_start(do_nothing);
	for (i = 0; i < NR_ITERATIONS; i++)
		nr_compared += compare_random_instruction(&seed);
	tracee_kill();
	ck_assert_uint_gt(nr_compared, NR_ITERATIONS / 4);
}

/* Compare with a reference array, for any mix of sizes and overlaps. */
START_TEST(load_returns_earlier_stores)
{
	static struct hvpmu_log log;
	struct hvpmu_guest guest;
	struct hvpmu_model model;
	u8 expected_bytes[64];
	u64 seed = _i;

	data = map_shared_page(0);
	fill_random_bytes(data, sizeof(expected_bytes), &seed);
	memcpy(expected_bytes, data, sizeof(expected_bytes));
	tracee_start(do_nothing);
	guest = tracee_get_state();
	guest.activity = 1;
	hvpmu_model_init(&model, &guest, &log);
	while (log.nr < 40) {
		u64 bits = next_random(&seed), offset = next_random(&seed) % 56,
		    expected = 0;
		unsigned int size = 1 << next_random(&seed) % 4;
		struct hvpmu_value address = KNOWN((u64)data + offset), actual;
		bool is_writable = false;

		memcpy(&expected, expected_bytes + offset, size);
		actual = hvpmu_model_load(&model, address, size, &is_writable);
		ck_assert(actual.trust == TRUST_SURE &&
			  actual.bits == expected);
		hvpmu_model_store(&model, address, size, KNOWN(bits));
		memcpy(expected_bytes + offset, &bits, size);
	}
	ck_assert(!hvpmu_log_matches(&log, log.nr, &guest));
	memcpy(data, expected_bytes, sizeof(expected_bytes));
	tracee_set_state(&guest);
	guest = tracee_get_state();
	ck_assert(hvpmu_log_matches(&log, log.nr, &guest));
	tracee_kill();
}

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, known_values_match_the_processor, 0, 12);
	tcase_add_loop_test(tests, load_returns_earlier_stores, 1, 20);
}
