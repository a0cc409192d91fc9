// SPDX-License-Identifier: GPL-2.0
/*
 * Whatever the DS area says, and whenever it changes or moves, a step of the sampler
 * writes only the store's index and the free part of its buffer.
 */
#include <stdlib.h>

#include "tests/fuzz/pmu.h"

enum {
	BASE = 4,
	INDEX,
	END,
	NR_FIELDS = 20
};

/* Mostly one in or near the guest's memory. */
static u64 consume_address(struct input *in)
{
	return consume_integer(in, 1) % 8 ?
		       MEMORY_BASE +
			       consume_integer(in, 2) % (sizeof(memory) + 64) -
			       32 :
		       consume_integer(in, 8);
}

static void write_register(u32 register_id, u64 value)
{
	u32 index;
	const struct hvpmu_register *reg =
		hvpmu_vpmu_find_register(&sampler.vpmu, register_id, &index);

	hvpmu_sampler_access(&sampler, now, reg->write, index, &value);
}

static void start_sampling(struct input *in)
{
	static const u16 events[] = { 0x3c, 0x20c4, 0x1cd };

	write_register(0x390, BIT_ULL(62));
	write_register(0x3f2, consume_integer(in, 4) & 0x1f00000f);
	write_register(0xc1, -1 - consume_integer(in, 2));
	write_register(0x186, BIT_ULL(34) | 0x430000 |
				      events[consume_integer(in, 1) % 3]);
	write_register(0x3f1, 1);
	write_register(0x38f, 1);
}

static void wake_sampler_and_check_memory(struct input *in)
{
	static u8 initial_memory[sizeof(memory)];
	u64 store = sampler.vpmu.ds_area, field[END + 1] = {}, offset;

	copy_guest_memory(&guest, store + 8 * BASE, field + BASE,
			  8 * (END + 1 - BASE), false);
	memcpy(initial_memory, memory, sizeof(memory));
	expire_timer(in);
	if (!memcmp(initial_memory, memory, sizeof(memory)))
		return;
	for (offset = MEMORY_BASE; offset < MEMORY_BASE + sizeof(memory);
	     offset++)
		assert(initial_memory[offset - MEMORY_BASE] ==
			       ((u8 *)memory)[offset - MEMORY_BASE] ||
		       offset - store - 8 * INDEX < 8 ||
		       (offset >= field[BASE] && offset >= field[INDEX] &&
			offset < field[END]));
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	static const struct hvpmu_settings settings = {
		HVPMU_FACE_ARCH_LBR,
		.counters = HVPMU_COUNTERS_CLOCK,
		.depth = 32,
		.budget = HVPMU_BUDGET_OFF,
		.pebs = HVPMU_PEBS_EMULATED,
		.estimates = 1
	};
	static const u8 khz[4] = { 0, 0, 1 };
	u8 input_header[offsetof(struct hvpmu_settings, reserved) +
			sizeof(khz)];
	struct input in = { data, size };
	u64 value;

	memcpy(mempcpy(input_header, &settings,
		       sizeof(input_header) - sizeof(khz)),
	       khz, sizeof(khz));
	if (!init_vpmu(&(struct input){ input_header, sizeof(input_header) }))
		abort();
	memory[BASE] = memory[INDEX] = MEMORY_BASE + 0x100;
	memory[END] = MEMORY_BASE + WRITABLE_BYTES;
	write_register(0x600, MEMORY_BASE);
	write_register(0x14ce, 0x7f0007);
	while (in.size) {
		switch (consume_integer(&in, 1) % 8) {
		case 0:
			write_register(0x600, consume_address(&in));
			break;
		case 1:
			value = consume_address(&in);
			copy_guest_memory(&guest,
					  sampler.vpmu.ds_area +
						  consume_integer(&in, 1) %
							  NR_FIELDS * 8,
					  &value, 8, true);
			break;
		case 2:
			start_sampling(&in);
			break;
		case 3:
			run_random_operation(&in);
			break;
		default:
			wake_sampler_and_check_memory(&in);
		}
	}
	return 0;
}
