# `make lint` runs every check, whatever the others find; `make tidy/FILE.c` runs clang-tidy on one file.

C_FILES := $(sort $(shell find $(SOURCE_FOLDERS) -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh' -o -name '*.cpp'))
TYPED_PYTHON := $(wildcard tracer/pytorch samples/pytorch samples/trainer packaging kernels/cuda)
TIDY_CHECKS := $(addprefix tidy/,$(filter %.c,$(C_FILES)))
LINT_CHECKS := lint-includes lint-format lint-ruff lint-mypy lint-warnings $(TIDY_CHECKS)

.PHONY: lint lint-checks lint-tools format $(LINT_CHECKS)

lint-tools: test-python
	@$(call need_packages,$(LINT_PACKAGES))

lint: lint-tools
	@$(MAKE_FOR_TESTS) --keep-going --output-sync lint-checks
	@echo "Lint found nothing."

lint-checks: $(LINT_CHECKS)

lint-includes:
	'$(TEST_PYTHON)' tests/check_includes.py

lint-format:
	clang-format --dry-run --Werror $(C_FILES)

lint-ruff:
	'$(TEST_PYTHON)' -m ruff check --quiet .
	'$(TEST_PYTHON)' -m ruff format --quiet --diff .

lint-mypy:
	'$(TEST_PYTHON)' -m mypy --no-error-summary --cache-dir $(BUILD)/mypy $(TYPED_PYTHON)

# Every architecture compiles the same device code, so one shows its warnings. With LTO, gcc omits the optimizer's.
lint-warnings:
	$(MAKE) BUILD=$(BUILD)/lint WERROR=1 LTO= CUDA_ARCHITECTURES=$(firstword $(CUDA_ARCHITECTURES)) all unit-tests

# A header that is not found is listed by its bare name: that is how a file that needs an absent toolkit shows.
TIDY_FLAGS = $(ALL_CPPFLAGS) $(CUDA_CPPFLAGS) $(NATIVE_FLAGS) -std=c11
# The analyzer's budget for one function. Its own default, 225000, takes five times as long.
TIDY_NODES ?= 20000
TIDY_BUDGET = -Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES)
$(TIDY_CHECKS): tidy/%: %
	if $(CC) $(TIDY_FLAGS) -M -MG $< 2>/dev/null | grep -Eq ' (cuda|cupti)[a-z_]*\.h'; then \
		echo "$<: not checked, since it needs the CUDA toolkit's headers"; \
	else \
		output=$$(clang-tidy --quiet $< -- $(TIDY_FLAGS) $(TIDY_BUDGET) 2>&1) || { echo "$$output"; exit 1; }; \
	fi

format: lint-tools
	clang-format -i $(C_FILES)
	'$(TEST_PYTHON)' -m ruff format .
