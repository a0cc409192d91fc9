// SPDX-License-Identifier: GPL-2.0
/* This asks sysfs's own objects, since the caller's /sys may be hidden or its own. */
#include <linux/module.h>
#include <linux/sysfs.h>

#include "kvm/internals/parameters.h"

static int read_attribute(struct kobject *kobj, struct attribute *attribute)
{
	char *text = (char *)get_zeroed_page(GFP_KERNEL);
	ssize_t result;

	if (!text)
		return -ENOMEM;
	result = kobj->ktype->sysfs_ops->show(kobj, attribute, text);
	if (result >= 0)
		result = *text != '0' && *text != 'N';
	free_page((unsigned long)text);
	return result;
}

static int read_parameter(struct kobject *kobj, const char *name)
{
	struct kernfs_node *directory =
		sysfs_get_dirent(kobj->sd, "parameters");
	struct kernfs_node *file =
		directory ? sysfs_get_dirent(directory, name) : NULL;
	int result = file ? read_attribute(kobj, file->priv) : -ENOENT;

	sysfs_put(file);
	sysfs_put(directory);
	return result;
}

int hvpmu_get_parameter(const char *module, const char *name)
{
	struct kobject *kobj =
		kset_find_obj(THIS_MODULE->mkobj.kobj.kset, module);
	struct module *owner;
	int result = -ENOENT;

	if (!kobj)
		return result;
	owner = container_of(kobj, struct module_kobject, kobj)->mod;
	if (try_module_get(owner)) {
		result = read_parameter(kobj, name);
		module_put(owner);
	}
	kobject_put(kobj);
	return result;
}
