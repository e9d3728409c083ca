# The PyTorch adapter. Its extension uses the stable ABI, so the headers of any Python from 3.10 on will do.
# Without them everything else still builds.
ADAPTER := $(BUILD)/lib/gstrace/python
PYTHON_INCLUDE ?= $(shell for python in $(PYTHON) python3; do "$$python" -c 'import os, sys, sysconfig; \
	folder = sysconfig.get_path("include"); assert sys.version_info >= (3, 10) and os.path.exists(folder + "/Python.h"); \
	print(folder)' 2>/dev/null && break; done)
PYTHON_INCLUDE := $(PYTHON_INCLUDE)

ADAPTER_SOURCES := tracer/pytorch/sitecustomize.py $(wildcard tracer/pytorch/gstrace/*.py* tracer/pytorch/gstrace/*/*.py) \
	tracer/pytorch/gstrace/py.typed
NATIVE_OBJECTS := $(call objects,$(wildcard tracer/pytorch/native/*.c tracer/pytorch/native/*/*.c))
NATIVE_FLAGS = -isystem '$(PYTHON_INCLUDE)' -Wno-unused-parameter

.PHONY: adapter
all: adapter
adapter: $(patsubst tracer/pytorch/%,$(ADAPTER)/%,$(ADAPTER_SOURCES))
ifeq ($(PYTHON_INCLUDE),)
	@echo "No Python.h of 3.10 or later was found, so PyTorch cannot be traced. Install python3-dev, or give PYTHON=."
else
adapter: $(ADAPTER)/gstrace/_native.abi3.so
endif

$(NATIVE_OBJECTS): ALL_CFLAGS += $(NATIVE_FLAGS) -fno-plt

$(ADAPTER)/gstrace/_native.abi3.so: $(NATIVE_OBJECTS) $(RUNTIME_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) -shared -o $@ $^ $(RUNTIME_LIBS)

$(ADAPTER)/%: tracer/pytorch/%
	@mkdir -p $(@D)
	cp $< $@
