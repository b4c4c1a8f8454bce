# The HTTP server, which `livegrind web` uses too.
HTTP := $(BUILD)/obj/http.a
HTTP_LIBS := -lmicrohttpd
$(HTTP): $(call objects,daemon/http)

DAEMON := $(BUILD)/obj/daemon.a
DAEMON_LIBS := -lnettle -lsqlite3 -linih
FLEET_LIBS := $(DAEMON_LIBS) $(HTTP_LIBS) -lgnutls -lcurl -lsystemd
$(DAEMON): $(filter-out %main.o,$(call objects,daemon daemon/archive daemon/base daemon/fleet daemon/store))

# Two programs, for the reason in daemon/fleet/fleet.h.
FLEET_DAEMON := $(BUILD)/lib/livegrind/livegrindd
$(BUILD)/bin/livegrindd: $(BUILD)/obj/daemon/main.o $(DAEMON) $(CORE) | $(FLEET_DAEMON)
	$(LINK) $(DAEMON_LIBS) $(CORE_LIBS)
$(FLEET_DAEMON): $(BUILD)/obj/daemon/fleet_main.o $(DAEMON) $(BUILD)/obj/web.a $(HTTP) $(CORE)
	$(LINK) $(FLEET_LIBS) $(WEB_LIBS) $(CORE_LIBS)

all: $(BUILD)/bin/livegrindd $(FLEET_DAEMON)

# A store's migrations, in order, as one C string each.
$(BUILD)/gen/migrations/%.inc: $(wildcard schema/migrations/*/*.sql)
	@mkdir -p $(@D)
	for file in $(sort $(filter schema/migrations/$*/%,$^)); do \
		sed -e '/^ *--/d' -e 's/[\\"]/\\&/g' -e 's/.*/"&\\n"/' $$file; echo ,; done >$@

$(BUILD)/obj/daemon/store/sqlite.o generated: $(BUILD)/gen/migrations/sqlite.inc
$(BUILD)/obj/daemon/store/clickhouse.o generated: $(BUILD)/gen/migrations/clickhouse.inc

$(UNIT)/store $(UNIT)/subtotals: $(DAEMON)
UNIT_LIBS += $(FLEET_LIBS)
test-programs check-clickhouse: $(UNIT)/store $(UNIT)/subtotals

$(BUILD)/tests/bench/hosts: $(BUILD)/obj/tests/bench/hosts.o $(DAEMON) $(CORE)
	$(LINK) $(FLEET_LIBS) $(CORE_LIBS)
bench bench-fleet: $(BUILD)/tests/bench/hosts
