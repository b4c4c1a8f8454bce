# Each part of the product describes itself in mk/. Everything built goes to $(BUILD).
VERSION := 0.1.0
BUILD ?= build
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes $(if $(WERROR),-Werror)
DIALECT := -std=gnu11 -D_GNU_SOURCE -DLIVEGRIND_VERSION='"$(VERSION)"' -I. -I$(BUILD)/gen
LINK = mkdir -p $(@D) && $(CC) $(CFLAGS) $(LDFLAGS) -pthread -Wl,--as-needed -o $@ $(filter %.o %.a,$^)

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean

# $(call objects,FOLDERS) names the object file of every C source directly in FOLDERS.
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(addsuffix /*.c,$1)))

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(DIALECT) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

# Archives, so that a program links only the members it uses, and only their libraries.
$(BUILD)/obj/%.a:
	@mkdir -p $(@D) && rm -f $@
	$(AR) rcs $@ $^

UNIT := $(BUILD)/tests/unit
CORE := $(BUILD)/obj/schema.a $(BUILD)/obj/common.a
CORE_LIBS := -luv -lcjson -lzstd -lz -lprotobuf-c -lm
$(BUILD)/obj/common.a: $(call objects,common common/linux)
$(BUILD)/obj/schema.a: $(call objects,schema/*)

include $(sort $(wildcard mk/*.mk))
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

all: $(CORE)

clean:
	rm -rf $(BUILD)
