# livegrind-agent, which serves one target. Unit tests link its archive too.
AGENT := $(BUILD)/obj/agent.a
AGENT_LIBS := -lZydis
AGENT_MAIN := $(BUILD)/obj/agent/tracer/main.o

# Other parts add to AGENT_EXTRA, perhaps after this file has been read.
.SECONDEXPANSION:
$(AGENT): $(filter-out $(AGENT_MAIN),$(call objects,agent/tracer agent/tracer/* agent/symbols agent/symbols/languages agent/model)) \
		$$(AGENT_EXTRA)

$(BUILD)/bin/livegrind-agent: $(AGENT_MAIN) $(AGENT) $(CORE) | $(BUILD)/bin/livegrind-symbols
	$(LINK) $(AGENT_LIBS) $(CORE_LIBS)

all: $(BUILD)/bin/livegrind-agent

$(BUILD)/bin/livegrind-guard: $(call objects,agent/guard) $(AGENT) $(CORE)
	$(LINK)

all: $(BUILD)/bin/livegrind-guard
