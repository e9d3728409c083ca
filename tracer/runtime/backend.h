/* What a device must provide so that its tensors can be probed: submit now, read later.
 *
 * The runtime calls a backend from one thread at a time, though not always the same one. Only `collect` with
 * `wait` may block on the device. A backend that fails loses its probes and nothing else. */
#ifndef GS_BACKEND_H
#define GS_BACKEND_H

#include "kernels/stats.h"

#include <stdbool.h>

/* Names one probe. Tickets count up from 1; 0 is "not probed". */
typedef uint64_t gs_ticket;

/* A backend may spare itself a probe that only matters after an inf or NaN. Its ticket is then not delivered. */
typedef enum {
    GS_OPENS_GATE,  /* if it finds one, for the rest of the batch on its stream */
    GS_BESIDE_GATE, /* as an input that may be a mask is */
    GS_BEHIND_GATE
} gs_gating;

typedef struct {
    gs_tensor tensor; /* `data` is a device address; shape and strides last only for the call */
    gs_pass pass;
    int device;   /* its ordinal, or -1 for that of the calling thread's context */
    void *stream; /* the stream on which the trainer produces the tensor */
    void *object; /* the front end's own handle of the tensor, for a backend that is part of that front end */
    gs_gating gating;
} gs_request;

/* A count that is known only not to be zero, as from a backend that takes just the extremes of a large tensor. */
#define GS_UNCOUNTED ((uint64_t)1 << 50)

/* A count of zeros that a backend did not take at all. */
#define GS_NOT_LOOKED_FOR (2 * GS_UNCOUNTED)

typedef void gs_deliver_fn(gs_ticket ticket, const gs_stats *stats);

/* Batches that may be sealed and not yet collected. */
enum { GS_MAX_BATCHES = 16 };

typedef struct {
    const char *name;
    /* Queues a probe. False means that this backend cannot read that tensor now, and that nothing was queued. */
    bool (*submit)(const gs_request *request, gs_ticket ticket);
    /* Starts all that is queued. Called before the trainer gets control back and can change or free the tensors. */
    void (*launch)(void);
    /* Closes the batch of probes since the last seal, and starts its copy to the host. */
    void (*seal)(void);
    /* Delivers the oldest sealed batch and returns true, or returns false if it is not there yet. With `wait` it
     * always returns true. Tickets that a failure has lost are not delivered. */
    bool (*collect)(gs_deliver_fn *deliver, bool wait);
} gs_backend;

#endif
