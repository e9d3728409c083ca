# The host kernels. They need libc only.

KERNEL_OBJECTS := $(call objects,$(wildcard kernels/*.c))

# Optimised and without errno, a square root is one instruction and libm is not needed.
$(KERNEL_OBJECTS): ALL_CFLAGS += -O2 -fno-math-errno

programs: $(KERNEL_OBJECTS)
