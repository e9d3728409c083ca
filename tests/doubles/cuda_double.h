/* The controls of the simulated GPU's libcuda.so.1 and of the stand-in libcupti.so.MAJOR, both in build/doubles. They
 * never ship. tests/sim/README.md says what is modelled, and tests/sim/driver has the driver.
 *
 * The product's kernels run on simt.h; any function of another module is a kernel of that name that does nothing.
 * A misuse that would harm a real trainer, such as a race or spoiling its graph capture, prints a line that starts with
 * "CUDASIM FLAG" and aborts the process. With CUDASIM_KEEP_GOING=1 the process goes on, as it would on a GPU.
 *
 * A test that links the driver sets the fields below. A whole process finds it through LD_LIBRARY_PATH or
 * build/sim/run, and gets them from the variables named beside them. With CUDA_DOUBLE_REPORT=FILE, the four counts are
 * written there at exit. */
#ifndef CUDA_DOUBLE_H
#define CUDA_DOUBLE_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    CUDA_DOUBLE_DEVICES = 2, /* unless CUDASIM_DEVICES says otherwise */
    CUDA_DOUBLE_POLLS = 3    /* an event passes when it is polled this often, unless CUDASIM_POLLS says otherwise */
};

typedef struct {
    long calls;            /* to the driver and to CUPTI */
    long synchronisations; /* calls that can block on a device */
    long launches;
    long allocations; /* calls to cuMemAlloc and cuMemHostAlloc, those that fail included */

    long fail_at;            /* CUDA_DOUBLE_FAIL_AT: the call that takes `calls` to this number fails */
    long fail_allocation;    /* CUDA_DOUBLE_FAIL_ALLOCATION: likewise for `allocations`, for lack of memory */
    long failed_allocations; /* CUDA_DOUBLE_FAILED_ALLOCATIONS: how many in a row fail from there; 1 by default */
    long hang_at;            /* CUDA_DOUBLE_HANG_AT: the launch that takes `launches` to this number hangs its stream */
    long version;            /* CUDA_DOUBLE_VERSION: of the driver, such as 12040 */
    long capability;         /* CUDA_DOUBLE_CAPABILITY: of every device, such as 70. With 0 they are 8.0, 9.0, 8.0... */
    bool reversed;           /* CUDA_DOUBLE_REVERSED: the order of blocks, warps and lanes */
    const char *broken;      /* CUDA_DOUBLE_BROKEN: the name of a kernel that silently leaves out its last block */
    bool cupti_taken;        /* CUDA_DOUBLE_CUPTI_TAKEN: another tool has subscribed */

    void (*on_launch)(const char *kernel); /* how the CUPTI double hears of launches; NULL is a graph's */
} cuda_double_controls;

extern cuda_double_controls cuda_double;

/* Counts a call, and says whether it is the one to fail. */
bool cuda_double_fails(void);

/* The driver's questions about events and streams fail from now on, as after an assertion in a kernel. */
void cuda_double_fail_assertion(void);

/* Nothing that goes to the stream from now on finishes, and a wait for it blocks, until some thread resumes. */
struct CUstream_st;
void cuda_double_hang(struct CUstream_st *stream);
void cuda_double_resume(void);

/* Everything counted so far, as a JSON object that lasts until this thread's next call. A count of 0 is left out.
 *
 *   syncs, stalls                     calls that can block, and those of them that had work to wait for
 *   driver_calls, context_pushes      to the driver; the runtime's calls are not among them
 *   gs_launches, gs_tensors, gs_bytes the product's kernels, and what they read
 *   torch_ops, h2d, d2h, d2d, memset  other work on a stream
 *   captured, graph_launches          work that went into a graph, and replays
 *   device_allocs, device_bytes, host_allocs, host_bytes, events_made, event_records, event_queries, flags */
const char *cudasim_counts(void);

#ifdef __cplusplus
}
#endif

#endif
