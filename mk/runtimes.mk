# The programs of tests/system/runtimes.bats: planted work, and a probe that asks as an engine does.
PLANTED := $(BUILD)/tests/planted

$(PLANTED)/probe: $(BUILD)/obj/tests/planted/probe.o $(AGENT) $(CORE)
	$(LINK) $(AGENT_LIBS) $(CORE_LIBS)
$(PLANTED)/Planted.class: tests/planted/Planted.java
	javac -d $(@D) $<

test-programs check-runtimes: $(addprefix $(PLANTED)/,probe Planted.class)

$(UNIT)/runtimes: $(call objects,agent/symbols/languages)
