# Tests of the cost model and the step engine.
$(UNIT)/insn $(UNIT)/simulators: $(call objects,agent/model)
UNIT_LIBS += -lZydis

# Writes the random programs of tests/system/differential.bats.
GENERATOR := $(BUILD)/tests/generate-program
$(GENERATOR): $(call objects,tests/differential) $(BUILD)/obj/common.a
	$(LINK)
test-programs check-differential: $(GENERATOR)
check-step check-simulation: targets
