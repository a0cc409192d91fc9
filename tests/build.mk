# SPDX-License-Identifier: GPL-2.0
# The tests, and what they build.

PROGRAMS := $(B)/tests/programs
BRANCHES_x86 := tests/programs/forms.S tests/programs/known.S
BRANCHES_arm64 := tests/programs/arm64/known.S
BRANCHES := tests/programs/branches.c $(BRANCHES_$(ARCH_DIR))
PROGRAM_FLAGS := -O2 -static -Wl,--eh-frame-hdr,--build-id -no-pie -fno-pie -pthread -I. -D_GNU_SOURCE $(WARNINGS)

# branches-N is linked at 0xN0000000, so that its addresses give it away.
$(PROGRAMS)/branches-%: $(BRANCHES)
	$(call step,CC) $(CC) $(PROGRAM_FLAGS) -Wl,-Ttext-segment=0x$*0000000 -o $@ $^

$(PROGRAMS)/branches: $(BRANCHES)
	$(call step,CC) $(CC) $(PROGRAM_FLAGS) -o $@ $^

$(PROGRAMS)/%: tests/programs/%.c
	$(call step,CC) $(CC) $(PROGRAM_FLAGS) -o $@ $<

$(PROGRAMS)/hotspot: PROGRAM_FLAGS := -O2 -gdwarf-4 -fpie -pie -Wl,--build-id $(WARNINGS)

# It links the 32-bit libgcc, which Debian packages only for its own compiler.
$(PROGRAMS)/narrow: CC := gcc-12
$(PROGRAMS)/narrow: PROGRAM_FLAGS += -m32

$(PROGRAMS)/bare-%: tests/programs/bare/%.c
	$(call step,CC) $(CC) $(PROGRAM_FLAGS) -m32 -ffreestanding -nostdlib -mgeneral-regs-only \
		-fno-stack-protector -Wl,-Ttext-segment=0x100000 -o $@ $<

PMU_GUEST := tests/programs/pmu-guest
SMALL_VMM := $(call objects,tools/hvpmu/selftest/machine.c tools/hvpmu/selftest/x86/*.[cS]) \
	$(B)/$(SONAME)
$(PROGRAMS)/pmu-vmm: $(call objects,$(PMU_GUEST)/vmm.c) $(SMALL_VMM)
	$(call step,LD) $(LINK) -o $@ $^

$(PROGRAMS)/mistakes: $(call objects,tests/programs/mistakes/*.c) $(SMALL_VMM)
	$(call step,LD) $(LINK) -o $@ $^ -luuid

$(PROGRAMS)/pmu-guest.bin: $(filter-out %/vmm.c,$(wildcard $(PMU_GUEST)/*))
	$(call step,CC) $(CC) $(PROGRAM_FLAGS) -ffreestanding -nostdlib -mgeneral-regs-only \
		-mno-red-zone -fno-stack-protector -fcf-protection=none -Wl,--build-id=none \
		-T $(filter %.ld,$^) -o $@ $(filter %.c,$^)

$(PROGRAMS)/loops.ko: $(wildcard tests/programs/arm64/*)
	$(call step,CC) mkdir -p $(B)/loops; cp -sf $(abspath $^) $(B)/loops; \
	$(MAKE) -C build/lab/kernel-arm64/headers M=$(abspath $(B)/loops) \
		CONFIG_DEBUG_INFO_BTF_MODULES= modules && cp $(B)/loops/loops.ko $@

PROGRAMS_x86 := branches-4 branches-5 bare-xsaves pmu-vmm pmu-guest.bin mistakes \
	$(patsubst tests/programs/%.c,%,$(wildcard tests/programs/*.c))
PROGRAMS_arm64 := branches kcore-pages preemptor loops.ko

.PHONY: test-programs
test-programs: $(addprefix $(PROGRAMS)/,branches-1 branches-2 branches-3 $(PROGRAMS_$(ARCH_DIR)))

# Each tests/unit/test-NAME.c is one Check suite, and one program.
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all
SUITES := $(patsubst tests/unit/%.c,$(B)/tests/unit/%,$(wildcard tests/unit/test-*.c))
TESTED := $(sort $(wildcard shared/*.c vmm/config/*.c $(LIBRARY_SOURCES) \
	tools/hvpmu/edit.c tests/unit/lib/*.c)) $(BRANCHES_x86) tests/programs/memory-loops.S
TESTED_LIBS := $(LIBRARY_LIBS) -lxml2 -luuid -lglib-2.0
RESULTS := $(B)/tests/results
# Debian's Python has Debian's pytest, whatever else is on PATH.
PYTHON := /usr/bin/python3 -B
PYTEST := $(PYTHON) -m pytest -v --instafail --durations=10 tests/lab

$(B)/sanitized/%.o: % $(B)/paths.h
	$(call step,CC) $(COMPILE) $(SANITIZE) -fno-pic -c -o $@ $<

$(B)/sanitized/all.a: $(TESTED:%=$(B)/sanitized/%.o)
	$(call step,AR) rm -f $@; $(AR) rcs $@ $^

$(B)/tests/unit/%: $(B)/sanitized/tests/unit/%.c.o $(B)/sanitized/all.a
	$(call step,LD) $(LINK) $(SANITIZE) -no-pie -o $@ $^ $(TESTED_LIBS) $$(pkg-config --libs check)

$(B)/tests/unit/test-sw-trace $(B)/tests/unit/test-profile: | $(PROGRAMS)/narrow
$(B)/sanitized/tests/unit/test-sw-trace.c.o $(B)/sanitized/tests/unit/test-profile.c.o: \
	CPPFLAGS += -DPROGRAMS='"$(abspath $(PROGRAMS))"'
$(B)/tests/unit/test-memory: LDFLAGS += -Wl,--wrap=calloc

# It includes command-line.c, and links the subcommands for their option tables.
$(B)/tests/unit/test-command-line: $(B)/sanitized/tests/unit/test-command-line.c.o \
		$(filter-out %/main.c.o %/command-line.c.o,$(COMMAND_OBJECTS)) $(B)/sanitized/all.a
	$(call step,LD) $(LINK) $(SANITIZE) -no-pie -o $@ $^ $(COMMAND_LIBS) $(TESTED_LIBS) \
		$$(pkg-config --libs check)

# The BRBE model replaces the x86 models, and has more records.
$(B)/tests/unit/test-brbe: tests/unit/test-brbe.c tests/unit/lib/main.c \
		$(wildcard shared/*.[ch] shared/arm64/*)
	$(call step,LD) $(COMPILE) $(SANITIZE) -DHVPMU_BRBE_DEPTH -o $@ $(filter %.c,$^) \
		$$(pkg-config --libs check)

.PHONY: check test soak coverage bench pgo demo lint
check: $(SUITES)
	@mkdir -p $(RESULTS); failed=0; for suite in $^; do \
		CK_TAP_LOG_FILE_NAME=$(RESULTS)/$${suite##*/}.tap $$suite || failed=1; \
	done; exit $$failed

# Each step runs even if an earlier one has failed, and adds its name to $$failed.
run_unit_tests = rm -rf $(RESULTS); mkdir -p $(RESULTS); failed=; \
	$(MAKE) --no-print-directory -j$$(nproc) all test-programs check fuzz-briefly || failed=check
count_results = $(PYTHON) tests/tally.py $(RESULTS) $$failed

test: deps
	+@$(run_unit_tests); \
	$(PYTEST) -m 'not soak' --build-ahead --junitxml=$(RESULTS)/lab.xml || failed="$$failed lab"; \
	$(count_results)

# Bochs counts time in instructions, so the part vmx can use the cycles that the others leave.
PART ?= vmx svm debug arm64
BACKGROUND_PARTS = $(filter vmx,$(PART))
FOREGROUND_PARTS = $(filter-out vmx,$(PART))
# run_parts PARTS NAME
run_parts = $(if $(1),$(PYTEST) $(1:%=--part %) --junitxml=$(RESULTS)/$(2).xml,true)

soak: deps
	+@$(run_unit_tests); \
	LAB_HANG_SECONDS=1800 nice -n 19 $(call run_parts,$(BACKGROUND_PARTS),vmx) \
		>$(RESULTS)/vmx.log 2>&1 & \
	$(call run_parts,$(FOREGROUND_PARTS),lab) || failed="$$failed lab"; \
	wait $$! || failed="$$failed vmx"; \
	cat $(RESULTS)/vmx.log; $(count_results)

coverage:
	@$(MAKE) -s -j$$(nproc) check B=$(CURDIR)/build/coverage CFLAGS='-O2 --coverage' >/dev/null
	@$(PYTHON) tests/coverage.py $(CURDIR)/build/coverage

bench:
	@tools/deps pgo
	@$(MAKE) -s test-programs
	@$(PYTHON) tests/lab/bench.py; status=$$?; \
	PYTHONPATH=tests/lab $(PYTHON) tests/pgo/pgo.py bench && exit $$status

pgo:
	@tools/deps pgo
	@PYTHONPATH=tests/lab $(PYTHON) tests/pgo/pgo.py $(STAGES)

demo: deps
	@tools/lab/run --host-cpu amd-lbr --in tools/demo host -- /in/demo

lint: deps
	@tools/lint
