#include "analyzer/plot/run.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct {
    int64_t step, trainer_step;
} loss_row;

static const field finding_fields[] = {REQUIRED_FIELD(finding_row, id, TEXT),
                                       REQUIRED_FIELD(finding_row, severity, TEXT),
                                       FIELD(finding_row, layer, TEXT),
                                       FIELD(finding_row, op, TEXT),
                                       FIELD(finding_row, file, TEXT),
                                       FIELD(finding_row, evidence, TEXT),
                                       FIELD(finding_row, caused_by, TEXT),
                                       FIELD(finding_row, headline, TEXT),
                                       FIELD(finding_row, message, TEXT),
                                       FIELD(finding_row, fix, TEXT),
                                       FIELD(finding_row, first_step, COUNT),
                                       FIELD(finding_row, last_step, COUNT),
                                       FIELD(finding_row, line, COUNT),
                                       FIELD(finding_row, ranks, TEXT),
                                       FIELD(finding_row, first_trainer_step, COUNT),
                                       FIELD(finding_row, last_trainer_step, COUNT)};
static const field call_fields[] = {
    REQUIRED_FIELD(call_row, call, TEXT), REQUIRED_FIELD(call_row, step, STEP), FIELD(call_row, file, TEXT),
    FIELD(call_row, source, TEXT),        FIELD(call_row, outcome, TEXT),       FIELD(call_row, finding, TEXT),
    FIELD(call_row, rank, COUNT),         FIELD(call_row, optimizer, COUNT),    FIELD(call_row, line, COUNT),
    FIELD(call_row, scale, NUMBER),       FIELD(call_row, weight, NUMBER),      FIELD(call_row, threshold, NUMBER),
    FIELD(call_row, norm, NUMBER),        FIELD(call_row, trainer_step, COUNT)};
static const field summary_fields[] = {REQUIRED_FIELD(summary_row, heading, TEXT),
                                       FIELD(summary_row, overflows, TEXT),
                                       FIELD(summary_row, started, TEXT),
                                       FIELD(summary_row, host, TEXT),
                                       FIELD(summary_row, precision, TEXT),
                                       FIELD(summary_row, resumed, COUNT),
                                       FIELD(summary_row, first_trainer_step, COUNT)};
static const field coverage_fields[] = {REQUIRED_FIELD(coverage_row, topic, TEXT),
                                        REQUIRED_FIELD(coverage_row, text, TEXT)};
static const field loss_fields[] = {REQUIRED_FIELD(loss_row, step, STEP), FIELD(loss_row, trainer_step, COUNT)};

static const row_layout findings = LAYOUT(TABLE_FINDINGS, finding_row, finding_fields),
                        calls = LAYOUT(TABLE_UPDATE, call_row, call_fields),
                        summary = LAYOUT(TABLE_SUMMARY, summary_row, summary_fields),
                        coverage = LAYOUT(TABLE_COVERAGE, coverage_row, coverage_fields),
                        losses = LAYOUT(TABLE_NONFINITE_LOSSES, loss_row, loss_fields);

static void include_step(step_range *in, int64_t step)
{
    in->first = in->last < 0 || step < in->first ? step : in->first;
    in->last = step > in->last ? step : in->last;
}

int64_t run_drawn_step(const run_data *data, int64_t step, int64_t trainer_step)
{
    if (!data->has_trainer_steps || step < 0)
        return step;
    if (trainer_step >= 0)
        return trainer_step;
    return step + data->trainer_lead > 0 ? step + data->trainer_lead : 0;
}

zoom_side run_take_step(run_data *into, int64_t step, int64_t drawn_step)
{
    const zoom *wanted = &into->wanted;
    include_step(&into->counted, step);
    include_step(&into->whole, drawn_step);
    if (step > wanted->steps.last || drawn_step > wanted->trainer_steps.last)
        return AFTER_ZOOM;
    if (step < wanted->steps.first || drawn_step < wanted->trainer_steps.first)
        return BEFORE_ZOOM;
    include_step(&into->shown, drawn_step);
    return IN_ZOOM;
}

void run_add_nonfinite_loss(run_data *to, int64_t drawn_step)
{
    const bin *so_far = &to->nonfinite_losses.all;
    if (so_far->count == 0 || so_far->last_step != drawn_step) /* ranks repeat a step */
        bins_add(&to->nonfinite_losses, drawn_step, 1);
}

static bool take_loss(void *context, const void *any_row, int64_t run, const csv *from)
{
    (void)run, (void)from;
    const loss_row *row = any_row;
    int64_t drawn_step = run_drawn_step(context, row->step, row->trainer_step);
    if (run_take_step(context, row->step, drawn_step) == IN_ZOOM)
        run_add_nonfinite_loss(context, drawn_step);
    return true;
}

/* Without its file, what steps.csv suggests has to do. */
static bool read_nonfinite_losses(run_data *into, const char *folder)
{
    if (!table_exists(folder, TABLE_NONFINITE_LOSSES))
        return true;
    bins_free(&into->nonfinite_losses);
    return table_read(folder, &losses, into->number, take_loss, into);
}

/* The first finding with that id, or the count. */
static size_t index_of_id(const short_table *in, const char *id)
{
    size_t first = 0;
    while (first < in->rows.count && strcasecmp(((const finding_row *)in->rows.items[first])->id, id) != 0)
        first++;
    return first;
}

static void put_causes_first(short_table *all)
{
    enum { LONGEST_CHAIN = 8 }; /* an edited file may hold a circle */
    void **rows = all->rows.items;
    for (size_t i = 0; i < all->rows.count; i++) {
        for (int link = 0; link < LONGEST_CHAIN; link++) {
            const char *id = ((const finding_row *)rows[i])->caused_by;
            size_t at = *id ? index_of_id(all, id) : 0;
            if (at <= i || at == all->rows.count)
                break;
            void *cause = rows[at];
            memmove(rows + i + 1, rows + i, (at - i) * sizeof *rows);
            rows[i] = cause;
        }
    }
}

static bool has_wanted_steps(const run_data *data)
{
    return data->shown.last >= 0 || data->whole.last < 0 ||
           complain("there is nothing to draw: the run has steps %lld to %lld for --steps, and %lld to %lld for "
                    "--trainer-steps",
                    (long long)data->counted.first, (long long)data->counted.last, (long long)data->whole.first,
                    (long long)data->whole.last);
}

bool run_read(run_data *into, const char *folder, int64_t run, zoom wanted)
{
    *into = (run_data){.wanted = wanted};
    run_restart(into, run);
    if (!table_exists(folder, TABLE_STEPS))
        return complain("%s has no steps.csv; give a trace, or a folder that `gsanalyze export` wrote", folder);
    bool ok = read_steps(into, folder) && read_layers(into, folder) && read_nonfinite_losses(into, folder) &&
              short_table_read(&into->findings, folder, &findings, into->number) &&
              short_table_read(&into->calls, folder, &calls, into->number) &&
              short_table_read(&into->summary, folder, &summary, into->number) &&
              short_table_read(&into->coverage, folder, &coverage, into->number);
    put_causes_first(&into->findings);
    return ok && has_wanted_steps(into);
}

void run_restart(run_data *data, int64_t number)
{
    zoom wanted = data->wanted;
    step_range none = {0, -1};
    run_free(data);
    *data = (run_data){
        .number = number, .wanted = wanted, .whole = none, .shown = none, .counted = none, .lowest_rank = INT64_MAX};
}

void run_free(run_data *unused)
{
    for (int track = 0; track < TRACKS; track++) {
        bins_free(&unused->scales[track]);
        for (int i = 0; i < MEASURES; i++)
            bins_free(&unused->measures[track][i]);
    }
    for (int i = 0; i < PHASES; i++)
        bins_free(&unused->skips[i]);
    bins_free(&unused->nonfinite_losses);
    places_free(&unused->layers);
    short_table_free(&unused->findings);
    short_table_free(&unused->calls);
    short_table_free(&unused->summary);
    short_table_free(&unused->coverage);
}
