#include "tracer/pytorch/native/batches.h"

#include "kernels/stats.h"

#include <limits.h>

static bridge_part listing = {"Finding the bad rows of a batch", GS_NONE, false};
static bridge_part keeping = {"Keeping batches for --capture", GS_NONE, false};

static int64_t rows_on_host(const tensor_view *view, bool only_inf, int64_t rows[GS_MOST_BAD_ROWS])
{
    gs_tensor row = {NULL, view->layout.dtype, view->layout.ndim - 1, view->shape + 1, view->strides + 1};
    int64_t count = 0;
    for (int64_t i = 0; i < view->shape[0]; i++) {
        gs_stats stats;
        row.data = (const char *)view->layout.data + i * view->strides[0] * (int64_t)gs_dtype_size(row.dtype);
        gs_stats_of(&row, GS_PASS_PEAK, &stats);
        if ((only_inf ? stats.inf_count > 0 : !gs_stats_finite(&stats)) && count++ < GS_MOST_BAD_ROWS)
            rows[count - 1] = i;
    }
    return count;
}

static int64_t rows_on_device(const tensor_view *view, bool only_inf, int64_t rows[GS_MOST_BAD_ROWS])
{
    PyObject *found = bridge_call(&listing, helper.bad_rows, "(Oi)", view->plain, only_inf);
    Py_ssize_t count = found ? PyList_Size(found) : 0;
    for (Py_ssize_t i = 0; i < count && i < GS_MOST_BAD_ROWS; i++)
        rows[i] = bridge_integer(Py_NewRef(PyList_GetItem(found, i)), 0);
    Py_XDECREF(found);
    return count;
}

void batches_find_bad_rows(const tensor_view *view, gs_ticket ticket)
{
    if (gs_plan->watch_all)
        gs_probe_wait();
    gs_wanted_rows wanted = view->layout.ndim == 0 || view->is_copy ? GS_NO_ROWS : gs_probe_wants_rows(ticket);
    if (wanted == GS_NO_ROWS)
        return;
    int64_t rows[GS_MOST_BAD_ROWS] = {0};
    int64_t count = (view->place == ON_HOST ? rows_on_host : rows_on_device)(view, wanted == GS_ROWS_WITH_INF, rows);
    gs_probe_set_rows(ticket, rows, count);
}

void batches_keep(const vector_call *call)
{
    Py_XDECREF(bridge_call(&keeping, helper.keep_batch, "(NNK)", vector_args(call), vector_kwargs(call),
                           (unsigned long long)gs_probe_latest()));
}

const char *batches_save(const char *folder, gs_ticket seen_at, int64_t trainer_step)
{
    static char path[PATH_MAX];
    bridge_shield shield = bridge_enter();
    PyObject *saved =
        bridge_call(&keeping, helper.save_batch, "(yKL)", folder, (unsigned long long)seen_at, (long long)trainer_step);
    bool has_path = saved && PyBytes_Check(saved);
    if (has_path)
        snprintf(path, sizeof path, "%s", PyBytes_AsString(saved));
    Py_XDECREF(saved);
    bridge_leave(shield);
    return has_path ? path : NULL;
}
