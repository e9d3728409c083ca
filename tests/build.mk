# The tests and the benchmarks. pytest runs every test, the cmocka programs included.
# These targets install what they need: system packages, and a Python under $(BUILD) unless PYTHON= names one.
# With the CUDA toolkit, `make test` also provides what `make sim` does.

.PHONY: test test-all test-torch24 bench unit-tests test-programs test-packages test-python

JOBS ?= 2

# A cmocka program is tests/unit/test_NAME.c plus the objects that a tests/unit/*.mk gives it as prerequisites.
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c))
include $(wildcard tests/*/*.mk)

$(UNIT_TESTS): $(BUILD)/tests/%: $(BUILD)/obj/tests/unit/%.o
	@mkdir -p $(@D)
	$(LINK) -o $@ $(filter %.o,$^) -lcmocka $(SQLITE_LIBS) $(CJSON_LIBS) $(NANOPB_LIBS) $(TEST_LIBS) -lm -ldl -pthread

unit-tests: $(UNIT_TESTS)

test-programs: all unit-tests
	$(MAKE) BUILD=$(BUILD)/sanitized SANITIZE=1 programs adapter unit-tests

PYTHON_SOURCE := $(if $(PYTHON),given,$(if $(shell command -v micromamba),conda,venv))
TEST_PYTHON := $(or $(PYTHON),$(BUILD)/python/bin/python)
pinned = $(shell sed -n 's/^$(1)==\([^;]*\).*/\1/p' tests/requirements.txt | head -n 1)
CONDA_PYTHON := python=3.13
CONDA_SPECS = $(CONDA_PYTHON) pytorch-cpu=$(call pinned,torch) numpy=$(call pinned,numpy)

TEST_PACKAGES = $(BUILD_PACKAGES) $(PLOT_PACKAGES) g++ libcmocka-dev pkg-config sqlite3 \
	$(if $(filter venv,$(PYTHON_SOURCE)),python3-dev python3-venv)
LINT_PACKAGES := clang-format clang-tidy
# Ubuntu's chromium is a snap.
OPTIONAL_PACKAGES = $(LINT_PACKAGES) clang libclang-rt-dev git groff-base openmpi-bin \
	$(shell grep -qsx ID=debian /etc/os-release && echo chromium)

test-packages:
	@$(call need_packages,$(TEST_PACKAGES))
	@$(call need_packages,$(OPTIONAL_PACKAGES)) || for package in $(OPTIONAL_PACKAGES); do \
		$(call need_packages,$$package) || echo "Going on without $$package: the tests that need it are skipped."; \
	done

test-python:
	@$(call need_packages,$(TEST_PACKAGES))
	@tests/provide-python $(PYTHON_SOURCE) '$(or $(PYTHON),$(BUILD)/python)' \
		$(if $(filter conda,$(PYTHON_SOURCE)),'$(CONDA_SPECS)')

# A second make builds, since it must see what was installed.
MAKE_FOR_TESTS = $(MAKE) --silent --no-print-directory --jobs=$(JOBS) PYTHON='$(TEST_PYTHON)'
IN_TESTS = GSTRACE_BUILD='$(abspath $(BUILD))'
# Where CI is set, pytest would give each failure whole in its summary, and push the names out of the end of the log.
PYTEST = -m pytest -qq --force-short-summary --numprocesses=$(JOBS) --dist=loadgroup

# The totals are to be the last line. Only in question mode does make pass on a recipe's status 1 without a line of
# its own. Lines behind a + run in that mode, and the makes below must not inherit it.
ifeq ($(MAKECMDGOALS)$(findstring n,$(firstword -$(MAKEFLAGS))),test)
MAKEFLAGS += --question
test: ALONE := +MAKEFLAGS=
endif

test:
	@$(ALONE) $(MAKE) --no-print-directory --jobs=1 test-packages test-python test-libraries
	@$(ALONE) echo "Building in $(BUILD)"
	@$(ALONE) $(MAKE_FOR_TESTS) test-programs $(if $(NVCC),sim-python)
	@$(ALONE) $(if $(NVCC),$(MAKE_FOR_TESTS) sim-libraries,true)
	@$(ALONE) $(IN_TESTS) '$(TEST_PYTHON)' $(PYTEST) $(TESTS)

# With every case on both device backends, and every setup on the older DeepSpeed.
test-all:
	@RUN_ALL=1 $(MAKE) --no-print-directory test

# The oldest torch and Python that are supported, with the extension that was built for the newest.
# Without dill, which cannot save an optimizer of this torch.
test-torch24: test-python
	@tests/provide-python conda $(BUILD)/python-torch24 'python=3.10 pytorch-cpu=2.4.1' numpy jsonschema pytest pytest-xdist \
		cloudpickle expecttest
	@$(MAKE_FOR_TESTS) all
	$(IN_TESTS) $(BUILD)/python-torch24/bin/python $(PYTEST) $(or $(TESTS),tests/pytorch tests/guest tests/test_cases.py)

bench: test-python test-libraries
	@$(MAKE_FOR_TESTS) all unit-tests
	@set -e; for benchmark in tests/bench/*.py; do \
		echo "$$benchmark"; $(IN_TESTS) PYTHONPATH=tests '$(TEST_PYTHON)' $$benchmark; \
	done
