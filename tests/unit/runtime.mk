$(addprefix $(BUILD)/tests/test_,backward_search forward hand_scale loss plan): $(RUNTIME_OBJECTS) \
	$(call objects,tests/unit/late_backend.c)
$(BUILD)/tests/test_loop_model: $(call objects,$(addprefix analyzer/model/,group.c loop.c loss.c) schemas/calls.c)
$(BUILD)/tests/test_results: $(call objects,tracer/runtime/results.c schemas/common/array.c)
