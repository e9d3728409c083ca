# `make gpu-kit` makes a folder that checks a GPU machine with no checkout there. `make test-gpu` runs it here.

.PHONY: gpu-kit gpu-kit-old-glibc test-gpu test-gpu-kernels test-gpu-sample test-gpu-pytorch

KIT := $(BUILD)/gpu-kit
KIT_PROGRAMS := bin/gstrace bin/gsanalyze lib/$(SONAME) tests/cuda_suite bench/kernels_cuda
KIT_CASES := $(addprefix tests/cases/order/,textbook_loop.py fused_adamw.py clip_norm_then_unscale.py \
		hand_clip_on_scaled_grad_data.py zero_grad_every_microbatch.py gan_two_optimizers_one_scaler.py) \
	$(addprefix tests/cases/numerics/,gated_ffn_large_weights.py additive_causal_mask.py checkpointed_inplace_relu.py \
		pairwise_distance_sqrt.py)

# The folder `needs` gets the libraries that such a machine may lack, and the version of glibc that it must have.
gpu-kit: all $(addprefix $(BUILD)/,$(KIT_PROGRAMS))
	@rm -rf $(KIT) && mkdir -p $(addprefix $(KIT)/,checks cases/any cases/gpu needs)
	@cd $(BUILD) && cp -R --parents $(KIT_PROGRAMS) $$(ls -d samples/train_cuda lib/gstrace/python 2>/dev/null) $(abspath $(KIT))
	@cp tests/gpu/run LICENSE THIRD-PARTY.md $(KIT)
	@cp tests/gpu/kit/*.py tests/labels.py tests/bench/workloads/gpt.py $(KIT)/checks
	@cp $(KIT_CASES) $(KIT)/cases/any && cp tests/gpu/cases/*.py $(KIT)/cases/gpu
	@ldd $(KIT)/bin/* $(KIT)/tests/* | awk '/lib(sqlite3|cjson|cmocka)\./ { print $$3 }' | sort -u | xargs -r cp -t $(KIT)/needs
	@find $(KIT) -type f -exec objdump -p {} + 2>/dev/null | sed -n 's/.* GLIBC_\(2\.[0-9]*\).*/\1/p' | sort -V | \
		tail -n 1 >$(KIT)/needs/glibc
	@echo "$(KIT) holds $$(du -sm $(KIT) | cut -f 1) MB, and needs glibc $$(cat $(KIT)/needs/glibc) or later."

# The same kit for any glibc from 2.28 on, with the compiler of `make wheel`.
gpu-kit-old-glibc: $(OLD)/tools/ready
	cp -P $$(realpath -s $$($(CC) -print-file-name=libcmocka.so))* $(OLD)/tools/lib
	cp /usr/include/cmocka.h $(OLD)/tools/include
	$(MAKE) gpu-kit BUILD=$(OLD) KIT=$(KIT) $(OLD_COMPILER) LDFLAGS=-Wl,-rpath,$(OLD)/tools/lib

test-gpu-kernels: PARTS := kernels bandwidth
test-gpu-sample: PARTS := sample
test-gpu-pytorch: PARTS := cases cupti cost
test-gpu test-gpu-kernels test-gpu-sample test-gpu-pytorch: gpu-kit
	PYTHON='$(or $(PYTHON),python3)' $(KIT)/run --output $(BUILD)/$@.txt $(PARTS)
