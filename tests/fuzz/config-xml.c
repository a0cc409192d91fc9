// SPDX-License-Identifier: GPL-2.0
/*
 * Fuzz the configuration element of a domain's XML. The attributes must survive a round trip
 * through text, and disable_in_xml() must undo enable_in_xml().
 */
#include "tests/fuzz/fuzz.h"
#include "tools/hvpmu/edit.h"
#include "vmm/config/xml.h"

static void check_round_trip(const struct hvpmu_config *config)
{
	char text[HVPMU_CONFIG_TEXT];
	struct hvpmu_config parsed_config;

	hvpmu_config_format(config, text);
	hvpmu_config_init(&parsed_config);
	assert(!hvpmu_config_parse(&parsed_config, text) &&
	       !memcmp(config, &parsed_config, sizeof(parsed_config)));
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	g_autofree char *input = g_strndup((const char *)data, size);
	g_autofree char *text = g_strconcat(
		"<domain type='kvm' xmlns:h='urn:hvpmu:1'><metadata><h:branches ",
		input, "</metadata><devices/></domain>", nullptr);
	xmlDoc *document = xmlReadDoc(BAD_CAST text, nullptr, "UTF-8",
				      CONFIG_XML_PARSE_OPTIONS);
	xmlNode *domain = xmlDocGetRootElement(document);
	char *no_assignments[] = { nullptr };
	struct hvpmu_config config;

	if (domain && config_read_xml(domain, &config, nullptr)) {
		(void)config_check_emulator(domain, nullptr);
		check_round_trip(&config);
	}
	if (domain && enable_in_xml(domain, no_assignments, nullptr)) {
		assert(config_read_xml(domain, &config, nullptr) && config.on);
		assert(disable_in_xml(domain) && !config_find_element(domain));
	}
	xmlFreeDoc(document);
	return 0;
}
