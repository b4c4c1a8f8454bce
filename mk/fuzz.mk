# make fuzz runs each tests/fuzz/NAME.c under libFuzzer, ASan and UBSan for FUZZ_SECONDS; make
# fuzz-NAME runs one. What it learns, and any input that fails, stays in $(BUILD)/fuzz/. Needs clang.
.PHONY: fuzz
FUZZ_SECONDS ?= 30
FUZZ := $(BUILD)/fuzz

fuzz: $(addprefix fuzz-,$(basename $(notdir $(wildcard tests/fuzz/*.c))))

fuzz-%: $(BUILD)/bin/livegrind FORCE
	+$(MAKE) --no-print-directory BUILD=$(FUZZ) CC=clang WARNINGS=-w $(FUZZ)/fuzzers/$* \
		CFLAGS='-O1 -g1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all'
	PATH=$(abspath $(BUILD))/bin:$$PATH tests/fuzz/seed $(FUZZ)/corpus
	$(FUZZ)/fuzzers/$* -max_total_time=$(FUZZ_SECONDS) -timeout=10 -max_len=8192 -verbosity=0 \
		-print_final_stats=1 -artifact_prefix=$(FUZZ)/$*- $(FUZZ)/corpus/$*

$(BUILD)/fuzzers/%: $(BUILD)/obj/tests/fuzz/%.o $(CORE)
	$(LINK) $(CORE) -fsanitize=fuzzer $(CORE_LIBS)

$(BUILD)/fuzzers/packet: $(BUILD)/obj/agent/tracer/gdb/packet.o
