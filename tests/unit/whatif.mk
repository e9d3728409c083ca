$(BUILD)/tests/test_policy: $(call objects,analyzer/whatif/policy.c)
