# libFuzzer programs. `make fuzz` runs each for FUZZ_SECONDS; `make fuzz FUZZERS=wire` runs one.
#
# A fuzzer is tests/fuzz/fuzz_NAME.c, some inputs in tests/fuzz/seeds/NAME/, and a line in a tests/fuzz/*.mk that gives
# $(BUILD)/fuzzers/NAME its objects. An input that once failed belongs among the seeds, which the tests replay.

.PHONY: fuzz fuzzers fuzz-programs

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 60
FUZZERS ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_PROGRAMS := $(addprefix $(BUILD)/fuzzers/,$(FUZZERS))

$(BUILD)/fuzzers/wire: $(STORE_OBJECTS)
$(BUILD)/fuzzers/config: $(call objects,$(addprefix tracer/cli/launch/,config.c options.c signal_names.c trace_name.c)) \
	$(SHARED_OBJECTS)

$(FUZZ_PROGRAMS): $(BUILD)/fuzzers/%: $(BUILD)/obj/tests/fuzz/fuzz_%.o
	@mkdir -p $(@D)
	$(LINK) -fsanitize=fuzzer -o $@ $(filter %.o,$^) $(SQLITE_LIBS) $(CJSON_LIBS) $(NANOPB_LIBS) -lm -pthread

fuzz-programs: $(FUZZ_PROGRAMS)

fuzzers:
	$(MAKE) BUILD=$(BUILD)/fuzz CC=$(FUZZ_CC) SANITIZE=1 CFLAGS='-O1 -g -fsanitize=fuzzer-no-link' fuzz-programs

# What a run discovers stays in the build folder, and so does an input that fails.
fuzz: fuzzers
	set -e; for name in $(FUZZERS); do \
		mkdir -p $(BUILD)/fuzz/corpus/$$name; \
		$(BUILD)/fuzz/fuzzers/$$name -max_total_time=$(FUZZ_SECONDS) -timeout=10 -close_fd_mask=3 \
			-artifact_prefix=$(BUILD)/fuzz/$$name- $(BUILD)/fuzz/corpus/$$name tests/fuzz/seeds/$$name; \
	done

# Without libFuzzer the seeded runs are reported as skipped.
test-programs: $(if $(wildcard $(shell $(FUZZ_CC) -print-resource-dir 2>/dev/null)/lib/*/libclang_rt.fuzzer*),fuzzers)
