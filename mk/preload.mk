# liblivegrind.so, for LD_PRELOAD. It needs only libc, and exports nothing.
PRELOAD_SOURCES := $(wildcard agent/preload/*.c) \
	$(addprefix agent/loader/,selfstart.c image.c) \
	$(addprefix schema/,options/options.c options/option_flags.c options/caches.c protocol/paths.c protocol/claim.c \
		options/call_options.c protocol/process_socket.c) \
	$(addprefix common/,buffer.c error.c file.c flag_values.c flags.c memory.c linux/process.c linux/tracing.c units.c)

$(BUILD)/obj/pic/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(DIALECT) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -fPIC -fvisibility=hidden \
		-ffunction-sections -fno-lto -MMD -MP -c -o $@ $<

# Another C library's loader ends a program whose preloaded library lacks a symbol, so all that it
# imports are weak. The first link shows that glibc has them all.
$(BUILD)/obj/pic/liblivegrind.o: $(PRELOAD_SOURCES:%.c=$(BUILD)/obj/pic/%.o)
	$(LINK) -shared -Wl,-z,defs,--gc-sections
	$(CC) -r -nostdlib -o $@ $^ -l:libc_nonshared.a
	objcopy --weaken $@

$(BUILD)/lib/liblivegrind.so: $(BUILD)/obj/pic/liblivegrind.o
	$(LINK) -shared -Wl,--no-as-needed,-z,now,--gc-sections

$(BUILD)/bin/livegrind-usher: $(call objects,agent/usher) $(CORE)
	$(LINK)

all: $(BUILD)/lib/liblivegrind.so $(BUILD)/bin/livegrind-usher
