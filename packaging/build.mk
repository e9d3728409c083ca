# `make install`, `make uninstall`, and what wheel_hook.py puts into a wheel.
# Nothing that is installed holds PREFIX, so the tree can be moved. For the same reason its layout is fixed.

.PHONY: install uninstall wheel-tree

PREFIX ?= /usr/local
TREE = $(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))

# Each lies below $(BUILD) as it does below PREFIX.
INSTALLED_PROGRAMS := bin/gstrace bin/gsanalyze
INSTALLED_DATA := include/gstrace.h lib/pkgconfig/gstrace.pc share/doc/gstrace/LICENSE \
	$(addprefix share/man/,man1/gstrace.1 man1/gsanalyze.1 man3/gstrace.3)
INSTALLED_ADAPTER := $(ADAPTER_SOURCES:tracer/pytorch/%=lib/gstrace/python/%) \
	$(if $(PYTHON_INCLUDE),lib/gstrace/python/gstrace/_native.abi3.so)
INSTALLED_LIBRARY := libgstrace.so.$(VERSION)

all: $(addprefix $(BUILD)/,$(INSTALLED_DATA))

install: $(addprefix $(BUILD)/,$(INSTALLED_PROGRAMS) $(INSTALLED_DATA) lib/$(SONAME)) adapter
	@echo 'Installing in $(TREE)'
	@rm -rf '$(TREE)/lib/gstrace/python'
	@set -e; for file in $(INSTALLED_PROGRAMS); do install -D -m 755 $(BUILD)/$$file '$(TREE)'/$$file; done
	@set -e; for file in $(INSTALLED_DATA) $(INSTALLED_ADAPTER); do install -D -m 644 $(BUILD)/$$file '$(TREE)'/$$file; done
	@install -m 755 $(BUILD)/lib/$(SONAME) '$(TREE)/lib/$(INSTALLED_LIBRARY)'
	@ln -sf $(INSTALLED_LIBRARY) '$(TREE)/lib/$(SONAME)'
	@ln -sf $(SONAME) '$(TREE)/lib/libgstrace.so'

uninstall:
	@echo 'Removing from $(TREE)'
	@rm -f $(addprefix '$(TREE)'/,$(INSTALLED_PROGRAMS) $(INSTALLED_DATA) lib/$(INSTALLED_LIBRARY) lib/$(SONAME) lib/libgstrace.so)
	@rm -rf '$(TREE)/lib/gstrace' '$(TREE)/share/doc/gstrace'

$(BUILD)/lib/pkgconfig/gstrace.pc: packaging/gstrace.pc.in Makefile
	@mkdir -p $(@D)
	sed 's/@VERSION@/$(VERSION)/' $< >$@

$(BUILD)/share/doc/gstrace/%: %
	install -D -m 644 $< $@

MAN_TOOLS := packaging/man/make-page $(wildcard packaging/man/*.awk) Makefile

$(BUILD)/share/man/man1/%.1: packaging/man/%.1.in $(BUILD)/bin/% $(MAN_TOOLS)
	@mkdir -p $(@D)
	packaging/man/make-page $(VERSION) $< $(BUILD)/bin/$* >$@

$(BUILD)/share/man/man3/%.3: packaging/man/%.3.in tracer/include/%.h $(MAN_TOOLS)
	@mkdir -p $(@D)
	packaging/man/make-page $(VERSION) $< tracer/include/$*.h >$@

# A wheel's programs carry SQLite and cJSON: linked in where the system has a static library, else as a copy in
# lib/gstrace. They find the copy by DT_RPATH, which unlike DT_RUNPATH comes before LD_LIBRARY_PATH.
# nanopb is linked in by every build.
ifeq ($(MAKECMDGOALS),wheel-tree)
ifeq ($(PYTHON_INCLUDE),)
$(error Cannot build a wheel without Python.h of 3.10 or later. On Debian or Ubuntu: apt-get install python3-dev)
endif

system_library = $(filter /%,$(shell $(CC) -print-file-name=lib$(1)))
link_in = $(or $(call system_library,$(1).a),-l$(1))
SQLITE_LIBS := $(call link_in,sqlite3)
CJSON_LIBS := $(call link_in,cjson)
COPIED_LIBRARIES := $(foreach name,$(patsubst -l%,%,$(filter -l%,$(SQLITE_LIBS) $(CJSON_LIBS))),$(name).so)

$(addprefix $(BUILD)/,$(INSTALLED_PROGRAMS)): private LINK += -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../lib/gstrace'
$(addprefix $(BUILD)/,$(INSTALLED_PROGRAMS)): | $(addprefix $(BUILD)/copied/,$(COPIED_LIBRARIES))

# The copy is named as the programs ask for it.
$(BUILD)/copied/%.so: | $(BUILD)/headers-found
	@source='$(call system_library,$*.so)'; \
	[ -n "$$source" ] || { echo "lib$*.so was not found: name its folder in LIBRARY_PATH" >&2; exit 1; }; \
	install -D "$$source" $(BUILD)/lib/gstrace/$$(objdump -p "$$source" | sed -n 's/^ *SONAME *//p')
	@mkdir -p $(@D) && touch $@

# A wheel holds no symbolic links, so each name of the library is a whole copy. It needs two of the three.
wheel-tree: install
	@$(if $(COPIED_LIBRARIES),cp $(BUILD)/lib/gstrace/lib*.so* '$(TREE)/lib/gstrace')
	@mv -f '$(TREE)/lib/$(INSTALLED_LIBRARY)' '$(TREE)/lib/$(SONAME)'
endif
