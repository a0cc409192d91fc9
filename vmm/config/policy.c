// SPDX-License-Identifier: GPL-2.0
/* Read the policy file, and find the first rule that matches a VM. */
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "vmm/config/policy-match.h"

/* Lines past POLICY_MAX_BYTES are invalid, but their required=yes counts up to here. */
static constexpr size_t MAX_READ_BYTES = 16 * POLICY_MAX_BYTES;

/* Called for each line that is not blank. @error is nullptr if the line is valid. */
typedef void rule_callback(const struct policy_rule *rule,
			   unsigned int line_number, const GError *error,
			   void *context);

static void parse_lines(const char *text, size_t size, rule_callback *callback,
			void *context)
{
	unsigned int line_number = 1;

	for (size_t end = 0; end < size; end++, line_number++) {
		g_auto(PolicyRule) rule = {};
		g_autoptr(GError) error = nullptr;
		size_t start = end;
		bool is_blank;

		while (end < size && text[end] != '\n' && text[end] != '\r')
			end++;
		is_blank = start == end ||
			   (policy_rule_parse(&rule, text + start, end - start,
					      &error) &&
			    !*rule.words);
		if (end > POLICY_MAX_BYTES) {
			g_clear_error(&error);
			g_set_error(&error, CONFIG_ERROR, CONFIG_ERROR_INVALID,
				    "the file is over %zu bytes",
				    POLICY_MAX_BYTES);
		}
		if (error || !is_blank)
			callback(&rule, line_number, error, context);
		if (end + 1 < size && !memcmp(text + end, "\r\n", 2))
			end++;
	}
}

/* Fails only if @path exists and cannot be read. */
static bool read_rules(const char *path, rule_callback *callback, void *context,
		       GError **error)
{
	g_autoptr(GError) io_error = nullptr;
	g_autoptr(GIOChannel)
		file = g_io_channel_new_file(path, "r", &io_error);
	g_autofree char *text = nullptr;
	size_t size = 0;

	if (file) {
		text = g_malloc(MAX_READ_BYTES);
		g_io_channel_set_encoding(file, nullptr, nullptr);
		g_io_channel_read_chars(file, text, MAX_READ_BYTES, &size,
					&io_error);
	}
	if (io_error &&
	    !g_error_matches(io_error, G_FILE_ERROR, G_FILE_ERROR_NOENT)) {
		g_propagate_prefixed_error(error, g_steal_pointer(&io_error),
					   "%s: ", path);
		return false;
	}
	parse_lines(text, size, callback, context);
	return true;
}

struct config_search {
	const char *path;
	const struct policy_vm *vm;
	bool is_found;
	struct hvpmu_config config; /* of the first valid rule that matches */
	GError *error; /* of the first invalid line that matches, or else of the first */
	bool error_matches_vm;
	bool is_required; /* by an invalid line that matches */
};

static void record_invalid_rule(struct config_search *search,
				const struct policy_rule *rule,
				unsigned int line_number, const GError *error)
{
	bool matches = rule->words && *rule->words &&
		       policy_invalid_rule_matches(rule, search->vm);

	if (!search->error || (matches && !search->error_matches_vm)) {
		g_clear_error(&search->error);
		g_set_error(&search->error, error->domain, error->code,
			    "%s:%u: %s", search->path, line_number,
			    error->message);
	}
	search->error_matches_vm |= matches;
	search->is_required |= matches && policy_invalid_rule_is_required(rule);
}

static void match_rule(const struct policy_rule *rule, unsigned int line_number,
		       const GError *error, void *context)
{
	struct config_search *search = context;

	if (search->is_found)
		return;
	if (error) {
		record_invalid_rule(search, rule, line_number, error);
	} else if (policy_rule_matches(rule, search->vm)) {
		search->is_found = true;
		search->config = rule->config;
		if (!search->error_matches_vm)
			g_clear_error(&search->error);
	}
}

bool policy_find_config(const char *path, const struct policy_vm *vm,
			struct hvpmu_config *config, GError **error)
{
	struct config_search search = { .path = path, .vm = vm };

	hvpmu_config_init(config);
	config->on = false;
	if (!read_rules(path, match_rule, &search, error))
		return false;
	if (search.error) {
		config->required = search.is_required ||
				   (search.config.on && search.config.required);
		g_propagate_error(error, search.error);
		return false;
	}
	if (search.is_found)
		*config = search.config;
	return true;
}

struct unused_rule_search {
	const struct policy_vm *vms;
	size_t vm_count;
	bool *has_rule; /* for each of @vms */
	GString *line_numbers;
};

static void record_unused_rule(const struct policy_rule *rule,
			       unsigned int line_number, const GError *error,
			       void *context)
{
	struct unused_rule_search *search = context;
	bool is_used = false;

	if (error)
		return;
	for (size_t i = 0; i < search->vm_count; i++)
		if (!search->has_rule[i] &&
		    policy_rule_matches(rule, &search->vms[i]))
			search->has_rule[i] = is_used = true;
	if (!is_used)
		g_string_append_printf(search->line_numbers, "%s%u",
				       search->line_numbers->len ? ", " : "",
				       line_number);
}

char *policy_find_unused_rules(const char *path, const struct policy_vm *vms,
			       size_t vm_count)
{
	g_autofree bool *has_rule = g_new0(bool, vm_count);
	struct unused_rule_search search = {
		.vms = vms,
		.vm_count = vm_count,
		.has_rule = has_rule,
		.line_numbers = g_string_new(nullptr),
	};

	read_rules(path, record_unused_rule, &search, nullptr);
	return g_string_free(search.line_numbers, !search.line_numbers->len);
}

bool policy_is_world_readable(const char *path)
{
	g_autofree char *parent = g_path_get_dirname(path);
	struct stat file, directory;

	return stat(path, &file) || stat(parent, &directory) ||
	       ((file.st_mode & S_IROTH) && (directory.st_mode & S_IXOTH));
}

bool policy_is_access_denied(const char *path)
{
	return access(path, R_OK) && errno == EACCES;
}
