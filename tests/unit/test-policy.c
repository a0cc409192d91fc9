// SPDX-License-Identifier: GPL-2.0
/* The policy file: accepted spellings, matching, and error messages. */
#include <glib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#include <uuid/uuid.h>

#include "tests/unit/lib/suite.h"
#include "vmm/config/policy.h"

#define UUID "6f1a0c52-3b7e-4d10-9c55-0a1b2c3d4e5f"
#define NAME "caf\xc3\xa9 \"x\" ../#1"

static struct hvpmu_config config;
static char *path;

/* Returns the error message, or nullptr. */
static const char *find_rule_in_file(const char *file_path)
{
	static GError *error;
	uuid_t uuid;
	const struct policy_vm vm = { .uuid = uuid, .name = NAME };

	g_clear_error(&error);
	uuid_parse(UUID, uuid);
	return policy_find_config(file_path, &vm, &config, &error) ?
		       nullptr :
		       error->message;
}

static void write_policy(const char *text, size_t size)
{
	int fd = memfd_create("policy", 0);

	ck_assert_int_eq(write(fd, text, size), size);
	g_free(path);
	path = g_strdup_printf("/proc/self/fd/%d", fd);
}

static const char *find_rule_in_bytes(const char *text, size_t size)
{
	write_policy(text, size);
	return find_rule_in_file(path);
}

static const char *find_rule_in_text(const char *text)
{
	return find_rule_in_bytes(text, strlen(text));
}

static const char *const equivalent_policies[] = {
	"uuid " UUID " depth=8\n",
	"uuid " UUID " depth=8",
	"# a comment, isn't it\r\n\r\n  uuid\t" UUID "  depth=8  # why\r\n",
	"name other\ruuid " UUID " depth=8\r",
	"\xef\xbb\xbfUUID 6F1A0C52-3B7E-4D10-9C55-0A1B2C3D4E5F depth='8'\n",
	"name '" NAME "' depth=\"8\"\n",
	"name caf?\\ * depth=8\nname * depth=16\n",
	"name caf depth=16\nname * depth=8\n",
	"name * depth=8\t# it's why\n",
	"name x\\ #1 depth=16\nname 'y #' depth=16\nname */#1 depth=8 #\n",
	"name \"a\\\" #\" depth=16\nname *\\\"\\ ../#1 depth=8\n",
};

START_TEST(equivalent_syntax_gives_the_same_config)
{
	ck_assert_pstr_eq(find_rule_in_text(equivalent_policies[_i]), nullptr);
	ck_assert(config.on && config.depth == 8 && config.budget == 10);
}

static const char *const disabled_policies[] = {
	"",
	"# nothing\n",
	"name caf\n",
	"name caf* state=off\nname *\n",
	"uuid 6f1a0c52-3b7e-4d10-9c55-0a1b2c3d4e50\n",
	"name caf*\u00a0state=off\nname *\n",
	"name\u3000caf*\u3000state=off\u00a0# why\nname *\n",
	"name \u201ccaf? *\u201d state=\u2018off\u2019\nname *\n",
	"name \u201ecaf*\u201c state=off\nname *\n",
	"name web,caf* state=off\nname *\n",
	"name \u200bcaf*\u200e state=off\nname *\n",
	"name cafe\u0301* state=off\nname *\n",
	"name 'my vm',\"caf*\" state=off\nname *\n",
	"name 'web,caf*'\n",
	"name caf*\u3000x\n",
};

START_TEST(state_is_off_without_an_enabling_rule)
{
	ck_assert_pstr_eq(find_rule_in_text(disabled_policies[_i]), nullptr);
	ck_assert(!config.on);
}

/* A pattern as written, a name that it matches, and a name that it does not. */
static const char *const patterns[][3] = {
	{ "db,web", "web", "db,w" },
	{ "db,web", "db,web", "" },
	{ "'db,web'", "db,web", "web" },
	{ "db\\,web", "db,web", "db" },
	{ "\u201cdb,web\u201d", "db,web", "db" },
	{ "\u201ca b\u201d,c", "a b", "a" },
	{ "a,\u201cb\u201d", "\u201cb\u201d", "b" },
	{ "bob\u2019s", "bob\u2019s", "bobs" },
	{ "'\u201ca\u201d'", "\u201ca\u201d", "a" },
	{ "\u201cit's\\\u201d", "it's\\", "its" },
	{ "a\u3000b", "a\u3000b", "a" },
	{ "a\u00a0", "a", "a\u00a0" },
	{ "'a\u00a0\tb'", "a\u00a0\tb", "a  b" },
	{ "a\u200bb", "ab", "a\u200bb" },
	{ "'a\u200bb'", "a\u200bb", "ab" },
	{ "a#b", "a#b", "a" },
	{ "a\\ #b", "a #b", "a " },
	{ "'a\\'b", "a\\b", "a'b" },
	{ "\"a\\b\\$\\\\\"", "a\\b$\\", "ab$\\" },
	{ "'state=off'", "state=off", "state" },
};

START_TEST(pattern_quoting_selects_the_expected_name)
{
	g_autofree char *text =
		g_strdup_printf("name %s depth=8\n", patterns[_i][0]);
	const struct policy_vm matching_vm = { .name = patterns[_i][1] };
	const struct policy_vm other_vm = { .name = patterns[_i][2] };

	write_policy(text, strlen(text));
	ck_assert(policy_find_config(path, &matching_vm, &config, nullptr));
	ck_assert(config.on && config.depth == 8);
	ck_assert(policy_find_config(path, &other_vm, &config, nullptr));
	ck_assert(!config.on);
}

static const char *const invalid_lines[][2] = {
	{ "nam x", "unknown rule 'nam'; accepted: uuid, name" },
	{ "uuid", "a UUID must follow" },
	{ "name", "a pattern must follow" },
	{ "uuid 12", "'12' is not a UUID" },
	{ "name x\\ #1 y", "unknown attribute 'y'" },
	{ "name 'x", "a quote is not closed" },
	{ "name x depth=9",
	  "unknown value '9' for depth; accepted: 8, 16, 32" },
	{ "name x y", "unknown attribute 'y'" },
	{ "name db,state=off", "the pattern 'db,state=off' has an attribute" },
	{ "name \u201cdb state=off", "a quote is not closed" },
	{ "name caf\xe9", "the line is not UTF-8 text: byte 9 is 0xe9" },
};

START_TEST(invalid_line_is_reported_if_no_rule_matches)
{
	g_autofree char *text = g_strdup_printf(
		"name web required=yes\r\n\n%s\n", invalid_lines[_i][0]);
	const char *message = find_rule_in_text(text);
	g_autofree char *expected =
		g_strdup_printf("%s:3: %s", path, invalid_lines[_i][1]);

	ck_assert_msg(message && g_str_has_prefix(message, expected), "%s",
		      message);
	ck_assert(!config.on && !config.required);
}

START_TEST(invalid_line_does_not_affect_other_vms)
{
	g_autofree char *rule_first_text = g_strdup_printf(
		"name caf* required=yes\n%s\n", invalid_lines[_i][0]);
	g_autofree char *rule_last_text = g_strdup_printf(
		"%s\nname caf* required=yes\n", invalid_lines[_i][0]);

	ck_assert_pstr_eq(find_rule_in_text(rule_first_text), nullptr);
	ck_assert(config.on && config.required);
	ck_assert_pstr_eq(find_rule_in_text(rule_last_text), nullptr);
	ck_assert(config.on && config.required);
}

/* In each, line 2 is invalid and matches the VM. */
static const struct {
	const char *rules;
	bool is_required;
} matching_invalid_lines[] = {
	{ "name caf* dept=8 required=yes", true },
	{ "name caf* required=yes depth=9\nname *", true },
	{ "name caf* required=true", true },
	{ "name caf* requierd=yes", true },
	{ "name caf* required = yes", true },
	{ "nmae caf* required=yes", true },
	{ "caf* required=yes", true },
	{ "name 'caf* required=yes", true },
	{ "name \u201ccaf? * required=yes", true },
	{ "name caf? * required=yes", true },
	{ "name caf\xe9\\ * required=yes", true },
	{ "name caf* required=yes # caf\xe9", true },
	{ "uuid " UUID " depth=9 required=yes", true },
	{ "uuid 6F1A0C52-3b7e required=yes", true },
	{ "uuid 6f1a0c5-3b7e-4d10-9c55-0a1b2c3d4e5f required=yes", true },
	{ UUID " required=yes", true },
	{ "name caf* dept=8\nname * required=yes", true },
	{ "name caf* state=of\nname *", false },
	{ "name caf*,state=off\nname *", false },
	{ "name caf* dept=8 required=no", false },
	{ "name caf* dept=8 # not required", false },
};

START_TEST(matching_invalid_line_keeps_required)
{
	g_autofree char *text = g_strconcat("name x y required=yes\n",
					    matching_invalid_lines[_i].rules,
					    nullptr);
	const char *message = find_rule_in_text(text);

	ck_assert_msg(message && strstr(message, ":2: "), "%s", message);
	ck_assert(!config.on);
	ck_assert_int_eq(config.required,
			 matching_invalid_lines[_i].is_required);
}

START_TEST(oversized_file_keeps_required)
{
	g_autofree char *comment = g_strnfill(POLICY_MAX_BYTES, '#');
	g_autofree char *rule_first_text =
		g_strconcat("name * required=yes\n", comment, nullptr);
	g_autofree char *rule_last_text =
		g_strconcat(comment, "\nname * required=yes\n", nullptr);

	ck_assert_pstr_eq(find_rule_in_text(rule_first_text), nullptr);
	ck_assert(config.on && config.required);
	ck_assert(strstr(find_rule_in_text(rule_last_text),
			 "over 1048576 bytes"));
	ck_assert(!config.on && config.required);
}

/* A prefix, and a text that is repeated up to the file's size. */
static const char *const repeated_texts[][2] = {
	{ "", "name vm-0123 depth=8\n" },
	{ "", "\n" },
	{ "", "name x y\n" },
	{ "name ", "x" },
	{ "name ", "x," },
	{ "name ", "x\u00a0" },
	{ "name ", "e\u0301" },
	{ "name e", "\u0301\u0323" },
	{ "name ", "*a" },
	{ "name x", " depth=8" },
	{ "name ", "x " },
	{ "name ", "\xe9" },
};

/* The minimum CPU time of three reads, in seconds. */
static double measure_read_time(const char *const parts[2], size_t size)
{
	g_autoptr(GString) text = g_string_new(parts[0]);
	double min_seconds = G_MAXDOUBLE;

	while (text->len + strlen(parts[1]) <= size)
		g_string_append(text, parts[1]);
	for (int i = 0; i < 3; i++) {
		clock_t start = clock();
		double seconds;

		find_rule_in_bytes(text->str, text->len);
		seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
		min_seconds = MIN(min_seconds, seconds);
	}
	return min_seconds;
}

/* For 16 times the size, a linear read takes 16 times as long, and a quadratic one 256. */
START_TEST(read_time_is_linear_in_the_size)
{
	double small_file_time =
		measure_read_time(repeated_texts[_i], POLICY_MAX_BYTES / 64);
	double large_file_time =
		measure_read_time(repeated_texts[_i], POLICY_MAX_BYTES / 4);

	ck_assert_msg(large_file_time < 48 * small_file_time + 0.01,
		      "%.4f s, then %.4f s", small_file_time, large_file_time);
}

START_TEST(file_may_be_missing_but_not_unreadable_or_oversized)
{
	g_autofree char *text = g_strnfill(POLICY_MAX_BYTES + 1, '#');

	ck_assert(!find_rule_in_file("/nonexistent") && !config.on);
	ck_assert_str_eq(find_rule_in_file("/"), "/: Is a directory");
	ck_assert_pstr_eq(find_rule_in_bytes(text, POLICY_MAX_BYTES), nullptr);
	ck_assert(strstr(find_rule_in_bytes(text, POLICY_MAX_BYTES + 1),
			 "over 1048576 bytes"));
}

START_TEST(long_word_is_truncated_at_a_character_boundary)
{
	static const char line[] =
		"\u30c7\u30fc\u30bf\u30d9\u30fc\u30b9\u30c7\u30fc\u30bf\u30d9\u30fc\u30b9\u30c7\u30fc\u30bf";

	ck_assert(g_utf8_validate(find_rule_in_text(line), -1, nullptr));
}

START_TEST(unused_rules_are_listed)
{
	static const char text[] = "name DB\n\nname web\nname *\nname db\n";
	const struct policy_vm vms[] = { { .name = "db" }, { .name = "web" } };
	g_autofree char *lines = nullptr;

	write_policy(text, strlen(text));
	lines = policy_find_unused_rules(path, vms, 2);
	ck_assert_str_eq(lines, "1, 5");
}

START_TEST(utf16_file_is_invalid_and_keeps_required)
{
	size_t size;
	g_autofree char *text = g_convert("name caf* required=yes\r\n", -1,
					  "UTF-16LE", "UTF-8", nullptr, &size,
					  nullptr);

	ck_assert(strstr(find_rule_in_bytes(text, size),
			 ":1: the line is not UTF-8 text: byte 2 is 0x00"));
	ck_assert(!config.on && config.required);
}

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, pattern_quoting_selects_the_expected_name, 0,
			    ARRAY_SIZE(patterns));
	tcase_add_test(tests, utf16_file_is_invalid_and_keeps_required);
	tcase_add_loop_test(tests, equivalent_syntax_gives_the_same_config, 0,
			    ARRAY_SIZE(equivalent_policies));
	tcase_add_loop_test(tests, state_is_off_without_an_enabling_rule, 0,
			    ARRAY_SIZE(disabled_policies));
	tcase_add_loop_test(tests, invalid_line_is_reported_if_no_rule_matches,
			    0, ARRAY_SIZE(invalid_lines));
	tcase_add_loop_test(tests, invalid_line_does_not_affect_other_vms, 0,
			    ARRAY_SIZE(invalid_lines));
	tcase_add_loop_test(tests, matching_invalid_line_keeps_required, 0,
			    ARRAY_SIZE(matching_invalid_lines));
	tcase_add_test(tests, oversized_file_keeps_required);
	tcase_add_loop_test(tests, read_time_is_linear_in_the_size, 0,
			    ARRAY_SIZE(repeated_texts));
	tcase_add_test(tests, long_word_is_truncated_at_a_character_boundary);
	tcase_add_test(tests, unused_rules_are_listed);
	tcase_add_test(tests,
		       file_may_be_missing_but_not_unreadable_or_oversized);
}
