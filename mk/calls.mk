# --each-call.
$(UNIT)/keys: $(BUILD)/obj/agent/model/keys.o
$(UNIT)/probe_arguments: $(BUILD)/obj/agent/tracer/translate/probe_argument.o

# The names of the system calls, by number, from the kernel's headers.
SYSCALL_NAMES := $(BUILD)/gen/syscall_names.h
$(SYSCALL_NAMES):
	@mkdir -p $(@D)
	$(CC) -E -dM -include asm/unistd.h - </dev/null | sed -n 's/^#define __NR_\(.*\) \([0-9]*\)$$/[\2] = "\1",/p' >$@
$(BUILD)/obj/agent/tracer/translate/measure_harvest.o generated: $(SYSCALL_NAMES)

check-each_call: $(addprefix $(BUILD)/tests/helpers/,requests puppet)

$(BUILD)/tests/services/visits: tests/services/visits.go
	GOCACHE=$(abspath $(BUILD))/tests/targets/gocache go build -o $@ $<
test-programs: $(BUILD)/tests/services/visits
check-each_call_services: targets $(BUILD)/tests/services/visits
