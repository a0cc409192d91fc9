# SPDX-License-Identifier: GPL-2.0
# Each tests/fuzz/NAME.c is one of libFuzzer's targets.

FUZZERS := $(patsubst tests/fuzz/%.c,%,$(wildcard tests/fuzz/*.c))
FUZZ_SECONDS ?= 1200
FUZZ = -dict=tests/fuzz/words.dict -max_len=1024 -timeout=30 -artifact_prefix=$(B)/fuzz/$*-

$(B)/fuzz/objects/%.o: CC := clang-22
$(B)/fuzz/objects/%.o: % $(B)/paths.h
	$(call step,CC) $(COMPILE) $(SANITIZE) -fsanitize=fuzzer-no-link -c -o $@ $<

$(B)/fuzz/all.a: $(patsubst %,$(B)/fuzz/objects/%.o,$(filter-out tests/%,$(TESTED)) \
		tests/unit/lib/mock-guest.c)
	$(call step,AR) rm -f $@; $(AR) rcs $@ $^

$(FUZZERS:%=$(B)/fuzz/%): $(B)/fuzz/%: $(B)/fuzz/objects/tests/fuzz/%.c.o $(B)/fuzz/all.a
	$(call step,LD) clang-22 $(SANITIZE) -fsanitize=fuzzer -o $@ $^ $(TESTED_LIBS)

.PHONY: fuzz fuzz-briefly
fuzz: $(FUZZERS:%=fuzz-long-%)
fuzz-briefly: $(FUZZERS:%=fuzz-seeded-%)

# It goes on from the inputs that earlier runs have kept.
fuzz-long-%: $(B)/fuzz/%
	@mkdir -p $<.corpus; $< $(FUZZ) -max_total_time=$(FUZZ_SECONDS) $<.corpus 2>$<.log; \
	status=$$?; echo "$*: $$(tail -n 1 $<.log)"; exit $$status

fuzz-seeded-%: $(B)/fuzz/%
	@mkdir -p $(RESULTS); $< $(FUZZ) -seed=1 -runs=5000 2>$<.log && said=ok || said='not ok'; \
	echo "$$said 1 - fuzzing $*" | tee $(RESULTS)/fuzz-$*.tap; \
	[ "$$said" = ok ] || { tail -n 40 $<.log; exit 1; }
