/* The controls of the stand-in libcuda.so.1 and libcupti.so.MAJOR in build/doubles. They never ship.
 *
 * The driver has two devices, each with a primary context. Device memory is host memory, filled with rubbish when
 * allocated. Work runs only when it is waited for or polled repeatedly, so an early read shows. The product's kernels
 * run on simt.h; any function of a module that is not a fatbin is a kernel of that name that does nothing. A misuse
 * that would harm a real trainer, such as spoiling its graph capture, aborts the process.
 *
 * A test that links the double sets the fields below. A whole process finds it through LD_LIBRARY_PATH, and gets
 * them from the variables named beside them. With CUDA_DOUBLE_REPORT=FILE, the counts are written there at exit. */
#ifndef CUDA_DOUBLE_H
#define CUDA_DOUBLE_H

#include <stdbool.h>

enum { CUDA_DOUBLE_DEVICES = 2, CUDA_DOUBLE_POLLS = 3 /* an event passes when it is polled this often */ };

typedef struct {
    long calls;            /* to the driver and to CUPTI */
    long synchronisations; /* calls that can block on a device */
    long launches, allocations;

    long fail_at;       /* CUDA_DOUBLE_FAIL_AT: the call that takes `calls` to this number fails */
    long version;       /* CUDA_DOUBLE_VERSION: of the driver */
    bool reversed;      /* CUDA_DOUBLE_REVERSED: the order of blocks, warps and lanes */
    const char *broken; /* CUDA_DOUBLE_BROKEN: the name of a kernel that silently leaves out its last block */
    bool cupti_taken;   /* CUDA_DOUBLE_CUPTI_TAKEN: another tool has subscribed */

    void (*on_launch)(const char *kernel); /* how the CUPTI double hears of launches; NULL is a graph's */
} cuda_double_controls;

extern cuda_double_controls cuda_double;

/* Counts a call, and says whether it is the one to fail. */
bool cuda_double_fails(void);

#endif
