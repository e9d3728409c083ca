# Checks on systems other than this one. They are too slow for `make test`, which does not collect their files.

.PHONY: test-wheel test-aarch64 test-old-sqlite

# Installs the result of `make wheel`, and runs it on the loader and the libraries of glibc 2.28.
test-wheel: wheel test-python
	@$(MAKE_FOR_TESTS) programs $(DRIVER_DOUBLE)
	$(IN_TESTS) GSTRACE_WHEEL=$(abspath $(WHEEL)) GSTRACE_NVCC='$(NVCC)' \
		'$(TEST_PYTHON)' -m pytest -qq tests/portability/on_old_glibc.py

# conda-forge has no 3.31, so this is the next.
OLD_SQLITE := $(abspath $(BUILD))/old-sqlite

$(OLD_SQLITE)/ready:
	$(call conda_environment,$(@D)) --no-deps sqlite=3.32.3
	touch $@

MAKE_ON_OLD_SQLITE = $(MAKE_FOR_TESTS) NVCC= CPPFLAGS=-I$(OLD_SQLITE)/include \
	LDFLAGS='-L$(OLD_SQLITE)/lib -Wl,-rpath,$(OLD_SQLITE)/lib'

test-old-sqlite: $(OLD_SQLITE)/ready test-python
	@$(MAKE_ON_OLD_SQLITE) BUILD=$(OLD_SQLITE)/build all $(OLD_SQLITE)/build/bench/many_layers
	@$(MAKE_ON_OLD_SQLITE) BUILD=$(OLD_SQLITE)/build/sanitized SANITIZE=1 programs
	GSTRACE_BUILD=$(OLD_SQLITE)/build '$(TEST_PYTHON)' $(PYTEST) \
		$(or $(TESTS),tests/cli/test_collector.py tests/cli/test_trace_file.py tests/faults tests/test_many_ranks.py)

# Everything in C is built for aarch64 against Debian's libraries for it, and run under qemu.
ARM := $(abspath $(BUILD))/aarch64
ARM_LIBRARIES := $(ARM)/root/usr/lib/aarch64-linux-gnu
ARM_PACKAGES = libsqlite3-0 libsqlite3-dev libcjson1 libcjson-dev libnanopb-dev libcmocka0 libcmocka-dev \
	$$(apt-cache $(ARM_APT) depends libpython3-dev | sed -n 's/^ *Depends: //p')
ARM_APT = -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State=$(ARM)/apt \
	-o Dir::State::status=/dev/null -o Dir::Cache=$(ARM)/apt -o APT::Sandbox::User=$$(id -un)

# apt keeps its lists in the build folder, so the system gains no second architecture.
$(ARM)/root/ready:
	@$(call need_packages,gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user)
	rm -rf $(ARM) && mkdir -p $(ARM)/apt/lists/partial $(@D)
	cd $(ARM)/apt && apt-get -qq $(ARM_APT) update && apt-get -qq $(ARM_APT) download $(ARM_PACKAGES) && \
		for package in *.deb; do dpkg-deb --extract $$package $(@D); done
	rm -rf $(ARM)/apt && touch $@

test-aarch64: $(ARM)/root/ready test-python
	@$(MAKE_FOR_TESTS) programs
	@$(MAKE_FOR_TESTS) BUILD=$(ARM) CC=aarch64-linux-gnu-gcc NVCC= WERROR=1 LDFLAGS=-L$(ARM_LIBRARIES) \
		CPPFLAGS='-isystem $(ARM)/root/usr/include' PYTHON_INCLUDE=$$(echo $(ARM)/root/usr/include/python3*) \
		programs adapter $(ARM)/tests/test_kernels
	$(IN_TESTS) QEMU_LD_PREFIX=/usr/aarch64-linux-gnu QEMU_SET_ENV=LD_LIBRARY_PATH=$(ARM_LIBRARIES) \
		'$(TEST_PYTHON)' -m pytest -qq tests/portability/on_aarch64.py
