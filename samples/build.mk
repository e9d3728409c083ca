# The C and CUDA samples: one training loop, with the network on the host or on a device.
SAMPLE_OBJECTS := $(call objects,samples/train.c samples/task.c)

programs: $(BUILD)/samples/train

$(BUILD)/samples/train: $(SAMPLE_OBJECTS) $(call objects,samples/network.c) $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) -o $@ $(filter %.o,$^) $(WITH_LIBRARY) -lm

ifneq ($(NVCC),)
all: $(BUILD)/samples/train_cuda

# For devices that are newer than the toolkit.
SAMPLE_PTX = $(foreach code,$(firstword $(CUDA_CODES)),-gencode arch=compute_$(code),code=compute_$(code))

# Nothing that is installed needs it, so a toolkit that cannot build it does not fail the build.
$(BUILD)/samples/train_cuda: samples/network.cu $(wildcard samples/*.h) tracer/include/gstrace.h $(SAMPLE_OBJECTS) \
		$(LIBRARY)
	@mkdir -p $(@D)
	$(NVCC) -I. -Itracer/include $(if $(WERROR),-Werror all-warnings) $(NVCCFLAGS) $(CUDA_TARGETS) $(SAMPLE_PTX) \
		-o $@ $< $(SAMPLE_OBJECTS) -L$(BUILD)/lib -lgstrace -Xlinker -rpath='$$ORIGIN/../lib' \
		$(if $(WERROR),,|| echo "nvcc failed, so the CUDA sample was not built.")
endif

# In a recipe, $(call need_packages,NAME...) installs those that Debian or Ubuntu lacks.
need_packages = samples/need-packages $(1)
BUILD_PACKAGES := gcc libc6-dev libsqlite3-dev libcjson-dev libnanopb-dev
PLOT_PACKAGES := $(if $(shell command -v gnuplot),,gnuplot-nox fonts-dejavu-core)

.PHONY: demo
DEMO := $(BUILD)/demo

# A second make builds, since it must see what was installed.
demo:
	@$(call need_packages,$(BUILD_PACKAGES) $(PLOT_PACKAGES))
	@echo "Building in $(BUILD)"
	@$(MAKE) --silent --no-print-directory programs
	@mkdir -p $(DEMO) && rm -f $(DEMO)/trace.sqlite* $(DEMO)/dashboard.png
	$(BUILD)/bin/gstrace run --quiet -o $(DEMO)/trace.sqlite -- $(BUILD)/samples/train --death-spiral
	$(BUILD)/bin/gsanalyze report --fail-on never $(DEMO)/trace.sqlite
	$(BUILD)/bin/gsanalyze plot $(DEMO)/trace.sqlite -o $(DEMO)/dashboard.png
