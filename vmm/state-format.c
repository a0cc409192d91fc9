// SPDX-License-Identifier: GPL-2.0
/*
 * Format 4 of the saved state. After the magic and the version comes a list of entries,
 * in ascending order of their tags, up to TAG_END:
 *
 *   16-bit tag | 16-bit length | value of that many bytes
 *
 * All is little-endian, like both supported architectures. A value is zero-extended and
 * an absent one is zero, so a field or an array can grow. The writer omits zeros, so a
 * guest that does not use a new field stays readable by earlier releases.
 */
#include "vmm/error.h"
#include "vmm/state-format.h"

/* A reader skips an unknown tag that has this bit, and refuses any other. */
constexpr u16 TAG_OPTIONAL = 0x8000;
constexpr u16 TAG_END = 0xffff;

struct entry_header {
	u16 tag;
	u16 length;
};

struct field {
	u16 tag;
	u16 offset; /* in struct hvpmu_decoded_state */
	u16 size;
};

#define FIELD(number, member)                                     \
	{ .tag = number,                                          \
	  .offset = offsetof(struct hvpmu_decoded_state, member), \
	  .size = sizeof((struct hvpmu_decoded_state){}.member) }

/* In ascending order. A tag that was released never changes its meaning. */
static constexpr struct field fields[] = {
	FIELD(1, vpmu.face),	     FIELD(2, vpmu.depth),
	FIELD(3, vpmu.features),     FIELD(4, vpmu.nr_general),
	FIELD(5, vpmu.nr_fixed),     FIELD(6, vpmu.pebs),
	FIELD(7, counter_policy),    FIELD(8, vpmu.flags),
	FIELD(9, vpmu.control),	     FIELD(10, vpmu.status),
	FIELD(11, vpmu.pending),     FIELD(12, vpmu.fixed_control),
	FIELD(13, vpmu.value),	     FIELD(14, vpmu.select),
	FIELD(15, vpmu.debugctl),    FIELD(16, vpmu.lbr_control),
	FIELD(17, vpmu.lbr_select),  FIELD(18, vpmu.lbr_depth),
	FIELD(19, vpmu.lbr_top),     FIELD(20, vpmu.slot_index),
	FIELD(21, vpmu.slot),	     FIELD(22, vpmu.debug_store),
	FIELD(23, vpmu.pebs_enable), FIELD(24, vpmu.pebs_config),
};

static_assert(sizeof(struct hvpmu_decoded_state) +
		      (ARRAY_SIZE(fields) + 1) * sizeof(struct entry_header) <=
	      sizeof((struct hvpmu_state){}.data));

/* The length of @value without its trailing zero bytes. */
static size_t get_trimmed_length(const u8 *value, size_t length)
{
	while (length && !value[length - 1])
		length--;
	return length;
}

size_t hvpmu_state_get_size(const struct hvpmu_state *state)
{
	return get_trimmed_length((const u8 *)state, sizeof(*state));
}

void hvpmu_state_encode(const struct hvpmu_decoded_state *decoded_state,
			struct hvpmu_state *state)
{
	u8 *output = state->data;

	*state = (struct hvpmu_state){ .magic = HVPMU_STATE_MAGIC,
				       .version = HVPMU_STATE_VERSION };
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		const u8 *value = (const u8 *)decoded_state + fields[i].offset;
		struct entry_header header = {
			.tag = fields[i].tag,
			.length = get_trimmed_length(value, fields[i].size),
		};

		if (!header.length)
			continue;
		output = mempcpy(output, &header, sizeof(header));
		output = mempcpy(output, value, header.length);
	}
	memcpy(output, &TAG_END, sizeof(TAG_END));
}

static const struct field *find_field(u16 tag)
{
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (fields[i].tag == tag)
			return &fields[i];
	return nullptr;
}

static int decode_entry(struct entry_header header, const u8 *value,
			struct hvpmu_decoded_state *decoded_state)
{
	const struct field *field = find_field(header.tag);
	size_t length = get_trimmed_length(value, header.length);

	if (!field && (header.tag & TAG_OPTIONAL))
		return 0;
	if (!field)
		return hvpmu_set_error(
			EOPNOTSUPP,
			"the guest's PMU state has the required tag %u, which this hvpmu does not know; upgrade it",
			header.tag);
	if (length > field->size)
		return hvpmu_set_error(
			EOPNOTSUPP,
			"the guest's PMU state has %zu bytes in tag %u, and this hvpmu reads up to %u; upgrade it",
			length, header.tag, field->size);
	memcpy((u8 *)decoded_state + field->offset, value, length);
	return 0;
}

static int decode_entries(const struct hvpmu_state *state,
			  struct hvpmu_decoded_state *decoded_state)
{
	const u8 *input = state->data, *end = input + sizeof(state->data);
	struct entry_header header;
	u16 previous_tag = 0;

	while ((size_t)(end - input) >= sizeof(header)) {
		memcpy(&header, input, sizeof(header));
		input += sizeof(header);
		if (header.tag == TAG_END)
			return 0;
		if (header.tag <= previous_tag)
			return hvpmu_set_error(
				EINVAL,
				"the guest's PMU state is truncated or corrupt: tag %u follows tag %u",
				header.tag, previous_tag);
		if (header.length > end - input)
			return hvpmu_set_error(
				EINVAL,
				"the guest's PMU state is corrupt: tag %u has length %u, and %td bytes remain",
				header.tag, header.length, end - input);

		int err = decode_entry(header, input, decoded_state);

		if (err)
			return err;
		input += header.length;
		previous_tag = header.tag;
	}
	return hvpmu_set_error(
		EINVAL,
		"the guest's PMU state is corrupt: no end tag follows tag %u",
		previous_tag);
}

int hvpmu_state_check_version(unsigned int version)
{
	if (version && version <= HVPMU_STATE_VERSION)
		return 0;
	return hvpmu_set_error(
		EOPNOTSUPP,
		"the guest's PMU was saved in format %u, and this hvpmu reads up to format %u; upgrade it",
		version, HVPMU_STATE_VERSION);
}

int hvpmu_state_decode(const struct hvpmu_state *state,
		       struct hvpmu_decoded_state *decoded_state)
{
	memset(decoded_state, 0, sizeof(*decoded_state));
	if (!hvpmu_state_has_magic(state))
		return hvpmu_set_error(
			EINVAL, "the state of the guest's PMU is missing");
	if (state->version == HVPMU_STATE_VERSION)
		return decode_entries(state, decoded_state);
	return hvpmu_state_check_version(state->version) ?:
		       hvpmu_state_decode_fixed(state, decoded_state);
}
