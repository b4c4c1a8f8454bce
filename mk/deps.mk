# Plain make installs nothing and names what is missing. "make demo" and "make test" install it.
.PHONY: demo test

MAKE_PARALLEL = $(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

ifeq ($(MAKELEVEL)$(filter clean demo test,$(MAKECMDGOALS)),0)
MISSING := $(shell packages/missing build)
$(if $(MISSING),$(error these Debian packages are missing: $(MISSING). \
	Install them with "packages/install build"))
endif

demo:
	@packages/install build demo
	@echo "Building into $(BUILD)/"
	+@$(MAKE_PARALLEL) -s all
	@BUILD=$(BUILD) tests/demo

test:
	@packages/install build demo test
	+@$(MAKE_PARALLEL) -s check
