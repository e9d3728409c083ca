$(BUILD)/tests/test_decimal: $(call objects,analyzer/export/decimal.c)
