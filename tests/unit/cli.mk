$(BUILD)/tests/test_frame $(BUILD)/tests/test_backlog $(BUILD)/tests/test_store: $(STORE_OBJECTS)
$(BUILD)/tests/test_absence: $(call objects,$(addprefix tracer/cli/,absence.c channel.c say.c system.c))
