/* A stand-in for a GPU's way of running a kernel: a fiber for each thread of a block, and one block at a time.
 *
 * Each warp runs as far ahead as the barriers allow, and shared memory is poisoned before each block, so a missing
 * barrier changes the result in one order or the other. It says nothing of speed, code generation or the ordering of
 * memory between blocks. One launch at a time. */
#ifndef SIMT_H
#define SIMT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Makes a variable in a kernel shared by its block. */
#define SIMT_SHARED static __attribute__((section("simt_shared")))

typedef struct {
    unsigned x;
} simt_index;

extern simt_index simt_thread, simt_block;

typedef void simt_kernel(void **parameters);

/* `reversed` runs blocks, warps and lanes from last to first. Returns NULL, or what the kernel did wrong. */
const char *simt_run(simt_kernel *kernel, void **parameters, unsigned blocks, unsigned threads, bool reversed);

/* For kernels. All the threads of the block, or of the warp, must make the call from the same line. */
bool simt_barrier_or(bool vote, int line);
uint64_t simt_shuffle_down(uint64_t value, unsigned distance, int line);

/* The product's kernels, compiled for the host. */
typedef struct {
    const char *name;
    simt_kernel *run;
    size_t parameter_bytes[3];
} simt_function;

extern const simt_function simt_functions[2];

#ifdef __cplusplus
}
#endif

#endif
