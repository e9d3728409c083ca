/* The guilty batch: which of its rows are bad, and for --capture a copy of it. */
#ifndef GS_BATCHES_H
#define GS_BATCHES_H

#include "tracer/pytorch/native/interpose.h"
#include "tracer/pytorch/native/tensor.h"

/* For a value that has just been reported, and may be the birth of an inf or NaN. Waits only in a watched step. */
void batches_find_bad_rows(const tensor_view *view, gs_ticket ticket);

/* Before an outermost module runs, if the plan keeps batches. */
void batches_keep(const vector_call *call);

/* A gs_front_end's save_batch. */
const char *batches_save(const char *folder, gs_ticket seen_at, int64_t trainer_step);

#endif
