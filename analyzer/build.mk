# The gsanalyze program.
ANALYZER_OBJECTS := $(call objects,analyzer/main.c $(wildcard analyzer/*/*.c))

# Each recorded call passes through small functions of many files. Inlining them takes a tenth off a long report.
LTO ?= $(if $(SANITIZE),,-flto=auto)
$(ANALYZER_OBJECTS): ALL_CFLAGS += $(LTO)

programs: $(BUILD)/bin/gsanalyze

$(BUILD)/bin/gsanalyze: $(ANALYZER_OBJECTS) $(SHARED_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) $(LTO) -o $@ $^ $(SQLITE_LIBS) $(CJSON_LIBS) $(NANOPB_LIBS) -lm -ldl -pthread
