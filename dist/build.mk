# SPDX-License-Identifier: GPL-2.0
# Installing, and the Debian packages. Neither needs a kernel's headers.

SHARE := $(PREFIX)/share
DKMS_SOURCE := $(PREFIX)/src/hvpmu-$(VERSION)
ABI_VERSION = $(shell sed -n 's/.*define HVPMU_ABI_VERSION //p' shared/abi/device.h)
KERNEL_HOOKS := /etc/kernel/postinst.d/00-hvpmu /etc/kernel/header_postinst.d/00-hvpmu

# fill SOURCE MODE DESTINATION: install it with its @WORDS@ filled in.
fill = sed 's|@VERSION@|$(VERSION)|g; s|@PREFIX@|$(PREFIX)|g; s|@LIBDIR@|$(LIBDIR)|g; \
	s|@LIBEXEC@|$(LIBEXEC)|g; s|@MACHINE@|$(MACHINE)|g; \
	s|"shared/abi.h"|<hvpmu/abi.h>|' $(1) | \
	install -D -m $(2) /dev/stdin "$(DESTDIR)$(strip $(3))"

.PHONY: install uninstall deb
install: all
	install -D -t "$(DESTDIR)$(PREFIX)/bin" $(B)/hvpmu
	install -D -m 644 -t "$(DESTDIR)$(LIBDIR)" $(B)/$(SONAME)
	ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/libhvpmu.so"
	install -D -t "$(DESTDIR)$(LIBEXEC)" $(filter-out %.so,$(HELPERS))
	install -m 644 -t "$(DESTDIR)$(LIBEXEC)" $(B)/preload.so
	@# vmm/qemu/cpr-exec.c looks for this file.
	rm -f "$(DESTDIR)$(LIBEXEC)"/abi-*
	echo $(ABI_VERSION) | install -m 644 /dev/stdin "$(DESTDIR)$(LIBEXEC)/abi-$(ABI_VERSION)"
	install -d "$(DESTDIR)/etc/libvirt/hooks/qemu.d" "$(DESTDIR)/etc/hvpmu"
	ln -sf $(LIBEXEC)/libvirt-hook "$(DESTDIR)/etc/libvirt/hooks/qemu.d/hvpmu"
	@$(call fill,dist/setup,755,$(LIBEXEC)/setup)
	@$(call fill,vmm/hvpmu.h,644,$(PREFIX)/include/hvpmu.h)
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/include/hvpmu" shared/abi.h
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/include/hvpmu/abi" shared/abi/*.h
	@$(call fill,dist/hvpmu.pc,644,$(LIBDIR)/pkgconfig/hvpmu.pc)
	@$(call fill,dist/60-hvpmu.rules,644,$(PREFIX)/lib/udev/rules.d/60-hvpmu.rules)
	@$(call fill,dist/modules-load.conf,644,$(PREFIX)/lib/modules-load.d/hvpmu.conf)
	@$(call fill,dist/flag.rng,644,$(SHARE)/hvpmu/flag.rng)
	@$(call fill,dist/apparmor/qemu,644,$(SHARE)/hvpmu/apparmor/qemu)
	@$(call fill,dist/apparmor/libvirtd,644,$(SHARE)/hvpmu/apparmor/libvirtd)
	@$(call fill,dist/hvpmu.cil,644,$(SHARE)/hvpmu/selinux/hvpmu.cil)
	@$(call fill,dist/man/hvpmu.1,644,$(SHARE)/man/man1/hvpmu.1)
	@$(call fill,dist/man/hvpmu-record.1,644,$(SHARE)/man/man1/hvpmu-record.1)
	@$(call fill,dist/man/hvpmu-policy.5,644,$(SHARE)/man/man5/hvpmu-policy.5)
	@$(call fill,dist/completion.bash,644,$(SHARE)/bash-completion/completions/hvpmu)
	@$(call fill,dist/dkms.conf,644,$(DKMS_SOURCE)/dkms.conf)
	@$(foreach hook,$(KERNEL_HOOKS),install -D dist/kernel-hook "$(DESTDIR)$(hook)" &&) true
	@install -m 644 -t "$(DESTDIR)$(DKMS_SOURCE)" kvm/Kbuild VERSION
	@# Kbuild would compile whatever an earlier install has left there.
	@rm -rf "$(DESTDIR)$(DKMS_SOURCE)/kvm" "$(DESTDIR)$(DKMS_SOURCE)/shared"
	@for dir in $$(find kvm shared -name "*.[ch]" -printf "%h\n" | sort -u); do \
		install -D -m 644 -t "$(DESTDIR)$(DKMS_SOURCE)/$$dir" $$dir/*.[ch] || exit; \
	done
	$(if $(DESTDIR),,ldconfig; $(LIBEXEC)/setup install)
	@$(if $(DESTDIR),,echo 'To build and load the module: dkms install $(DKMS_SOURCE) && modprobe hvpmu')

# The policy file stays, and so does a link to QEMU where domains name the launcher.
uninstall:
	$(if $(DESTDIR),,[ ! -x $(LIBEXEC)/setup ] || $(LIBEXEC)/setup remove)
	$(if $(DESTDIR),,[ ! -d /var/lib/dkms/hvpmu/$(VERSION) ] || dkms remove hvpmu/$(VERSION) --all)
	rm -rf $(foreach path,$(PREFIX)/bin/hvpmu $(LIBDIR)/$(SONAME) $(LIBDIR)/libhvpmu.so \
		$(LIBDIR)/pkgconfig/hvpmu.pc $(LIBEXEC) /etc/libvirt/hooks/qemu.d/hvpmu $(KERNEL_HOOKS) \
		$(PREFIX)/include/hvpmu.h $(PREFIX)/include/hvpmu $(SHARE)/hvpmu $(DKMS_SOURCE) \
		$(PREFIX)/lib/udev/rules.d/60-hvpmu.rules $(PREFIX)/lib/modules-load.d/hvpmu.conf \
		$(SHARE)/man/man1/hvpmu.1 $(SHARE)/man/man5/hvpmu-policy.5 \
		$(SHARE)/man/man1/hvpmu-record.1 $(SHARE)/bash-completion/completions/hvpmu,"$(DESTDIR)$(path)")
	$(if $(DESTDIR),,mkdir $(LIBEXEC) && ln -s /usr/bin/qemu-system-$(MACHINE) $(LIBEXEC)/; ldconfig)

deb: deps
	rm -rf $(B)/deb
	mkdir -p $(B)/deb/hvpmu
	cp -r $(filter-out build,$(wildcard *)) $(B)/deb/hvpmu
	cd $(B)/deb/hvpmu && env -u MAKEFLAGS dpkg-buildpackage -b -us -uc $(DEB_OPTIONS)
	rm -rf $(B)/deb/hvpmu
