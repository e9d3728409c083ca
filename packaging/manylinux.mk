# `make wheel` builds the wheel for every glibc from 2.28 on, and has auditwheel confirm that. It needs micromamba.

.PHONY: wheel

OLD := $(abspath $(BUILD))/old-glibc
MACHINE := $(shell uname -m)
OLD_TOOLS = $(OLD)/tools/bin/$(MACHINE)-conda-linux-gnu
OLD_COMPILER = CC=$(OLD_TOOLS)-gcc NVCCFLAGS='-ccbin $(OLD_TOOLS)-g++' CPPFLAGS=-I$(OLD)/tools/include
WHEEL_TAG := manylinux_2_28_$(MACHINE)
WHEEL := $(BUILD)/wheel/gstrace-$(VERSION)-cp310-abi3-$(WHEEL_TAG).whl

CONDA_PLATFORM = linux-$(subst x86_64,64,$(MACHINE))
conda_environment = rm -rf $(1) && micromamba create --yes --quiet --prefix $(1) --override-channels -c conda-forge

# This SQLite needs nothing but glibc. cJSON and nanopb are the system's, since conda-forge has neither; the tag shows
# whether they ask too much. The compiler would give every program a run path to its own folder.
$(OLD)/tools/ready: packaging/manylinux.mk
	@$(call need_packages,$(BUILD_PACKAGES))
	$(call conda_environment,$(@D)) gxx_$(CONDA_PLATFORM)=13 sysroot_$(CONDA_PLATFORM)=2.28 libsqlite=3.50.4
	sed -i 's|%{!static:-rpath [^}]*}||' $(@D)/lib/gcc/*/*/specs
	cp -P $$(realpath -s $$($(CC) -print-file-name=libcjson.so))* $$($(CC) -print-file-name=libprotobuf-nanopb.a) $(@D)/lib
	cp -R /usr/include/cjson /usr/include/pb*.h $(@D)/include
	touch $@

# The extension is compiled against the oldest Python that it serves.
$(OLD)/packer/ready: packaging/manylinux.mk
	$(call conda_environment,$(@D)) python=3.10 'hatchling>=1.27' 'auditwheel>=6' patchelf
	touch $@

wheel: $(OLD)/tools/ready $(OLD)/packer/ready
	@rm -rf $(dir $(WHEEL))
	$(OLD_COMPILER) NVCC='$(NVCC)' $(OLD)/packer/bin/python -m hatchling build --target wheel --directory $(dir $(WHEEL))
	@[ -f $(WHEEL) ] || { echo "That wheel has not earned the tag $(WHEEL_TAG)." >&2; exit 1; }
	@$(OLD)/packer/bin/auditwheel show $(WHEEL) | tr '\n' ' ' | \
		grep -Eq 'following +platform +tag: +"manylinux_2_([0-9]|1[0-9]|2[0-8])_' || \
		{ $(OLD)/packer/bin/auditwheel show $(WHEEL) >&2; rm $(WHEEL); exit 1; }
	@echo "auditwheel confirms $(WHEEL_TAG)."
