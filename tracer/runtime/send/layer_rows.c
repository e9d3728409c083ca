#include "tracer/runtime/send/layer_rows.h"

#include "tracer/runtime/results.h"
#include "tracer/runtime/send/channel.h"
#include "tracer/runtime/send/definitions.h"
#include "tracer/runtime/send/row.h"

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

typedef struct {
    int tensor;
    float inf_count, nan_count; /* NaN when only known not to be zero */
    double peak, norm_pre_unscale, norm_post_unscale;
    int64_t zero_count;
} layer_row;

typedef struct {
    int64_t seq;
    bool unsent;
    GS_ARRAY(layer_row) rows;
} update;

struct gs_layer_rows {
    update updates[UPDATES_BEFORE + 1]; /* the one in progress first */
    GS_ARRAY(uint32_t) positions;       /* by tensor: where its row may be in updates[0] */
    GS_ARRAY(double) hot_peaks;         /* by tensor: the last one sent for being hot */
    gs_bytes frame;
    int64_t fixed_interval;
    struct {
        int64_t samples, sampled_rows, next_sample, next_hot;
        int64_t incident_rows_spent, streak;
    } budget;
};

gs_layer_rows *gs_layer_rows_new(int64_t interval)
{
    gs_layer_rows *self = gs_allocate(sizeof *self);
    if (self)
        *self = (gs_layer_rows){.fixed_interval = interval};
    return self;
}

static layer_row *row_for(gs_layer_rows *self, int tensor)
{
    update *current = &self->updates[0];
    uint32_t *position = tensor ? GS_AT(self->positions, tensor) : NULL;
    if (!position)
        return NULL;
    if (*position < current->rows.count && current->rows.items[*position].tensor == tensor)
        return &current->rows.items[*position];
    *position = (uint32_t)current->rows.count;
    layer_row *row = GS_PUSH(current->rows);
    if (row)
        *row = (layer_row){.tensor = tensor, .zero_count = -1, .norm_pre_unscale = NAN, .norm_post_unscale = NAN};
    return row;
}

static layer_row *merge(gs_layer_rows *self, int tensor, double peak, float inf_count, float nan_count)
{
    layer_row *row = row_for(self, tensor);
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

void gs_layer_rows_add(gs_layer_rows *self, int tensor, const gs_stats *stats)
{
    if (stats)
        merge(self, tensor, stats->peak, count_of(stats->inf_count), count_of(stats->nan_count));
}

void gs_layer_rows_repeat(gs_layer_rows *self, int tensor, gs_ticket producer, double peak, bool finite)
{
    const gs_stats *stats = finite ? NULL : gs_result(producer);
    if (stats)
        gs_layer_rows_add(self, tensor, stats);
    else
        merge(self, tensor, peak, finite ? 0 : NAN, finite ? 0 : NAN);
}

void gs_layer_rows_add_gradient(gs_layer_rows *self, int tensor, const gs_stats *stats, double norm_post_unscale)
{
    layer_row *row = merge(self, tensor, stats->peak, count_of(stats->inf_count), count_of(stats->nan_count));
    if (row && gs_stats_finite(stats)) {
        row->zero_count = stats->zero_count < GS_UNCOUNTED ? (int64_t)stats->zero_count : -1;
        row->norm_pre_unscale = stats->norm;
        row->norm_post_unscale = norm_post_unscale;
    }
}

static void send_rows(gs_layer_rows *self, int64_t seq, const layer_row *rows, size_t count)
{
    for (size_t first = 0; first < count; first += ROWS_PER_FRAME) {
        size_t end = count - first < ROWS_PER_FRAME ? count : first + ROWS_PER_FRAME;
        self->frame.count = 0;
        for (const layer_row *row = rows + first; row < rows + end; row++) {
            gs_name_send_tensor(row->tensor);
            gs_row_add(&self->frame, GS_LAYER_ROWS,
                       &(gs_layer_row){.seq = seq,
                                       .tensor_id = row->tensor,
                                       .peak = row->inf_count == 0 && row->nan_count == 0 ? row->peak : NAN,
                                       .inf_count = isnan(row->inf_count) ? -1 : (int64_t)row->inf_count,
                                       .nan_count = isnan(row->nan_count) ? -1 : (int64_t)row->nan_count,
                                       .norm_pre_unscale = row->norm_pre_unscale,
                                       .norm_post_unscale = row->norm_post_unscale,
                                       .zero_count = row->zero_count});
        }
        gs_channel_send(GS_FRAME_LAYER_ROWS, &self->frame, end - first);
    }
}

static int64_t send_update(gs_layer_rows *self, update *kept)
{
    if (!kept->unsent)
        return 0;
    send_rows(self, kept->seq, kept->rows.items, kept->rows.count);
    kept->unsent = false;
    return (int64_t)kept->rows.count;
}

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static void send_hot_rows(gs_layer_rows *self, update *current, int64_t step)
{
    layer_row hot[MOST_HOT_ROWS];
    size_t count = 0, others = 0;
    for (size_t i = 0; i < current->rows.count; i++) {
        layer_row row = current->rows.items[i];
        const gs_tensor_info *info = row.peak > GS_HOT_PEAK ? gs_tensor_named(row.tensor) : NULL;
        bool is_hot = info && info->role == GS_ROLE_OUTPUT && info->dtype == GS_F16 && count < MOST_HOT_ROWS;
        double *last_peak = is_hot ? GS_AT(self->hot_peaks, row.tensor) : NULL;
        if (last_peak && *last_peak != row.peak) {
            *last_peak = row.peak;
            hot[count++] = row;
        } else {
            current->rows.items[others++] = row;
        }
    }
    current->rows.count = others;
    send_rows(self, current->seq, hot, count);
    self->budget.next_hot = step + larger(HOT_INTERVAL, step / HOT_PER_DOUBLING);
}

static void send_incident(gs_layer_rows *self, bool routine)
{
    self->budget.streak++;
    if (self->budget.streak > FULL_STREAK && (self->budget.streak & (self->budget.streak - 1)) != 0)
        return;
    /* A routine overflow leaves most of the budget for a fault. */
    int64_t limit = routine ? INCIDENT_ROWS / 4 : INCIDENT_ROWS;
    if (self->budget.incident_rows_spent < limit)
        self->budget.incident_rows_spent += send_update(self, &self->updates[0]);
    for (int i = 1; i <= UPDATES_BEFORE && self->budget.incident_rows_spent < limit; i++)
        self->budget.incident_rows_spent += send_update(self, &self->updates[i]);
}

static void send_sample(gs_layer_rows *self, int64_t step)
{
    int64_t rows = send_update(self, &self->updates[0]);
    self->budget.sampled_rows += rows;
    int64_t interval = larger(larger(SHORTEST_INTERVAL, rows / SAMPLE_ROWS_PER_STEP), step / SAMPLES_PER_DOUBLING);
    if (++self->budget.samples < OPENING_SAMPLES)
        interval = 1;
    else if (self->budget.sampled_rows + rows <= OPENING_ROWS && step / 2 < interval)
        interval = larger(1, step / 2);
    self->budget.next_sample = step + interval;
}

void gs_layer_rows_end_update(gs_layer_rows *self, const gs_update_end *end)
{
    self->updates[0].seq = end->seq;
    self->updates[0].unsent = true;
    self->budget.incident_rows_spent = larger(0, self->budget.incident_rows_spent - INCIDENT_ROWS_PER_STEP);
    if (end->incident)
        send_incident(self, end->routine);
    else
        self->budget.streak = 0;

    if (self->fixed_interval ? end->step % self->fixed_interval == 0
                             : end->sampled && !end->incident && end->step >= self->budget.next_sample)
        send_sample(self, end->step);
    else if (!end->incident && end->step >= self->budget.next_hot)
        send_hot_rows(self, &self->updates[0], end->step);

    update reused = self->updates[UPDATES_BEFORE];
    memmove(self->updates + 1, self->updates, UPDATES_BEFORE * sizeof *self->updates);
    reused.rows.count = 0;
    self->updates[0] = reused;
}

bool gs_layer_rows_due(gs_layer_rows *self, int64_t next_step, bool one_is_on_its_way)
{
    if (self->fixed_interval)
        return next_step % self->fixed_interval == 0;
    if (one_is_on_its_way && self->budget.samples >= OPENING_SAMPLES)
        return false;
    return next_step >= self->budget.next_sample && self->budget.streak <= FULL_STREAK;
}
