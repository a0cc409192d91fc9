// SPDX-License-Identifier: GPL-2.0
/* Reading, adding and removing the configuration element in a domain's XML. */
#include <glib.h>

#include "tests/unit/lib/suite.h"
#include "tools/hvpmu/edit.h"
#include "vmm/config/attributes.h"

#define DOMAIN(rest, emulator)                                     \
	"<domain type=\"kvm\"><name>a &amp; &lt;b&gt;</name>" rest \
	"<devices><emulator>" emulator "</emulator></devices></domain>"
#define METADATA(text) "<metadata><h:" text "/></metadata>"
#define HVPMU_XMLNS " xmlns:h='urn:hvpmu:1' "

static const char *const unconfigured_domains[] = {
	DOMAIN("", HVPMU_QEMU),
	DOMAIN("<features><pmu state=\"on\"/></features>",
	       "/opt/a &amp; b/qemu"),
	DOMAIN("<features><acpi/></features>", "/usr/bin/kvm"),
	DOMAIN("<features><pmu state=\"off\"/></features>", HVPMU_QEMU),
	DOMAIN("<features><pmu state=\"on\"/></features>", HVPMU_QEMU),
	DOMAIN("<metadata><o:branches xmlns:o=\"urn:other\"/></metadata>",
	       HVPMU_QEMU),
};

static const char *const invalid_domains[][2] = {
	{ DOMAIN("", "/opt/../../../etc/qemu"), "an absolute path" },
	{ DOMAIN("", "qemu"), "an absolute path" },
	{ DOMAIN("<metadata><h:branches" HVPMU_XMLNS
		 ">off</h:branches></metadata>",
		 HVPMU_QEMU),
	  "text inside" },
	{ DOMAIN("<metadata><h:branches" HVPMU_XMLNS
		 "><state value='off'/></h:branches></metadata>",
		 HVPMU_QEMU),
	  "child element" },
	{ "<domain type='qemu'/>", "type is not kvm" },
	{ DOMAIN(METADATA("branch" HVPMU_XMLNS), HVPMU_QEMU),
	  "accepted: branches" },
	{ DOMAIN(METADATA("branches xmlns:h='urn:hvpmu:2'"), HVPMU_QEMU),
	  "accepted: urn:hvpmu:1" },
	{ DOMAIN(METADATA("branches" HVPMU_XMLNS "depth=''"), HVPMU_QEMU),
	  "accepted: 8, 16, 32" },
	{ DOMAIN(METADATA("branches" HVPMU_XMLNS "depth='8 required=yes'"),
		 HVPMU_QEMU),
	  "accepted: 8, 16, 32" },
};

static xmlNode *domain;

static void load_domain(const char *text)
{
	domain = xmlDocGetRootElement(xmlReadDoc(
		BAD_CAST text, nullptr, nullptr, CONFIG_XML_PARSE_OPTIONS));
	ck_assert(domain);
}

static const char *dump_domain(void)
{
	static xmlBuffer *buffers[4];
	static unsigned int next_index;

	buffers[next_index] = xmlBufferCreate();
	xmlNodeDump(buffers[next_index], domain->doc, domain, 0, 0);
	return (const char *)xmlBufferContent(buffers[next_index++]);
}

START_TEST(enable_is_idempotent_and_disable_reverts_it)
{
	char *const assignments[] = { "budget=off", nullptr };
	struct hvpmu_config config;
	const char *first_result;

	load_domain(unconfigured_domains[_i]);
	ck_assert(config_read_xml(domain, &config, nullptr) && !config.on);
	ck_assert(!disable_in_xml(domain));

	ck_assert(enable_in_xml(domain, assignments, nullptr));
	first_result = dump_domain();
	ck_assert(strstr(first_result, "<pmu state=\"on\"/>"));
	ck_assert(config_read_xml(domain, &config, nullptr) &&
		  config_check_emulator(domain, nullptr));
	ck_assert(config.on && config.budget == HVPMU_BUDGET_OFF);

	ck_assert(enable_in_xml(domain, assignments + 1, nullptr));
	ck_assert_str_eq(dump_domain(), first_result);
	ck_assert(disable_in_xml(domain));
	ck_assert_str_eq(dump_domain(), unconfigured_domains[_i]);
}

START_TEST(enable_errors_report_their_cause)
{
	char *const no_assignments[] = { nullptr };
	g_autoptr(GError) error = nullptr;

	load_domain(invalid_domains[_i][0]);
	ck_assert(!enable_in_xml(domain, no_assignments, &error));
	ck_assert_msg(strstr(error->message, invalid_domains[_i][1]), "%s",
		      error->message);
}

START_TEST(disable_removes_a_malformed_config)
{
	load_domain(
		DOMAIN(METADATA("branch" HVPMU_XMLNS "x='y'"), HVPMU_LAUNCHER));
	ck_assert(disable_in_xml(domain));
	ck_assert_str_eq(dump_domain(), unconfigured_domains[0]);
}

START_TEST(duplicate_configs_are_rejected_and_removed)
{
	g_autoptr(GError) error = nullptr;
	struct hvpmu_config config;

	load_domain(DOMAIN("<metadata><h:branches" HVPMU_XMLNS
			   "/><h:branches" HVPMU_XMLNS
			   "state='off'/></metadata>",
			   HVPMU_LAUNCHER));
	ck_assert(!config_read_xml(domain, &config, &error));
	ck_assert(strstr(error->message, "the domain has more than one"));
	ck_assert(disable_in_xml(domain));
	ck_assert_str_eq(dump_domain(), unconfigured_domains[0]);
}

static const char *const boot_time_assignments[] = {
	"depth=8",     "features=hardware", "counters=clock",
	"precise=off", "access=emulated",
};

START_TEST(boot_time_attributes_cannot_change_live)
{
	struct hvpmu_config config, initial_config;
	g_autoptr(GError) error = nullptr;

	hvpmu_config_init(&config);
	initial_config = config;
	ck_assert(!config_assign_live(&config, boot_time_assignments[_i],
				      &error));
	ck_assert(strstr(error->message, "at boot"));
	ck_assert(g_str_has_prefix(error->message, boot_time_assignments[_i]));
	ck_assert_mem_eq(&config, &initial_config, sizeof(config));

	/* Repeating what it booted with is no change. */
	ck_assert(config_assign(&config, boot_time_assignments[_i], nullptr));
	ck_assert(config_assign_live(&config, boot_time_assignments[_i],
				     nullptr));
}

static void assert_metadata(const struct hvpmu_config *config,
			    const char *expected)
{
	g_autofree char *text = format_config_metadata(domain, config);

	ck_assert_str_eq(text, expected);
}

START_TEST(live_state_off_sets_paused)
{
	char *const no_assignments[] = { nullptr };
	struct hvpmu_config config;

	load_domain(DOMAIN("<features><pmu state=\"off\"/></features>",
			   QEMU_ALIAS));
	ck_assert(enable_in_xml(domain, no_assignments, nullptr) &&
		  config_read_xml(domain, &config, nullptr));
	ck_assert(config_assign_live(&config, "state=off", nullptr) &&
		  config_assign_live(&config, "budget=5", nullptr));
	assert_metadata(
		&config,
		"<branches state=\"on\" budget=\"5\" paused=\"yes\"><before emulator=\"/usr/bin/kvm\" pmu=\"off\"/></branches>");

	xmlFreeDoc(domain->doc);
	load_domain(unconfigured_domains[0]);
	ck_assert(config_assign_live(&config, "state=on", nullptr));
	assert_metadata(&config, "<branches state=\"on\" budget=\"5\"/>");
	ck_assert(config_assign(&config, "state=off", nullptr));
	assert_metadata(&config, "<branches state=\"off\" budget=\"5\"/>");
}

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, enable_is_idempotent_and_disable_reverts_it,
			    0, ARRAY_SIZE(unconfigured_domains));
	tcase_add_loop_test(tests, enable_errors_report_their_cause, 0,
			    ARRAY_SIZE(invalid_domains));
	tcase_add_loop_test(tests, boot_time_attributes_cannot_change_live, 0,
			    ARRAY_SIZE(boot_time_assignments));
	tcase_add_test(tests, live_state_off_sets_paused);
	tcase_add_test(tests, disable_removes_a_malformed_config);
	tcase_add_test(tests, duplicate_configs_are_rejected_and_removed);
}
