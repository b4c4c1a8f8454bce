# --each-call.
$(UNIT)/keys: $(BUILD)/obj/agent/model/keys.o
