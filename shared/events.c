// SPDX-License-Identifier: GPL-2.0
#include <linux/errno.h>

#include "shared/events.h"

#define MAX_RAW_EVENT_DIGITS 14

/* perf's own names. These are all local to a CPU, so a hook may read them. */
#define NAMED_EVENTS(X)                                      \
	X("cycles", HARDWARE, HW_CPU_CYCLES)                 \
	X("instructions", HARDWARE, HW_INSTRUCTIONS)         \
	X("cache-references", HARDWARE, HW_CACHE_REFERENCES) \
	X("cache-misses", HARDWARE, HW_CACHE_MISSES)         \
	X("branches", HARDWARE, HW_BRANCH_INSTRUCTIONS)      \
	X("branch-misses", HARDWARE, HW_BRANCH_MISSES)       \
	X("ref-cycles", HARDWARE, HW_REF_CPU_CYCLES)         \
	X("cpu-clock", SOFTWARE, SW_CPU_CLOCK)               \
	X("page-faults", SOFTWARE, SW_PAGE_FAULTS)           \
	X("context-switches", SOFTWARE, SW_CONTEXT_SWITCHES) \
	X("minor-faults", SOFTWARE, SW_PAGE_FAULTS_MIN)      \
	X("major-faults", SOFTWARE, SW_PAGE_FAULTS_MAJ)

#define EVENT_TABLE_ENTRY(name, type, config) \
	{ name, HVPMU_EVENT(PERF_TYPE_##type, PERF_COUNT_##config) },
#define EVENT_LIST_ITEM(name, type, config) name ", "

static const struct named_event {
	const char *name;
	u64 event_id;
} named_events[] = { NAMED_EVENTS(EVENT_TABLE_ENTRY) };

const char hvpmu_get_event_names[] =
	NAMED_EVENTS(EVENT_LIST_ITEM) "or r and a raw id in hex";

static const char hex_digits[] = "0123456789abcdef";

const char *hvpmu_event_describe_error(int err)
{
	switch (err) {
	case -ENOENT:
		return "this host has no such counter";
	case -E2BIG:
		return "it exceeds the limit, which reserves counters for the guests";
	case -EBUSY:
		return "the host's pinned events use all counters";
	case -EOPNOTSUPP:
		return "KVM's mediated PMU gives the hardware counters to the guests";
	}
	return "out of memory";
}

static const char *get_known_name(u64 event_id)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(named_events); i++)
		if (named_events[i].event_id == event_id)
			return named_events[i].name;
	return NULL;
}

bool hvpmu_event_is_valid(u64 event_id)
{
	return HVPMU_EVENT_TYPE(event_id) == PERF_TYPE_RAW ||
	       get_known_name(event_id);
}

const char *hvpmu_event_get_name(u64 event_id, char text[HVPMU_EVENT_TEXT_SIZE])
{
	u64 config = HVPMU_EVENT_CONFIG(event_id);
	char *cursor = &text[HVPMU_EVENT_TEXT_SIZE - 1];

	*cursor = '\0';
	do
		*--cursor = hex_digits[config % 16];
	while (config /= 16);
	*--cursor = 'r';
	return get_known_name(event_id) ?: cursor;
}

bool hvpmu_events_add(struct hvpmu_events *set, u64 event_id)
{
	unsigned int i;

	for (i = 0; i < set->nr; i++)
		if (set->number[i] == event_id)
			return true;
	if (set->nr == ARRAY_SIZE(set->number))
		return false;
	set->number[set->nr++] = event_id;
	return true;
}

static bool parse_raw_event(const char *word, size_t length, u64 *event_id)
{
	u64 config = 0;

	if (*word != 'r' || length < 2 || length > 1 + MAX_RAW_EVENT_DIGITS)
		return false;
	while (--length) {
		char c = *++word;
		const char *digit = strchr(
			hex_digits, c >= 'A' && c <= 'F' ? c - 'A' + 'a' : c);

		if (!digit)
			return false;
		config = config * 16 + (digit - hex_digits);
	}
	*event_id = HVPMU_EVENT(PERF_TYPE_RAW, config);
	return true;
}

static bool parse_event(const char *word, size_t length, u64 *event_id)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(named_events); i++) {
		*event_id = named_events[i].event_id;
		if (!strncmp(named_events[i].name, word, length) &&
		    !named_events[i].name[length])
			return true;
	}
	return parse_raw_event(word, length, event_id);
}

const char *hvpmu_events_parse(struct hvpmu_events *set, const char *text)
{
	static const char separators[] = ", \t\r\n";
	size_t length;
	u64 event_id;

	for (; *(text += strspn(text, separators)); text += length) {
		length = strcspn(text, separators);
		if (!parse_event(text, length, &event_id) ||
		    !hvpmu_events_add(set, event_id))
			return text;
	}
	return NULL;
}

/* perf widens each counter to 64 bits, so that is where it wraps. */
u64 hvpmu_delta_add(struct hvpmu_delta *delta, u64 event_id, u64 start_count,
		    u64 end_count)
{
	if (end_count != start_count) {
		delta->word[delta->nr_words++] = event_id;
		delta->word[delta->nr_words++] = end_count - start_count;
	}
	return end_count - start_count;
}
