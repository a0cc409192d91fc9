// SPDX-License-Identifier: GPL-2.0
/* Fuzz the policy file. An error must start with a location, and must imply state=off. */
#include <sys/mman.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "vmm/config/policy.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	static const u8 uuid[16];
	const struct policy_vm vm = { .uuid = uuid, .name = "a name" };
	int fd = memfd_create("policy", 0);
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
	g_autoptr(GError) error = nullptr;
	struct hvpmu_config config;

	assert(write(fd, data, size) == (ssize_t)size);
	if (!policy_find_config(path, &vm, &config, &error))
		assert(!config.on && error->message[strlen(path)] == ':');
	close(fd);
	return 0;
}
