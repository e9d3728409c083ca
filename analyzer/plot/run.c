#include "analyzer/plot/run.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const field finding_fields[] = {
    REQUIRED_FIELD(finding_row, id, TEXT), REQUIRED_FIELD(finding_row, severity, TEXT),
    FIELD(finding_row, layer, TEXT),       FIELD(finding_row, op, TEXT),
    FIELD(finding_row, file, TEXT),        FIELD(finding_row, evidence, TEXT),
    FIELD(finding_row, caused_by, TEXT),   FIELD(finding_row, headline, TEXT),
    FIELD(finding_row, message, TEXT),     FIELD(finding_row, fix, TEXT),
    FIELD(finding_row, first_step, COUNT), FIELD(finding_row, last_step, COUNT),
    FIELD(finding_row, line, COUNT),       FIELD(finding_row, ranks, TEXT)};
static const field call_fields[] = {
    REQUIRED_FIELD(call_row, call, TEXT), REQUIRED_FIELD(call_row, step, STEP), FIELD(call_row, file, TEXT),
    FIELD(call_row, source, TEXT),        FIELD(call_row, outcome, TEXT),       FIELD(call_row, finding, TEXT),
    FIELD(call_row, rank, COUNT),         FIELD(call_row, optimizer, COUNT),    FIELD(call_row, line, COUNT),
    FIELD(call_row, scale, NUMBER),       FIELD(call_row, weight, NUMBER),      FIELD(call_row, threshold, NUMBER),
    FIELD(call_row, norm, NUMBER)};
static const field summary_fields[] = {REQUIRED_FIELD(summary_row, heading, TEXT), FIELD(summary_row, overflows, TEXT)};
static const field coverage_fields[] = {REQUIRED_FIELD(coverage_row, topic, TEXT),
                                        REQUIRED_FIELD(coverage_row, text, TEXT)};
static const field loss_fields[] = {{"step", 0, FIELD_STEP, true}};

static const row_layout findings = LAYOUT(TABLE_FINDINGS, finding_row, finding_fields),
                        calls = LAYOUT(TABLE_UPDATE, call_row, call_fields),
                        summary = LAYOUT(TABLE_SUMMARY, summary_row, summary_fields),
                        coverage = LAYOUT(TABLE_COVERAGE, coverage_row, coverage_fields),
                        losses = LAYOUT(TABLE_NONFINITE_LOSSES, int64_t, loss_fields);

static void include_step(step_range *in, int64_t step)
{
    in->first = in->last < 0 || step < in->first ? step : in->first;
    in->last = step > in->last ? step : in->last;
}

bool run_take_step(run_data *into, int64_t step)
{
    bool is_wanted = step >= into->wanted.first && step <= into->wanted.last;
    include_step(&into->whole, step);
    if (is_wanted)
        include_step(&into->shown, step);
    return is_wanted;
}

void run_add_nonfinite_loss(run_data *to, int64_t step)
{
    const bin *so_far = &to->nonfinite_losses.all;
    if (so_far->count == 0 || so_far->last_step != step) /* ranks repeat a step */
        bins_add(&to->nonfinite_losses, step, 1);
}

static bool take_loss(void *context, const void *row, int64_t run, const csv *from)
{
    (void)run, (void)from;
    if (run_take_step(context, *(const int64_t *)row))
        run_add_nonfinite_loss(context, *(const int64_t *)row);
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
           complain("--steps leaves nothing to draw: the run has steps %lld to %lld", (long long)data->whole.first,
                    (long long)data->whole.last);
}

bool run_read(run_data *into, const char *folder, int64_t run, step_range wanted)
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
    step_range wanted = data->wanted, none = {0, -1};
    run_free(data);
    *data = (run_data){.number = number, .wanted = wanted, .whole = none, .shown = none, .lowest_rank = INT64_MAX};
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
