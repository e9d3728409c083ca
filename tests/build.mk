# The tests and the linters. pytest runs everything, the cmocka programs included.

.PHONY: test unit-tests test-programs lint format

# A cmocka program is tests/unit/test_NAME.c plus the objects that a tests/unit/*.mk gives it as prerequisites.
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c))
include $(wildcard tests/*/*.mk)

$(UNIT_TESTS): $(BUILD)/tests/%: $(BUILD)/obj/tests/unit/%.o
	@mkdir -p $(@D)
	$(LINK) -o $@ $(filter %.o,$^) -lcmocka $(SQLITE_LIBS) $(CJSON_LIBS) $(TEST_LIBS) -lm -ldl -pthread

unit-tests: $(UNIT_TESTS)

test-programs: all unit-tests
	$(MAKE) BUILD=$(BUILD)/sanitized SANITIZE=1 programs unit-tests

.PHONY: programs
all: programs

test: test-programs
	GSTRACE_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -q -n 2 $(TESTS)

SOURCE_FOLDERS := analyzer kernels samples schemas tests tracer
C_FILES = $(shell find $(SOURCE_FOLDERS) -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh' -o -name '*.cpp')

format:
	clang-format -i $(C_FILES)
	$(PYTHON) -m ruff format .
