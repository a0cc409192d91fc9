# SPDX-License-Identifier: GPL-2.0
# `make help` lists the targets. Everything that is made goes under build/.

# Domains name the launcher by its path under this, so keep it alike on all hosts.
PREFIX ?= /usr
LIBDIR ?= $(PREFIX)/lib
LIBEXEC := $(PREFIX)/libexec/hvpmu
CFLAGS ?= -O2 -g
B := build

VERSION := $(file <VERSION)
# As QEMU names it, and as the source directories do.
MACHINE := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
ARCH_DIR := $(if $(filter aarch64,$(MACHINE)),arm64,x86)
PKG_CONFIG ?= pkg-config
# Debian has no newer cross compiler for arm64.
GCC_MIN_VERSION ?= $(if $(filter arm64,$(ARCH_DIR)),14,16)
GCC_VERSION := $(shell echo __GNUC__ | $(CC) -E -P -)
SONAME := libhvpmu.so.2

WARNINGS := -Wall -Wextra -Wshadow -Wmissing-prototypes -Wno-unused-parameter \
	-Wno-missing-field-initializers -Werror
HARDENING_x86 := -fcf-protection=full
HARDENING_arm64 := -mbranch-protection=standard
# glibc fortifies only optimised code.
HARDENING = -fstack-protector-strong -fstack-clash-protection $(HARDENING_$(ARCH_DIR)) \
	$(if $(filter-out -O0,$(filter -O%,$(CFLAGS))),-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3)
INCLUDES = -I. -I$(B) $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags-only-I libxml-2.0 glib-2.0 libtracefs))
COMPILE = $(CC) -std=gnu23 $(INCLUDES) -D_GNU_SOURCE -fPIC -fvisibility=hidden -pthread -MMD -MP \
	$(WARNINGS) $(CPPFLAGS) $(HARDENING) $(CFLAGS)
LINK = $(CC) -pthread -Wl,-z,defs,-z,relro,-z,now,--build-id \
	$(if $(filter /usr,$(PREFIX)),,-Xlinker -rpath=$(LIBDIR)) $(CFLAGS) $(LDFLAGS)
step = $(if $(V),,@echo '  $(1) $@';) mkdir -p $(@D);
objects = $(patsubst %,$(B)/objects/%.o,$(wildcard $(1)))

LIBRARY_SOURCES := vmm/*.c vmm/profile/*.c vmm/$(ARCH_DIR)/*.c \
	$(if $(filter x86,$(ARCH_DIR)),vmm/software/*.c) shared/counters.c shared/events.c \
	shared/vpmu.c shared/paging.c shared/settings.c shared/$(ARCH_DIR)/*.c
VCPU_LIBS := $(if $(filter x86,$(ARCH_DIR)),-lZydis) -lurcu-bp
LIBRARY_LIBS := $(VCPU_LIBS) -lelf -lz
HELPERS := $(addprefix $(B)/,preload.so qemu-system-$(MACHINE) libvirt-hook)

.PHONY: all help deps module clean FORCE
.DELETE_ON_ERROR:
.SECONDARY:

all: $(B)/$(SONAME) $(B)/hvpmu $(HELPERS)

help:
	@echo 'all        the library, the launcher, the libvirt hook and the command'
	@echo 'module     hvpmu.ko, for the running kernel, for KDIR=HEADERS, or for'
	@echo "           the lab's KERNEL=6.12, 6.1 or debug"
	@echo "install    all and the module's source, under DESTDIR and PREFIX; uninstall"
	@echo 'deb        Debian packages, in build/deb/'
	@echo "deps       Debian's packages for all of these"
	@echo 'demo       perf record -b in a lab guest, without the flag and with it; hvpmu record'
	@echo 'check      the quick suites, under ASan and UBSan'
	@echo 'test       check, and the lab tests; soak adds the long ones, or a PART'
	@echo 'fuzz       each fuzzer, for FUZZ_SECONDS'
	@echo 'coverage   the lines that ran in check, and in the lab under LAB_COVERAGE=1'
	@echo 'bench      what a sample costs, counted in the lab'
	@echo 'pgo        profile Lua and bzip2 in the lab, and optimise them'
	@echo 'lint       clang-format, clang-tidy, sparse, shellcheck, flake8, mypy, and call cycles'

deps:
	@tools/deps

# Rewritten only when it changes, and then everything is built again.
$(B)/paths.h: FORCE
	@[ 0$(GCC_VERSION) -ge $(GCC_MIN_VERSION) ] || { echo 'hvpmu needs GCC $(GCC_MIN_VERSION) or' \
		'later, but the compiler defines __GNUC__ as "$(GCC_VERSION)"; set CC' >&2; exit 1; }
	@mkdir -p $(@D); printf '#define HVPMU_%s "%s"\n' VERSION '$(VERSION)' \
		LIBEXEC '$(LIBEXEC)' LIBDIR '$(LIBDIR)' MACHINE $(MACHINE) >$@.$$$$; \
	cmp -s $@.$$$$ $@ && rm $@.$$$$ || mv $@.$$$$ $@

# clang-tidy reads this.
$(B)/compile_flags.txt: $(B)/paths.h Makefile
	@printf '%s\n' -std=gnu23 -D_GNU_SOURCE '-DPROGRAMS=""' \
		$(patsubst -I%,-I$(CURDIR)/%,$(INCLUDES)) >$@

$(B)/objects/%.o: % $(B)/paths.h
	$(call step,CC) $(COMPILE) -c -o $@ $<

$(B)/$(SONAME): $(call objects,$(LIBRARY_SOURCES)) vmm/libhvpmu.map
	$(call step,LD) $(LINK) -shared -Wl,-soname,$(SONAME),--version-script=vmm/libhvpmu.map \
		-o $@ $(filter %.o,$^) $(LIBRARY_LIBS)

# Parsing and formatting of the domain configuration, for the command, launcher and hook.
$(B)/libconfig.a: $(call objects,vmm/config/*.c)
	$(call step,AR) rm -f $@; $(AR) rcs $@ $^

$(B)/libhvpmu.a: $(call objects,$(LIBRARY_SOURCES))
	$(call step,AR) rm -f $@; $(AR) rcs $@ $^

# From the archive QEMU gets only the code that it runs, and so no profiler.
$(B)/preload.so: $(filter-out %/launcher.c.o,$(call objects,vmm/qemu/*.c vmm/qemu/$(ARCH_DIR)/*.c)) $(B)/libhvpmu.a
	$(call step,LD) $(LINK) -shared -Wl,--exclude-libs,ALL -o $@ $^ $(VCPU_LIBS) -luuid -lglib-2.0

# It needs only libraries that QEMU needs too, so that it starts wherever that does.
$(B)/qemu-system-$(MACHINE): $(call objects,vmm/qemu/launcher.c vmm/config.c vmm/error.c) $(B)/libconfig.a
	$(call step,LD) $(LINK) -o $@ $^ -lglib-2.0 -luuid

# A hook that fails stops every domain, so it does without the library too.
$(B)/libvirt-hook: $(call objects,vmm/libvirt/*.c vmm/config.c vmm/error.c) $(B)/libconfig.a
	$(call step,LD) $(LINK) -o $@ $^ -lxml2 -lglib-2.0 -luuid

COMMAND_OBJECTS := $(call objects,tools/hvpmu/*.c tools/hvpmu/*/*.c tools/hvpmu/*/$(ARCH_DIR)/*.[cS] \
	shared/events.c)
COMMAND_LIBS := -lvirt -lxml2 -ljson-c -lglib-2.0 -luuid -lncursesw -ltinfo -ltracefs -ltraceevent -lm
$(B)/hvpmu: $(COMMAND_OBJECTS) $(B)/libconfig.a $(B)/$(SONAME)
	$(call step,LD) $(LINK) -o $@ $^ $(COMMAND_LIBS)

clean:
	rm -rf $(filter-out $(B)/lab,$(wildcard $(B)/*))

include kvm/build.mk dist/build.mk tools/lab/build.mk tests/build.mk tests/fuzz/build.mk
-include $(shell find $(B)/objects $(B)/sanitized $(B)/fuzz/objects -name '*.d' 2>/dev/null)
