# The runtime, which is injected into targets: a freestanding shared object that the loader embeds.
# It takes none of the host's flags, since it has no C library, no stack protector and no sanitizer.
RUNTIME := $(BUILD)/obj/runtime.so
RUNTIME_SOURCES := $(wildcard agent/runtime/*.c agent/runtime/*/*.[cS] agent/abi/*.c agent/model/*.c)
RUNTIME_FLAGS := -O2 -g -fPIC -fvisibility=hidden -ffreestanding -fbuiltin -mgeneral-regs-only -mpopcnt \
	-fno-stack-protector -fcf-protection=none -fno-strict-aliasing -U_FORTIFY_SOURCE \
	-fno-tree-loop-distribute-patterns -fno-asynchronous-unwind-tables -flto -Wno-psabi
ZYDIS_LINKED := $(realpath $(shell $(CC) -print-file-name=libZydis.so))
ZYDIS_PATH = $(dir $(ZYDIS_LINKED))$(shell objdump -p $(ZYDIS_LINKED) | awk '$$1 == "SONAME" { print $$2 }')

$(BUILD)/obj/runtime/%.o: %
	@mkdir -p $(@D)
	$(CC) $(DIALECT) $(WARNINGS) $(RUNTIME_FLAGS) -MMD -MP -c -o $@ $<

# The compiler emits calls to memcpy and its kin after the link-time optimiser has looked.
$(BUILD)/obj/runtime/agent/runtime/sys/string.c.o: RUNTIME_FLAGS += -fno-lto -fno-builtin

$(RUNTIME): $(RUNTIME_SOURCES:%=$(BUILD)/obj/runtime/%.o)
	$(CC) $(RUNTIME_FLAGS) -flto-partition=one -shared -nostdlib -o $@.debug $^ -lZydis \
		-Wl,-z,defs,-z,now,-z,norelro,-Bsymbolic,--build-id,--entry=runtime_addresses
	strip -o $@ $@.debug

LOADER_FLAGS = -DRUNTIME_PATH='"$(RUNTIME)"' -DZYDIS_PATH='"$(ZYDIS_PATH)"'
%/agent/loader/image.o: DIALECT += $(LOADER_FLAGS)
$(BUILD)/obj/agent/loader/image.o $(BUILD)/obj/pic/agent/loader/image.o: $(RUNTIME)
tidy/agent/loader/%: TIDY_FLAGS += $(LOADER_FLAGS)

AGENT_EXTRA += $(BUILD)/obj/agent/loader/image.o $(call objects,agent/abi)
