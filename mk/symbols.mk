# livegrind-symbols, the only program that parses ELF and DWARF for the agent.
SYMBOL_READER := $(BUILD)/bin/livegrind-symbols

all: $(SYMBOL_READER)
$(SYMBOL_READER): $(call objects,agent/tracer/symbols/reader agent/tracer/symbols) \
		$(addprefix $(BUILD)/obj/agent/tracer/,maps.o proc.o tally_profile.o) $(CORE)
	$(LINK) -ldw -lelf -liberty $(CORE_LIBS)
