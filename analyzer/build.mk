# The gsanalyze program.
ANALYZER_OBJECTS := $(call objects,$(wildcard analyzer/*/*.c))

programs: $(BUILD)/bin/gsanalyze

$(BUILD)/bin/gsanalyze: $(call objects,analyzer/main.c) $(ANALYZER_OBJECTS) $(SHARED_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(SQLITE_LIBS) $(CJSON_LIBS) $(NANOPB_LIBS) -lm -ldl -pthread
