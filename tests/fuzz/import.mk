$(BUILD)/fuzzers/csv: $(call objects,$(wildcard analyzer/csv/*.c) analyzer/util/base.c analyzer/util/text.c) $(SHARED_OBJECTS)
$(BUILD)/fuzzers/import: $(call objects,$(filter-out %/store.c,$(wildcard analyzer/import/*.c analyzer/csv/*.c)) \
	analyzer/util/base.c analyzer/util/text.c analyzer/util/tfrecord.c) $(SHARED_OBJECTS)
