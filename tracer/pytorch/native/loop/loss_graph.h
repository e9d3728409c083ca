/* Reads the top of a loss's graph, before backward, for the runtime's account of its terms and its scale. */
#ifndef GS_LOSS_GRAPH_H
#define GS_LOSS_GRAPH_H

#include "tracer/pytorch/native/work.h"
#include "tracer/runtime/recorder.h"

/* Records a scaling. A backward pass carries that scale only if its graph turns out to hold `scaled`. */
void loss_graph_scale(work *w, const gs_call *call, PyObject *scale, PyObject *loss, PyObject *scaled);

/* A scaler has been updated. */
void loss_graph_end_update(void);

/* Whether something has been scaled since the last backward pass. */
bool loss_graph_has_unused_scaling(void);

/* Reports the root's terms. Gives the targets of the first that has any, or NULL. Class labels cannot be inf or
 * NaN, so they are fetched only if they are wanted. */
PyObject *loss_graph_examine(work *w, PyObject *root, bool wants_labels);

extern PyMethodDef loss_graph_functions[];

#endif
