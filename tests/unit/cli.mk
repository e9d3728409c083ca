$(BUILD)/tests/test_frame $(BUILD)/tests/test_backlog $(BUILD)/tests/test_store: $(STORE_OBJECTS)
$(BUILD)/tests/test_no_training: $(call objects,tracer/cli/collect/no_training.c tracer/cli/launch/channel.c) $(SHARED_OBJECTS)
$(BUILD)/tests/test_anchor: $(call objects,tracer/cli/collect/anchor.c) $(SHARED_OBJECTS)
