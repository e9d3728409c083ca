# The C and CUDA samples: one training loop, with the network on the host or on a device.
SAMPLE_OBJECTS := $(call objects,samples/train.c samples/task.c)

programs: $(BUILD)/samples/train

$(BUILD)/samples/train: $(SAMPLE_OBJECTS) $(call objects,samples/network.c) $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) -o $@ $(filter %.o,$^) $(WITH_LIBRARY) -lm

ifneq ($(NVCC),)
all: $(BUILD)/samples/train_cuda

$(BUILD)/samples/train_cuda: samples/network.cu $(wildcard samples/*.h) tracer/include/gstrace.h $(SAMPLE_OBJECTS) \
		$(LIBRARY)
	@mkdir -p $(@D)
	$(NVCC) -I. -Itracer/include $(if $(WERROR),-Werror all-warnings) $(NVCCFLAGS) -arch=sm_$(firstword $(CUDA_ARCHITECTURES)) \
		-o $@ $< $(SAMPLE_OBJECTS) -L$(BUILD)/lib -lgstrace -Xlinker -rpath='$$ORIGIN/../lib'
endif
