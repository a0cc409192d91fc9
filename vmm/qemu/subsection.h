/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Adds subsections to QEMU's migration stream. A QEMU that lacks a subsection refuses a
 * stream that has it.
 */
#ifndef HVPMU_SUBSECTION_H
#define HVPMU_SUBSECTION_H

#include <stddef.h>

/* Each callback gets QEMU's object for the section, and returns a buffer of @size bytes. */
struct subsection {
	const char *name;
	size_t size;
	/* At each save. With NULL the subsection is not sent. */
	void *(*prepare_save)(void *object);
	/* Before the subsection is loaded. */
	void *(*prepare_load)(void *object);
};

/*
 * Add @subsection to "configuration", the stream's first section. At each load, @begin
 * runs before that section and @end after it, even if the subsection is absent.
 *
 * Both functions keep @subsection, and return false if QEMU's section is not as
 * expected. A later call only repeats the result.
 */
[[nodiscard]] bool subsection_add_to_configuration(
	const struct subsection *subsection, void (*begin)(void),
	void (*end)(void));

/* Add @subsection to each vCPU's section "cpu", which has the subsection @sibling_name. */
[[nodiscard]] bool subsection_add_to_cpu(const struct subsection *subsection,
					 const char *sibling_name);

#endif
