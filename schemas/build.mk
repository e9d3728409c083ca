# What both programs link: the trace format and the command-line helpers.
SHARED_OBJECTS := $(call objects,$(wildcard schemas/*.c tracer/support/*.c)) $(BUILD)/obj/schemas/trace_sql.o

$(BUILD)/obj/schemas/trace_sql.o: schemas/trace.sql
	@mkdir -p $(@D)
	{ echo 'const char gs_trace_sql[] = {'; od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g'; echo '0};'; } | \
		$(CC) $(ALL_CFLAGS) -x c -c -o $@ -
