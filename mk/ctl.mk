# `livegrind` holds the commands that must start at once, and links only light libraries.
# `livegrind-tools` holds them all. Every folder of ctl/ but compat/ goes into their archive.
CTL_MAINS := $(BUILD)/obj/ctl/main.o $(BUILD)/obj/ctl/tools.o
CTL := $(BUILD)/obj/ctl.a
CTL_LIBS := $(CORE_LIBS) -linih
TOOLS_LIBS := $(CTL_LIBS) -lcapstone -lncursesw -lcurl -ldw -lelf

$(CTL): $(filter-out $(CTL_MAINS) $(BUILD)/obj/ctl/compat/%,$(call objects,ctl ctl/*))

$(BUILD)/bin/livegrind: $(BUILD)/obj/ctl/main.o $(CTL) $(CORE) | $(BUILD)/bin/livegrind-tools
	$(LINK) $(CTL_LIBS)

$(BUILD)/bin/livegrind-tools: $(BUILD)/obj/ctl/tools.o $(CTL) $(CORE)
	$(LINK) $(TOOLS_LIBS)

all: $(BUILD)/bin/livegrind
