# Tests of the cost model, /proc, the step engine and the gdb stub.
$(UNIT)/insn $(UNIT)/simulators $(UNIT)/hierarchy $(UNIT)/wait: $(call objects,agent/model)
UNIT_LIBS += -lZydis
$(UNIT)/gdb_packet: $(BUILD)/obj/agent/tracer/gdb/packet.o
$(UNIT)/seize: $(call objects,agent/model) \
    $(patsubst %,$(BUILD)/obj/agent/tracer/%.o,seize transfer sample/halt step/trap translate/tracee)

# Writes the random programs of tests/system/differential.bats.
GENERATOR := $(BUILD)/tests/generate-program
$(GENERATOR): $(call objects,tests/differential) $(BUILD)/obj/common.a
	$(LINK)
test-programs check-differential check-cache_refinements: $(GENERATOR)
check-waits: $(BUILD)/tests/helpers/waiter
check-differential check-step check-simulation check-cache_refinements: targets
