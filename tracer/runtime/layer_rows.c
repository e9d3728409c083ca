#include "tracer/runtime/layer_rows.h"

#include "tracer/runtime/channel.h"
#include "tracer/runtime/names.h"
#include "tracer/runtime/probe.h"
#include "tracer/runtime/row.h"

#include <math.h>
#include <string.h>

/* A row takes some 30 bytes. The budgets keep a healthy run of any width under 400 bytes a step. */
enum {
    OPENING_ROWS = 4000, /* spent on the first steps, so that a short run can be judged */
    OPENING_SAMPLES = 3, /* taken whatever they cost: a median needs three */
    SAMPLE_ROWS_PER_STEP = 2,
    SHORTEST_INTERVAL = 8,     /* a sample's probes slow its step by a quarter */
    SAMPLES_PER_DOUBLING = 64, /* of the run's length */
    INCIDENT_ROWS = 16000,     /* saved up for incidents */
    INCIDENT_ROWS_PER_STEP = 2,
    FULL_STREAK = 8, /* of a longer streak, only the 16th, 32nd and so on */
    UPDATES_BEFORE = 2,
    HOT_INTERVAL = 4,
    HOT_PER_DOUBLING = 256,
    MOST_HOT_ROWS = 16,
    ROWS_PER_FRAME = 4096
};

/* Three doublings short of fp16's end: early enough to see a rise before it passes half the range. */
static const double HOT_PEAK = 8192;

typedef struct {
    int tensor;
    float inf_count, nan_count; /* NaN when only known not to be zero */
    double peak, norm_pre_unscale, norm_post_unscale;
} layer_row;

typedef struct {
    int64_t seq;
    bool unsent;
    GS_ARRAY(layer_row) rows;
} update;

static update updates[UPDATES_BEFORE + 1]; /* the one in progress first */
static GS_ARRAY(uint32_t) positions;       /* by tensor: where its row may be in updates[0] */
static GS_ARRAY(double) hot_peaks;         /* by tensor: the last one sent for being hot */
static int64_t fixed_interval;

static struct {
    int64_t samples, sampled_rows, next_sample, next_hot;
    int64_t incident_rows_spent, streak;
} budget;

static layer_row *row_for(int tensor)
{
    update *current = &updates[0];
    uint32_t *position = tensor ? GS_AT(positions, tensor) : NULL;
    if (!position)
        return NULL;
    if (*position < current->rows.count && current->rows.items[*position].tensor == tensor)
        return &current->rows.items[*position];
    *position = (uint32_t)current->rows.count;
    layer_row *row = GS_PUSH(current->rows);
    if (row)
        *row = (layer_row){.tensor = tensor, .norm_pre_unscale = NAN, .norm_post_unscale = NAN};
    return row;
}

static layer_row *merge(int tensor, double peak, float inf_count, float nan_count)
{
    layer_row *row = row_for(tensor);
    if (row) {
        row->peak = peak > row->peak ? peak : row->peak;
        row->inf_count += inf_count;
        row->nan_count += nan_count;
    }
    return row;
}

static float count_of(uint64_t count)
{
    return count >= GS_UNCOUNTED ? NAN : (float)count;
}

void gs_layer_rows_add(int tensor, const gs_stats *stats)
{
    if (stats)
        merge(tensor, stats->peak, count_of(stats->inf_count), count_of(stats->nan_count));
}

void gs_layer_rows_repeat(int tensor, gs_ticket producer, double peak, bool finite)
{
    const gs_stats *stats = finite ? NULL : gs_result(producer);
    if (stats)
        gs_layer_rows_add(tensor, stats);
    else
        merge(tensor, peak, finite ? 0 : NAN, finite ? 0 : NAN);
}

void gs_layer_rows_add_gradient(int tensor, const gs_stats *stats, double norm_post_unscale)
{
    layer_row *row = merge(tensor, stats->peak, count_of(stats->inf_count), count_of(stats->nan_count));
    if (row && gs_stats_finite(stats)) {
        row->norm_pre_unscale = stats->norm;
        row->norm_post_unscale = norm_post_unscale;
    }
}

static void send_rows(int64_t seq, const layer_row *rows, size_t count)
{
    static gs_bytes frame;
    for (size_t first = 0; first < count; first += ROWS_PER_FRAME) {
        size_t end = count - first < ROWS_PER_FRAME ? count : first + ROWS_PER_FRAME;
        frame.count = 0;
        for (const layer_row *row = rows + first; row < rows + end; row++) {
            gs_name_send_tensor(row->tensor);
            gs_row_begin(&frame, 7);
            gs_row_integer(&frame, seq);
            gs_row_integer(&frame, row->tensor);
            gs_row_real(&frame, row->inf_count == 0 && row->nan_count == 0 ? row->peak : NAN);
            gs_row_optional(&frame, isnan(row->inf_count) ? -1 : (int64_t)row->inf_count, -1);
            gs_row_optional(&frame, isnan(row->nan_count) ? -1 : (int64_t)row->nan_count, -1);
            gs_row_real(&frame, row->norm_pre_unscale);
            gs_row_real(&frame, row->norm_post_unscale);
        }
        gs_channel_send(GS_FRAME_LAYER_ROWS, &frame, end - first);
    }
}

static int64_t send_update(update *kept)
{
    if (!kept->unsent)
        return 0;
    send_rows(kept->seq, kept->rows.items, kept->rows.count);
    kept->unsent = false;
    return (int64_t)kept->rows.count;
}

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static void send_hot_rows(update *current, int64_t step)
{
    layer_row hot[MOST_HOT_ROWS];
    size_t count = 0, others = 0;
    for (size_t i = 0; i < current->rows.count; i++) {
        layer_row row = current->rows.items[i];
        const gs_tensor_info *info = row.peak > HOT_PEAK ? gs_tensor_named(row.tensor) : NULL;
        bool is_hot = info && info->role == GS_ROLE_OUTPUT && info->dtype == GS_F16 && count < MOST_HOT_ROWS;
        double *last_peak = is_hot ? GS_AT(hot_peaks, row.tensor) : NULL;
        if (last_peak && *last_peak != row.peak) {
            *last_peak = row.peak;
            hot[count++] = row;
        } else {
            current->rows.items[others++] = row;
        }
    }
    current->rows.count = others;
    send_rows(current->seq, hot, count);
    budget.next_hot = step + larger(HOT_INTERVAL, step / HOT_PER_DOUBLING);
}

static void send_incident(bool routine)
{
    budget.streak++;
    if (budget.streak > FULL_STREAK && (budget.streak & (budget.streak - 1)) != 0)
        return;
    /* A routine overflow leaves most of the budget for a fault. */
    int64_t limit = routine ? INCIDENT_ROWS / 4 : INCIDENT_ROWS;
    if (budget.incident_rows_spent < limit)
        budget.incident_rows_spent += send_update(&updates[0]);
    for (int i = 1; i <= UPDATES_BEFORE && budget.incident_rows_spent < limit; i++)
        budget.incident_rows_spent += send_update(&updates[i]);
}

static void send_sample(int64_t step)
{
    int64_t rows = send_update(&updates[0]);
    budget.sampled_rows += rows;
    int64_t interval = larger(larger(SHORTEST_INTERVAL, rows / SAMPLE_ROWS_PER_STEP), step / SAMPLES_PER_DOUBLING);
    if (++budget.samples < OPENING_SAMPLES)
        interval = 1;
    else if (budget.sampled_rows + rows <= OPENING_ROWS && step / 2 < interval)
        interval = larger(1, step / 2);
    budget.next_sample = step + interval;
}

void gs_layer_rows_end_update(const gs_update_end *end)
{
    updates[0].seq = end->seq;
    updates[0].unsent = true;
    budget.incident_rows_spent = larger(0, budget.incident_rows_spent - INCIDENT_ROWS_PER_STEP);
    if (end->incident)
        send_incident(end->routine);
    else
        budget.streak = 0;

    if (fixed_interval ? end->step % fixed_interval == 0
                       : end->sampled && !end->incident && end->step >= budget.next_sample)
        send_sample(end->step);
    else if (!end->incident && end->step >= budget.next_hot)
        send_hot_rows(&updates[0], end->step);

    update reused = updates[UPDATES_BEFORE];
    memmove(updates + 1, updates, UPDATES_BEFORE * sizeof *updates);
    reused.rows.count = 0;
    updates[0] = reused;
}

bool gs_layer_rows_due(int64_t next_step)
{
    if (fixed_interval)
        return next_step % fixed_interval == 0;
    return next_step >= budget.next_sample && budget.streak <= FULL_STREAK;
}

void gs_layer_rows_set_interval(int64_t steps)
{
    fixed_interval = steps;
}

void gs_layer_rows_forked(void)
{
    for (int i = 0; i <= UPDATES_BEFORE; i++)
        updates[i].rows.count = 0;
    memset(&budget, 0, sizeof budget);
}
