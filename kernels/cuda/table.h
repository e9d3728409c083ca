/* What the host passes to the CUDA kernels: a table of dense tensors, by value, so that one launch serves them all
 * with no copy before it. Read by both C and CUDA C++. */
#ifndef GS_TABLE_H
#define GS_TABLE_H

#include "kernels/types.h"

/* (gs_table table, gs_scratch *scratch, gs_stats *results): one result for each entry, in order. */
#define GS_STATS_KERNEL "gstrace_stats"
/* (gs_table table, float factor, uint32_t *found): sets *found, if given, when an element was inf or NaN. */
#define GS_MULTIPLY_KERNEL "gstrace_multiply"

enum {
    GS_BLOCK_THREADS = 256,
    GS_BLOCK_BYTES = 65536,  /* a block's share: large enough that its reduction costs little beside its loads */
    GS_TENSOR_BLOCKS = 4096, /* several waves on the largest device; beyond that, the shares grow instead */
    GS_TABLE_BLOCKS = 16384, /* bounds the scratch memory */
    GS_TABLE_ENTRIES = 250   /* a kernel's parameters may take 4 kB */
};

typedef struct {
    void *data; /* aligned to its element */
    uint64_t count : 45;
    uint64_t opens_gate : 1; /* if it holds inf or NaN */
    uint64_t dtype : 2;      /* any but fp64 */
    uint64_t end_block : 16; /* its blocks run from the previous entry's end to here; there is at least one */
} gs_entry;

typedef struct {
    uint32_t length;
    uint32_t gate : 31; /* its number, which is not 0 */
    uint32_t
        is_gated : 1; /* unless an earlier launch has opened that gate, nothing is read, and each peak is negative */
    gs_entry entries[GS_TABLE_ENTRIES];
} gs_table;

/* Statistics of part of a tensor. */
typedef struct {
    uint64_t inf_count, negative_inf_count, nan_count, zero_count;
    double squares;
    float peak;
} gs_partial;

/* Device memory for one launch at a time. `arrivals` must start as zeros, and each launch leaves it so. */
typedef struct {
    uint32_t arrivals[GS_TABLE_ENTRIES];
    uint32_t open_gate;
    gs_partial partials[GS_TABLE_BLOCKS];
} gs_scratch;

#endif
