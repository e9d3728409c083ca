# The long-running workload of the benchmarks and fault tests, and the PyTorch part of `make test-gpu`.

.PHONY: test-gpu test-gpu-pytorch

unit-tests: $(BUILD)/bench/many_layers

$(BUILD)/bench/many_layers: $(call objects,tests/bench/workloads/many_layers.c) $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) -o $@ $(filter %.o,$^) $(WITH_LIBRARY) -lm

test-gpu: test-gpu-pytorch
test-gpu-pytorch: all
	GSTRACE_BUILD='$(abspath $(BUILD))' PYTHONPATH=tests '$(or $(PYTHON),python3)' tests/gpu/pytorch_on_gpu.py
