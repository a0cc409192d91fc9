// SPDX-License-Identifier: GPL-2.0
/* The sources of fused branches, with Zydis as the oracle. */
#include <Zydis/Zydis.h>

#include "shared/x86/fusion.h"
#include "tests/unit/lib/suite.h"

#define CODE_ADDRESS 0x401000ULL

static u8 code[96];

static u8 read_code(void *opaque, u64 address)
{
	require(address - CODE_ADDRESS < 64, "read at %#llx", address);
	return code[address - CODE_ADDRESS];
}

static bool is_fusable(const ZydisDecodedInstruction *insn)
{
	switch (insn->mnemonic) {
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_AND:
	case ZYDIS_MNEMONIC_CMP:
	case ZYDIS_MNEMONIC_DEC:
	case ZYDIS_MNEMONIC_INC:
	case ZYDIS_MNEMONIC_OR:
	case ZYDIS_MNEMONIC_SUB:
	case ZYDIS_MNEMONIC_XOR:
		return true;
	case ZYDIS_MNEMONIC_TEST: /* not its undocumented alias, F6 /1 */
		return insn->opcode < 0xf6 || !insn->raw.modrm.reg;
	default:
		return false;
	}
}

static bool is_branch(const ZydisDecodedInstruction *insn)
{
	/* A conditional jump has no use for REX, so that is taken for 32-bit INC or DEC. */
	if (insn->meta.category == ZYDIS_CATEGORY_COND_BR &&
	    (insn->attributes & ZYDIS_ATTRIB_HAS_REX))
		return false;
	return insn->meta.branch_type != ZYDIS_BRANCH_TYPE_NONE;
}

/* A random instruction, with at most one legacy prefix and one REX, as compilers emit. */
static bool generate_instruction(u64 *seed, bool is_64_bit,
				 ZydisDecodedInstruction *insn)
{
	static const u8 prefixes[] = { 0x66, 0x64, 0x2e, 0xf2 };
	u64 random_bits = next_random(seed);
	ZydisDecoder decoder;
	size_t length = 0;

	for (size_t i = 0; i < sizeof(code); i++)
		code[i] = next_random(seed) >> 16;
	if (random_bits % 4 == 0)
		code[length++] =
			prefixes[random_bits / 4 % ARRAY_SIZE(prefixes)];
	if (is_64_bit && random_bits >> 8 & 1)
		code[length++] = 0x40 | (random_bits >> 9 & 0xf);
	ZydisDecoderInit(&decoder,
			 is_64_bit ? ZYDIS_MACHINE_MODE_LONG_64 :
				     ZYDIS_MACHINE_MODE_LONG_COMPAT_32,
			 is_64_bit ? ZYDIS_STACK_WIDTH_64 :
				     ZYDIS_STACK_WIDTH_32);
	return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(
		       &decoder, NULL, code, sizeof(code), insn)) &&
	       insn->raw.prefix_count == length;
}

START_TEST(only_a_fused_source_is_corrected)
{
	static const struct {
		u8 length, bytes[6];
		int displacement;
	} jump_encodings[] = {
		{ 2, { 0x75, 0xf0 }, -16 },
		{ 3, { 0x3e, 0x74, 0x10 }, 16 },
		{ 6, { 0x0f, 0x8c, 0x00, 0xf0, 0xff, 0xff }, -4096 },
	};
	unsigned int fused_count = 0, branch_count = 0;
	u64 seed = _i + 1;

	for (int i = 0; i < 100000; i++) {
		const typeof(*jump_encodings) *jump =
			&jump_encodings[i % ARRAY_SIZE(jump_encodings)];
		struct hvpmu_record record = { CODE_ADDRESS }, other_record;
		ZydisDecodedInstruction insn;
		bool is_valid;

		if (!generate_instruction(&seed, _i, &insn))
			continue;
		memcpy(code + insn.length, jump->bytes, jump->length);
		record.to = CODE_ADDRESS + insn.length + jump->length +
			    jump->displacement;
		other_record =
			(struct hvpmu_record){ record.from, record.to + 1 };
		is_valid = hvpmu_find_fused_branch(&record, read_code, NULL);
		if (is_fusable(&insn)) {
			require(is_valid && record.from ==
						    CODE_ADDRESS + insn.length,
				"opcode %#x is not skipped", insn.opcode);
			require(insn.length <= 2 ||
					!hvpmu_find_fused_branch(
						&other_record, read_code, NULL),
				"opcode %#x: a wrong target is accepted",
				insn.opcode);
			fused_count++;
		} else if (is_branch(&insn)) {
			require(is_valid && record.from == CODE_ADDRESS,
				"the branch with opcode %#x has moved",
				insn.opcode);
			branch_count++;
		}
	}
	ck_assert(fused_count > 10000 && branch_count > 5000);
}

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, only_a_fused_source_is_corrected, 0, 2);
}
