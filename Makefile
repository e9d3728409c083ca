# `make` builds into build/ and installs nothing. Each folder's build.mk adds its part.

VERSION := 0.1.0
BUILD ?= build

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wformat=2 $(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all)
ALL_CPPFLAGS = -I. -Itracer/include -D_GNU_SOURCE -DGS_VERSION='"$(VERSION)"' $(CPPFLAGS)
ALL_CFLAGS = -std=c11 -fPIC -fvisibility=hidden $(WARNINGS) $(SANITIZERS) $(CFLAGS)
LINK = $(CC) $(ALL_CFLAGS) $(LDFLAGS)
SQLITE_LIBS ?= -lsqlite3
CJSON_LIBS ?= -lcjson

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.PHONY: all clean

include $(wildcard kernels/build.mk schemas/build.mk tracer/cuda/build.mk tracer/runtime/build.mk \
	tracer/api/build.mk tracer/pytorch/build.mk tracer/cli/build.mk analyzer/build.mk samples/build.mk tests/build.mk)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
