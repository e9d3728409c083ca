/* The names of recorder.h, and origins. They belong to the process, and a forked child sends them all again. */
#ifndef GS_DEFINITIONS_H
#define GS_DEFINITIONS_H

#include "tracer/runtime/recorder.h"

/* Gives the path of the file that it has saved, or NULL. */
typedef const char *gs_capture_fn(gs_ticket seen_at);

/* Forgets what an earlier run of the process has learnt about its modules and origins. `capture` may be NULL. */
void gs_name_begin_run(gs_capture_fn *capture);

/* Most tensors never appear in a row, so their definitions wait for this. */
void gs_name_send_tensor(int id);

/* `seen_at` is the first bad probe, from which the CUDA kernels before it are named. */
int gs_name_origin(const gs_origin *origin, gs_ticket seen_at);

#endif
