# livegrind-symbols, the only program that parses ELF and DWARF for the agent.
SYMBOL_READER := $(BUILD)/bin/livegrind-symbols
SYMBOL_OBJECTS := $(call objects,agent/symbols agent/symbols/languages) \
	$(addprefix $(BUILD)/obj/agent/tracer/,tally.o tally_contention.o tally_measured.o tally_profile.o tally_watched.o)

all: $(SYMBOL_READER)
$(SYMBOL_READER): $(call objects,agent/symbols/reader) $(SYMBOL_OBJECTS) $(CORE)
	$(LINK) -ldw -lelf -liberty -ldeflate -llzma $(CORE_LIBS)

$(UNIT)/symbols $(UNIT)/symbol_lookup $(UNIT)/unwind: $(SYMBOL_OBJECTS) | $(SYMBOL_READER) $(BUILD)/tests/helpers/shares
$(UNIT)/tally: $(SYMBOL_OBJECTS) $(BUILD)/obj/agent/tracer/tally_ended.o
# This test reads its own inlined calls, whatever CFLAGS says.
$(BUILD)/obj/tests/unit/symbols.o: override CFLAGS += -g2
