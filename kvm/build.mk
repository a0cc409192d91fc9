# SPDX-License-Identifier: GPL-2.0
# Kbuild writes beside its sources, so each kernel gets a tree of links to them.

ifdef KERNEL
KDIR := build/lab/kernel-$(KERNEL)/headers
RELEASE = $(file <build/lab/kernel-$(KERNEL)/release)
else
KDIR ?= /lib/modules/$(shell uname -r)/build
RELEASE = $(shell sed -n 's/.*UTS_RELEASE "\(.*\)"/\1/p' $(KDIR)/include/generated/utsrelease.h)
endif
MODULE := $(B)/module$(KERNEL:%=-%)$(if $(FAULT_INJECTION),-faults)

module:
	@$(if $(KERNEL),test -d $(KDIR) || tools/lab/fetch kernel $(KERNEL) >/dev/null)
	@test -d $(KDIR) || { echo 'no kernel headers in $(KDIR); install them, or set KDIR'; exit 1; }
	@mkdir -p $(MODULE) && find $(MODULE) -xtype l -delete
	@cp -rsf $(addprefix $(CURDIR)/,kvm/Kbuild VERSION kvm shared) $(MODULE)
	@$(MAKE) -C $(KDIR) M=$(abspath $(MODULE)) CONFIG_DEBUG_INFO_BTF_MODULES= \
		KCFLAGS=-Werror $(KBUILD_OPTIONS) modules

# In the place of DKMS.
.PHONY: install-module
install-module: module
	install -D -m 644 -t $(DESTDIR)/usr/lib/modules/$(RELEASE)/updates $(MODULE)/hvpmu.ko
	$(if $(DESTDIR),,depmod $(RELEASE))
