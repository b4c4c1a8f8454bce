# pprof's messages, compiled by protoc-c.
PPROF := $(BUILD)/gen/schema/formats/pprof.pb-c

$(PPROF).c $(PPROF).h &: schema/formats/pprof.proto
	@mkdir -p $(BUILD)/gen
	protoc-c --c_out=$(BUILD)/gen $<

$(BUILD)/obj/schema/formats/pprof.pb-c.o: $(PPROF).c
	@mkdir -p $(@D)
	$(CC) $(DIALECT) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

$(BUILD)/obj/schema/formats/pprof_read.o $(BUILD)/obj/schema/formats/pprof_write.o generated: $(PPROF).h
$(BUILD)/obj/schema.a: $(BUILD)/obj/schema/formats/pprof.pb-c.o
