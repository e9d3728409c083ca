/* Reads a forward pass's CUDA tensors in a few launches, and most of the large ones not at all.
 *
 * Their probes wait in a window, which keeps the tensors alive. A tensor is covered once a later one in the window has
 * been computed from it. When the window closes, the others are read, and a large covered one only if the device has
 * found inf or NaN in those. In a module's first step its tensors are read at once, since the script may edit them in
 * place; if it does, they never wait. */
#ifndef GS_WINDOW_H
#define GS_WINDOW_H

#include "tracer/pytorch/native/interpose.h"
#include "tracer/pytorch/native/tensor.h"

/* The `cuda` backend, with the window in front. NULL if there is no driver. */
const gs_backend *window_backend(void);

/* The next probes are of this module's inputs or outputs, and may wait. With 0 they may not. */
void window_admit(int module);

/* A place in the order of the probes. */
uint64_t window_position(void);

/* For a module that began at `first` and has returned. If the probe of its main output is waiting, that covers what
 * came between the two, and its first argument. */
void window_cover(uint64_t first, const vector_call *call, gs_ticket output);

/* As a module returns: closes the window if that pays, or if it holds more memory than the job can spare. */
void window_consider_closing(int module);
void window_close(void);

#endif
