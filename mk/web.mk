# The browser viewer. Its modules, its style and the distribution's d3 are linked in as text, so
# building needs no Node.js; only its linters and tests do.
D3 ?= /usr/share/javascript/d3/d3.min.js
D3_LICENCE ?= $(or $(wildcard /usr/share/doc/libjs-d3/copyright),/dev/null)
WEB_MODULES := $(sort $(wildcard daemon/web/viewer/*.js))
WEB_STYLES := $(addprefix daemon/web/viewer/,style.css tables.css drawings.css)
WEB_MAIN := $(BUILD)/obj/daemon/web/main.o
WEB := $(BUILD)/obj/web.a
WEB_LIBS := -lresolv

$(WEB): $(filter-out $(WEB_MAIN),$(call objects,daemon/web)) $(BUILD)/obj/daemon/web/assets.o

$(BUILD)/obj/daemon/web/assets.o: daemon/web/assets.S $(WEB_STYLES) $(WEB_MODULES) $(D3)
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) -DMODULES='$(notdir $(WEB_MODULES))' -DD3='"$(D3)"' \
		-DSTYLES='$(WEB_STYLES:%="%")' -DD3_LICENCE='"$(D3_LICENCE)"' -c -o $@ $<

$(BUILD)/bin/livegrind-web: $(WEB_MAIN) $(WEB) $(BUILD)/obj/http.a $(CORE)
	$(LINK) $(WEB_LIBS) $(HTTP_LIBS) $(CORE_LIBS) -lcapstone -lZydis -lcurl -ldw -lelf

all: $(BUILD)/bin/livegrind-web

NODE_TOOLS := node_modules/.package-lock.json
$(NODE_TOOLS): package-lock.json
	npm ci --silent --ignore-scripts --no-audit --no-fund
	@touch $@

.PHONY: lint-viewer
LINTERS += lint-viewer
lint-viewer: $(NODE_TOOLS)
	@npm run --silent lint

test-programs check-viewer bench-viewer: $(NODE_TOOLS)
$(UNIT)/outline: $(BUILD)/obj/daemon/web/outline.o
