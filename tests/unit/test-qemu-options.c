// SPDX-License-Identifier: GPL-2.0
/* Parsing of QEMU's command line. */
#include <glib.h>

#include "vmm/config/qemu-options.h"
#include "tests/unit/lib/suite.h"

#define UUID "6f1a0c52-3b7e-4d10-9c55-0a1b2c3d4e5f"
#define OTHER_UUID "00000000-3b7e-4d10-9c55-0a1b2c3d4e5f"

static struct qemu_options options;
static char **argv;

static void parse_command_line(const char *arguments)
{
	g_autofree char *line = g_strconcat("qemu ", arguments, nullptr);

	ck_assert(g_shell_parse_argv(line, nullptr, &argv, nullptr));
	qemu_options_parse(argv, &options);
}

static const struct {
	const char *line, *expected;
} name_cases[] = {
	{ "-name web", "web" },
	{ "--name web,debug-threads=on", "web" },
	{ "-name debug-threads=on,guest=web", "web" },
	{ "-name process=a,,guest=b,guest=web", "web" },
	{ "-name guest=a,,b=c,,,process=x", "a,b=c," },
	{ "-name a,,b=c", "a,b=c" },
	{ "-name first,debug-threads,guest=web", "web" },
	{ "-name first -name web -name debug-threads=on", "web" },
	{ "-name web -append -name -S", "web" },
	{ "-name -name -S", "-name" },
	{ "-name process=web", nullptr },
	{ "-S -name", nullptr },
};

START_TEST(name_follows_qemu_syntax)
{
	parse_command_line(name_cases[_i].line);
	ck_assert_pstr_eq(options.name, name_cases[_i].expected);
}

static const char *const uuid_cases[] = {
	"--uuid " UUID,
	"--smbios type=1,uuid=" UUID ",serial=1",
	"-smbios type=1,serial=uuid=" OTHER_UUID ",uuid=" UUID,
	"-smbios type=11,value=a,,uuid=" OTHER_UUID
	" -smbios type=1,uuid=" UUID,
	"-uuid " OTHER_UUID " -smbios type=1,uuid=" UUID,
	"-smbios type=1,uuid=" OTHER_UUID " -uuid " UUID " -smbios type=0",
};

START_TEST(last_uuid_takes_precedence)
{
	char text[UUID_STR_LEN];

	parse_command_line(uuid_cases[_i]);
	uuid_unparse_lower(options.uuid, text);
	ck_assert(options.has_uuid);
	ck_assert_str_eq(text, UUID);
}

static const struct {
	const char *line;
	enum qemu_pmu expected;
} pmu_cases[] = {
	{ "-S", QEMU_PMU_DEFAULT_OFF },
	{ "-cpu host -cpu EPYC,+x2apic", QEMU_PMU_DEFAULT_OFF },
	{ "-cpu host", QEMU_PMU_ON },
	{ "-cpu EPYC,pmu=off,pmu=yes", QEMU_PMU_ON },
	{ "-cpu EPYC,+pmu,pmu=off", QEMU_PMU_ON },
	{ "-cpu host,pmu=off", QEMU_PMU_OFF },
	{ "-cpu EPYC -global x86_64-cpu.pmu=on", QEMU_PMU_ON },
	{ "-cpu max -global driver=x86_64-cpu,property=pmu,value=off",
	  QEMU_PMU_OFF },
};

START_TEST(pmu_property_follows_qemu_precedence)
{
	parse_command_line(pmu_cases[_i].line);
	ck_assert_int_eq(options.pmu, pmu_cases[_i].expected);
}

static const struct {
	const char *line;
	bool expected;
} incoming_cases[] = {
	{ "-incoming defer", true },	 { "--loadvm one", true },
	{ "-loadstate /dev/x", true },	 { "-name -incoming -S", false },
	{ "-append -loadvm -S", false },
};

START_TEST(incoming_guest_is_detected)
{
	parse_command_line(incoming_cases[_i].line);
	ck_assert_int_eq(options.is_incoming, incoming_cases[_i].expected);
}

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, name_follows_qemu_syntax, 0,
			    ARRAY_SIZE(name_cases));
	tcase_add_loop_test(tests, last_uuid_takes_precedence, 0,
			    ARRAY_SIZE(uuid_cases));
	tcase_add_loop_test(tests, pmu_property_follows_qemu_precedence, 0,
			    ARRAY_SIZE(pmu_cases));
	tcase_add_loop_test(tests, incoming_guest_is_detected, 0,
			    ARRAY_SIZE(incoming_cases));
}
