/* SPDX-License-Identifier: GPL-2.0 */
/* The GError domain of vmm/config/. File errors are in G_FILE_ERROR. */
#ifndef HVPMU_CONFIG_ERROR_H
#define HVPMU_CONFIG_ERROR_H

#include <glib.h>

#define CONFIG_ERROR g_quark_from_static_string("hvpmu-config-error")

enum config_error {
	CONFIG_ERROR_INVALID, /* an attribute, an XML element or a policy rule */
	CONFIG_ERROR_NOT_LIVE, /* the attribute cannot change while the VM runs */
	CONFIG_ERROR_UNSUPPORTED, /* the domain's type or emulator */
};

/* Set @error from a printf format and its arguments, and evaluate to false. */
#define config_set_error(error, code, ...) \
	(g_set_error(error, CONFIG_ERROR, code, __VA_ARGS__), false)

#endif
