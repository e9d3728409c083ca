# The gstrace program.
CLI_OBJECTS := $(call objects,$(wildcard tracer/cli/*.c))

programs: $(BUILD)/bin/gstrace

$(BUILD)/bin/gstrace: $(CLI_OBJECTS) $(SHARED_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(SQLITE_LIBS) $(CJSON_LIBS) -lm -ldl -pthread
