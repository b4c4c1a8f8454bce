# make lint checks every source; make lint FILES='a.c b.bats' only those. make format rewrites them.
# A folder with flags of its own gives them to clang-tidy too:
#     tidy/agent/runtime/%: TIDY_FLAGS += -ffreestanding
# A part with a linter of its own adds a rule to LINTERS, which runs when FILES is not given.
.PHONY: lint lint-layout lint-format lint-shell lint-others format generated

SOURCE_FOLDERS := $(wildcard packages agent common ctl daemon schema tests debian systemd docs completion .ci)
LINT_FILES = $(or $(FILES),$(shell find $(SOURCE_FOLDERS) -type f \
	-not -path '*/node_modules/*' -not -path 'tests/fixtures/*' -not -path 'debian/*/*' \
	-not -path tests/workloads/generated.c))
LINT_C = $(filter %.c %.h %.cc %.cpp,$(LINT_FILES))
LINT_SHELL = $(sort $(filter %.bats %.bash %.sh,$(LINT_FILES)) \
	$(shell awk '/^#!.*[\/ ](ba)?sh$$/ { print FILENAME } { nextfile }' $(LINT_FILES)))

lint: generated
	+@$(MAKE) --no-print-directory --keep-going --output-sync $(if $(FILES),,lint-others) \
		lint-layout lint-format lint-shell $(addprefix tidy/,$(filter %.c %.cc %.cpp,$(LINT_FILES)))

# A part whose sources include generated headers adds them as prerequisites of this.
generated:

.SECONDEXPANSION:
lint-others: $$(LINTERS)

lint-layout:
	@tests/layout $(LINT_C) $(filter %.S %.def,$(LINT_FILES))

lint-format:
	@$(if $(LINT_C),clang-format --dry-run -Werror $(LINT_C),:)

format:
	@clang-format -i $(LINT_C)

lint-shell:
	@$(if $(LINT_SHELL),shellcheck $(LINT_SHELL),:)

# The analyser's default budget of 225,000 nodes a function is mostly spent on unrolling loops.
TIDY = clang-tidy --quiet $* -- -fno-caret-diagnostics -Wno-unknown-attributes \
	-Xclang -analyzer-config -Xclang max-nodes=20000
tidy/tests/targets/dlswap_lib.c: TIDY_FLAGS += -DVARIANT=1
tidy/%: FORCE
	@$(TIDY) $(if $(filter %.c,$*),$(DIALECT) $(CPPFLAGS)) $(TIDY_FLAGS)
