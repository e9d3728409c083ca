# `make` builds into build/ and installs nothing. Each folder's build.mk adds its part.

VERSION := 0.1.0
BUILD ?= build
SOURCE_FOLDERS := analyzer kernels samples schemas tests tracer

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wformat=2 $(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all)
ALL_CPPFLAGS = -I. -Itracer/include -D_GNU_SOURCE -DGS_VERSION='"$(VERSION)"' $(CPPFLAGS)
ALL_CFLAGS = -std=c11 -fPIC -fvisibility=hidden $(WARNINGS) $(SANITIZERS) $(CFLAGS)
LINK = $(CC) $(ALL_CFLAGS) $(LDFLAGS)
SQLITE_LIBS ?= -lsqlite3
CJSON_LIBS ?= -lcjson
NANOPB_LIBS ?= -l:libprotobuf-nanopb.a

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.PHONY: all programs docs clean

all: programs

include kernels/build.mk schemas/build.mk tracer/cuda/build.mk tracer/runtime/build.mk tracer/c/build.mk \
	tracer/pytorch/build.mk tracer/cli/build.mk analyzer/build.mk samples/build.mk packaging/build.mk \
	packaging/manylinux.mk tests/build.mk tests/lint.mk

$(BUILD)/obj/%.o: %.c | $(BUILD)/headers-found
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

# $(call unless_found,HEADER,PACKAGE...) prints the packages if the compiler cannot include the header.
unless_found = $(CC) $(ALL_CPPFLAGS) -include $(1) -E -x c /dev/null >/dev/null 2>&1 || printf ' %s' $(2)

$(BUILD)/headers-found:
	@missing=$$($(call unless_found,stdio.h,gcc libc6-dev); $(call unless_found,sqlite3.h,libsqlite3-dev); \
		$(call unless_found,cjson/cJSON.h,libcjson-dev); $(call unless_found,pb_decode.h,libnanopb-dev)); \
	[ -z "$$missing" ] || { echo "Cannot build without$$missing. On Debian or Ubuntu: apt-get install$$missing" >&2; exit 1; }
	@$(CC) $(ALL_CPPFLAGS) -fsyntax-only -x c schemas/libraries.h
	@mkdir -p $(@D) && touch $@

docs: $(BUILD)/bin/gsanalyze $(BUILD)/bin/gstrace $(BUILD)/samples/train
	$< explain --format table >$(BUILD)/findings.md
	mv $(BUILD)/findings.md docs/findings.md
	rm -f $(BUILD)/spiral.sqlite*
	$(BUILD)/bin/gstrace run --quiet -o $(BUILD)/spiral.sqlite -- $(BUILD)/samples/train --death-spiral >/dev/null
	$< plot $(BUILD)/spiral.sqlite -o docs/images/dashboard.png

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
