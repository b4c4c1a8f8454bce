# pprof's messages, compiled by protoc-c.
PPROF := $(BUILD)/gen/schema/formats/pprof.pb-c

$(PPROF).c $(PPROF).h &: schema/formats/pprof.proto
	@mkdir -p $(BUILD)/gen
	protoc-c --c_out=$(BUILD)/gen $<

$(BUILD)/obj/schema/formats/pprof.pb-c.o: $(PPROF).c
	@mkdir -p $(@D)
	$(CC) $(DIALECT) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

$(addprefix $(BUILD)/obj/,schema/formats/pprof_read.o schema/formats/pprof_pack.o tests/unit/pprof.o) \
	generated: $(PPROF).h
$(BUILD)/obj/schema.a: $(BUILD)/obj/schema/formats/pprof.pb-c.o

# The programs with Valgrind's names are links to one executable.
COMPAT := valgrind vgdb callgrind_control callgrind_annotate cg_annotate cg_merge cg_diff

$(BUILD)/bin/livegrind-compat: $(call objects,ctl/compat) $(CTL) $(CORE)
	$(LINK) $(CTL_LIBS) -lpcre2-8

$(addprefix $(BUILD)/compat/,$(COMPAT)): | $(BUILD)/bin/livegrind-compat
	@mkdir -p $(@D)
	ln -sf ../bin/livegrind-compat $@

.PHONY: compat
all compat: $(addprefix $(BUILD)/compat/,$(COMPAT))
