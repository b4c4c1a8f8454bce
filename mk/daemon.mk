# The HTTP server, which `livegrind web` uses too.
HTTP := $(BUILD)/obj/http.a
HTTP_LIBS := -lmicrohttpd
$(HTTP): $(call objects,daemon/http)

DAEMON := $(BUILD)/obj/daemon.a
DAEMON_LIBS := $(HTTP_LIBS) -lgnutls -lnettle -lcurl -lsqlite3 -lsystemd -linih
DAEMON_MAIN := $(BUILD)/obj/daemon/main.o
$(DAEMON): $(filter-out $(DAEMON_MAIN),$(call objects,daemon daemon/archive daemon/base daemon/fleet daemon/store))

# Its stand-ins leave the heavy libraries unneeded at start-up.
DEFERRED := $(BUILD)/obj/daemon/deferred.o
$(DEFERRED): daemon/deferred.S
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) -c -o $@ $<

$(BUILD)/bin/livegrindd: $(DAEMON_MAIN) $(DEFERRED) $(DAEMON) $(BUILD)/obj/web.a $(HTTP) $(CORE)
	$(LINK) $(DAEMON_LIBS) $(WEB_LIBS) $(CORE_LIBS)

all: $(BUILD)/bin/livegrindd

# A store's migrations, in order, as one C string each.
$(BUILD)/gen/migrations/%.inc: $(wildcard schema/migrations/*/*.sql)
	@mkdir -p $(@D)
	for file in $(sort $(filter schema/migrations/$*/%,$^)); do \
		sed -e '/^ *--/d' -e 's/[\\"]/\\&/g' -e 's/.*/"&\\n"/' $$file; echo ,; done >$@

$(BUILD)/obj/daemon/store/sqlite.o generated: $(BUILD)/gen/migrations/sqlite.inc
$(BUILD)/obj/daemon/store/clickhouse.o generated: $(BUILD)/gen/migrations/clickhouse.inc

$(UNIT)/store: $(DAEMON)
UNIT_LIBS += $(DAEMON_LIBS)
test-programs check-clickhouse: $(UNIT)/store

$(BUILD)/tests/bench/hosts: $(BUILD)/obj/tests/bench/hosts.o $(DAEMON) $(CORE)
	$(LINK) $(DAEMON_LIBS) $(CORE_LIBS)
bench bench-fleet: $(BUILD)/tests/bench/hosts
