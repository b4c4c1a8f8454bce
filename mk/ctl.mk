# `livegrind` holds the commands that must start at once, and links only light libraries.
# `livegrind-tools` holds them all. Every folder of ctl/ but compat/ goes into their archive.
CTL_MAINS := $(BUILD)/obj/ctl/main.o $(BUILD)/obj/ctl/tools.o
CTL := $(BUILD)/obj/ctl.a
CTL_LIBS := $(CORE_LIBS) -linih
TOOLS_LIBS := $(CTL_LIBS) -lnettle -lsqlite3 -lcapstone -lZydis -lncursesw -lcurl -ldw -lelf

$(CTL): $(filter-out $(CTL_MAINS) $(BUILD)/obj/ctl/compat/%,$(call objects,ctl ctl/*))

$(BUILD)/bin/livegrind: $(BUILD)/obj/ctl/main.o $(CTL) $(CORE) | $(BUILD)/bin/livegrind-tools
	$(LINK) $(CTL_LIBS)

$(BUILD)/bin/livegrind-tools: $(BUILD)/obj/ctl/tools.o $(CTL) $(CORE)
	$(LINK) $(TOOLS_LIBS)

all: $(BUILD)/bin/livegrind

# The manual pages and the completion scripts are written from the table of commands.
MAN := $(BUILD)/share/man/man1
BASH_COMPLETION := $(BUILD)/share/bash-completion/completions/livegrind
ZSH_COMPLETION := $(BUILD)/share/zsh/vendor-completions/_livegrind

$(MAN)/livegrind.1: $(BUILD)/bin/livegrind-tools
	@mkdir -p $(@D)
	for name in $$($< manual --list); do $< manual $$name >$(@D)/livegrind-$$name.1 || exit; done
	$< manual >$@

$(BASH_COMPLETION) $(ZSH_COMPLETION): $(BUILD)/bin/livegrind-tools
	@mkdir -p $(@D)
	$< completion $(if $(filter _%,$(@F)),zsh,bash) >$@

all: $(MAN)/livegrind.1 $(BASH_COMPLETION) $(ZSH_COMPLETION)

$(UNIT)/text: $(addprefix $(BUILD)/obj/ctl/,terminal.o progress.o)
