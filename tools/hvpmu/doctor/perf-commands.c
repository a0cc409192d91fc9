// SPDX-License-Identifier: GPL-2.0
/*
 * See perf-commands.h. The commands name events by raw code, since perf knows the names only
 * for some CPU models.
 */
#include <errno.h>
#include <glib.h>

#include "tools/hvpmu/doctor/perf-commands.h"
#include "tools/hvpmu/domain/cpu-model.h"
#include "tools/hvpmu/domain/domain-report.h"
#include "tools/hvpmu/domain/domain.h"
#include "tools/hvpmu/host/host.h"
#include "tools/hvpmu/output/escape.h"

struct guest_capabilities {
	const char *taken_branches; /* the event, or nullptr */
	bool is_precise;
	bool call_stacks;
	bool kernel;
};

static const char *get_taken_branch_event(const char *vpmu_model)
{
	return !g_strcmp0(vpmu_model, "brbe")	    ? nullptr :
	       !g_strcmp0(vpmu_model, "amd-lbr-v2") ? "rc4" :
						      "r20c4";
}

static struct guest_capabilities get_live_capabilities(json_object *vcpu)
{
	bool uses_kvm_lbr = !g_strcmp0(get_string(vcpu, "recorder"), "kvm");

	return (struct guest_capabilities){
		.taken_branches =
			!g_strcmp0(get_string(vcpu, "taken_branches"), "no") ?
				nullptr :
				get_taken_branch_event(
					get_string(vcpu, "face")),
		.is_precise =
			!g_strcmp0(get_string(vcpu, "precise"), "emulated"),
		.call_stacks = get_bool(vcpu, "call_stack") || uses_kvm_lbr,
		.kernel = g_strcmp0(get_string(vcpu, "recorder"), "hardware") ||
			  !g_strcmp0(get_string(vcpu, "access"), "direct") ||
			  !g_strcmp0(get_string(vcpu, "face"), "brbe"),
	};
}

static struct cpu_model read_next_cpu_model(virDomain *domain)
{
	xmlDoc *xml = read_domain_xml(domain, VIR_DOMAIN_XML_INACTIVE);
	struct cpu_model cpu = parse_cpu_model(xmlDocGetRootElement(xml));

	xmlFreeDoc(xml);
	return cpu;
}

/* Only what is certain before the domain starts, so no precise events. */
static struct guest_capabilities predict_capabilities(virDomain *domain,
						      json_object *config)
{
	struct cpu_model cpu = read_next_cpu_model(domain);
	bool is_intel = cpu.is_intel;
	struct hvpmu_info info;

	query_module(&info);
	return (struct guest_capabilities){
		.taken_branches = info.unit == HVPMU_UNIT_BRBE ? nullptr :
				  is_intel		       ? "r20c4" :
								 "rc4",
		.call_stacks =
			is_intel &&
			(info.unit_features & HVPMU_FEATURE_CALL_STACK) &&
			(cpu.legacy_lbr ||
			 !g_strcmp0(get_string(config, "features"),
				    "hardware")) &&
			g_strcmp0(get_string(config, "recorder"), "software"),
		.kernel = g_strcmp0(get_string(config, "recorder"), "hardware"),
	};
}

G_GNUC_PRINTF(3, 4)
static void add_perf_command(json_object *commands, const char *purpose,
			     const char *format, ...)
{
	json_object *item = append_object(commands);
	g_autofree char *perf_options = nullptr;
	g_autofree char *command = nullptr;
	va_list arguments;

	va_start(arguments, format);
	perf_options = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	command = g_strdup_printf("perf record %s -- PROGRAM", perf_options);
	add_string(item, "purpose", purpose);
	add_string(item, "command", command);
}

static void add_perf_commands(json_object *commands,
			      struct guest_capabilities capabilities)
{
	const char *precision = capabilities.is_precise ? "pp" : "";

	add_perf_command(commands, "BOLT", "-e cycles:u -j any,u");
	if (capabilities.taken_branches) {
		add_perf_command(commands, "AutoFDO, for clang or gcc",
				 "-b -e %s:u%s -c 200003",
				 capabilities.taken_branches, precision);
		add_perf_command(commands, "clang's context-sensitive AutoFDO",
				 "-g -b -e %s:u%s -c 200003",
				 capabilities.taken_branches, precision);
	}
	if (capabilities.kernel)
		add_perf_command(commands, "the guest's kernel",
				 "-a -N -b -e %s:k -c 500009",
				 capabilities.taken_branches ?: "cycles");
	if (capabilities.call_stacks)
		add_perf_command(commands, "call stacks without frame pointers",
				 "--call-graph lbr");
}

bool describe_perf_commands(const struct options *options, json_object *report)
{
	virDomain *domain = open_domain(options->uri, options->domain, true);
	json_object *status = json_object_new_object(),
		    *commands = add_array(report, "lines");
	json_object *config, *vcpu;
	const char *error;

	if (describe_domain(status, domain) == -ENOENT)
		exit_with_libvirt_error();
	config = json_object_object_get(status, "flag");
	vcpu = json_object_array_get_idx(
		json_object_object_get(status, "vcpus"), 0);
	error = get_string(status, "problem");
	if (!error && !vcpu && g_strcmp0(get_string(config, "state"), "on"))
		error = "it has no flag; run hvpmu enable";
	add_string(report, "domain", get_string(status, "domain"));
	add_string(report, "problem", error);
	if (!error)
		add_perf_commands(commands,
				  vcpu ? get_live_capabilities(vcpu) :
					 predict_capabilities(domain, config));
	json_object_put(status);
	virDomainFree(domain);
	return !get_string(report, "problem");
}

void print_perf_commands(json_object *report)
{
	json_object *item;

	fputs("\nIn ", stdout);
	print_escaped(get_string(report, "domain"));
	if (get_string(report, "problem")) {
		fputs(", perf gets no branch records: ", stdout);
		print_escaped(get_string(report, "problem"));
		putchar('\n');
		return;
	}
	puts(", these work:");
	for_each_item(item, json_object_object_get(report, "lines"))
		printf("  %-64s# %s\n", get_string(item, "command"),
		       get_string(item, "purpose"));
}
