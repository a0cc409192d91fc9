// SPDX-License-Identifier: GPL-2.0
/*
 * The table of attributes: the functions that it drives, and the files in dist/ that
 * repeat it. The working directory must be the root of the source tree.
 */
#include <libxml/relaxng.h>
#include <libxml/xpath.h>

#include "tests/unit/lib/suite.h"
#include "vmm/config/attributes.h"

#define SCHEMA_PATH "dist/flag.rng"

static struct hvpmu_config parse_config(const char *text)
{
	struct hvpmu_config config;

	hvpmu_config_init(&config);
	ck_assert_int_eq(hvpmu_config_parse(&config, text), 0);
	return config;
}

static bool schema_accepts(xmlRelaxNGValidCtxt *validator, const char *name,
			   const char *value)
{
	g_autofree char *text = g_markup_printf_escaped(
		"<branches xmlns='urn:hvpmu:1' %s='%s'/>", name, value);
	xmlDoc *document = xmlReadDoc(BAD_CAST text, nullptr, nullptr, 0);
	bool is_valid = !xmlRelaxNGValidateDoc(validator, document);

	xmlFreeDoc(document);
	return is_valid;
}

/* The text of each node of the schema that the XPath @expression selects. */
static GPtrArray *query_schema(const char *expression)
{
	xmlDoc *schema = xmlReadFile(SCHEMA_PATH, nullptr, 0);
	xmlXPathContext *context = xmlXPathNewContext(schema);
	xmlXPathObject *result = xmlXPathEval(BAD_CAST expression, context);
	GPtrArray *texts = g_ptr_array_new_with_free_func(xmlFree);

	ck_assert(schema && result && result->nodesetval);
	for (int i = 0; i < result->nodesetval->nodeNr; i++)
		g_ptr_array_add(texts, xmlNodeGetContent(
					       result->nodesetval->nodeTab[i]));
	xmlXPathFreeObject(result);
	xmlXPathFreeContext(context);
	xmlFreeDoc(schema);
	return texts;
}

START_TEST(schema_has_the_same_attribute_names)
{
	g_autoptr(GPtrArray)
		names = query_schema("/*/*/*[local-name()='attribute']/@name");

	ck_assert_uint_eq(names->len, ARRAY_SIZE(config_attributes));
	for_each_config_attribute(attribute)
		ck_assert_msg(
			g_ptr_array_find_with_equal_func(names, attribute->name,
							 g_str_equal, nullptr),
			"the schema lacks %s", attribute->name);
}

static void discard_error(void *context, const char *format, ...)
{
}

/* The candidates are all values in the schema, the table's keywords, and numbers. */
START_TEST(schema_accepts_the_same_values)
{
	const struct config_attribute *attribute = &config_attributes[_i];
	g_autoptr(GPtrArray) values = query_schema("//*[local-name()='value']");
	xmlRelaxNGParserCtxt *parser = xmlRelaxNGNewParserCtxt(SCHEMA_PATH);
	xmlRelaxNG *schema = xmlRelaxNGParse(parser);
	xmlRelaxNGValidCtxt *validator = xmlRelaxNGNewValidCtxt(schema);
	struct hvpmu_config config;

	xmlRelaxNGSetValidErrors(validator, discard_error, nullptr, nullptr);
	for_each_config_keyword(keyword, attribute)
		g_ptr_array_add(values, g_strdup(keyword->text));
	for (int number = 0; number <= 256; number++) {
		g_ptr_array_add(values, g_strdup_printf("%d", number));
		g_ptr_array_add(values, g_strdup_printf("0%d", number));
	}
	for (size_t i = 0; i < values->len; i++) {
		const char *name = attribute->name, *value = values->pdata[i];
		/* The schema is the same on all architectures, and arm64 has depth=64. */
		bool expected =
			!hvpmu_config_set(&config, name, value) ||
			(!strcmp(name, "depth") && !strcmp(value, "64"));

		require(schema_accepts(validator, name, value) == expected,
			"the schema and the table disagree on %s=%s", name,
			value);
	}
	xmlRelaxNGFreeValidCtxt(validator);
	xmlRelaxNGFree(schema);
	xmlRelaxNGFreeParserCtxt(parser);
}

/* The completions of "hvpmu SUBCOMMAND web ", one in each line. */
static char *run_completion(const char *subcommand)
{
	static const char script[] =
		"subcommand=$1\n"
		"_init_completion() { words=(hvpmu $subcommand web '') cword=3 cur= prev=web; }\n"
		"source dist/completion.bash && _hvpmu && printf '%s\\n' \"${COMPREPLY[@]}\"";
	const char *argv[] = {
		"bash", "-c", script, "bash", subcommand, nullptr
	};
	char *output;
	int status;

	ck_assert(g_spawn_sync(nullptr, (char **)argv, nullptr,
			       G_SPAWN_SEARCH_PATH, nullptr, nullptr, &output,
			       nullptr, &status, nullptr));
	ck_assert_int_eq(status, 0);
	return g_strchomp(output);
}

START_TEST(completion_lists_the_same_values)
{
	g_autofree char *output = run_completion(_i ? "set" : "enable");
	g_auto(GStrv) completions = g_strsplit(output, "\n", 0);
	struct hvpmu_config config;

	for (char **completion = completions; *completion; completion++)
		ck_assert_msg(config_assign(&config, *completion, nullptr),
			      "the completion %s is invalid", *completion);
	for_each_config_attribute(attribute) {
		for_each_config_keyword(keyword, attribute) {
			g_autofree char *expected = g_strjoin(
				"=", attribute->name, keyword->text, nullptr);

			ck_assert_msg(
				g_strv_contains((const char **)completions,
						expected),
				"the completion lacks %s", expected);
		}
	}
}

START_TEST(help_lists_the_default_first_and_marks_live_attributes)
{
	g_autofree char *help = config_format_help();
	g_auto(GStrv) lines = g_strsplit(g_strchomp(help), "\n", 0);

	ck_assert_uint_eq(g_strv_length(lines), ARRAY_SIZE(config_attributes));
	ck_assert(strstr(help, "* state=on|off "));
	ck_assert(strstr(help, "* budget=10|1..99|off "));
	ck_assert(strstr(help, "  counters=kvm|auto|clock "));
	for (char **line = lines; *line; line++)
		ck_assert_uint_lt(strlen(*line), 80);
	for_each_config_attribute(attribute) {
		const char *keyword = config_find_keyword(
			attribute, attribute->default_value);

		ck_assert(!keyword || keyword == attribute->keywords[0].text);
	}
}

static const struct {
	const char *config, *base, *difference;
	bool needs_restart;
} comparison_cases[] = {
	{ "", "", "", false },
	{ "budget=off recorder=software", "", "recorder=software budget=off",
	  false },
	{ "paused=yes host-profile=no budget=7", "budget=7",
	  "paused=yes host-profile=no", false },
	{ "", "paused=yes budget=7", "budget=10", false },
	{ "", "depth=8", "", true },
	{ "state=off", "", "state=off", true },
	{ "counters=clock", "", "counters=clock", true },
	{ "features=hardware", "", "features=hardware", true },
	{ "access=emulated", "", "access=emulated", true },
	{ "precise=off", "", "precise=off", true },
	{ "required=yes", "", "required=yes", true },
};

START_TEST(comparison_finds_differences_and_required_restarts)
{
	struct hvpmu_config config = parse_config(comparison_cases[_i].config);
	struct hvpmu_config base = parse_config(comparison_cases[_i].base);
	g_autofree char *difference = config_format_difference(&config, &base);

	ck_assert_str_eq(difference, comparison_cases[_i].difference);
	ck_assert_int_eq(config_needs_restart(&base, &config),
			 comparison_cases[_i].needs_restart);
}

static const struct {
	const char *initial_config, *assignment, *expected, *error;
} live_changes[] = {
	{ "", "budget=25", "budget=25" },
	{ "", "state=off", "paused=yes" },
	{ "paused=yes", "state=on", "" },
	{ "depth=8", "depth=8", "depth=8" },
	{ "depth=8", "depth=16", "depth=8",
	  "depth=16 cannot change live, since the guest probed its vPMU at boot" },
	{ "", "required=yes", "",
	  "required=yes cannot change live, since it is read only when the domain starts" },
	{ "", "paused", "", "unknown value '' for paused; accepted: no, yes" },
};

START_TEST(live_assignment_changes_only_live_attributes)
{
	struct hvpmu_config config =
		parse_config(live_changes[_i].initial_config);
	struct hvpmu_config expected = parse_config(live_changes[_i].expected);
	g_autoptr(GError) error = nullptr;
	bool is_applied = config_assign_live(
		&config, live_changes[_i].assignment, &error);

	ck_assert_pstr_eq(is_applied ? nullptr : error->message,
			  live_changes[_i].error);
	ck_assert_mem_eq(&config, &expected, sizeof(config));
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, schema_has_the_same_attribute_names);
	tcase_add_loop_test(tests, schema_accepts_the_same_values, 0,
			    ARRAY_SIZE(config_attributes));
	tcase_add_loop_test(tests, completion_lists_the_same_values, 0, 2);
	tcase_add_test(tests,
		       help_lists_the_default_first_and_marks_live_attributes);
	tcase_add_loop_test(tests,
			    comparison_finds_differences_and_required_restarts,
			    0, ARRAY_SIZE(comparison_cases));
	tcase_add_loop_test(tests, live_assignment_changes_only_live_attributes,
			    0, ARRAY_SIZE(live_changes));
}
