/* Reads steps.csv into the series, the skips and the origins of a run. */
#include "analyzer/plot/run.h"

#include <math.h>
#include <strings.h>

typedef struct {
    int64_t rank, optimizer, step, trainer_step, scaler, skipped;
    double scale, loss, learning_rate, norm_pre_unscale, norm_post_unscale, norm_applied, clip_threshold;
    const char *origin_model, *origin_layer, *origin_phase, *origin_op;
} step_row;

static const field fields[] = {REQUIRED_FIELD(step_row, step, STEP),
                               REQUIRED_FIELD(step_row, scale, NUMBER),
                               REQUIRED_FIELD(step_row, skipped, COUNT),
                               FIELD(step_row, trainer_step, COUNT),
                               FIELD(step_row, rank, COUNT),
                               FIELD(step_row, optimizer, COUNT),
                               FIELD(step_row, scaler, COUNT),
                               FIELD(step_row, loss, NUMBER),
                               FIELD(step_row, learning_rate, NUMBER),
                               FIELD(step_row, norm_pre_unscale, NUMBER),
                               FIELD(step_row, norm_post_unscale, NUMBER),
                               FIELD(step_row, norm_applied, NUMBER),
                               FIELD(step_row, clip_threshold, NUMBER),
                               FIELD(step_row, origin_model, TEXT),
                               FIELD(step_row, origin_layer, TEXT),
                               FIELD(step_row, origin_phase, TEXT),
                               FIELD(step_row, origin_op, TEXT)};

/* An overflow, while the rows of other ranks may still tell of it. An all-reduce gives every rank one in backward,
 * so the earliest phase is where it began. */
typedef struct {
    int64_t step, trainer_step, optimizer;
    bool skipped;
    double scale;
    int phase;
    layer_history *layer; /* NULL if there is no overflow */
} overflow;

typedef struct {
    run_data *data;
    int64_t asked_run, latest_run;
    double last_scale; /* that was known */
    overflow pending;
} step_reader;

static void settle_overflow(step_reader *reader)
{
    overflow *done = &reader->pending;
    if (done->layer && done->skipped)
        bins_add(&reader->data->skips[done->phase], done->trainer_step, done->scale);
    if (done->layer && done->phase != PHASE_UNKNOWN)
        bins_add(&done->layer->births[done->phase], done->trainer_step, 1);
    done->layer = NULL;
}

static bool read_phase(const step_row *row, const csv *from, int *when)
{
    *when = *row->origin_phase ? 0 : PHASE_UNKNOWN;
    while (*when < PHASE_UNKNOWN && strcasecmp(phase_names[*when], row->origin_phase) != 0)
        ++*when;
    return *when < PHASE_UNKNOWN || !*row->origin_phase || !csv_has_value(from, csv_column(from, "origin_phase")) ||
           csv_complain(from, "'%.80s' is not a phase: input, forward, backward or state", row->origin_phase);
}

static bool take_overflow(step_reader *reader, const step_row *row, int when, const csv *from)
{
    overflow *pending = &reader->pending;
    layer_history *in = places_find(&reader->data->layers, row->origin_model, row->origin_layer, from);
    if (!in)
        return false;
    if (*row->origin_op && !in->ops[when])
        in->ops[when] = copy_string(row->origin_op);
    if (pending->step != row->step || pending->optimizer != row->optimizer)
        settle_overflow(reader);
    bool skipped = row->skipped > 0 || (pending->layer && pending->skipped);
    if (!pending->layer || when < pending->phase)
        *pending = (overflow){row->step, row->trainer_step, row->optimizer, false, reader->last_scale, when, in};
    pending->skipped = skipped;
    return true;
}

static int track_of(int64_t id)
{
    return id < 0 ? 0 : id < TRACKS ? (int)id : TRACKS - 1;
}

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* A value that an overflow took away leaves a hole in its line. One that merely was not logged leaves none. */
static void take_measures(run_data *into, const step_row *row, bool overflowed)
{
    const double values[MEASURES] = {[LOSS] = row->loss,
                                     [LEARNING_RATE] = row->learning_rate,
                                     [NORM_PRE_UNSCALE] = row->norm_pre_unscale,
                                     [NORM_POST_UNSCALE] = row->norm_post_unscale,
                                     [NORM_APPLIED] = row->norm_applied,
                                     [CLIP_THRESHOLD] = row->clip_threshold};
    for (int i = 0; i < MEASURES; i++) {
        if (isfinite(values[i]) || overflowed)
            bins_add(&into->measures[track_of(row->optimizer)][i], row->trainer_step,
                     isfinite(values[i]) ? values[i] : NAN);
    }
    bool is_outside_the_scaler = into->has_scaler && row->scaler < 0 && row->scale == 1;
    if (isfinite(row->scale) && !is_outside_the_scaler)
        bins_add(&into->scales[track_of(row->scaler)], row->trainer_step, row->scale);
    into->has_scaler |= row->scaler >= 0;
    into->last_scaler = larger(into->last_scaler, row->scaler);
    into->last_optimizer = larger(into->last_optimizer, row->optimizer);
    into->highest_rank = larger(into->highest_rank, row->rank);
    if (row->rank >= 0 && row->rank < into->lowest_rank)
        into->lowest_rank = row->rank;
}

/* Unless a run is asked for, each later one that is met replaces the one before. */
static bool is_of_the_run(step_reader *reader, int64_t run)
{
    reader->latest_run = larger(reader->latest_run, run);
    if (!reader->asked_run && run > reader->data->number) {
        reader->pending.layer = NULL;
        run_restart(reader->data, run);
    }
    return run < 0 || run == reader->data->number;
}

/* Gives the row with the step at which it is drawn as its `trainer_step`. The run's first row settles the numbering. */
static step_row numbered(run_data *in, step_row row)
{
    if (in->whole.last < 0) {
        in->has_trainer_steps = row.trainer_step >= 0;
        in->trainer_lead = row.trainer_step - row.step;
    }
    row.trainer_step = run_drawn_step(in, row.step, row.trainer_step);
    return row;
}

static bool take_step(void *context, const void *any_row, int64_t run, const csv *from)
{
    step_reader *reader = context;
    if (!is_of_the_run(reader, run))
        return true;
    const step_row drawn = numbered(reader->data, *(const step_row *)any_row), *row = &drawn;
    int when;
    if (run_take_step(reader->data, row->step, row->trainer_step) != IN_ZOOM)
        return true;
    if (row->skipped > 1)
        return csv_complain(from, "skipped is 0 or 1, not %lld", (long long)row->skipped);
    if (!read_phase(row, from, &when))
        return false;
    bool overflowed = row->skipped > 0 || when != PHASE_UNKNOWN;
    reader->last_scale = isfinite(row->scale) ? row->scale : reader->last_scale;
    take_measures(reader->data, row, overflowed);
    if (isinf(row->loss) || (isnan(row->loss) && when < PHASE_BACKWARD))
        run_add_nonfinite_loss(reader->data, row->trainer_step);
    return !overflowed || take_overflow(reader, row, when, from);
}

bool read_steps(run_data *into, const char *folder)
{
    static const row_layout layout = LAYOUT(TABLE_STEPS, step_row, fields);
    step_reader reader = {.data = into, .asked_run = into->number, .last_scale = 1};
    if (!table_read(folder, &layout, 0, take_step, &reader))
        return false;
    settle_overflow(&reader);
    return into->whole.last >= 0 || reader.latest_run == 0 ||
           complain("there is no run %lld in %s; the latest is %lld", (long long)into->number, folder,
                    (long long)reader.latest_run);
}
