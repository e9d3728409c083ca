# Stand-ins for the driver and CUPTI, in $(DOUBLES); cuda_double.h describes them. They need the toolkit's headers.

ifneq ($(NVCC),)
DOUBLES := $(BUILD)/doubles
DRIVER_DOUBLE := $(DOUBLES)/libcuda.so.1
CUDA_MAJOR := $(shell $(NVCC) --version | sed -n 's/.*release \([0-9]*\).*/\1/p')
CUPTI_DOUBLE := $(if $(HAVE_CUPTI),$(DOUBLES)/libcupti.so.$(CUDA_MAJOR))
SIMT_KERNELS := $(BUILD)/obj/tests/doubles/simt_kernels.o

$(call objects,$(wildcard tests/doubles/driver*.c) tests/doubles/cupti.c): ALL_CFLAGS += $(CUDA_CPPFLAGS) -fvisibility=default

# Device code reads memory as whatever type it likes, and g++ does not know `#pragma unroll`.
$(SIMT_KERNELS): tests/doubles/simt_kernels.cpp
	@mkdir -p $(@D)
	$(CXX) $(ALL_CPPFLAGS) $(CUDA_CPPFLAGS) $(filter-out -std=c11 -Wstrict-prototypes,$(ALL_CFLAGS)) -std=c++17 \
		-fno-exceptions -fno-strict-aliasing -Wno-unknown-pragmas -MMD -MP -c -o $@ $<

$(DRIVER_DOUBLE): $(call objects,$(wildcard tests/doubles/driver*.c) tests/doubles/simt.c) $(SIMT_KERNELS)
$(CUPTI_DOUBLE): $(call objects,tests/doubles/cupti.c) $(DRIVER_DOUBLE)
$(DRIVER_DOUBLE) $(CUPTI_DOUBLE):
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(@F),-Bsymbolic-functions -o $@ $^ -lm -pthread

unit-tests: $(DRIVER_DOUBLE) $(CUPTI_DOUBLE)
endif
