# The recorder that both front ends, libgstrace and the PyTorch adapter, link statically.
RUNTIME_OBJECTS := $(call objects,$(wildcard tracer/runtime/*.c) schemas/calls.c) $(KERNEL_OBJECTS) $(CUDA_OBJECTS)
RUNTIME_LIBS := -lm -ldl -pthread
