# Tests. Every tests/unit/NAME.c is a cmocka program, linked with schema/ and common/. A test of
# another part names what else it needs in that part's file:
#     $(UNIT)/cache: $(call objects,agent/model)
#     UNIT_LIBS += -lZydis
#
# make check                 everything           make check-NAME   tests/system/NAME.bats (F=REGEX)
# make unit-NAME             one cmocka program   make sanitize-NAME   the same under ASan and UBSan
.PHONY: check soak test-programs unit-programs sanitized-programs targets workloads FORCE

UNIT_NAMES := $(basename $(notdir $(wildcard tests/unit/*.c)))
SYSTEM_TESTS := $(wildcard tests/system/*.bats)
RUN_TESTS = BUILD=$(BUILD) tests/run $(if $F,-f '$F')

SANITIZED := $(BUILD)/sanitize
MAKE_SANITIZED = $(MAKE) --no-print-directory BUILD=$(SANITIZED) \
	CFLAGS='-Og -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer'

$(UNIT)/%: $(BUILD)/obj/tests/unit/%.o $(CORE)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -Wl,--as-needed -o $@ \
		-Wl,--start-group $(filter %.o %.a,$^) -Wl,--end-group $(UNIT_LIBS) $(CORE_LIBS) -lcmocka

unit-programs: $(addprefix $(UNIT)/,$(UNIT_NAMES))
sanitized-programs:
	+$(MAKE_SANITIZED) unit-programs

# $(BUILD)/tests/targets/{bin,exact}/NAME, and $(BUILD)/tests/workloads/workloads.tsv.
targets workloads:
	+$(MAKE) -s -C tests/$@ OUT=$(abspath $(BUILD))/tests/$@ MAKEOVERRIDES=

HELPERS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/helpers/*.c))
$(HELPERS): $(BUILD)/%: $(BUILD)/obj/%.o
	$(LINK) -lseccomp

$(BUILD)/tests/services/server: tests/services/server.go
	GOCACHE=$(abspath $(BUILD))/tests/targets/gocache go build -o $@ $<
$(BUILD)/tests/services/Server.class: tests/services/Server.java
	javac -d $(@D) $<

# A part adds the programs that its system tests need as prerequisites of this.
test-programs: all targets workloads $(HELPERS) $(addprefix $(BUILD)/tests/services/,server Server.class)

check: test-programs unit-programs sanitized-programs
	@$(RUN_TESTS) $(SYSTEM_TESTS) $(addprefix $(UNIT)/,$(UNIT_NAMES)) \
		$(addprefix $(SANITIZED)/tests/unit/,$(UNIT_NAMES))

check-%: all FORCE
	@$(RUN_TESTS) tests/system/$*.bats
unit-%: $(UNIT)/% FORCE
	@$(RUN_TESTS) $<
sanitize-%: FORCE
	+$(MAKE_SANITIZED) unit-$*

# The system tests that ask for "rounds" run their full counts, one file at a time.
soak: test-programs
	@SOAK=1 JOBS=1 TEST_TIMEOUT=7200 $(RUN_TESTS) $$(grep -lE '\(rounds |SOAK' $(SYSTEM_TESTS))
